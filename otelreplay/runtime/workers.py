"""Worker processes for large runs.

`multiprocessing` would either fork a process that has threads, or run the user's script again. So
each worker is a plain child that takes pickled calls on its standard input, and exits when that closes.

loky does not fit either. Its workers keep running after their parent is killed, and they hold the
parent's stdout and stderr open. It also starts two resource tracker processes that last as long as the
caller does, and one dead worker fails every pending call.
"""

import os
import pickle
import subprocess
import sys
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from queue import Empty, SimpleQueue
from threading import Lock
from types import TracebackType
from typing import Any, TypeVar

from otelreplay.runtime.own_processes import own_environment

A = TypeVar("A")
R = TypeVar("R")

_MOST_WORKERS = 8  # each worker loads about 200 MB of libraries
_START = f"import sys; sys.path[:] = sys.argv[1:]; from {__name__} import serve; serve()"


def cores() -> int:
    usable = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return min(usable, _MOST_WORKERS)


class Workers:
    """A pool that starts workers on demand. A call that fails in a worker is repeated in this process."""

    def __init__(self, takes_part: bool = False) -> None:
        """With `takes_part`, this process does one core's share of a `map`, which saves a worker's memory."""
        self._takes_part = takes_part
        self._threads = ThreadPoolExecutor(
            max(1, cores() - 1) if takes_part else cores(), "otelreplay-worker"
        )
        self._started: list[subprocess.Popen[bytes]] = []
        self._lock, self._is_closed = Lock(), False
        self._idle: SimpleQueue[subprocess.Popen[bytes]] = SimpleQueue()

    def __enter__(self) -> "Workers":
        return self

    def __exit__(self, kind: object, error: object, traceback: TracebackType | None) -> None:
        self.close()

    def close(self) -> None:
        """Kills the workers. Any thread may call this, and no worker starts afterwards."""
        with self._lock:
            self._is_closed = True
        self._threads.shutdown(wait=False, cancel_futures=True)
        for process in self._started:  # killing them releases the threads that wait for results
            process.kill()
        self._threads.shutdown()
        for process in self._started:
            self._end(process)

    def _end(self, process: "subprocess.Popen[bytes]") -> None:
        with suppress(OSError), process:
            process.kill()

    def map(self, function: Callable[[A], R], arguments: Iterable[A]) -> Iterator[R]:
        """Yields the results in order. It runs only a few calls ahead, so that results do not pile up."""
        begun: deque[tuple[Future[R], A]] = deque()

        def next_result() -> R:
            for at in range(1, len(begun)) if self._takes_part else ():
                if begun[0][0].done():
                    break
                waiting, argument = begun[at]
                if waiting.cancel():  # No worker has begun it.
                    begun[at] = (own := Future[R]()), argument
                    own.set_result(function(argument))
            future, argument = begun.popleft()
            return function(argument) if future.exception() else future.result()

        for argument in arguments:
            begun.append((self._threads.submit(self.call, function, argument), argument))
            if len(begun) > 3 * cores():
                yield next_result()
        while begun:
            yield next_result()

    def call(self, function: Callable[[Any], Any], argument: Any) -> Any:
        """Runs one call in a worker, and raises if the worker fails or is killed."""
        request = pickle.dumps((function, argument))
        try:
            process = self._idle.get_nowait()
        except Empty:
            with self._lock:
                process = self._spawn()
        assert process.stdin and process.stdout
        try:
            process.stdin.write(request)
            process.stdin.flush()
            result = pickle.load(process.stdout)
        except Exception:
            self._end(process)
            raise
        self._idle.put(process)
        return result

    def _spawn(self) -> "subprocess.Popen[bytes]":
        if self._is_closed:
            raise OSError("the workers were stopped")
        if getattr(sys, "frozen", False):
            raise OSError("the executable is not Python")
        process = subprocess.Popen(
            [sys.executable, "-c", _START, *sys.path],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=own_environment(),
        )
        self._started.append(process)
        return process


_open: ContextVar[Workers | None] = ContextVar("workers", default=None)


@contextmanager
def pool() -> Iterator[Workers]:
    """Gives a pool. Nested blocks share it, since a worker takes half a second to start."""
    if outer := _open.get():
        yield outer
        return
    with Workers(takes_part=True) as own:
        token = _open.set(own)
        try:
            yield own
        finally:
            _open.reset(token)


def serve() -> None:
    """A worker's main loop. It ends at the first error, or when the parent has exited."""
    results = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # anything that is printed must stay out of the results
    while sys.stdin.buffer.peek(1):  # type: ignore[union-attr]
        function, argument = pickle.load(sys.stdin.buffer)
        results.write(pickle.dumps(function(argument)))
        results.flush()
