"""Runs a command unattended, under a time limit."""

import os
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.runtime.processes import kill_with_children, runnable

_TAIL = 65536


def run_within(command: Sequence[str], environment: dict[str, str], seconds: float) -> tuple[int | None, str]:
    """Returns the status (`None` on a timeout) and the last line of stderr. Child processes are killed."""
    with tempfile.TemporaryFile() as errors, _ending_on_sigterm():
        try:
            process = subprocess.Popen(
                runnable(command),
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                stderr=errors,
                start_new_session=True,
            )
        except OSError as error:
            raise OtelreplayError(f"{command[0]}: {first_line(error)}; check what follows `--`") from error
        try:
            status: int | None = process.wait(seconds)
        except subprocess.TimeoutExpired:
            status = None
        finally:
            kill_with_children(process)
            process.wait()
        errors.seek(max(0, errors.seek(0, os.SEEK_END) - _TAIL))
        return status, errors.read().decode(errors="replace").strip().rpartition("\n")[2]


@contextmanager
def _ending_on_sigterm() -> Iterator[None]:
    """Turns SIGTERM into an exception.

    The command has its own process session, so the signal would not reach it.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    usual = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, usual)
