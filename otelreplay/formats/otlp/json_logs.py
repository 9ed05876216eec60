"""Log records in OTLP's JSON form."""

from collections.abc import Iterable, Iterator
from typing import Any

from otelreplay.formats.otlp import json_codec
from otelreplay.model.span import NO_SPAN, NO_TRACE, Event, LogRecord, Span

_SEVERITIES = {"UNSPECIFIED": 0} | {
    f"{level}{step or ''}": 4 * at + max(step, 1)
    for at, level in enumerate(("TRACE", "DEBUG", "INFO", "WARN", "ERROR", "FATAL"))
    for step in (0, 2, 3, 4)
}
# A record is read and written as the span that has the same parts, so both signals follow one set of rules.
_SHARED = ("traceId", "spanId", "flags", "attributes", "droppedAttributesCount")
_RENAMED = {
    "eventName": "name",
    "timeUnixNano": "startTimeUnixNano",
    "observedTimeUnixNano": "endTimeUnixNano",
}
_WORDS = {"resourceSpans": "resourceLogs", "scopeSpans": "scopeLogs", "spans[": "logRecords["} | {
    new: old for old, new in _RENAMED.items() if new != "name"
}


def is_logs(document: Any) -> bool:
    return isinstance(document, dict) and "resourceLogs" in document


def decode_logs(document: dict[str, Any]) -> Iterator[LogRecord]:
    """Raises `ValueError`, with the place inside the document."""
    try:
        resources = [_as_resource_spans(part) for part in document["resourceLogs"] or ()]
    except (TypeError, AttributeError) as error:
        raise ValueError("resourceLogs has a field of the wrong type") from error
    try:
        yield from map(_record, json_codec.decode_spans({"resourceSpans": resources}))
    except ValueError as error:
        fault = str(error)
        for word, own in _WORDS.items():
            fault = fault.replace(word, own)
        raise ValueError(fault) from error


def _as_resource_spans(part: dict[str, Any]) -> dict[str, Any]:
    scopes = part.get("scopeLogs") or part.get("instrumentationLibraryLogs") or ()
    spans = [scope | {"spans": [_as_span(r) for r in scope.get("logRecords") or ()]} for scope in scopes]
    return part | {"scopeSpans": spans}


def _as_span(record: dict[str, Any]) -> dict[str, Any]:
    severity = record.get("severityNumber")
    return (
        {"traceId": NO_TRACE, "spanId": NO_SPAN}
        | {key: record[key] for key in _SHARED if record.get(key)}
        | {new: record.get(old) for old, new in _RENAMED.items()}
        | {
            "status": {
                "code": _SEVERITIES.get(str(severity).upper().rpartition("_")[2], severity),
                "message": record.get("severityText"),
            },
            "events": [{"attributes": [{"key": "body", "value": record.get("body")}]}],
        }
    )


def _record(span: Span) -> LogRecord:
    return LogRecord(
        span.name,
        span.start_ns,
        span.trace_id,
        span.span_id,
        span.attributes,
        span.resource,
        span.scope,
        span.events[0].attributes["body"],
        span.status_code,
        span.status_message,
        span.end_ns or 0,
        span.flags,
        span.dropped_attributes,
    )


def encode_logs(records: Iterable[LogRecord]) -> dict[str, Any]:
    resources = json_codec.encode_spans(map(_span, records))["resourceSpans"]
    for part in resources:
        part["scopeLogs"] = part.pop("scopeSpans")
        for scope in part["scopeLogs"]:
            scope["logRecords"] = [_as_record(span) for span in scope.pop("spans")]
    return {"resourceLogs": resources}


def _span(record: LogRecord) -> Span:
    return Span(
        record.trace_id,
        record.span_id,
        None,
        record.name,
        record.time_ns,
        record.observed_ns or None,
        record.attributes,
        status_code=record.severity_number,
        status_message=record.severity_text,
        flags=record.flags,
        events=[Event("", 0, {"body": record.body})],
        resource=record.resource,
        scope=record.scope,
        dropped_attributes=record.dropped_attributes,
    )


def _as_record(span: dict[str, Any]) -> dict[str, Any]:
    status = span.get("status", {})
    fields = (
        {key: span.get(key) for key in _SHARED}
        | {old: span.get(new) for old, new in _RENAMED.items()}
        | {"severityNumber": status.get("code"), "severityText": status.get("message")}
        | {"body": span["events"][0]["attributes"][0]["value"]}
    )
    return {key: value for key, value in fields.items() if value and value not in (NO_TRACE, NO_SPAN)}
