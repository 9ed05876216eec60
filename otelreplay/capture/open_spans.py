"""Finds the open spans that describe a call which is about to be made.

The current span is not enough. During a model's HTTP call, it is the graph node's span under Traceloop, and
there is none under OpenInference. So each context remembers the spans that were started in it.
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
_KIND, _CLAIMED, _RESERVED = "_otelreplay_kind", "_otelreplay_claimed", "_otelreplay_reserved"
_started: ContextVar[tuple[Span, ...]] = ContextVar("otelreplay_started", default=())
_announced: ContextVar[list[Span] | None] = ContextVar("otelreplay_announced", default=None)


def note_start(span: Span) -> None:
    if (announced := _announced.get()) is not None:
        announced.append(span)
    else:
        _started.set((*open_spans()[-_MOST:], span))


def open_spans() -> list[Span]:
    """Returns the unfinished spans that were started in this context, oldest first."""
    return [span for span in _started.get() if span.end_time is None]


def nearest_above() -> Span | None:
    """Picks a parent for a new span when no span is current.

    It skips model spans, because a stream that is still open contains no other call.
    """
    return next((span for span in reversed(open_spans()) if not _reports(span, "llm", set())), None)


@contextmanager
def afresh() -> Iterator[None]:
    """Hides the spans that an earlier recording left open from the calls of a new recording."""
    token = _started.set(())
    try:
        yield
    finally:
        _started.reset(token)


@contextmanager
def announcing(kind: str) -> Iterator[None]:
    """Marks the spans started in the block as a call of this kind, even those started in a copied context."""
    announced: list[Span] = []
    token = _announced.set(announced)
    try:
        yield
    finally:
        _announced.reset(token)
        for span in announced:
            vars(span)[_KIND] = kind
        if announced:
            _started.set((*open_spans()[-_MOST:], *announced))


def claim(kind: str, names: set[str | None]) -> list[Span]:
    """Reserves one matching span of each instrumentation for a call.

    No other call gets them until `release`.
    """
    spans = open_spans()
    current = trace.get_current_span()
    if isinstance(current, Span) and current.end_time is None and current not in spans:
        spans.append(current)
    chosen: dict[Any, Span] = {}
    for span in spans:
        is_free = not vars(span).get(_CLAIMED) and not vars(span).get(_RESERVED)
        if is_free and _reports(span, kind, names):
            producer = span.instrumentation_scope and span.instrumentation_scope.name
            # A batch opens all its spans first and then makes its calls in that order. A retry reuses the
            # span of the failed attempt.
            if producer not in chosen or _CLAIMED in vars(chosen[producer]) or _KIND not in vars(span):
                chosen[producer] = span
    for span in chosen.values():
        vars(span)[_CLAIMED] = True
    return list(chosen.values())


def reserve(span: trace.Span, is_reserved: bool = True) -> None:
    """Keeps a call's own span from other calls, such as one that is made while its stream is still open."""
    vars(span)[_RESERVED] = is_reserved


def release(spans: list[Span]) -> None:
    """Frees the spans of a failed call, so that its retry can claim them."""
    for span in spans:
        vars(span)[_CLAIMED] = False


def _reports(span: Span, kind: str, names: set[str | None]) -> bool:
    found, own_names = reported(attributes_of(span))
    if vars(span).get(_KIND, found) != kind:
        return False
    return kind != "tool" or not own_names or bool(own_names & names)
