"""Traces as Jaeger's UI and its `/api/traces` route give them."""

import base64
from collections.abc import Iterator
from typing import Any

from otelreplay.formats import fields
from otelreplay.formats.fields import Record, Reject, pick, required, words, written_id
from otelreplay.model.span import KIND_INTERNAL, STATUS_ERROR, Attributes, Event, Link, Resource, Scope, Span

_MICROSECOND = 1000


def claims(record: Record) -> bool:
    return ("processes" in record and isinstance(record.get("spans"), list)) or (
        "operationName" in record and "references" in record
    )


def read(record: Record, reject: Reject) -> Iterator[Span]:
    if "operationName" in record:
        yield from fields.attempt((), reject, _span, record, {})
        return
    for at, span in enumerate(record["spans"]):
        yield from fields.attempt(("spans", at), reject, _span, span, record["processes"] or {})


def _span(span: Record, processes: Record) -> Span:
    """Jaeger keeps as tags what OTLP has fields for."""
    tags = _tags(span.get("tags"))
    trace_id, span_id = _ids(span)
    start = fields.time_ns(required(span, "startTime"), "startTime")
    references = [(item.get("refType", "CHILD_OF"), *_ids(item)) for item in span.get("references") or ()]
    inside = [item for item in references if item[1] == trace_id]
    parent = next((item for item in inside if item[0] == "CHILD_OF"), inside[0] if inside else None)
    process = span.get("process") or processes.get(span.get("processID", "")) or {}
    service = {"service.name": words(process["serviceName"])} if process.get("serviceName") else {}
    failed = str(tags.get("error")).lower() == "true" and tags.pop("error")
    status = fields.code(tags.pop("otel.status_code", None), fields.STATUSES)
    name, version = (
        words(tags.pop(f"otel.scope.{key}", None) or tags.pop(f"otel.library.{key}", None))
        for key in ("name", "version")
    )
    return Span(
        trace_id,
        span_id,
        fields.parent_id(parent[2] if parent else pick(span, "parentSpanID"), "parentSpanID", written_id),
        words(span.get("operationName")),
        start,
        fields.end_ns(start, span.get("duration") or 0, "duration", _MICROSECOND),
        kind=fields.code(tags.pop("span.kind", None), fields.KINDS, KIND_INTERNAL),
        status_code=STATUS_ERROR if failed else status,
        status_message=words(tags.pop("otel.status_description", None)),
        trace_state=words(tags.pop("w3c.tracestate", None)),
        events=[_event(log) for log in span.get("logs") or ()],
        links=[Link(item[1], item[2]) for item in references if item is not parent],
        resource=Resource(service | _tags(process.get("tags"))),
        scope=Scope(name, version),
        dropped_attributes=fields.count(tags.pop("otel.dropped_attributes_count", 0)),
        dropped_events=fields.count(tags.pop("otel.dropped_events_count", 0)),
        dropped_links=fields.count(tags.pop("otel.dropped_links_count", 0)),
        attributes=tags,
    )


def _ids(part: Record) -> tuple[str, str]:
    return (
        written_id(required(part, "traceID", "traceId"), 16, "traceID"),
        written_id(required(part, "spanID", "spanId"), 8, "spanID"),
    )


def _event(log: Record) -> Event:
    found = _tags(log.get("fields"))
    return Event(
        words(found.pop("event", None)), fields.time_ns(log.get("timestamp") or 0, "timestamp"), found
    )


def _tags(tags: Any) -> Attributes:
    return {str(tag["key"]): fields.attribute(_value(tag)) for tag in tags or ()}


def _value(tag: Record) -> Any:
    if "value" not in tag:  # the gRPC API's spelling, which leaves out a zero
        kind = str(tag.get("vType", "string")).lower()
        zero = "" if kind in ("string", "binary") else "0"
        value = next(
            (tag[key] for key in ("vStr", "vBool", "vInt64", "vFloat64", "vBinary") if key in tag), zero
        )
    else:
        kind, value = str(tag.get("type")).lower(), tag["value"]
    if not isinstance(value, str):
        return float(value) if kind == "float64" and value is not None else value
    if kind == "bool":
        return value.lower() == "true"
    if kind == "binary":
        return base64.b64decode(value)
    return int(value) if kind == "int64" else float(value) if kind == "float64" else value
