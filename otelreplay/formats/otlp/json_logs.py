"""Decodes and encodes log records in OTLP JSON."""

from collections.abc import Iterable, Iterator
from typing import Any

from otelreplay.formats import fields
from otelreplay.formats.fields import Reject
from otelreplay.formats.otlp import json_codec
from otelreplay.formats.otlp.json_codec import Keys, read_number, read_text
from otelreplay.model.span import NO_SPAN, NO_TRACE, LogRecord, Resource, Scope

LOG_KEYS = Keys("resourceLogs", "scopeLogs", "instrumentationLibraryLogs", "logRecords")
_SEVERITIES = {"UNSPECIFIED": 0} | {
    f"{level}{step or ''}": 4 * at + max(step, 1)
    for at, level in enumerate(("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"))
    for step in (0, 2, 3, 4)
}


def decode_logs(document: dict[str, Any], reject: Reject = fields.raise_fault) -> Iterator[LogRecord]:
    """Passes each bad record to `reject` and goes on with the rest. By default a bad record raises."""
    return json_codec.decode_items(document, LOG_KEYS, _record, reject)


def _record(record: dict[str, Any], resource: Resource, scope: Scope) -> LogRecord:
    return LogRecord(
        read_text(record, "eventName"),
        read_number(record, "timeUnixNano", 63),
        *json_codec.optional_ids(record, fields.exact_id),
        json_codec.read_attributes(record),
        resource,
        scope,
        json_codec.read_value(record.get("body") or {}, 0),
        json_codec.read_enum(record, "severityNumber", _SEVERITIES),
        read_text(record, "severityText"),
        read_number(record, "observedTimeUnixNano", 63),
        read_number(record, "flags", 32),
        json_codec.read_dropped(record),
    )


def encode_logs(records: Iterable[LogRecord]) -> dict[str, Any]:
    return json_codec.encode_items(records, LOG_KEYS, _encoded_record)


def _encoded_record(record: LogRecord) -> dict[str, Any]:
    return json_codec.non_empty(
        traceId=None if record.trace_id == NO_TRACE else record.trace_id,
        spanId=None if record.span_id == NO_SPAN else record.span_id,
        flags=record.flags,
        **json_codec.encode_attributes(record),
        eventName=record.name,
        timeUnixNano=str(record.time_ns),
        observedTimeUnixNano=str(record.observed_ns) if record.observed_ns else None,
        severityNumber=record.severity_number,
        severityText=record.severity_text,
        body=json_codec.encode_value(record.body),
    )
