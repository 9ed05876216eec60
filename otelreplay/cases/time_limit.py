"""Stops a case's code when it runs out of time.

The code stays in the caller's thread, since what its module made at import, such as a SQLite connection,
may be bound to that thread. So a watchdog raises an error in it, and again for as long as it goes on.
"""

import ctypes
import faulthandler
import os
import signal
import sys
import sysconfig
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import FrameType

_AGAIN_SECONDS = 0.5
_GRACE_SECONDS = 10.0
_EXIT_GRACE_SECONDS = 2.0
_LIBRARIES = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib", "scripts")),
    str(Path(__file__).parents[1]) + os.sep,
    "<",
)


class OutOfTime(BaseException):
    """`except Exception` does not catch it."""


class TimeLimit:
    """After `running`, `stopped_at` is None if the block ended in time, and otherwise where it waited."""

    def __init__(self, seconds: float, place: str) -> None:
        self.seconds, self._place = seconds, place
        self.stopped_at: str | None = None
        self._ended = threading.Event()
        self._is_running = False

    @contextmanager
    def running(self) -> Iterator[None]:
        """Ends the block early, without an error, if the time runs out."""
        # Only a signal ends a blocking call. This one is chosen because apps and pytest-timeout use SIGALRM.
        is_main = threading.current_thread() is threading.main_thread()
        number = getattr(signal, "SIGVTALRM", None) if is_main else None
        usual = signal.signal(number, self._on_signal) if number else None
        watched = (threading.get_ident(), number, set(threading.enumerate()))
        watchdog = threading.Thread(target=self._watch, args=watched, name="otelreplay-timeout", daemon=True)
        try:
            try:
                self._is_running = True
                watchdog.start()
                yield
            finally:
                self._is_running = False
                self._ended.set()
                watchdog.join()
        except BaseException as error:  # a task group or a library may have wrapped the interruption
            if self.stopped_at is None or isinstance(error, KeyboardInterrupt):
                raise
        finally:
            self._ended.set()
            if number:
                signal.signal(number, signal.SIG_DFL if usual is None else usual)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self._is_running:
            raise OutOfTime

    def _watch(self, thread: int, number: int | None, earlier: set[threading.Thread]) -> None:
        if self._ended.wait(min(self.seconds, threading.TIMEOUT_MAX)):
            return
        self.stopped_at = _user_code_in(thread)
        # A thread that woke after the case had ended would call the real tools.
        stuck = [it for it in threading.enumerate() if it not in earlier and _user_code_in(it.ident)]
        for other in stuck:
            _raise_in(other.ident)
        _exit_despite(stuck)
        deadline = time.monotonic() + _GRACE_SECONDS
        while self._is_running and time.monotonic() < deadline:
            if number:
                signal.pthread_kill(thread, number)
            else:
                _raise_in(thread)
            self._ended.wait(_AGAIN_SECONDS)
        if self._is_running:
            _exit(f"{self._place}: it did not end in {self.seconds:g} s, and cannot be interrupted")


def _user_code_in(thread: int | None) -> str:
    """Returns the innermost place in the thread's stack that is not in a library, or an empty text."""
    top = sys._current_frames().get(thread or 0)
    for frame, line in traceback.walk_stack(top) if top else ():
        if not frame.f_code.co_filename.startswith(_LIBRARIES):
            return f"{frame.f_code.co_filename}:{line}"
    return ""


def _raise_in(thread: int | None) -> None:
    """The thread gets the error when it next runs Python code."""
    ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(thread or 0), ctypes.py_object(OutOfTime))


def _exit_despite(threads: list[threading.Thread]) -> None:
    """Keeps these threads from holding up the end of the process, as Python would let them."""
    if not (blocking := [thread for thread in threads if not thread.daemon]):
        return
    is_exiting = threading.Event()

    def wait() -> None:
        is_exiting.wait()
        time.sleep(_EXIT_GRACE_SECONDS)
        if any(thread.is_alive() for thread in blocking):
            _exit("a thread of a case that ran out of time has still not ended")

    threading.Thread(target=wait, name="otelreplay-timeout", daemon=True).start()
    # Python waits for threads before it runs the `atexit` hooks, and after it runs these.
    threading._register_atexit(is_exiting.set)  # type: ignore[attr-defined]


def _exit(problem: str) -> None:
    with suppress(OSError, ValueError):
        sys.stdout.flush()
    with suppress(OSError, ValueError):
        faulthandler.dump_traceback(2)
        os.write(2, f"otelreplay: {problem}; the stacks above show where it waits\n".encode(errors="replace"))
    os._exit(1)
