"""Finds the rows in a JSON object that is too large to hold, such as one response to a query."""

import json
import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from typing import IO, Any, Protocol

from otelreplay.formats import limits
from otelreplay.formats.streams import Damaged

_LISTS = {
    *("resourceSpans", "resourceLogs", "batches", "data", "traces"),
    *("runs", "spans", "events", "rows", "results"),
}
# These keys may come before the list. Any other might be something that its rows need, such as a trace id.
_HEAD = {
    *("columns", "schema", "meta", "index", "queryLanguage", "status", "statistics", "searchedLogStreams"),
    *("cursor", "cursors", "nextToken", "next_cursor", "next_page_token", "errors"),
    *("total", "limit", "offset"),
}
_KEY = re.compile(r'\s*[{,]\s*"(\w+)"\s*:\s*')
_LIST = re.compile(r"\[(?=\s*[{\[])")
_LOGFIRE_COLUMNS = re.compile(r'\{\s*"columns"\s*:\s*\[\s*\{(?s:.{0,2000}?)"values"\s*:')
_PANDAS_COLUMNS = re.compile(r'\{\s*"(?:trace|request)_id"\s*:\s*\{\s*"\d+"\s*:')
_decode = json.JSONDecoder().raw_decode


@dataclass
class LargeList:
    key: str
    head: dict[str, Any]  # the fields that come before the list
    start: int  # the position of its first item in the text
    items: int = 0  # how many have been read


def list_at(text: str, at: int) -> LargeList | None:
    """Returns the list of records in the object that starts at `at`, if it can be read item by item."""
    head: dict[str, Any] = {}
    while key := _KEY.match(text, at):
        if key[1] in _LISTS and (opened := _LIST.match(text, key.end())):
            # A Jaeger trace's spans refer to processes that are listed after them.
            is_jaeger = key[1] == "spans" and '"processID"' in text
            return None if is_jaeger else LargeList(key[1], head, opened.end())
        if key[1] not in _HEAD:
            break
        try:
            head[key[1]], at = _decode(text, key.end())
        except (ValueError, RecursionError):
            break
    return None


class Source(Protocol):
    """JSON text that is read piece by piece. Its methods pass over blanks and commas."""

    def skip(self, mark: str) -> bool:
        """Moves past `mark` if it comes next."""

    def take(self, mark: str = "") -> str:
        """Moves past `mark` or, without one, past the next value, and returns its text."""


def is_by_column(text: str, at: int) -> bool:
    return bool(_LOGFIRE_COLUMNS.match(text, at) or _PANDAS_COLUMNS.match(text, at))


def rows_by_column(source: Source) -> Iterator[str]:
    """Yields each row as JSON. No row is whole before the last column, so the columns wait in files."""
    with ExitStack() as files:
        columns: dict[str, IO[str]] = {}
        shapes = set()
        for name, file, shape in _columns(source, files):
            columns[name] = file
            shapes.add(shape)
            if len(columns) > limits.COLUMNS:
                raise Damaged(f"it has over {limits.COLUMNS} columns", fix="export it by row")
        if len(shapes) > 1:
            raise Damaged("the columns differ in their rows", fix="export it again, by row")
        for cells in zip(*columns.values(), strict=True):
            pairs = (f"{name}:{cell[:-1]}" for name, cell in zip(columns, cells, strict=True))
            yield f"{{{','.join(pairs)}}}"


def _columns(source: Source, files: ExitStack) -> Iterator[tuple[str, IO[str], int]]:
    """Yields each column's name as JSON, a file with its cells, and a hash of its rows' labels."""
    for key in _members(source):
        if key != '"columns"':  # pandas writes {name: {label: cell}}
            yield key, *_saved(source, _members(source), files)
            continue
        for _ in _items(source):  # Logfire writes {"columns": [{"name": name, "values": [cell]}]}
            about, saved = {}, None
            for field in _members(source):
                if field == '"values"':
                    saved = _saved(source, _items(source), files)
                else:
                    about[field] = source.take()
            if saved is None or not about.get('"name"', "").startswith('"'):
                raise Damaged("a column lacks its name or its values", fix="export it again, by row")
            yield about['"name"'], *saved


def _saved(source: Source, labels: Iterator[str], files: ExitStack) -> tuple[IO[str], int]:
    file = files.enter_context(tempfile.TemporaryFile("w+", encoding="utf-8", newline="\n"))  # noqa: SIM115
    shape = 0
    for label in labels:
        file.write(source.take().replace("\n", " ") + "\n")
        shape = hash((shape, label))
    file.seek(0)
    return file, shape


def _members(source: Source) -> Iterator[str]:
    """Yields each key of an object as JSON. The caller takes its value."""
    source.take("{")
    while not source.skip("}"):
        if not (key := source.take()).startswith('"'):
            raise Damaged("not JSON: a key is no string", fix="export it again")
        source.take(":")
        yield key


def _items(source: Source) -> Iterator[str]:
    """Yields once for each item of an array. The caller takes the item."""
    source.take("[")
    while not source.skip("]"):
        yield ""
