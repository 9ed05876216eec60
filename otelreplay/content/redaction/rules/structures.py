"""Finds the values that stand beside a secret's name in parsed data, as `named_values` does in text."""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from otelreplay.content.redaction.names import Name, secret_name
from otelreplay.content.redaction.rules import tables
from otelreplay.content.redaction.rules.named_values import LABELS
from otelreplay.content.redaction.rules.ordinary_data import Link
from otelreplay.content.redaction.rules.shapes import PROGRAM
from otelreplay.content.redaction.rules.table_rows import ROWS_LABEL

_LABEL = re.compile(rf"(?i)[a-z_]{{0,20}}{LABELS}")
_VALUE = re.compile(r"(?i)[a-z_]{0,20}value|default")
_PROGRAM = re.compile(rf"(?:.*/)?(?:{PROGRAM})")
_ROWS = re.compile(rf"(?i){ROWS_LABEL}")
_MOST_COLUMNS = 200
_WORD = re.compile(r"[\w./-]{3,64}")


class Place(NamedTuple):
    name: Name
    link: Link
    in_headers: bool = False
    is_cell: bool = False
    cells: tuple[Any, ...] = ()  # If the value is a table's row or its rows, the place of each cell.


def fields(value: dict[Any, Any], place: Place | None, above: str) -> Iterator[tuple[str, Any, Place | None]]:
    """Yields each key and its value, with its place if it may be a secret. `above` is the parent's key."""
    in_headers = above.lower().endswith(("header", "headers"))
    rows = None
    for key, item in value.items():
        key = str(key)
        if rows and _ROWS.fullmatch(key):
            yield key, item, rows
        elif name := secret_name(key):
            yield key, item, Place(name, Link.CERTAIN, in_headers or "header." in key)
        elif key.endswith(("alue", "ALUE", "default")) and _VALUE.fullmatch(key):
            yield key, item, _labelled(value) or _inherited(place, above)
        else:
            yield key, item, None
        rows = _under(item, is_marked=True) or rows


def items(value: Sequence[Any], place: Place | None, key: str) -> Iterator[tuple[Any, Place | None]]:
    """An item that follows a secret's name may be its value, as in a header's pair or a command."""
    if place and place.cells:
        is_row = len(value) == len(place.cells) and _row(value[0]) is None
        yield from zip(value, place.cells if is_row else [place] * len(value), strict=True)
        return
    if place is None and len(value) > 1 and (rows := _under(value[0], is_marked=False)):
        yield from zip(value, [None, *[rows] * (len(value) - 1)], strict=True)
        return
    previous = None
    for item in value:
        own = place
        if place is None and previous and (name := _name_in(previous)):
            own = Place(name, Link.FLAG if previous.startswith("-") else Link.POSSIBLE)
        yield item, own
        previous = _text_of(item)


def is_command(value: Sequence[Any]) -> bool:
    """Whether a list holds the arguments of a program that takes a password after a short option."""
    is_named = any(type(item) is str and _PROGRAM.fullmatch(item[-20:]) for item in value[:6])
    return is_named and all(type(item) is str for item in value)


def _under(header: Any, is_marked: bool) -> Place | None:
    """Returns the place of a table's rows, if this is its header and names a secret."""
    headings = _row(header)
    if not headings or len(headings) > _MOST_COLUMNS or any(type(it) is not str for it in headings):
        return None
    found = [tables.column_place(headings, column, is_marked) for column in range(len(headings))]
    cells = tuple(it and Place(*it, is_cell=True) for it in found)
    first = next(filter(None, cells), None)
    return first._replace(cells=cells) if first and tables.are_headings(headings[1:]) else None


def _row(item: Any) -> Sequence[Any] | None:
    if isinstance(item, dict) and len(item) == 2 and "tuple" in item.values():  # as a tuple is stored
        item = item.get("value")
    return item if isinstance(item, list | tuple) else None


def _labelled(record: dict[Any, Any]) -> Place | None:
    """Returns the place of the value in a record such as `{"name": "DB_PASSWORD", "value": ...}`."""
    for key, item in record.items():
        if isinstance(item, str) and _LABEL.fullmatch(str(key)) and (name := _name_in(item)):
            return Place(name, Link.POSSIBLE if name.is_action else Link.CERTAIN)
    return None


def _inherited(place: Place | None, above: str) -> Place | None:
    """An object under a secret's name may wrap the secret, or be a schema that describes it."""
    if place is None or place.cells or _VALUE.fullmatch(above):
        return place
    return place._replace(link=Link.POSSIBLE)


def _name_in(text: str) -> Name | None:
    return secret_name(text) if _WORD.fullmatch(text) else None


def _text_of(item: Any) -> str | None:
    if isinstance(item, dict):  # Bytes are stored as an object with their type and their text.
        item = item.get("value") if len(item) == 2 and "bytes" in item.values() else None
    if isinstance(item, bytes):
        return item[:100].decode("latin-1")
    return item if isinstance(item, str) else None
