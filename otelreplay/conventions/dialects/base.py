"""The interface of a trace dialect: everything that otelreplay knows about one producer of spans."""

from collections.abc import Callable

from msgspec import Struct

from otelreplay.model.span import Attributes, Event, Span
from otelreplay.model.step import Kind, Step


class Dialect(Struct, kw_only=True, frozen=True):
    """A module declares one of these as `DIALECT`, and `registry.DIALECTS` lists it.

    One span can mix the attributes of several producers. So the attribute names that a dialect
    declares apply to every span, whichever dialect reads it.
    """

    # `read` must give this name to its steps as `Step.dialect`.
    name: str
    # Capture keeps a span that has an attribute with one of these prefixes.
    prefixes: tuple[str, ...]
    # Attributes in these namespaces are compared, even those that `read` ignores.
    namespaces: tuple[str, ...]
    # Returns whether this producer wrote the span.
    claims: Callable[[Span], bool]
    # Returns the step of a claimed span, or `None` if the span is not a step.
    read: Callable[[Span], Step | None] | None = None
    # A backend that adds attributes to other producers' spans has this in place of `read`. It also
    # receives the step that the other dialects read from the span.
    read_over: Callable[[Span, Step | None], Step | None] | None = None
    # A producer that spreads one call over several records brings it onto one span here, before any is
    # read. It receives the spans of whole traces of any producer, and keeps their order.
    join: Callable[[list[Span]], list[Span]] | None = None
    # Returns whether a log record of the span, given as an event, holds content that this dialect reads.
    is_content: Callable[[Event, Span], bool] | None = None
    # The advice for a user whose spans have no content.
    content_fix: str

    # Advice that replaces `content_fix` when the instrumentation scope starts with the key.
    scope_fixes: dict[str, str] = {}
    # `record` sets these environment variables, which turn content on.
    content_on: dict[str, str] = {}
    # `record` unsets the environment variables with these prefixes, which hide content.
    hide_prefixes: tuple[str, ...] = ()

    # These attributes hold JSON, so a value that stops early was truncated.
    json_keys: tuple[str, ...] = ()
    # These attributes always hold a JSON array, which allows a stricter and faster test.
    json_array_keys: tuple[str, ...] = ()
    # An attribute that is `True` when the producer truncated the content, and the advice for that.
    truncation_flags: dict[str, str] = {}

    # Globs of attributes that are not compared, by their row in docs/bookkeeping.md. Start a new
    # glob with the producer's own prefix, so that it hides nothing of another producer.
    bookkeeping: dict[str, tuple[str, ...]] = {}
    # The facet ("input", "output", "parameters", "tools", "prompt" or "model") of the attributes with
    # each prefix. It is needed only where `extras.facet_of` would guess wrongly from the name.
    facets: dict[str, str] = {}
    # Returns whether `read` has taken all that counts from this attribute of the step's span. Without
    # this, what `read` drops from a value is still compared.
    has_read: Callable[[str, Step], bool] | None = None
    # Span events whose names have these prefixes are compared.
    events: tuple[str, ...] = ()

    # Capture keeps the spans of these instrumentation scopes, which set attributes only after the start.
    scopes: tuple[str, ...] = ()
    # Returns the kind of call that a span reports while it is still open, so that `record` and
    # `replay` do not add a second span for that call.
    kind_while_open: Callable[[Attributes], Kind | None] | None = None
    # The same for each scope whose spans have only a name until they end. It receives that name.
    kinds_by_name: dict[str, Callable[[str], Kind | None]] = {}
    # These attributes hold a tool's name or call id while its span is still open.
    tool_keys: tuple[str, ...] = ()

    # The producer writes a tool's only argument without its name: `Paris` for `{"city": "Paris"}`.
    has_bare_arguments: bool = False
    # Its spans show the protocol that carries a tool call, often inside a framework's span of that call.
    is_protocol: bool = False
