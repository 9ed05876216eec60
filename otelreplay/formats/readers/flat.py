"""Reads exports with one span per object or row: console exporters, ClickHouse, Phoenix, Zipkin and others.

These differ mostly in spelling, so keys are matched without case, underscores or dots.
"""

from collections.abc import Iterator
from functools import lru_cache
from itertools import zip_longest
from typing import Any

from otelreplay.conventions.dialects import phoenix
from otelreplay.formats import fields
from otelreplay.formats.fields import Record, Reject, any_id, as_text, parse_nested, pick, required
from otelreplay.formats.otlp import json_codec
from otelreplay.formats.reader import Reader
from otelreplay.model.span import (
    FLAG_KNOWS_REMOTE,
    FLAG_REMOTE,
    KIND_INTERNAL,
    STATUS_ERROR,
    Attributes,
    Event,
    Link,
    LogRecord,
    Resource,
    Scope,
    Span,
)

_STARTS = ("starttimeunixnano", "starttimens", "starttime", "starttimestamp", "startedat", "start")
_ENDS = ("endtimeunixnano", "endtimens", "endtime", "endtimestamp", "endedat", "end")
_DURATIONS = {"durationns": 1, "durationnano": 1, "durationus": 10**3, "durationms": 10**6, "duration": None}
_CHILDREN = ("child_spans", "childSpans", "children", "spans")
_LOG_KEYS = {
    "msg",
    "message",
    "level",
    "levelname",
    "severity",
    "severitytext",
    "severitynumber",
    "body",
    "log",
}
_SDK_LIMIT = 128


@lru_cache(4096)
def _plain_key(key: str) -> str:
    return key.lower().replace("_", "").replace(".", "")


def _with_plain_keys(value: Any) -> Record:
    return {_plain_key(key): item for key, item in (parse_nested(value) or {}).items()}


class FlatReader(Reader):
    name = "flat"

    def claims(self, record: Record) -> bool:
        keys = {_plain_key(key) for key in record}
        if is_log(record) or not keys & {"name", "spanname", "operationname", *_STARTS, *_ENDS, *_DURATIONS}:
            return False
        has_context = isinstance(parse_nested(pick(record, "context", "spanContext", "_spanContext")), dict)
        has_span_id = bool(keys & {"spanid", "contextspanid"})
        return has_context or has_span_id or {"id", "traceid", "duration"} <= keys

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span]:
        return _read_tree(record, reject, trace_id, None)


def is_log(record: Record) -> bool:
    """Tells a logger's line from a span. Ids do not decide it, because a log line may have them too."""
    keys = {_plain_key(key) for key in record}
    return bool(keys & {*_LOG_KEYS, "event"}) and not keys & {
        *_STARTS,
        *_ENDS,
        "spanname",
        "parentspanid",
        "parentid",
    }


def log_record(record: Record) -> LogRecord | None:
    """Reads a GenAI event as the SDK's console exporter prints it."""
    found = _with_plain_keys(record)
    if "body" not in found or not pick(found, "spanid") or not pick(found, "traceid"):
        return None
    attributes = _attributes(found.get("attributes"))
    name = as_text(pick(found, "eventname") or attributes.get("event.name"))
    if not name:
        return None
    when = fields.time_ns(pick(found, "timestamp", "timeunixnano", "observedtimestamp") or 0, "timestamp")
    body = fields.attribute(found["body"])
    return LogRecord(name, when, *_ids(found), attributes, _resource(found), _scope(found), body)


def _read_tree(record: Record, reject: Reject, trace_id: Any, parent: str | None) -> Iterator[Span]:
    """`trace_id` and `parent` come from the enclosing object."""
    for span in fields.attempt((), reject, _span, record, trace_id, parent):
        yield span
        trace_id, parent = span.trace_id, span.span_id
    for key in _CHILDREN:
        children = record.get(key) if isinstance(record, dict) else None
        for at, child in enumerate(children if isinstance(children, list) else ()):
            if isinstance(child, dict):  # some exports list only the children's ids
                yield from _read_tree(child, fields.reject_under((key, at), reject), trace_id, parent)


def _span(record: Record, trace_id: Any, parent: str | None) -> Span:
    found = _with_plain_keys(record)
    start, end = _times(found)
    parent_field = parse_nested(pick(found, "parentspanid", "parentid", "parent", "parentspancontext"))
    is_remote = False
    if isinstance(parent_field, dict):
        parent_field = _with_plain_keys(parent_field)
        is_remote, parent_field = parent_field.get("isremote") is True, pick(parent_field, "spanid")
    attributes = _attributes(pick(found, "attributes", "spanattributes") or _tags(found))
    columns = {key[11:]: value for key, value in record.items() if key.startswith("attributes.")}
    attributes |= {key: fields.attribute(v) for key, v in columns.items() if pick(columns, key) is not None}
    kind = pick(found, "kind", "spankind")
    dropped = pick(found, "droppedattributescount", "droppedattributes")
    if dropped is None and len(attributes) == _SDK_LIMIT:
        # The console exporter prints no count, and a span at the limit has very likely lost attributes.
        dropped = 1
    status, message = _status(found)
    return Span(
        *_ids(found, trace_id),
        fields.parent_id(parent_field, "parent_id") or parent,
        as_text(pick(found, "name", "spanname", "operationname")),
        start,
        end,
        phoenix.restored(attributes, as_text(kind), is_table=bool(columns)),
        fields.enum_code(kind, fields.KINDS, KIND_INTERNAL),
        status,
        message,
        _trace_state(found),
        FLAG_KNOWS_REMOTE | FLAG_REMOTE if is_remote else 0,
        [_event(event, start) for event in _nested(found, "events", "spanevents", "annotations")],
        [
            Link(*_ids(link), attributes=_attributes(link.get("attributes")))
            for link in _nested(found, "links")
        ],
        _resource(found),
        _scope(found),
        fields.count(dropped),
        fields.count(pick(found, "droppedeventscount", "droppedevents")),
        fields.count(pick(found, "droppedlinkscount", "droppedlinks")),
    )


def _context(found: Record) -> Record:
    return _with_plain_keys(pick(found, "context", "spancontext"))


def _ids(found: Record, outer_trace: Any = None) -> tuple[str, str]:
    context = _context(found)
    ids = {
        "trace_id": pick(context, "traceid") or pick(found, "contexttraceid", "traceid") or outer_trace,
        "span_id": pick(context, "spanid") or pick(found, "contextspanid", "spanid", "id"),
    }
    return any_id(required(ids, "trace_id"), 16, "trace_id"), any_id(required(ids, "span_id"), 8, "span_id")


def _times(found: Record) -> tuple[int, int | None]:
    """A duration with no unit has the start's unit, or nanoseconds if the start is a date (ClickHouse)."""

    def time(*keys: str) -> tuple[int, int] | None:
        key = next((key for key in keys if pick(found, key) not in (None, "NaT")), None)
        if key is None:
            return None
        unit = 1 if key.endswith(("nano", "ns")) else fields.unit_of(found[key])
        return fields.time_ns(found[key], "the end" if key in _ENDS else "the start", unit), unit

    if (started := time(*_STARTS, "timestamp")) is None:
        raise KeyError("start_time")
    start, unit = started
    if ended := time(*_ENDS):
        return start, ended[0] or None
    for key, size in _DURATIONS.items():
        if (duration := pick(found, key)) is not None:
            return start, fields.end_ns(start, duration, key, size or unit)
    return start, None


def _status(found: Record) -> tuple[int, str]:
    status = parse_nested(found.get("status"))
    parts = _with_plain_keys(status) if isinstance(status, dict) else {"code": status}
    code = pick(parts, "statuscode", "code") or pick(found, "statuscode", "statusstatuscode")
    message = pick(parts, "description", "message") or pick(found, "statusmessage", "statusdescription")
    if "error" in (tags := _tags(found)):  # Zipkin marks a failure with this tag
        return STATUS_ERROR, as_text(tags["error"])
    return fields.enum_code(code, fields.STATUSES), as_text(message)


def _tags(found: Record) -> Record:
    return tags if isinstance(tags := found.get("tags"), dict) else {}


def _trace_state(found: Record) -> str:
    state = pick(found, "tracestate") or pick(_context(found), "tracestate")
    return state if isinstance(state, str) and not state.startswith("[") else ""


def _attributes(value: Any) -> Attributes:
    value = parse_nested(value) or {}
    if isinstance(value, list):
        return json_codec.read_attributes({"attributes": value})
    return {str(key): fields.attribute(item) for key, item in value.items()}


def _nested(found: Record, name: str, *others: str) -> list[Record]:
    """Reads a list of objects, or ClickHouse's parallel arrays such as `Events.Name`."""
    for key in (name, *others):
        if listed := parse_nested(pick(found, key)):
            if not isinstance(listed, list):
                raise ValueError(f"{key} is not a list; export the spans as JSON")
            return [_with_plain_keys(item) for item in listed]
    arrays = {
        key[len(name) :]: parse_nested(value)
        for key, value in found.items()
        if key.startswith(name) and isinstance(parse_nested(value), list)
    }
    return [dict(zip(arrays, values, strict=True)) for values in zip_longest(*arrays.values())]


def _event(event: Record, start: int) -> Event:
    attributes = _attributes(event.get("attributes"))
    name = as_text(pick(event, "name", "eventname", "value"))
    if (body := fields.attribute(event.get("body"))) is not None:  # a log record, already joined to its span
        attributes |= body if isinstance(body, dict) else {"body": body}
    when = pick(event, "timestamp", "time", "timeunixnano")
    return Event(name, start if when is None else fields.time_ns(when, "an event's timestamp"), attributes)


def _resource(found: Record) -> Resource:
    resource = parse_nested(pick(found, "resource", "resourceattributes")) or {}
    inner = pick(resource, "attributes", "_attributes")
    attributes = _attributes(resource if inner is None else inner)
    if service := pick(found, "servicename") or pick(
        _with_plain_keys(found.get("localendpoint")), "servicename"
    ):
        attributes.setdefault("service.name", as_text(service))
    return Resource(attributes, as_text(resource.get("schema_url")) if inner is not None else "")


def _scope(found: Record) -> Scope:
    scope = parse_nested(
        pick(found, "scope", "instrumentationscope", "instrumentationlibrary", "instrumentationinfo")
    )
    scope = scope if isinstance(scope, dict) else {"name": scope}
    name, version = (
        as_text(pick(scope, key) or pick(found, f"scope{key}") or _tags(found).get(f"otel.scope.{key}"))
        for key in ("name", "version")
    )
    return Scope(name, version)
