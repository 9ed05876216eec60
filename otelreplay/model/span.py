"""OpenTelemetry spans and log records, with every field that OTLP has.

Journals store these structs by position: add a field only at the end, with a default.
They form no reference cycles, so the most numerous ones are hidden from the garbage collector.
"""

from typing import Any

from msgspec import Struct, field

Attributes = dict[str, Any]

# These are the values that OTLP uses.
KIND_INTERNAL, KIND_SERVER, KIND_CLIENT, KIND_PRODUCER, KIND_CONSUMER = 1, 2, 3, 4, 5
STATUS_OK, STATUS_ERROR = 1, 2
FLAG_KNOWS_REMOTE, FLAG_REMOTE = 0x100, 0x200
NO_TRACE, NO_SPAN = "0" * 32, "0" * 16


class Resource(Struct, array_like=True, gc=False):
    attributes: Attributes = {}
    schema_url: str = ""
    dropped_attributes: int = 0


class Scope(Struct, array_like=True, gc=False):
    name: str = ""
    version: str = ""
    attributes: Attributes = {}
    schema_url: str = ""
    dropped_attributes: int = 0


class Event(Struct, array_like=True):
    name: str
    time_ns: int
    attributes: Attributes = {}
    dropped_attributes: int = 0


class Link(Struct, array_like=True):
    trace_id: str
    span_id: str
    trace_state: str = ""
    flags: int = 0
    attributes: Attributes = {}
    dropped_attributes: int = 0


class Span(Struct, array_like=True, gc=False):
    """Ids are lower-case hex. A span that never ended has no `end_ns`."""

    trace_id: str
    span_id: str
    parent_span_id: str | None
    name: str
    start_ns: int
    end_ns: int | None
    attributes: Attributes = {}
    kind: int = KIND_INTERNAL
    status_code: int = 0
    status_message: str = ""
    trace_state: str = ""
    flags: int = 0
    events: list[Event] = []
    links: list[Link] = []
    resource: Resource = field(default_factory=Resource)
    scope: Scope = field(default_factory=Scope)
    dropped_attributes: int = 0
    dropped_events: int = 0
    dropped_links: int = 0

    @property
    def key(self) -> str:
        """Identifies the span. The trace id is part of it, since a span id is unique only in its trace."""
        return self.trace_id + self.span_id

    @property
    def parent_key(self) -> str | None:
        return self.trace_id + self.parent_span_id if self.parent_span_id else None


class LogRecord(Struct):
    """An OpenTelemetry log record. Its ids are all zeros if it belongs to no span."""

    name: str
    time_ns: int
    trace_id: str
    span_id: str
    attributes: Attributes
    resource: Resource
    scope: Scope
    body: Any = None
    severity_number: int = 0
    severity_text: str = ""
    observed_ns: int = 0
    flags: int = 0
    dropped_attributes: int = 0

    @property
    def span_key(self) -> str:
        return self.trace_id + self.span_id
