"""Converts a span of the OpenTelemetry SDK into otelreplay's `Span`."""

import time
from collections.abc import Mapping
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext

from otelreplay.conventions.names import TRUNCATED, UTC_OFFSET
from otelreplay.model.span import (
    FLAG_KNOWS_REMOTE,
    FLAG_REMOTE,
    Attributes,
    Event,
    Link,
    Resource,
    Scope,
    Span,
)

_SHORT = 256

# a span as it was at its start, and the SDK fields that it was built from
Begun = tuple[Span, tuple[Any, ...]]


def attributes_of(span: ReadableSpan) -> Attributes:
    """Copies the attributes in one step.

    The SDK's public mapping is ten times slower, and another thread may write to it during a copy.
    """
    attributes: Any = span._attributes
    inner = getattr(attributes, "_dict", attributes)
    return inner.copy() if type(inner) is dict else dict(inner or ())


def _copied(attributes: Any) -> Attributes:
    return dict(getattr(attributes, "_dict", attributes) or ())


def _constant_fields(span: ReadableSpan) -> tuple[Any, ...]:
    """Returns the fields that stay the same while a span runs, unless another processor rewrites them."""
    return (
        span._context,
        span._parent,
        span._start_time,
        span._kind,
        span._resource,
        span._instrumentation_scope,
    )


def _is_empty(bounded: Any) -> bool:
    """Tells whether a span's list of events or links is empty, without the lock that `len` would take."""
    return not (getattr(bounded, "_dq", bounded) or getattr(bounded, "dropped", 0))


def _flags(context: SpanContext, is_remote: bool) -> int:
    return int(context.trace_flags) | FLAG_KNOWS_REMOTE | (FLAG_REMOTE if is_remote else 0)


def _state(context: SpanContext) -> str:
    state = context.trace_state
    return state.to_header() if getattr(state, "_dict", state) else ""


class Converter:
    """Converts a resource or a scope once, since thousands of spans share it."""

    def __init__(self) -> None:
        self._shared: dict[int, tuple[Any, Any]] = {}
        self._offset: int | None = None
        self._offset_read: tuple[float, int] | None = None  # the second and the time zone of that reading
        self._trace = 0, ""  # the latest trace's id, as a number and as text

    def whole(
        self,
        span: ReadableSpan,
        attributes: Attributes,
        labels: Mapping[str, str],
        begun: Begun | None = None,
    ) -> Span:
        """Converts a span in full. It reuses `begun` where possible, to avoid formatting the ids again."""
        # The SDK truncates a long value without counting it as dropped.
        limit = getattr(span._attributes, "max_value_len", None)
        if limit and (cut := [k for k, v in attributes.items() if isinstance(v, str) and len(v) >= limit]):
            attributes[TRUNCATED] = cut
        attributes = {**labels, **attributes} if labels else attributes
        if begun and begun[1] == _constant_fields(span):
            result = begun[0]
            result.name, result.attributes = str(span._name), attributes
        else:
            result = self._without_end(span, attributes)
        end, status = span._end_time, span._status
        result.end_ns = None if end is None else int(end)
        result.status_code = status.status_code._value_
        result.status_message = status.description or ""
        result.dropped_attributes = getattr(span._attributes, "dropped", 0)
        if not _is_empty(span._events):
            result.dropped_events = span.dropped_events
            result.events = [
                Event(event.name, int(event.timestamp), _copied(event.attributes), event.dropped_attributes)
                for event in span.events
            ]
        if not _is_empty(span._links):
            result.dropped_links = span.dropped_links
            result.links = [
                Link(
                    f"{link.context.trace_id:032x}",
                    f"{link.context.span_id:016x}",
                    _state(link.context),
                    _flags(link.context, link.context.is_remote),
                    _copied(link.attributes),
                    link.dropped_attributes,
                )
                for link in span.links
            ]
        return result

    def started(self, span: ReadableSpan, attributes: Attributes, labels: Mapping[str, str]) -> Begun:
        """Converts just enough of a span to show what was running if the process is killed."""
        short = {k: v for k, v in attributes.items() if type(v) is str and len(v) < _SHORT}
        return self._without_end(span, {**labels, **short} if labels else short), _constant_fields(span)

    def _without_end(self, span: ReadableSpan, attributes: Attributes) -> Span:
        # This runs for every span, so it reads the SDK's fields and not the properties that wrap them.
        context: Any = span._context
        parent = span._parent
        if (now := (time.time() // 1, time.timezone)) != self._offset_read:
            self._offset_read = now
            if (offset := time.localtime().tm_gmtoff) != self._offset:  # daylight saving time may change
                self._offset, self._shared = offset, {}
        if (trace_id := context.trace_id) != (trace := self._trace)[0] or not trace[1]:
            trace = self._trace = trace_id, f"{trace_id:032x}"
        return Span(
            trace[1],
            f"{context.span_id:016x}",
            None if parent is None else f"{parent.span_id:016x}",
            str(span._name),
            int(span._start_time or 0),
            None,
            attributes,
            span._kind._value_ + 1,
            0,
            "",
            _state(context),
            _flags(context, parent is not None and parent.is_remote),
            [],
            [],
            self._once(span._resource, _resource),
            self._once(span._instrumentation_scope, _scope),
        )

    def _once(self, part: Any, convert: Any) -> Any:
        if (known := self._shared.get(id(part))) is None:
            if len(self._shared) > 1000:
                self._shared.clear()
            # Holding a reference to `part` stops another object from reusing its id.
            known = self._shared[id(part)] = part, convert(part)
        return known[1]


def _resource(resource: Any) -> Resource:
    attributes = {UTC_OFFSET: time.localtime().tm_gmtoff} | _copied(resource.attributes)
    return Resource(attributes, resource.schema_url or "")


def _scope(scope: Any) -> Scope:
    if scope is None:
        return Scope()
    return Scope(str(scope.name), str(scope.version or ""), _copied(scope.attributes), scope.schema_url or "")
