"""Reads the spans and log records that Bedrock AgentCore writes to CloudWatch Logs, one in each log event."""

from collections.abc import Iterator
from typing import Any

from otelreplay.formats import fields
from otelreplay.formats.documents import looks_like_span
from otelreplay.formats.fields import BadRecord, Record, Reject, parse_nested
from otelreplay.formats.reader import Reader
from otelreplay.formats.readers import flat
from otelreplay.model.span import LogRecord, Span

_EVENT_KEYS = {"ingestionTime", "eventId", "logStreamName"}


class CloudWatchReader(Reader):
    name = "cloudwatch"

    def claims(self, record: Record) -> bool:
        return _message_key(record) is not None or _is_cell(record)

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span | LogRecord]:
        if (key := _message_key(record)) is None:
            return
        message, reject = parse_nested(record[key]), fields.reject_under((key,), reject)
        if not isinstance(message, dict):
            # An agent's log group also holds whatever the agent printed.
            if isinstance(message, str) and _is_cut_record(message):
                reject(BadRecord((), ValueError("a part of a record, or not JSON")))
        elif flat.is_log(message):
            yield from filter(None, fields.attempt((), reject, flat.log_record, message))
        elif flat.FlatReader().claims(message) or "spanId" in message:
            yield from flat.FlatReader().read(message, reject, None)


def _is_cut_record(text: str) -> bool:
    return text.replace(" ", "").startswith('{"resource":') or looks_like_span(text)


def _is_cell(record: Record) -> bool:
    """`get-query-results` gives each row as a list of these."""
    return len(record) == 2 and "value" in record and str(record.get("field")).startswith("@")


def only_messages(row: list[Any]) -> list[Any]:
    """Drops the other cells of such a row, since a query may name any field beside `@message`."""
    messages = [cell for cell in row if isinstance(cell, dict) and cell.get("field") == "@message"]
    return messages if messages and all(isinstance(cell, dict) and "field" in cell for cell in row) else row


def _message_key(record: Record) -> str | None:
    for key in ("raw_otel_json", "@message"):
        if key in record:
            return key
    if record.get("field") == "@message" and "value" in record:
        return "value"
    if "message" not in record or "timestamp" not in record:
        return None
    is_event = record.keys() & _EVENT_KEYS or record.keys() == {"id", "timestamp", "message"}
    return "message" if is_event else None
