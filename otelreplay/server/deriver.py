"""Derives what the receiver has written, in a process that gets only the CPU that nothing else wants.

Nothing depends on it: a reader derives whatever it has not, and reports any error in the run.
"""

import os
from collections import Counter
from contextlib import suppress
from threading import Event, Lock, Thread, Timer
from time import monotonic

from otelreplay.runtime.workers import Workers
from otelreplay.store.root import Run

PAUSE_SECONDS = 2.0  # the least time between two rounds
_BUSY_SHARE = 0.5  # no round starts after a pause in which decoding took more of the time
_CLOSING_SECONDS = 20.0  # how long a receiver that is stopping may go on deriving
_FEW_BYTES = 1 << 20  # a reader derives this much in less time than a process takes to start


class BackgroundDeriver:
    def __init__(self) -> None:
        self._lock = Lock()
        self._waiting: Counter[Run] = Counter()  # the bytes that were written and are not yet derived
        self._decoding_seconds = 0.0
        self._stop = Event()
        self._workers = Workers()
        self._thread = Thread(target=self._work, name="otelreplay-derive", daemon=True)
        self._thread.start()

    def note(self, run: Run, size: int) -> None:
        # Deriving a run in a bucket would make every receiver fetch all of it, for a cache of its own.
        if not run.store_root.is_remote:
            with self._lock:
                self._waiting[run] += size

    def note_decoding(self, seconds: float) -> None:
        with self._lock:
            self._decoding_seconds += seconds

    def close(self) -> None:
        """Derives what is left at the usual priority, since a busy machine would starve the worker."""
        self._stop.set()
        self._workers.close()
        self._thread.join()
        runs = [run for run, size in self._waiting.items() if size >= _FEW_BYTES]
        with Workers() as workers:
            (deadline := Timer(_CLOSING_SECONDS, workers.close)).start()
            try:
                for run in runs:
                    with suppress(Exception):
                        workers.call(_derive, run)
            finally:
                deadline.cancel()

    def _work(self) -> None:
        pause = PAUSE_SECONDS
        while self._wait_until_quiet(pause):
            with self._lock:
                waiting = +self._waiting
            start = monotonic()
            for run, size in waiting.items():
                with suppress(Exception):
                    self._workers.call(_derive_when_idle, run)
                if self._stop.is_set():
                    return
                with self._lock:
                    self._waiting -= Counter({run: size})
            # Each round reads the open journal again, so light traffic must not keep the worker busy.
            is_behind = waiting.total() >= _FEW_BYTES
            pause = PAUSE_SECONDS if is_behind else max(PAUSE_SECONDS, min(10 * (monotonic() - start), 30))

    def _wait_until_quiet(self, pause: float) -> bool:
        """Returns False once stopped. A low priority is not enough under a container's CPU quota."""
        before = self._decoding_seconds
        while not self._stop.wait(pause):
            if self._decoding_seconds - before < _BUSY_SHARE * pause:
                return True
            before, pause = self._decoding_seconds, PAUSE_SECONDS
        return False


def _derive_when_idle(run: Run) -> None:
    if hasattr(os, "nice"):
        os.nice(19)
    _derive(run)
    import pyarrow as pa  # slow to import, so it waits for the lower priority

    pa.default_memory_pool().release_unused()


def _derive(run: Run) -> None:
    from otelreplay.runner.deriving import derive_in_stages  # only the worker needs its imports

    derive_in_stages(run)
