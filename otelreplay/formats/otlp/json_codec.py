"""OTLP's JSON form. Protobuf's own parser is no use here: it takes a hex id for base64."""

import base64
import math
import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from otelreplay.formats import fields
from otelreplay.formats.fields import KINDS, MAX_DEPTH, STATUSES, BadRecord, Place, Reject
from otelreplay.model.span import Attributes, Event, Link, LogRecord, Resource, Scope, Span

_ReadId = Callable[[Any, int, str], str]
_EXPORTS = ("resourceSpans", "batches", "resource_spans")  # the standard's key, Tempo's, and protobuf's own


def is_traces(document: Any) -> bool:
    return isinstance(document, dict) and "resourceSpans" in document


def decode_spans(document: dict[str, Any], reject: Reject = fields.refuse) -> Iterator[Span]:
    """A bad span raises `ValueError` with its place, or goes to `reject`, and the rest follow."""
    return _decoded(document, "resourceSpans", reject, fields.exact_id)


def is_export(document: dict[str, Any]) -> bool:
    return "resourceSpans" in document or any(isinstance(document.get(key), list) for key in _EXPORTS)


def decode_export(document: dict[str, Any], reject: Reject) -> Iterator[Span]:
    """OTLP as files have it, which is looser than the protocol about keys and ids."""
    if "resource_spans" in document:
        document = _in_camel_case(document)
    return _decoded(document, next(key for key in _EXPORTS if key in document), reject, fields.written_id)


def _in_camel_case(value: Any) -> Any:
    """An attribute's name is a value here, so only OTLP's own keys change."""
    if isinstance(value, dict):
        return {re.sub("_(.)", lambda m: m[1].upper(), key): _in_camel_case(v) for key, v in value.items()}
    return [_in_camel_case(item) for item in value] if isinstance(value, list) else value


def _decoded(document: dict[str, Any], key: str, reject: Reject, read_id: _ReadId) -> Iterator[Span]:
    for resources in fields.attempt((key,), reject, _listed, document[key]):
        for r, by_resource in enumerate(resources):
            for resource, inner, scopes in fields.attempt((key, r), reject, _resource, by_resource):
                for s, by_scope in enumerate(scopes):
                    place: Place = (key, r, inner, s)
                    for scope, spans in fields.attempt(place, reject, _scope, by_scope):
                        for at, span in enumerate(spans):
                            try:
                                yield _span(span, resource, scope, read_id)
                            except fields.FAULTS as error:
                                reject(BadRecord((*place, "spans", at), error))


def _listed(value: Any) -> list[Any]:
    if value is not None and not isinstance(value, list):
        raise TypeError
    return value or []


def _resource(part: dict[str, Any]) -> tuple[Resource, str, list[Any]]:
    source = part.get("resource") or {}
    key = "scopeSpans" if part.get("scopeSpans") else "instrumentationLibrarySpans"
    return (
        Resource(_attributes(source), _text(part, "schemaUrl"), _dropped(source)),
        key,
        _listed(part.get(key)),
    )


def _scope(part: dict[str, Any]) -> tuple[Scope, list[Any]]:
    source = part.get("scope") or part.get("instrumentationLibrary") or {}
    named = _text(source, "name"), _text(source, "version")
    scope = Scope(*named, _attributes(source), _text(part, "schemaUrl"), _dropped(source))
    return scope, _listed(part.get("spans"))


def _span(span: dict[str, Any], resource: Resource, scope: Scope, read_id: _ReadId) -> Span:
    status = span.get("status") or {}
    return Span(
        read_id(span["traceId"], 16, "traceId"),
        read_id(span["spanId"], 8, "spanId"),
        fields.parent_id(span.get("parentSpanId"), "parentSpanId", read_id),
        _text(span, "name"),
        _number(span, "startTimeUnixNano", 63),
        _number(span, "endTimeUnixNano", 63) or None,
        _attributes(span),
        _enum(span, "kind", KINDS),
        _enum(status, "code", STATUSES),
        _text(status, "message"),
        _text(span, "traceState"),
        _number(span, "flags", 32),
        [
            Event(
                _text(event, "name"), _number(event, "timeUnixNano", 63), _attributes(event), _dropped(event)
            )
            for event in span.get("events") or ()
        ],
        [_link(link, read_id) for link in span.get("links") or ()],
        resource,
        scope,
        _dropped(span),
        _number(span, "droppedEventsCount", 32),
        _number(span, "droppedLinksCount", 32),
    )


def _link(link: dict[str, Any], read_id: _ReadId) -> Link:
    ids = [
        read_id(link[key], size, key) if link.get(key) else "00" * size
        for key, size in (("traceId", 16), ("spanId", 8))
    ]
    return Link(
        ids[0],
        ids[1],
        _text(link, "traceState"),
        _number(link, "flags", 32),
        _attributes(link),
        _dropped(link),
    )


def _text(source: dict[str, Any], key: str) -> str:
    value = source.get(key)
    return "" if value is None else str(value)


def _number(source: dict[str, Any], key: str, bits: int) -> int:
    try:
        number = int(source.get(key) or 0)
    except (ValueError, OverflowError):
        number = -1 if (written := fields.number(source[key])) is None else int(written)
    if not 0 <= number < 2**bits:
        raise ValueError(f"{key} '{str(source[key])[:40]}' is not a whole number below 2^{bits}")
    return number


def _dropped(source: dict[str, Any]) -> int:
    return _number(source, "droppedAttributesCount", 32)


def _enum(source: dict[str, Any], key: str, names: dict[str, int]) -> int:
    value = source.get(key)
    if isinstance(value, str) and (name := value.upper().rpartition("_")[2]) in names:
        return names[name]
    return _number(source, key, 31)


def decode_attributes(pairs: list[Any]) -> Attributes:
    return _attributes({"attributes": pairs})


def _attributes(source: dict[str, Any], key: str = "attributes", depth: int = 0) -> Attributes:
    return {str(pair["key"]): _value(pair.get("value") or {}, depth) for pair in source.get(key) or ()}


def _value(value: dict[str, Any], depth: int) -> Any:
    if depth > MAX_DEPTH:
        raise ValueError(f"an attribute is nested more than {MAX_DEPTH} deep")
    for kind, item in value.items():
        if item is None:
            continue
        if kind == "stringValue":
            return item if isinstance(item, str) else str(item)
        if kind == "intValue":
            return int(item)
        if kind == "doubleValue":
            return float(item)
        if kind == "boolValue":
            return str(item).lower() == "true"
        if kind == "bytesValue":
            return base64.b64decode(item)
        if kind == "arrayValue":
            return [_value(element or {}, depth + 1) for element in item.get("values") or ()]
        if kind == "kvlistValue":
            return _attributes(item, "values", depth + 1)
        raise ValueError(f"'{kind[:40]}' is no OTLP value type")
    return None


def encode_spans(spans: Iterable[Span]) -> dict[str, Any]:
    return _grouped([(span, _encoded_span(span)) for span in spans], "Spans", "spans")


def encode_logs(records: Iterable[LogRecord]) -> dict[str, Any]:
    return _grouped([(record, _encoded_log(record)) for record in records], "Logs", "logRecords")


def _grouped(items: list[tuple[Any, dict[str, Any]]], signal: str, plural: str) -> dict[str, Any]:
    resources: dict[str, dict[str, Any]] = {}
    scopes: dict[tuple[str, str], dict[str, Any]] = {}
    for item, encoded in items:
        resource, scope = item.resource, item.scope
        key = repr(resource), repr(scope)
        if key[0] not in resources:
            resources[key[0]] = _filled(resource=_common(resource), schemaUrl=resource.schema_url) | {
                f"scope{signal}": []
            }
        if key not in scopes:
            named = _filled(name=scope.name, version=scope.version) | _common(scope)
            scopes[key] = _filled(scope=named, schemaUrl=scope.schema_url) | {plural: []}
            resources[key[0]][f"scope{signal}"].append(scopes[key])
        scopes[key][plural].append(encoded)
    return {f"resource{signal}": list(resources.values())}


def _filled(**parts: Any) -> dict[str, Any]:
    return {key: value for key, value in parts.items() if value}


def _common(part: Any) -> dict[str, Any]:
    return _filled(attributes=_pairs(part.attributes), droppedAttributesCount=part.dropped_attributes)


def _encoded_span(span: Span) -> dict[str, Any]:
    return _filled(
        traceId=span.trace_id,
        spanId=span.span_id,
        parentSpanId=span.parent_span_id,
        traceState=span.trace_state,
        flags=span.flags,
        name=span.name,
        kind=span.kind,
        startTimeUnixNano=str(span.start_ns),
        endTimeUnixNano=None if span.end_ns is None else str(span.end_ns),
        **_common(span),
        events=[
            {"name": event.name, "timeUnixNano": str(event.time_ns)} | _common(event) for event in span.events
        ],
        droppedEventsCount=span.dropped_events,
        links=[
            _filled(traceId=link.trace_id, spanId=link.span_id, traceState=link.trace_state, flags=link.flags)
            | _common(link)
            for link in span.links
        ],
        droppedLinksCount=span.dropped_links,
        status=_filled(code=span.status_code, message=span.status_message),
    )


def _encoded_log(record: LogRecord) -> dict[str, Any]:
    return {
        "timeUnixNano": str(record.time_ns),
        "observedTimeUnixNano": str(record.time_ns),
        "eventName": record.name,
        "traceId": record.trace_id,
        "spanId": record.span_id,
        "attributes": _pairs(record.attributes),
    }


def _pairs(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": key, "value": _encoded_value(value)} for key, value in attributes.items()]


def _encoded_value(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):  # OTLP's integers have 64 bits, with a sign
        return {"intValue" if -(2**63) <= value < 2**63 else "stringValue": str(value)}
    if isinstance(value, float):
        special = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return {"doubleValue": value if math.isfinite(value) else special}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    return {} if value is None else {"arrayValue": {"values": [_encoded_value(item) for item in value]}}
