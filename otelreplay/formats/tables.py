"""Turns a table into one record a row: CSV, Parquet, and the JSON tables of pandas and ClickHouse."""

import ast
import csv
import io
import re
import tempfile
from collections.abc import Iterator
from typing import IO, Any

from otelreplay.formats import limits
from otelreplay.formats.documents import Document, OnBroken
from otelreplay.formats.fields import Record, parse_nested
from otelreplay.formats.streams import Damaged, Stream, too_large
from otelreplay.model.errors import first_line

PARQUET = b"PAR1"
_FIX_ROW = "fix or remove that row"
_TITLE_LINES = 8  # Excel and PowerShell put lines of their own above the header
_ID_COLUMN = re.compile(r"(context\.)?(span|trace)_?id|run_type", re.IGNORECASE)
_TOKEN_COLUMN = re.compile(r"\.token_count\.|\.usage\.\w*tokens$")
_LOWER_CASE = ("@message", "trace", "spans", "tags", "state", "request_metadata", "trace_metadata")
# Only these columns are parsed, because content that merely looks like JSON must not be rewritten.
_NESTED = re.compile(
    r"(events|links)(\.\w+)?|(span|resource)?_?attributes|context|status|extra|(in|out)puts|spans"
    r"|attributes\.(?!.*\.value$).*",
    re.IGNORECASE,
)


def delimiter_of(head: str) -> str | None:
    """Returns the delimiter, if the text starts with the header of a table of spans."""
    for line in head.lstrip().splitlines()[:_TITLE_LINES]:
        if line.lstrip().startswith(("{", "[")):
            break
        for mark in ",\t;":
            if _is_header([cell.strip(' "') for cell in line.split(mark)]):
                return mark
    return None


def _is_header(cells: list[str]) -> bool:
    names = {cell.strip().lower().replace(" ", "_") for cell in cells}
    if "@message" in names and all(re.fullmatch(r"[@\w .]*", cell) for cell in cells):
        return True  # CloudWatch Logs Insights puts each record in this column.
    if {"trace", "spans"} <= names and names & {"request_id", "trace_id"}:  # This is MLflow's dataframe.
        return True
    is_named = all(re.fullmatch(r"[\w .:-]*", cell) for cell in cells)
    return len(cells) > 3 and is_named and any(_ID_COLUMN.fullmatch(cell.strip()) for cell in cells)


def csv_rows(chunks: Iterator[str], delimiter: str, on_broken: OnBroken) -> Iterator[Document]:
    csv.field_size_limit(max(csv.field_size_limit(), 2**31 - 1))  # a prompt may be long
    lines = _Lines(chunks)
    reader = csv.reader(lines, delimiter=delimiter, strict=True, skipinitialspace=True)
    header: list[str] = []
    while True:
        line, lines.row_size = reader.line_num + 1, 0
        try:
            row = next(reader)
        except StopIteration:
            return
        except csv.Error as error:
            on_broken(line, f"not CSV ({first_line(error)})", _FIX_ROW)
            continue
        if not any(map(str.strip, row)) or row == header:
            continue
        if not header:
            header = [_column(name.strip()) for name in row] if _is_header(row) else []
        elif len(row) != len(header):
            on_broken(line, f"{len(row)} cells under {len(header)} columns", _FIX_ROW)
        else:
            yield Document({k: _cell(k, v) for k, v in zip(header, row, strict=True) if k and v}, line)


def _column(name: str) -> str:
    """Restores the lower case of a column whose exact name matters, if a spreadsheet has capitalised it."""
    if (exact := name.lower().replace(" ", "_")) in _LOWER_CASE:
        return exact
    was_capitalised = name.lower().startswith("attributes.") and not name.startswith("attributes.")
    return name.lower() if was_capitalised else name


class _Lines:
    """A table's lines. The caller sets `row_size` to 0 before each row, since a row may span many lines."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self._chunks, self.row_size = chunks, 0

    def __iter__(self) -> Iterator[str]:
        pieces: list[str] = []
        for chunk in self._chunks:
            for piece in io.StringIO(chunk):
                pieces.append(piece)
                self.row_size += len(piece)
                if self.row_size > limits.RECORD_SIZE:
                    raise too_large("a row")
                if piece.endswith("\n"):
                    yield "".join(pieces)
                    pieces = []
        yield "".join(pieces)


def _cell(column: str, text: str) -> Any:
    # pandas holds counts as floats, so an export with decimal commas writes 12 tokens as "12,0".
    if text.endswith(",0") and text[:-2].isdecimal() and _TOKEN_COLUMN.search(column):
        return f"{text[:-2]}.0"
    if text[0] not in "[{" or not _NESTED.fullmatch(column):
        return text
    try:
        value = parse_nested(text)
        return ast.literal_eval(text) if value is text else value  # pandas writes a nested cell with repr()
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return text


def parquet_rows(stream: Stream) -> Iterator[Document]:
    # A Parquet file describes itself at its end, and a pipe cannot seek there.
    with tempfile.TemporaryFile() as copy:
        for block in stream.blocks():
            copy.write(block)
            if stream.bytes_read > limits.PARQUET_BYTES:
                raise _too_much_parquet("the file")
        yield from _parquet_rows(copy)


def _parquet_rows(copy: IO[bytes]) -> Iterator[Document]:
    import pyarrow as pa
    import pyarrow.parquet as pq

    number = 0
    try:
        file = pq.ParquetFile(copy, page_checksum_verification=True, pre_buffer=False)
        for group in map(file.metadata.row_group, range(file.num_row_groups)):
            if group.total_byte_size > limits.PARQUET_BYTES:
                raise _too_much_parquet("a row group")
        if b"otelreplay.format" in (file.schema_arrow.metadata or {}):
            raise Damaged("a file of an otelreplay store", fix="name its run, with --store")
        if not any(_ID_COLUMN.fullmatch(name) or name == "context" for name in file.schema_arrow.names):
            yield Document({}, 1, "{}")  # the table holds no spans, so it counts as an unknown file
            return
        for batch in file.iter_batches(1024):
            columns = [
                column.cast(pa.timestamp("ns", column.type.tz)).cast(pa.int64())
                if pa.types.is_timestamp(column.type)
                else column
                for column in batch.columns
            ]
            for row in pa.table(columns, names=batch.schema.names).to_pylist(maps_as_pydicts="lossy"):
                yield Document(row, number := number + 1)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise Damaged(f"not readable as Parquet ({first_line(error)})", fix="export it again") from error


def _too_much_parquet(what: str) -> Damaged:
    return Damaged(
        f"{what} is larger than {limits.PARQUET_BYTES >> 30} GiB", fix="export it in several files"
    )


def json_rows(table: Record) -> list[Record] | None:
    """Returns the rows of a JSON table that is stored by column, or that has a separate header."""
    names, data = table.get("columns") or table.get("meta"), table.get("data")
    if isinstance(names, list) and isinstance(data, list) and data and all(isinstance(r, list) for r in data):
        names = [str(name.get("name") if isinstance(name, dict) else name) for name in names]
        return [dict(zip(names, row, strict=False)) for row in data]
    ids = table.get("context.trace_id")
    if isinstance(ids, dict) and all(isinstance(column, dict) for column in table.values()):
        return [
            {"context.span_id": at} | {name: cells.get(at) for name, cells in table.items()} for at in ids
        ]
    traces = table.get("trace") if "spans" in table else None  # MLflow's dataframe
    if isinstance(traces, dict) and all(isinstance(column, dict) for column in table.values()):
        return [{name: cells.get(at) for name, cells in table.items()} for at in traces]
    return None
