"""Decodes OTLP protobuf, and converts an OTLP JSON document to protobuf."""

import base64
from collections.abc import Callable, Iterator
from typing import Any

from google.protobuf.json_format import ParseDict
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelreplay.formats.fields import BadRecord, Reject, raise_fault
from otelreplay.model.span import NO_SPAN, NO_TRACE, Attributes, Event, Link, LogRecord, Resource, Scope, Span

_IDS = ("traceId", "spanId", "parentSpanId")


def decode_spans(request: ExportTraceServiceRequest, reject: Reject = raise_fault) -> Iterator[Span]:
    """Passes each bad span to `reject` and goes on with the rest. By default a bad span raises."""
    return _decoded(request, "Spans", "spans", _span, reject)


def decode_logs(request: ExportLogsServiceRequest, reject: Reject = raise_fault) -> Iterator[LogRecord]:
    return _decoded(request, "Logs", "log_records", _log, reject)


def _decoded(
    request: Any, signal: str, plural: str, decode: Callable[..., Any], reject: Reject
) -> Iterator[Any]:
    for r, by_resource in enumerate(getattr(request, f"resource_{signal.lower()}")):
        source = by_resource.resource
        resource = Resource(
            _attributes(source.attributes), by_resource.schema_url, source.dropped_attributes_count
        )
        for s, by_scope in enumerate(getattr(by_resource, f"scope_{signal.lower()}")):
            source = by_scope.scope
            rest = _attributes(source.attributes), by_scope.schema_url, source.dropped_attributes_count
            scope = Scope(source.name, source.version, *rest)
            for at, item in enumerate(getattr(by_scope, plural)):
                try:
                    yield decode(item, resource, scope)
                except ValueError as error:
                    place = f"resource{signal}", r, f"scope{signal}", s, plural, at
                    reject(BadRecord(place, error, resource))


def _span(span: Any, resource: Resource, scope: Scope) -> Span:
    trace_id, span_id, parent = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex() or NO_SPAN
    start, end = span.start_time_unix_nano, span.end_time_unix_nano
    if len(trace_id) != 32 or len(span_id) != 16 or len(parent) != 16 or (start | end) >> 63:
        _check(span)
    status, events, links = span.status, span.events, span.links
    return Span(
        trace_id,
        span_id,
        None if parent == NO_SPAN else parent,
        span.name,
        start,
        end or None,
        _attributes(span.attributes),
        span.kind,
        status.code,
        status.message,
        span.trace_state,
        span.flags,
        [_event(event) for event in events] if events else [],
        [_link(link) for link in links] if links else [],
        resource,
        scope,
        span.dropped_attributes_count,
        span.dropped_events_count,
        span.dropped_links_count,
    )


def _check(span: Any) -> None:
    """Raises a `ValueError` that names the invalid id or time."""
    _id(span.parent_span_id, "parent_span_id", NO_SPAN, optional=True)
    _id(span.trace_id, "trace_id", NO_TRACE)
    _id(span.span_id, "span_id", NO_SPAN)
    _time(span.start_time_unix_nano)
    _time(span.end_time_unix_nano)


def _event(event: Any) -> Event:
    return Event(
        event.name, _time(event.time_unix_nano), _attributes(event.attributes), event.dropped_attributes_count
    )


def _link(link: Any) -> Link:
    return Link(
        *_context(link),
        link.trace_state,
        link.flags,
        _attributes(link.attributes),
        link.dropped_attributes_count,
    )


def _log(record: Any, resource: Resource, scope: Scope) -> LogRecord:
    return LogRecord(
        record.event_name,
        _time(record.time_unix_nano),
        *_context(record),
        _attributes(record.attributes),
        resource,
        scope,
        _value(record.body),
        record.severity_number,
        record.severity_text,
        _time(record.observed_time_unix_nano),
        record.flags,
        record.dropped_attributes_count,
    )


def _context(part: Any) -> tuple[str, str]:
    trace_id = _id(part.trace_id, "trace_id", NO_TRACE, optional=True)
    return trace_id, _id(part.span_id, "span_id", NO_SPAN, optional=True)


def _id(raw: bytes, name: str, zeros: str, optional: bool = False) -> str:
    if len(text := raw.hex()) == len(zeros):
        return text
    if optional and not raw:
        return zeros
    raise ValueError(f"{name} has {len(raw)} bytes, not {len(zeros) // 2}")


def _time(nanoseconds: int) -> int:
    if nanoseconds >= 2**63:
        raise ValueError(f"the time {nanoseconds} is not below 2^63")
    return nanoseconds


def _attributes(pairs: Any) -> Attributes:
    # Most values are strings or counts, and reading those fields is faster than calling WhichOneof.
    return {
        pair.key: (value := pair.value).string_value or value.int_value or _value(value) for pair in pairs
    }


def _value(value: Any) -> Any:
    """This needs no depth limit, because protobuf's parser has already refused deep nesting."""
    kind = value.WhichOneof("value")
    if kind == "array_value":
        return [_value(item) for item in value.array_value.values]
    if kind == "kvlist_value":
        return _attributes(value.kvlist_value.values)
    return None if kind is None else getattr(value, kind)


def to_request(document: dict[str, Any]) -> Any:
    """Converts an OTLP JSON document of traces or logs to its protobuf export request."""
    request = ExportTraceServiceRequest() if "resourceSpans" in document else ExportLogsServiceRequest()
    return ParseDict(_with_base64_ids(document), request, max_recursion_depth=300)


def _with_base64_ids(value: Any, key: str = "") -> Any:
    """OTLP JSON writes ids in hex, but protobuf's parser expects base64."""
    if key in _IDS:
        return base64.b64encode(bytes.fromhex(value)).decode()
    if isinstance(value, list) and key != "attributes":  # attributes hold no ids, so they are not copied
        return [_with_base64_ids(item) for item in value]
    if isinstance(value, dict):
        return {name: _with_base64_ids(item, name) for name, item in value.items()}
    return value
