"""Converts a span of the OpenTelemetry SDK into otelreplay's `Span`."""

import time
from collections.abc import Mapping
from operator import attrgetter
from typing import Any

from opentelemetry.sdk.trace import ReadableSpan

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
_REMOTE_PARENT = FLAG_KNOWS_REMOTE | FLAG_REMOTE
# These fields stay the same while a span runs, unless another processor rewrites them.
_constant_fields = attrgetter(
    "_context", "_parent", "_start_time", "_kind", "_resource", "_instrumentation_scope"
)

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


def _link(link: Any) -> Link:
    context = link.context
    return Link(
        f"{context.trace_id:032x}",
        f"{context.span_id:016x}",
        context.trace_state.to_header() if context.trace_state else "",
        int(context.trace_flags) | FLAG_KNOWS_REMOTE | (FLAG_REMOTE if context.is_remote else 0),
        _copied(link.attributes),
        link.dropped_attributes,
    )


class Converter:
    """Converts a resource or a scope once, since thousands of spans share it.

    This runs for every span, so it reads the SDK's fields and not the properties that wrap them.
    """

    def __init__(self) -> None:
        self._shared: dict[int, tuple[Any, Any]] = {}
        self._offset: int | None = None
        self._offset_read: tuple[int, int] | None = None  # the second and the time zone of that reading

    def whole(
        self,
        span: Any,
        attributes: Attributes,
        labels: Mapping[str, str],
        begun: Begun | None = None,
    ) -> Span:
        """Converts a span in full. It reuses `begun` where possible, to avoid formatting the ids again."""
        if begun is None or begun[1] != _constant_fields(span):
            begun = self.started(span, {}, {})
        result, bounded = begun[0], span._attributes
        # The SDK truncates a long value without counting it as dropped.
        limit = getattr(bounded, "max_value_len", None)
        if limit and (cut := [k for k, v in attributes.items() if isinstance(v, str) and len(v) >= limit]):
            attributes[TRUNCATED] = cut
        result.name = str(span._name)
        result.attributes = {**labels, **attributes} if labels else attributes
        result.dropped_attributes = getattr(bounded, "dropped", 0)
        end, status, events, links = span._end_time, span._status, span._events, span._links
        result.end_ns = None if end is None else int(end)
        result.status_code = status._status_code._value_
        result.status_message = status._description or ""
        # These tests avoid the lock that `len` would take.
        if getattr(events, "_dq", events) or getattr(events, "dropped", 0):
            result.dropped_events = span.dropped_events
            result.events = [
                Event(event.name, int(event.timestamp), _copied(event.attributes), event.dropped_attributes)
                for event in span.events
            ]
        if getattr(links, "_dq", links) or getattr(links, "dropped", 0):
            result.dropped_links = span.dropped_links
            result.links = [_link(link) for link in span.links]
        return result

    def started(self, span: Any, attributes: Attributes, labels: Mapping[str, str]) -> Begun:
        """Converts just enough of a span to show what was running if the process is killed."""
        short = dict(labels)
        for key, value in attributes.items():
            if type(value) is str and len(value) < _SHORT:
                short[key] = value
        context, parent, start, kind, resource, scope = constant = _constant_fields(span)
        # A `SpanContext` is a tuple of its trace id, span id, remoteness, flags and state.
        trace_id, span_id, _, flags, state = context[:5]
        start = int(start or 0)
        if (now := (start // 10**9, time.timezone)) != self._offset_read:
            self._offset_read = now
            if (offset := time.localtime().tm_gmtoff) != self._offset:  # daylight saving time may change
                self._offset, self._shared = offset, {}
        shared = self._shared
        result = Span(
            f"{trace_id:032x}",
            f"{span_id:016x}",
            None if parent is None else f"{parent[1]:016x}",
            str(span._name),
            start,
            None,
            short,
            kind._value_ + 1,
            0,
            "",
            state.to_header() if getattr(state, "_dict", state) else "",
            flags | (_REMOTE_PARENT if parent and parent[2] else FLAG_KNOWS_REMOTE),
            [],
            [],
            (shared.get(id(resource)) or self._share(resource, _resource))[1],
            (shared.get(id(scope)) or self._share(scope, _scope))[1],
        )
        return result, constant

    def _share(self, part: Any, convert: Any) -> tuple[Any, Any]:
        if len(self._shared) > 1000:
            self._shared.clear()
        # Holding a reference to `part` stops another object from reusing its id.
        known = self._shared[id(part)] = part, convert(part)
        return known


def _resource(resource: Any) -> Resource:
    attributes = {UTC_OFFSET: time.localtime().tm_gmtoff} | _copied(resource.attributes)
    return Resource(attributes, resource.schema_url or "")


def _scope(scope: Any) -> Scope:
    if scope is None:
        return Scope()
    return Scope(str(scope.name), str(scope.version or ""), _copied(scope.attributes), scope.schema_url or "")
