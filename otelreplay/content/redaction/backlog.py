"""Redacts in a thread of its own the spans that would stall the app, such as a dump of many passwords.

Judging a place takes a call to Python, and no native engine that the app's process may load can express the
rules. Cutting such content short would make an unchanged agent's trial unknown. So the span waits, in memory
only. The journal shows it as unfinished meanwhile, so that after a kill its trial cannot pass.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from otelreplay.content.redaction import budget
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.span import Span

_MOST_BYTES = 64 << 20  # Past this the app waits, since a span is never dropped.
_PATIENCE_SECONDS = 10  # The thread that holds a span may itself wait for a lock that the caller holds.
# These say what a span is, and no agent passes a secret in them.
_OUTLINE = (
    "otelreplay.",
    "gen_ai.operation.",
    "gen_ai.tool.name",
    "gen_ai.agent.name",
    "gen_ai.request.model",
)
_KINDS = ("span.kind", "conversation.id", "session.id")


@dataclass(slots=True, eq=False)
class _Job:
    span: Span
    size: int
    result: bytes | Exception | None = None
    working: Any = field(default_factory=threading.RLock)


class Backlog:
    """Passes spans to `store` in the order in which they were added, with `lock` held.

    While any span waits, later ones must be added too, since they may pass on a secret that it names.
    """

    def __init__(
        self,
        redactor: Redactor,
        lock: AbstractContextManager[Any],
        store: Callable[[Span, bytes], None],
        lose: Callable[[Exception], None],
    ) -> None:
        self.waiting: deque[_Job] = deque()
        self._redactor, self._lock, self._store, self._lose = redactor, lock, store, lose
        self._size = 0
        self._has_thread = False

    def outline(self, span: Span) -> bytes:
        """Packs the span as unfinished and without its content."""
        kept = {
            key: value
            for key, value in span.attributes.items()
            if type(value) is str and len(value) < 1000 and (key.startswith(_OUTLINE) or key.endswith(_KINDS))
        }
        bare = replace(span, end_ns=None, attributes=kept, status_message="", events=[], links=[])
        with budget.Unlimited():
            return self._redactor.span(bare)[1]

    def add(self, span: Span) -> None:
        """The caller holds the lock, and has made sure that the journal shows the span as unfinished."""
        parts = [span.attributes, *(event.attributes for event in span.events)]
        size = 2000 + sum(_size_of(value) for part in parts for value in part.values())
        self.waiting.append(_Job(span, size))
        self._size += size
        while self.waiting and (self._size - size > _MOST_BYTES or _may_be_terminated()):
            self._advance()
        if self.waiting and not self._has_thread:
            _backlogs.add(self)
            self._has_thread = True
            try:  # It is no daemon, so that a `multiprocessing` child, which skips `atexit`, waits for it.
                threading.Thread(target=self._work, name="otelreplay-redact", daemon=False).start()
            except RuntimeError:  # The interpreter is shutting down, or has too many threads.
                self._work()

    def finish(self) -> None:
        """Returns when the spans that wait now have been stored."""
        for _ in range(len(self.waiting)):
            self._advance()
        with self._lock:  # Another thread may still be storing the last of them.
            pass

    def _work(self) -> None:
        while True:
            with self._lock:
                if not self.waiting:
                    self._has_thread = False
                    _backlogs.discard(self)
                    return
            self._advance()

    def _advance(self) -> None:
        """Sees the first span stored. Any thread may do the work, so none depends on another."""
        try:
            job = self.waiting[0]
        except IndexError:
            return
        is_mine = job.working.acquire(timeout=_PATIENCE_SECONDS)
        try:
            if job.result is None:
                with budget.Unlimited():
                    job.result = self._redactor.span(job.span)[1]
        except Exception as error:
            job.result = error
        finally:
            if is_mine:
                job.working.release()
        with self._lock:
            if self.waiting and self.waiting[0] is job:
                self.waiting.popleft()
                self._size -= job.size
                self._hand_over(job.span, job.result)

    def _hand_over(self, span: Span, result: bytes | Exception) -> None:
        try:
            if isinstance(result, Exception):
                raise result
            self._store(span, result)
        except Exception as error:
            self._lose(error)


def _size_of(value: Any) -> int:
    if isinstance(value, str | bytes):
        return len(value)
    return 100 * len(value) if isinstance(value, list | tuple | dict) else 8


def _may_be_terminated() -> bool:
    """A pool ends its workers with a signal, and a recording must not depend on how soon it does."""
    multiprocessing = sys.modules.get("multiprocessing")
    if multiprocessing and multiprocessing.current_process().daemon:
        return True
    return "_OTELREPLAY_STAGE" in os.environ and (os.getpid() != _FIRST_PROCESS or "ray" in sys.modules)


_FIRST_PROCESS = os.getpid()
_backlogs: set[Backlog] = set()  # those that have a thread


def finish_backlogs() -> None:
    """Lets a reader in this process see every span that has ended."""
    for backlog in _backlogs.copy():
        backlog.finish()


if hasattr(os, "register_at_fork"):  # A child must not inherit RE2's locks while the thread holds them.
    os.register_at_fork(before=finish_backlogs, after_in_child=_backlogs.clear)
