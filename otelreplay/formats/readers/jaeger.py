"""Reads traces from Jaeger's UI and from its `/api/traces` route."""

import base64
from collections.abc import Iterator
from typing import Any

from otelreplay.formats import fields, pages
from otelreplay.formats.fields import Record, Reject, as_text, lenient_id, pick, required
from otelreplay.formats.reader import Reader
from otelreplay.model.span import KIND_INTERNAL, STATUS_ERROR, Attributes, Event, Link, Resource, Scope, Span

_MICROSECOND = 1000


class JaegerReader(Reader):
    name = "jaeger"

    def claims(self, record: Record) -> bool:
        is_trace = "processes" in record and isinstance(record.get("spans"), list)
        return is_trace or ("operationName" in record and "references" in record)

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span]:
        if "operationName" in record:
            yield from fields.attempt((), reject, _span, record, {})
            return
        for at, span in enumerate(record["spans"]):
            yield from fields.attempt(("spans", at), reject, _span, span, record["processes"] or {})

    def why_incomplete(self, record: Record) -> str:
        return pages.TRUNCATED if pages.is_truncated_trace(record) else ""


def _span(span: Record, processes: Record) -> Span:
    """Jaeger stores the status, kind and scope as tags, so they are moved back into the span's fields."""
    tags = _tags(span.get("tags"))
    trace_id, span_id = _ids(span)
    start = fields.time_ns(required(span, "startTime"), "startTime")
    references = [(item.get("refType", "CHILD_OF"), *_ids(item)) for item in span.get("references") or ()]
    inside = [item for item in references if item[1] == trace_id]
    parent = next((item for item in inside if item[0] == "CHILD_OF"), inside[0] if inside else None)
    process = span.get("process") or processes.get(span.get("processID", "")) or {}
    service = {"service.name": as_text(process["serviceName"])} if process.get("serviceName") else {}
    failed = str(tags.get("error")).lower() == "true" and tags.pop("error")
    status = fields.enum_code(tags.pop("otel.status_code", None), fields.STATUSES)
    name, version = (
        as_text(tags.pop(f"otel.scope.{key}", None) or tags.pop(f"otel.library.{key}", None))
        for key in ("name", "version")
    )
    return Span(
        trace_id,
        span_id,
        fields.parent_id(parent[2] if parent else pick(span, "parentSpanID"), "parentSpanID", lenient_id),
        as_text(span.get("operationName")),
        start,
        fields.end_ns(start, span.get("duration") or 0, "duration", _MICROSECOND),
        kind=fields.enum_code(tags.pop("span.kind", None), fields.KINDS, KIND_INTERNAL),
        status_code=STATUS_ERROR if failed else status,
        status_message=as_text(tags.pop("otel.status_description", None)),
        trace_state=as_text(tags.pop("w3c.tracestate", None)),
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
        lenient_id(required(part, "traceID", "traceId"), 16, "traceID"),
        lenient_id(required(part, "spanID", "spanId"), 8, "spanID"),
    )


def _event(log: Record) -> Event:
    found = _tags(log.get("fields"))
    return Event(
        as_text(found.pop("event", None)), fields.time_ns(log.get("timestamp") or 0, "timestamp"), found
    )


def _tags(tags: Any) -> Attributes:
    return {str(tag["key"]): fields.attribute(_value(tag)) for tag in tags or ()}


def _value(tag: Record) -> Any:
    if "value" not in tag:  # the gRPC API uses other keys, and omits zero values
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
