"""Listens to every tracer provider in the process, without replacing the app's own.

A distro would set the global provider, and the SDK would then refuse the app's. So this adds a processor to
each provider when its first span starts, and uses a private provider only while the app has set none.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor, Tracer, TracerProvider, sampling

from otelreplay.capture import open_spans, propagation
from otelreplay.capture.recorder import Recorder
from otelreplay.conventions.dialects.registry import KINDS_BY_NAME


@dataclass(eq=False)
class _Listener:
    recorder: Recorder
    complete: bool  # whether to override sampling and span limits


_listeners: list[_Listener] = []
_is_watched = False
_own: ContextVar[_Listener | None] = ContextVar("otelreplay_listener", default=None)
propagation.carry(_own)


@contextmanager
def listening(recorder: Recorder, *, complete: bool) -> Iterator[None]:
    """Records a block's spans. Parallel blocks each get their own, and the latest gets any other span."""
    listener = listen(recorder, complete=complete)
    token = _own.set(listener)
    try:
        with open_spans.afresh():
            yield
    finally:
        _own.reset(token)
        _listeners.remove(listener)


def listen(recorder: Recorder, *, complete: bool) -> _Listener:
    """Sends spans to the recorder for the rest of the process."""
    _install()
    _listeners.append(listener := _Listener(recorder, complete))
    return listener


def watch() -> None:
    """Makes `open_spans` track spans from now on, even while nothing is being recorded."""
    global _is_watched
    _install()
    _is_watched = True


def own_tracer() -> trace.Tracer | None:
    """Returns a tracer whose spans go only to the recording.

    They hold content that the app never chose to export.
    """
    return _fallback_tracer("otelreplay", None, None) if is_complete() else None


def _current() -> _Listener | None:
    own = _own.get()
    return own if own in _listeners else next(reversed(_listeners), None)


def is_complete() -> bool:
    """This is true under `record` and `replay`, and false if capture only joins the app's own tracing."""
    listener = _current()
    return listener is not None and listener.complete


class _Router(SpanProcessor):
    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        if listener := _current():
            listener.recorder.on_start(span, parent_context)
        if listener or _is_watched:
            kind_of = span.instrumentation_scope and KINDS_BY_NAME.get(span.instrumentation_scope.name)
            if kind_of and (kind := kind_of(span.name)):
                with open_spans.announcing(kind):
                    open_spans.note_start(span)
            else:
                open_spans.note_start(span)

    def on_end(self, span: ReadableSpan) -> None:
        for listener in list(_listeners):
            listener.recorder.on_end(span, only_if_started=True)

    def force_flush(self, timeout_millis: int = 30000) -> bool:
        return all([listener.recorder.flush() for listener in list(_listeners)])  # noqa: C419


class _Sampler(sampling.Sampler):
    def __init__(self, usual: sampling.Sampler) -> None:
        self._usual = usual

    def should_sample(self, *args: Any, **kwargs: Any) -> sampling.SamplingResult:
        result = self._usual.should_sample(*args, **kwargs)
        if result.decision is sampling.Decision.RECORD_AND_SAMPLE or not is_complete():
            return result
        return sampling.ALWAYS_ON.should_sample(*args, **kwargs)

    def get_description(self) -> str:
        return self._usual.get_description()


class _Limits:
    def __init__(self, usual: Any) -> None:
        self._usual = usual

    def __getattr__(self, name: str) -> Any:
        return None if name.startswith("max_") and is_complete() else getattr(self._usual, name)


def _join(tracer: Any) -> None:
    tracer.sampler, tracer._span_limits = _Sampler(tracer.sampler), _Limits(tracer._span_limits)
    processors = tracer.span_processor
    if not any(isinstance(known, _Router) for known in getattr(processors, "_span_processors", ())):
        processors.add_span_processor(_Router())


@functools.cache
def _fallback_provider() -> TracerProvider:
    return TracerProvider(shutdown_on_exit=False)


@functools.cache
def _fallback_tracer(name: str, version: str | None, schema_url: str | None) -> trace.Tracer:
    return _fallback_provider().get_tracer(name, version, schema_url)


@functools.cache
def _install() -> None:
    start_span = Tracer.start_span
    resolve = vars(trace.ProxyTracer)["_tracer"].fget

    @functools.wraps(start_span)
    def joined_start_span(tracer: Any, /, *args: Any, **kwargs: Any) -> trace.Span:
        if not isinstance(tracer.sampler, _Sampler):
            _join(tracer)
        return start_span(tracer, *args, **kwargs)

    def tracer_or_fallback(proxy: Any) -> trace.Tracer:
        tracer: trace.Tracer = resolve(proxy)
        if tracer is not proxy._noop_tracer or not _listeners:
            return tracer
        return _fallback_tracer(
            proxy._instrumenting_module_name, proxy._instrumenting_library_version, proxy._schema_url
        )

    Tracer.start_span = joined_start_span  # type: ignore[method-assign, assignment]
    trace.ProxyTracer._tracer = property(tracer_or_fallback)  # type: ignore[method-assign, assignment]
