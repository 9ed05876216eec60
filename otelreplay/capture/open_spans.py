"""Finds the open spans that report a call which is about to be made.

The current span will not do: in a model's HTTP call it is the node under Traceloop, and there is
none under OpenInference. So each context remembers the spans that were started in it.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.sdk.trace import Span

from otelreplay.capture.convert import attributes_of
from otelreplay.conventions.writing import reported

_MOST = 100  # an app may leak spans
_KIND, _CLAIMED = "_otelreplay_kind", "_otelreplay_claimed"
_started: ContextVar[tuple[Span, ...]] = ContextVar("otelreplay_started", default=())
_mailbox: ContextVar[list[Span] | None] = ContextVar("otelreplay_mailbox", default=None)


def note_start(span: Span) -> None:
    if (mailbox := _mailbox.get()) is not None:
        mailbox.append(span)
    else:
        _started.set((*open_spans()[-_MOST:], span))


def open_spans() -> list[Span]:
    """Those started in this context, the oldest first."""
    return [span for span in _started.get() if span.end_time is None]


def nearest_above() -> Span | None:
    """A parent for a new span where none is current. An open stream's span holds no other call."""
    return next((span for span in reversed(open_spans()) if not _reports(span, "llm", set())), None)


@contextmanager
def afresh() -> Iterator[None]:
    """For a new recording: a span that an earlier one left open reports none of its calls."""
    token = _started.set(())
    try:
        yield
    finally:
        _started.reset(token)


@contextmanager
def announcing(kind: str) -> Iterator[None]:
    """Spans started inside report a call of this kind, even from a callback in a copy of the context."""
    mailbox: list[Span] = []
    token = _mailbox.set(mailbox)
    try:
        yield
    finally:
        _mailbox.reset(token)
        for span in mailbox:
            vars(span)[_KIND] = kind
        if mailbox:
            _started.set((*open_spans()[-_MOST:], *mailbox))


def claim(kind: str, names: set[str | None]) -> list[Span]:
    """One span of each producer. No other call takes them, unless they are released."""
    spans = open_spans()
    current = trace.get_current_span()
    if isinstance(current, Span) and current.end_time is None and current not in spans:
        spans.append(current)
    chosen: dict[Any, Span] = {}
    for span in spans:
        if not vars(span).get(_CLAIMED) and _reports(span, kind, names):
            producer = span.instrumentation_scope and span.instrumentation_scope.name
            # A batch opens its spans first, and then makes its calls in that order. A retry shares one.
            if producer not in chosen or _CLAIMED in vars(chosen[producer]) or _KIND not in vars(span):
                chosen[producer] = span
    for span in chosen.values():
        vars(span)[_CLAIMED] = True
    return list(chosen.values())


def release(spans: list[Span]) -> None:
    """Their call failed, so its retry may come under the same spans."""
    for span in spans:
        vars(span)[_CLAIMED] = False


def _reports(span: Span, kind: str, names: set[str | None]) -> bool:
    found, own_names = reported(attributes_of(span))
    if vars(span).get(_KIND, found) != kind:
        return False
    return kind != "tool" or not own_names or bool(own_names & names)
