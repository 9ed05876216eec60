"""Sends a spool to its bucket for writers that must not fail or wait, and tries again after an outage.

The sending is done by a short process of its own. Arrow's S3 client does not outlive a fork, and is
shut down at exit before an app's last spans are flushed.
"""

import json
import logging
import os
import subprocess
import sys
import threading
from contextlib import suppress

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.opening import open_store
from otelreplay.store.root import StoreRoot

_log = logging.getLogger("otelreplay")
FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 1.0, 60.0
_PATIENCE_SECONDS = 600
_PROGRAM = f"import json, sys; sys.path[:] = json.loads(sys.argv[2]); from {__name__} import _main; _main()"


class Uploader:
    """Does nothing for a store that is a folder."""

    def __init__(self, store_root: StoreRoot) -> None:
        self._store_root = store_root
        self._wanted, self._closed = threading.Event(), threading.Event()
        self._thread: threading.Thread | None = None
        self._is_failing = False

    def soon(self) -> None:
        if self._store_root.remote and not self._closed.is_set():
            self._wanted.set()
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="otelreplay-send", daemon=True)
                with suppress(RuntimeError):  # the interpreter is shutting down
                    self._thread.start()

    def now(self) -> bool:
        """Whether all is in the bucket. If not, it is tried again until `close`."""
        if not (is_sent := self._send()):
            self.soon()
        return is_sent

    def close(self) -> None:
        self._closed.set()
        self._wanted.set()
        self._is_failing = False  # so that it is said again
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
        if not self._store_root.remote:
            return True
        fault = self._fault()
        if fault and not self._is_failing:
            _log.warning(
                "otelreplay: %s. The spans are safe in %s, and other machines cannot see them until this "
                "process, a later one or `otelreplay compact` has sent them.",
                fault,
                self._store_root.path,
            )
        self._is_failing = bool(fault)
        return not fault

    def _fault(self) -> str:
        # Isolated, so that nothing in the environment instruments it.
        paths = json.dumps([os.path.abspath(entry) for entry in sys.path])
        command = [sys.executable, "-I", "-c", _PROGRAM, str(self._store_root.path), paths]
        try:
            done = subprocess.run(
                command, stdin=subprocess.DEVNULL, capture_output=True, timeout=_PATIENCE_SECONDS
            )
        except (OSError, RuntimeError, subprocess.SubprocessError) as error:
            return f"sending did not finish ({type(error).__name__})"
        said = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
        return (said or f"sending ended with status {done.returncode}") if done.returncode else ""


def _main() -> None:
    try:
        if remote := (store_root := open_store(sys.argv[1])).remote:
            remote.send_all(store_root)
    except OtelreplayError as error:
        sys.exit(str(error))
    except OSError as error:
        sys.exit(f"{error.filename}: {first_line(error)}")
