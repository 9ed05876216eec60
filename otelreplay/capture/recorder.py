"""Decides which spans a run keeps: GenAI spans, and the spans that connect them."""

import atexit
import os
import threading
from collections import OrderedDict
from collections.abc import Callable
from contextlib import suppress
from operator import itemgetter
from typing import Any

from msgspec import Struct
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.trace import SpanContext, SpanKind

from otelreplay.capture import carriers
from otelreplay.capture.convert import Begun, Converter, attributes_of
from otelreplay.capture.sink import Sink, flush_lock
from otelreplay.capture.ticks import delay_ns
from otelreplay.content.redaction.memory import PROCESS
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.dialects.registry import is_genai, is_genai_scope
from otelreplay.conventions.names import TRIAL
from otelreplay.model.span import Attributes
from otelreplay.settings import Settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run

# During `record`, this names the scratch run that is written in place of OTELREPLAY_RUN.
STAGE = "_OTELREPLAY_STAGE"

# These bound the memory of an app that leaks spans or chains tasks without end.
_MOST_OPEN = 20_000
_MOST_SKIPPED = 1_000
_MOST_HOPS = 100

_OUTBOUND = (SpanKind.CLIENT, SpanKind.PRODUCER)
Key = tuple[int, int]
# A `SpanContext` is a tuple that begins with its trace id and its span id. Its properties are slow.
_key: Callable[[Any], Key] = itemgetter(0, 1)


class _Tracked(Struct, eq=False):
    span: ReadableSpan
    parent: "_Tracked | None"
    labels: dict[str, str]
    hops: int = 0  # the number of consecutive ended ancestors
    kept: bool = False
    ended: bool = False
    begun: Begun | None = None
    start_delay: int = 0  # in nanoseconds; see `ticks`
    end_delay: int = 0


class Recorder:
    """A process has one recorder per run, however many processors feed it. Its hooks never raise."""

    def __init__(self, run: Run, redactor: Redactor) -> None:
        self._sink = Sink(run, redactor)
        self._convert = Converter()
        self._lock = threading.RLock()
        self._open: OrderedDict[Key, _Tracked] = OrderedDict()
        # These spans have ended, and are stored only if a GenAI descendant starts later.
        self._skipped: OrderedDict[Key, _Tracked] = OrderedDict()
        self._inherited: set[Key] = (
            set()
        )  # These spans were open at a fork, so the parent process writes them.
        self._overflowed = False
        self.users = 0

    @property
    def run(self) -> Run:
        return self._sink.run

    def on_start(self, span: ReadableSpan, parent_context: Context | None) -> None:
        try:
            if span._parent is None:
                _join_inherited_parent(span)
            key = _key(span._context)
            with self._lock:
                if key in self._open or not self.users:
                    return
                above = (context := span._parent) and _key(context)
                parent = (self._open.get(above) or self._skipped.get(above)) if above else None
                labels = carriers.labels_in(parent_context)
                if TRIAL not in labels:
                    labels = (parent.labels if parent else carriers.inherited_labels()) | labels
                hops = parent.hops + 1 if parent and parent.ended else 0
                seen = self._open[key] = _Tracked(
                    span, parent if hops < _MOST_HOPS else None, labels, hops % _MOST_HOPS
                )
                seen.start_delay = delay_ns(span._start_time)
                attributes = attributes_of(span)
                if is_genai(attributes) or (
                    (scope := span.instrumentation_scope) and is_genai_scope(scope.name)
                ):
                    if parent and not parent.kept:
                        self._keep(seen)
                    else:
                        self._begin(seen, attributes)
                if len(self._open) > _MOST_OPEN:
                    self._overflowed = True
                    self._abandon(self._open.popitem(last=False)[1])
        except Exception as error:
            self._lose(error)

    def on_end(self, span: ReadableSpan, only_if_started: bool = False) -> None:
        try:
            key = _key(span._context)
            with self._lock:
                seen = self._open.pop(key, None)
                if seen is None:
                    # True if another processor for this run has already handled the span.
                    done = self in getattr(span, "_otelreplay", ())
                    if (
                        done
                        or key in self._inherited
                        or not self.users
                        or (only_if_started and not self._overflowed)
                    ):
                        return
                    seen = _Tracked(
                        span,
                        None,
                        carriers.inherited_labels() | carriers.labels_in(None),
                        kept=self._overflowed,
                    )
                span._otelreplay = (self, *getattr(span, "_otelreplay", ()))  # type: ignore[attr-defined]
                seen.span, seen.ended, seen.end_delay = span, True, delay_ns(span._end_time)
                if seen.kept:
                    self._write(seen)
                elif is_genai(attributes_of(span)) or (span.kind in _OUTBOUND and _is_inside_agent(seen)):
                    self._keep(seen)  # an outbound call may lead to GenAI spans in another service
                else:
                    self._skipped[key] = seen
                    if len(self._skipped) > _MOST_SKIPPED:
                        self._skipped.popitem(last=False)
        except Exception as error:
            self._lose(error)

    def keep_current(self) -> None:
        """Keep the current span, because another process is about to continue beneath it."""
        with self._lock:
            if seen := self._open.get(_key(trace.get_current_span().get_span_context())):
                self._keep(seen)

    def flush(self) -> bool:
        return self._sink.flush()

    def release(self) -> None:
        """Drops one user.

        When the last user leaves, the spans that are still open are stored as unfinished.
        """
        with _registry_lock, self._lock:
            self.users = max(0, self.users - 1)
            if self.users or _recorders.get(self.run) is not self:
                return
            del _recorders[self.run]
            try:
                for seen in reversed(list(self._open.values())):
                    self._abandon(seen)
            except Exception as error:
                self._lose(error)
            self._open.clear()
            self._skipped.clear()
        self._sink.close()

    def _keep(self, seen: _Tracked) -> None:
        chain = []
        link: _Tracked | None = seen
        while link is not None and not link.kept:
            link.kept = True
            chain.append(link)
            link = link.parent
        for link in reversed(chain):
            if link.ended:
                self._write(link)
            else:
                self._begin(link, attributes_of(link.span))

    def _begin(self, seen: _Tracked, attributes: Attributes) -> None:
        seen.kept, seen.begun = True, self._convert.started(seen.span, attributes, seen.labels)
        seen.begun[0].start_ns += seen.start_delay
        self._sink.started(seen.begun[0])

    def _write(self, seen: _Tracked) -> None:
        begun, seen.parent, seen.begun = seen.begun, None, None
        span = self._convert.whole(seen.span, attributes_of(seen.span), seen.labels, begun)
        if seen.start_delay or seen.end_delay:
            span.start_ns = int(seen.span.start_time or 0) + seen.start_delay
            if span.end_ns is not None:
                span.end_ns = max(span.end_ns + seen.end_delay, span.start_ns)
        self._sink.ended(span)

    def _abandon(self, seen: _Tracked) -> None:
        if seen.kept or is_genai(attributes_of(seen.span)):
            self._keep(seen)
            self._write(seen)

    def _lose(self, error: Exception) -> None:
        with suppress(Exception):
            self._sink.lose(error)

    def _after_fork(self) -> None:
        self._lock = threading.RLock()
        self._inherited |= self._open.keys()
        self._open.clear()
        self._skipped.clear()
        self._sink.reset()


def _is_inside_agent(seen: _Tracked) -> bool:
    link = seen.parent
    while link is not None and not link.kept and not is_genai(attributes_of(link.span)):
        link = link.parent
    return link is not None


def _join_inherited_parent(span: ReadableSpan) -> None:
    """Makes a root span a child of `TRACEPARENT`, which the SDK ignores.

    Doing this after sampling works in every thread, and an unsampled parent cannot get the span dropped.
    """
    if parent := carriers.inherited_parent():
        own = span.context
        span._parent = parent
        span._context = SpanContext(parent.trace_id, own.span_id, False, own.trace_flags, parent.trace_state)


_recorders: dict[Run, Recorder] = {}
_registry_lock = threading.RLock()


def acquire(run: Run, settings: Settings) -> Recorder:
    """Returns this process's recorder for a run. Call its `release` when done with it."""
    stage, store = os.environ.get(STAGE), os.environ.get("OTELREPLAY_STORE")
    if (
        stage
        and store
        and run.name == os.environ.get("OTELREPLAY_RUN")
        and run.store_root == open_store(store)
    ):
        run = Run(run.store_root, stage)
    with _registry_lock:
        if run not in _recorders:
            if not _recorders:  # Recordings that follow each other in one process are independent.
                PROCESS.forget()
            _recorders[run] = Recorder(run, Redactor(settings.redact, memory=PROCESS, is_hurried=True))
        _recorders[run].users += 1
        return _recorders[run]


def keep_current_span() -> None:
    for recorder in list(_recorders.values()):
        with suppress(Exception):
            recorder.keep_current()


def active_runs() -> list[Run]:
    """Returns the runs that this process writes to, latest first."""
    return list(_recorders)[::-1]


def is_recording() -> bool:
    return bool(_recorders)


@atexit.register
def _release_all() -> None:
    for recorder in list(_recorders.values()):
        recorder.users = 1
        recorder.release()


def _before_fork() -> None:
    keep_current_span()
    flush_lock.acquire()


def _in_child() -> None:
    global _registry_lock
    _registry_lock = threading.RLock()
    flush_lock.release()
    for recorder in _recorders.values():
        recorder._after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=flush_lock.release, after_in_child=_in_child)
