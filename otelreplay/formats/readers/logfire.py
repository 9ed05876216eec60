"""Reads the rows of Logfire's `records` table, from its query API or its UI's download."""

from collections.abc import Iterator
from typing import Any

from otelreplay.formats import fields, pages
from otelreplay.formats.fields import BadRecord, Record, Reject, pick
from otelreplay.formats.reader import Reader
from otelreplay.formats.readers import flat
from otelreplay.model.span import LogRecord, Span

# The columns that describe a span, each with the name that the reader of flat spans knows.
_COLUMNS = {
    **{name: name for name in ("trace_id", "span_id", "parent_span_id", "attributes", "service_name")},
    "span_name": "name",
    "start_timestamp": "start_time",
    "end_timestamp": "end_time",
    "otel_status_code": "status_code",
    "otel_status_message": "status_message",
    "otel_events": "events",
    "otel_links": "links",
    "otel_scope_name": "scope_name",
    "otel_scope_version": "scope_version",
    "otel_resource_attributes": "resource_attributes",
}
# These rows repeat a span or one of its events.
_COPIES = ("pending_span", "span_event")


class LogfireReader(Reader):
    name = "logfire"

    def claims(self, record: Record) -> bool:
        return _is_row(record) or _is_row(_by_column(record))

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span | LogRecord]:
        if _is_row(record):
            yield from _read_row(record, reject)
            return
        columns = _by_column(record)
        if len({len(values) for values in columns.values()}) > 1:
            reject(BadRecord(("columns",), ValueError("the columns differ in length")))
            return
        for values in zip(*columns.values(), strict=True):
            yield from _read_row(dict(zip(columns, values, strict=True)), reject)

    def why_incomplete(self, record: Record) -> str:
        ids = _by_column(record).get("span_id")
        return pages.why_incomplete(record, len(ids)) if ids else ""


def _is_row(record: Record) -> bool:
    return "start_timestamp" in record and "span_name" in record and "span_id" in record


def _by_column(record: Record) -> dict[str, list[Any]]:
    """The first version of the query API lists each column with its values."""
    listed = record.get("columns")
    return {
        str(column.get("name")): column["values"]
        for column in (listed if isinstance(listed, list) else ())
        if isinstance(column, dict) and isinstance(column.get("values"), list)
    }


def _read_row(row: Record, reject: Reject) -> Iterator[Span | LogRecord]:
    if row.get("kind") in _COPIES:
        return
    renamed = {name: row[column] for column, name in _COLUMNS.items() if column in row}
    if (seconds := pick(row, "duration")) is not None:
        renamed["duration"] = f"PT{seconds:f}S" if isinstance(seconds, float) else f"PT{seconds}S"
    attributes = fields.parse_nested(row.get("attributes"))
    is_event = isinstance(attributes, dict) and str(attributes.get("event.name")).startswith("gen_ai.")
    if row.get("kind") == "log" and is_event:
        # Logfire gives a log record an id of its own, and makes the record's span its parent.
        own = {"span_id": row.get("parent_span_id"), "timestamp": row["start_timestamp"]}
        event = renamed | own | {"body": fields.parse_nested(row.get("log_body"))}
        yield from filter(None, fields.attempt((), reject, flat.log_record, event))
    else:
        yield from flat.FlatReader().read(renamed, reject, None)
