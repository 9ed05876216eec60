"""Uploads a spool to its bucket for writers that must not fail or wait, and retries after an outage.

Each upload runs in a short-lived child process, because Arrow's S3 client does not survive a fork, and is
shut down at exit before an app's last spans are flushed.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from otelreplay.runtime.own_processes import own_environment

_log = logging.getLogger("otelreplay")
FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 1.0, 60.0
_TIMEOUT_SECONDS = 600
_PROGRAM = "import json, sys; sys.path[:] = json.loads(sys.argv[2]); from {} import {} as f; f(sys.argv[1])"


class Uploader:
    """Implements `root.Uploads`. The child process imports `send` by name, and gives it the spool's path."""

    def __init__(self, spool: Path, send: Callable[[str], None]) -> None:
        self._spool = spool
        self._program = _PROGRAM.format(send.__module__, send.__name__)
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._is_failing = False

    def soon(self) -> None:
        if not self._closed.is_set():
            self._wanted.set()
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="otelreplay-send", daemon=True)
                with suppress(RuntimeError):  # the interpreter is shutting down
                    self._thread.start()

    def now(self) -> bool:
        """Uploads, and returns whether everything is in the bucket. If not, it retries until `close`."""
        if not (is_sent := self._send()):
            self.soon()
        return is_sent

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._is_failing = False  # so that a last failure is logged even if an earlier one was
        self._send()

    def _work(self) -> None:
        wait = FIRST_WAIT_SECONDS
        while self._wanted.wait() and not self._closed.is_set():
            self._wanted.clear()
            if self._closed.is_set() or self._send():
                wait = FIRST_WAIT_SECONDS
            else:
                self._closed.wait(wait)
                self._wanted.set()
                wait = min(2 * wait, _LONGEST_WAIT_SECONDS)

    def _send(self) -> bool:
        fault = self._run_child()
        if fault and not self._is_failing:
            _log.warning(
                "otelreplay: %s. The spans are safe in %s, and other machines cannot see them until this "
                "process, a later one or `otelreplay compact` has sent them.",
                fault,
                self._spool,
            )
        self._is_failing = bool(fault)
        return not fault

    def _run_child(self) -> str:
        """Returns the reason why the upload failed, or an empty string."""
        # The flag -I keeps the environment from instrumenting the child.
        paths = json.dumps([os.path.abspath(entry) for entry in sys.path])
        command = [sys.executable, "-I", "-c", self._program, str(self._spool), paths]
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                env=own_environment(),
                capture_output=True,
                text=True,
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except (OSError, RuntimeError, subprocess.SubprocessError) as error:
            return f"sending did not finish ({type(error).__name__})"
        last_line = done.stderr.strip().rpartition("\n")[2]
        return (last_line or f"sending ended with status {done.returncode}") if done.returncode else ""
