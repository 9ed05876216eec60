"""Decodes and encodes spans in OTLP JSON, and holds the parts that log records share with them.

Decoding does not use protobuf's `json_format`, because the receiver runs it for every span. On spans
of 2 KB, `json_format` with the ids converted from hex took 234 µs of CPU a span, and this module 25.
It would also refuse a whole batch for one bad span or one lone surrogate.

Encoding does not use it either. `json_format` omits an attribute's key when that is the empty string,
and released versions refuse such a file. It also took 74 µs a span against 12, with no less code.
"""

import base64
import math
import re
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from otelreplay.formats import fields
from otelreplay.formats.fields import KINDS, MAX_DEPTH, STATUSES, BadRecord, Place, Reject
from otelreplay.model.span import NO_SPAN, NO_TRACE, Attributes, Event, Link, LogRecord, Resource, Scope, Span

_ReadId = Callable[[Any, int, str], str]
_Item = TypeVar("_Item", bound=Span | LogRecord)
_EXPORTS = ("resourceSpans", "batches", "resource_spans")  # the standard's key, Tempo's, and protobuf's own


class Keys(NamedTuple):
    """The keys under which a signal lists its resources, their scopes, and the items of each scope."""

    resources: str
    scopes: str
    scopes_before_1_0: str
    items: str


SPAN_KEYS = Keys("resourceSpans", "scopeSpans", "instrumentationLibrarySpans", "spans")


def decode_spans(document: dict[str, Any], reject: Reject = fields.raise_fault) -> Iterator[Span]:
    """Passes each bad span to `reject` and goes on with the rest. By default a bad span raises."""
    return decode_items(document, SPAN_KEYS, partial(_span, fields.exact_id), reject)


def is_export(document: dict[str, Any]) -> bool:
    return "resourceSpans" in document or any(isinstance(document.get(key), list) for key in _EXPORTS)


def decode_export(document: dict[str, Any], reject: Reject) -> Iterator[Span]:
    """Decodes OTLP from a file, which may spell keys and ids in more ways than the protocol allows."""
    if "resource_spans" in document:
        document = _in_camel_case(document)
    keys = SPAN_KEYS._replace(resources=next(key for key in _EXPORTS if key in document))
    return decode_items(document, keys, partial(_span, fields.lenient_id), reject)


def _in_camel_case(value: Any) -> Any:
    """Renames only OTLP's own keys, because OTLP holds an attribute's name as a value."""
    if isinstance(value, dict):
        return {re.sub("_(.)", lambda m: m[1].upper(), key): _in_camel_case(v) for key, v in value.items()}
    return [_in_camel_case(item) for item in value] if isinstance(value, list) else value


def decode_items(
    document: dict[str, Any], keys: Keys, decode: Callable[[Any, Resource, Scope], _Item], reject: Reject
) -> Iterator[_Item]:
    """Calls `decode` for each span or log record, with the resource and scope that it is listed under."""
    for place, resource, scope, items in _scopes(document, keys, reject):
        for at, item in enumerate(items):
            try:
                yield decode(item, resource, scope)
            except fields.READ_ERRORS as error:
                reject(BadRecord((*place, keys.items, at), error, resource))


def _scopes(
    document: dict[str, Any], keys: Keys, reject: Reject
) -> Iterator[tuple[Place, Resource, Scope, list[Any]]]:
    top = keys.resources
    for resources in fields.attempt((), reject, _listed, document, top):
        for r, by_resource in enumerate(resources):
            for resource, key, scopes in fields.attempt((top, r), reject, _resource, by_resource, keys):
                for s, by_scope in enumerate(scopes):
                    place = (top, r, key, s)
                    for scope, items in fields.attempt(place, reject, _scope, by_scope, keys):
                        yield place, resource, scope, items


def _listed(source: dict[str, Any], key: str) -> list[Any]:
    if not isinstance(value := source.get(key) or [], list):
        raise ValueError(f"{key} is not a list")
    return value


def _resource(part: dict[str, Any], keys: Keys) -> tuple[Resource, str, list[Any]]:
    source = part.get("resource") or {}
    key = keys.scopes if part.get(keys.scopes) else keys.scopes_before_1_0
    return (
        Resource(read_attributes(source), read_text(part, "schemaUrl"), read_dropped(source)),
        key,
        _listed(part, key),
    )


def _scope(part: dict[str, Any], keys: Keys) -> tuple[Scope, list[Any]]:
    source = part.get("scope") or part.get("instrumentationLibrary") or {}
    named = read_text(source, "name"), read_text(source, "version")
    scope = Scope(*named, read_attributes(source), read_text(part, "schemaUrl"), read_dropped(source))
    return scope, _listed(part, keys.items)


def _span(read_id: _ReadId, span: dict[str, Any], resource: Resource, scope: Scope) -> Span:
    status = span.get("status") or {}
    return Span(
        read_id(span["traceId"], 16, "traceId"),
        read_id(span["spanId"], 8, "spanId"),
        fields.parent_id(span.get("parentSpanId"), "parentSpanId", read_id),
        read_text(span, "name"),
        read_number(span, "startTimeUnixNano", 63),
        read_number(span, "endTimeUnixNano", 63) or None,
        read_attributes(span),
        read_enum(span, "kind", KINDS),
        read_enum(status, "code", STATUSES),
        read_text(status, "message"),
        read_text(span, "traceState"),
        read_number(span, "flags", 32),
        [
            Event(
                read_text(event, "name"),
                read_number(event, "timeUnixNano", 63),
                read_attributes(event),
                read_dropped(event),
            )
            for event in span.get("events") or ()
        ],
        [_link(link, read_id) for link in span.get("links") or ()],
        resource,
        scope,
        read_dropped(span),
        read_number(span, "droppedEventsCount", 32),
        read_number(span, "droppedLinksCount", 32),
    )


def _link(link: dict[str, Any], read_id: _ReadId) -> Link:
    return Link(
        *optional_ids(link, read_id),
        read_text(link, "traceState"),
        read_number(link, "flags", 32),
        read_attributes(link),
        read_dropped(link),
    )


def optional_ids(source: dict[str, Any], read_id: _ReadId) -> tuple[str, str]:
    """Reads the trace id and span id of a link or a log record. A missing id becomes zeros."""
    trace_id, span_id = source.get("traceId"), source.get("spanId")
    return (
        read_id(trace_id, 16, "traceId") if trace_id else NO_TRACE,
        read_id(span_id, 8, "spanId") if span_id else NO_SPAN,
    )


def read_text(source: dict[str, Any], key: str) -> str:
    value = source.get(key)
    return "" if value is None else str(value)


def read_number(source: dict[str, Any], key: str, bits: int) -> int:
    if not (value := source.get(key)):
        return 0
    try:
        number = int(value)
    except (ValueError, OverflowError):
        number = -1 if (written := fields.number(value)) is None else int(written)
    if not 0 <= number < 2**bits:
        raise ValueError(f"{key} '{str(value)[:40]}' is not a whole number below 2^{bits}")
    return number


def read_dropped(source: dict[str, Any]) -> int:
    return read_number(source, "droppedAttributesCount", 32)


def read_enum(source: dict[str, Any], key: str, names: dict[str, int]) -> int:
    value = source.get(key)
    if isinstance(value, str) and (name := value.upper().rpartition("_")[2]) in names:
        return names[name]
    return read_number(source, key, 31)


def read_attributes(source: dict[str, Any]) -> Attributes:
    found = {}
    for pair in source.get("attributes") or ():
        value = pair.get("value") or {}
        text = value.get("stringValue")  # most values are strings, and this saves a call for each
        found[str(pair.get("key") or _key(pair))] = text if type(text) is str else read_value(value, 0)
    return found


def _key(pair: dict[str, Any]) -> str:
    """The Collector leaves out a key that is empty. A pair with another field in its place is not OTLP."""
    return "" if pair.keys() <= {"value"} else str(pair["key"])


def read_value(value: dict[str, Any], depth: int) -> Any:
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
            return [read_value(element or {}, depth + 1) for element in item.get("values") or ()]
        if kind == "kvlistValue":
            pairs = item.get("values") or ()
            return {_key(pair): read_value(pair.get("value") or {}, depth + 1) for pair in pairs}
        if kind.endswith("_value"):  # MLflow's REST API keeps the names that protobuf has
            return read_value({kind.removesuffix("_value") + "Value": item}, depth + 1)
        raise ValueError(f"'{kind[:40]}' is not an OTLP value type")
    return None


def encode_spans(spans: Iterable[Span]) -> dict[str, Any]:
    return encode_items(spans, SPAN_KEYS, _encoded_span)


def encode_items(
    items: Iterable[_Item], keys: Keys, encode: Callable[[_Item], dict[str, Any]]
) -> dict[str, Any]:
    """Builds a document in which the items are grouped by resource and then by scope."""
    resources: dict[str, dict[str, Any]] = {}
    scopes: dict[tuple[str, str], dict[str, Any]] = {}
    for item in items:
        resource, scope = item.resource, item.scope
        key = repr(resource), repr(scope)
        if key[0] not in resources:
            header = non_empty(resource=encode_attributes(resource), schemaUrl=resource.schema_url)
            resources[key[0]] = header | {keys.scopes: []}
        if key not in scopes:
            named = non_empty(name=scope.name, version=scope.version) | encode_attributes(scope)
            scopes[key] = non_empty(scope=named, schemaUrl=scope.schema_url) | {keys.items: []}
            resources[key[0]][keys.scopes].append(scopes[key])
        scopes[key][keys.items].append(encode(item))
    return {keys.resources: list(resources.values())}


def non_empty(**parts: Any) -> dict[str, Any]:
    return {key: value for key, value in parts.items() if value}


def encode_attributes(part: Any) -> dict[str, Any]:
    return non_empty(attributes=_pairs(part.attributes), droppedAttributesCount=part.dropped_attributes)


def _encoded_span(span: Span) -> dict[str, Any]:
    return non_empty(
        traceId=span.trace_id,
        spanId=span.span_id,
        parentSpanId=span.parent_span_id,
        traceState=span.trace_state,
        flags=span.flags,
        name=span.name,
        kind=span.kind,
        startTimeUnixNano=str(span.start_ns),
        endTimeUnixNano=None if span.end_ns is None else str(span.end_ns),
        **encode_attributes(span),
        events=[
            {"name": event.name, "timeUnixNano": str(event.time_ns)} | encode_attributes(event)
            for event in span.events
        ],
        droppedEventsCount=span.dropped_events,
        links=[
            non_empty(
                traceId=link.trace_id, spanId=link.span_id, traceState=link.trace_state, flags=link.flags
            )
            | encode_attributes(link)
            for link in span.links
        ],
        droppedLinksCount=span.dropped_links,
        status=non_empty(code=span.status_code, message=span.status_message),
    )


def _pairs(attributes: Attributes) -> list[dict[str, Any]]:
    return [{"key": key, "value": encode_value(value)} for key, value in attributes.items()]


def encode_value(value: Any) -> dict[str, Any]:
    if isinstance(value, str):
        return {"stringValue": value}
    if isinstance(value, bool):
        return {"boolValue": value}
    if isinstance(value, int):  # OTLP's integers are signed and have 64 bits
        return {"intValue" if -(2**63) <= value < 2**63 else "stringValue": str(value)}
    if isinstance(value, float):
        special = "NaN" if math.isnan(value) else "Infinity" if value > 0 else "-Infinity"
        return {"doubleValue": value if math.isfinite(value) else special}
    if isinstance(value, bytes):
        return {"bytesValue": base64.b64encode(value).decode()}
    if isinstance(value, dict):
        return {"kvlistValue": {"values": _pairs(value)}}
    return {} if value is None else {"arrayValue": {"values": [encode_value(item) for item in value]}}
