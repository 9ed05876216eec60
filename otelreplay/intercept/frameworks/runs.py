"""Puts the calls of an agent's run into one trace, for frameworks that emit no spans themselves.

The span is no step. So a run has the same steps as its model and tool calls alone, and an instrumentation
that reports the agent is not doubled.
"""

import functools
import inspect
from collections.abc import AsyncIterator, Awaitable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar
from typing import Any

from opentelemetry import trace
from opentelemetry.trace import Span

from otelreplay.capture import open_spans, providers
from otelreplay.intercept.call_spans import as_current
from otelreplay.intercept.exchange import open_call

enclosing: ContextVar[Span | None] = ContextVar("otelreplay_run", default=None)
_END = object()


def resumed() -> AbstractContextManager[Any]:
    """Makes the span of the open call or run current, in a thread that began without its context."""
    if trace.get_current_span().is_recording() or open_spans.open_spans():
        return as_current(None)
    call = open_call()
    spans = [*(call.report.spans if call else ()), enclosing.get()]
    return as_current(next((span for span in spans if span is not None and span.is_recording()), None))


def patch_runs(kind: Any, *names: str) -> None:
    """No tool depends on these methods, so one that has moved is left out."""
    for name in names:
        if hasattr(kind, name):
            setattr(kind, name, _in_one_trace(getattr(kind, name)))


def _in_one_trace(usual: Any) -> Any:
    @functools.wraps(usual)
    def run(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        if (span := start(agent)) is None:
            return usual(agent, *args, **kwargs)
        try:
            with inside(span):
                result = usual(agent, *args, **kwargs)
        except BaseException:
            span.end()
            raise
        if inspect.iscoroutine(result):
            return _awaited(span, result)
        if inspect.isgenerator(result):
            return _iterated(span, result)
        if inspect.isasyncgen(result):
            return _aiterated(span, result)
        if (task := getattr(result, "_result_task", None)) is not None:  # a LlamaIndex workflow's handler
            task.add_done_callback(lambda _: span.end())
        else:
            span.end()
        return result

    @functools.wraps(usual)
    async def arun(agent: Any, /, *args: Any, **kwargs: Any) -> Any:
        return await run(agent, *args, **kwargs)

    return arun if inspect.iscoroutinefunction(usual) else run


def start(agent: Any) -> Span | None:
    """Returns `None` if nothing is being recorded, or if this run is part of another."""
    outer, tracer = enclosing.get(), providers.own_tracer()
    if tracer is None or (outer is not None and outer.is_recording()):
        return None
    above = None if trace.get_current_span().is_recording() else open_spans.nearest_above()
    return tracer.start_span(type(agent).__name__, trace.set_span_in_context(above) if above else None)


@contextmanager
def inside(span: Span) -> Iterator[None]:
    token = enclosing.set(span)
    try:
        with as_current(span):
            yield
    finally:
        enclosing.reset(token)


async def _awaited(span: Span, pending: Awaitable[Any]) -> Any:
    try:
        with inside(span):
            return await pending
    finally:
        span.end()


class _Steps:
    """Keeps the span that a generator made current, while its reader runs outside of the run."""

    def __init__(self, span: Span) -> None:
        self._span = self._current = span

    @contextmanager
    def step(self) -> Iterator[None]:
        with inside(self._span), as_current(self._current):
            yield
            self._current = (
                trace.get_current_span() if trace.get_current_span().is_recording() else self._span
            )


def _iterated(span: Span, source: Any) -> Iterator[Any]:
    steps = _Steps(span)
    try:
        while True:
            with steps.step():
                item = next(source, _END)
            if item is _END:
                return
            yield item
    finally:
        source.close()
        span.end()


async def _aiterated(span: Span, source: Any) -> AsyncIterator[Any]:
    steps = _Steps(span)
    try:
        while True:
            with steps.step():
                item = await anext(source, _END)
            if item is _END:
                return
            yield item
    finally:
        await source.aclose()
        span.end()
