"""Runs case files in worker processes, and keeps each file's latest result until the server stops."""

import os
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread
from typing import BinaryIO

import msgspec

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.comparison import Verdict, worst
from otelreplay.runner.recording import describe_status
from otelreplay.runtime.processes import kill_with_children
from otelreplay.server.ui import worker
from otelreplay.settings import Settings

_TAIL = 20_000  # characters of what the agent printed
_GRACE_SECONDS = 2.0
_DOUBLE_CLICK_NS = 10**9


class Job:
    """One run of a case file. `outcome` is `None` until the run ends."""

    def __init__(self, path: Path, text: str, settings: Settings) -> None:
        self.text, self.started_ns = text, time.time_ns()
        self.outcome: worker.Outcome | None = None
        self.printed = ""
        self._stopping = Event()
        self._folder = TemporaryDirectory(prefix="otelreplay-", ignore_cleanup_errors=True)
        self._result, self._log = (Path(self._folder.name, name) for name in ("result", "log"))
        # With -P the worker finds the same modules as the `otelreplay` command.
        command = [sys.executable, "-Pum", worker.__name__, str(path), settings.store, str(self._result)]
        with self._log.open("wb") as log:
            self._process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, start_new_session=True
            )
        self._watcher = Thread(target=self._watch, args=(Redactor(settings.redact),), daemon=True)
        self._watcher.start()

    @property
    def verdict(self) -> Verdict | None:
        if self.outcome is None:
            return None
        verdicts = [case.verdict for case in self.outcome.cases]
        return worst([*verdicts, "inconclusive"] if self.outcome.fault else verdicts)

    def stop(self) -> None:
        self._stopping.set()
        self._watcher.join()

    def _watch(self, redactor: Redactor) -> None:
        with self._folder, self._process as process:
            # A thread that the agent left behind can keep the process alive after its result.
            while process.poll() is None and not self._result.exists() and not self._stopping.wait(0.05):
                pass
            with suppress(subprocess.TimeoutExpired):
                process.wait(0 if self._stopping.is_set() else _GRACE_SECONDS)
            kill_with_children(process)
            status = process.wait()
            with suppress(OSError), self._log.open("rb") as log:
                self.printed = _tail(log, redactor)
            try:
                self.outcome = msgspec.json.decode(self._result.read_bytes(), type=worker.Outcome)
            except (OSError, ValueError):
                how = "was stopped" if self._stopping.is_set() else describe_status(status)
                self.outcome = worker.Outcome(fault=worker.Fault(f"the run {how} before it had a result"))


def _tail(log: BinaryIO, redactor: Redactor) -> str:
    """Returns the end of the log.

    It is redacted before it is cut, because half a secret is not recognised.
    """
    log.seek(max(0, log.seek(0, os.SEEK_END) - 2 * _TAIL))
    text = redactor.text(log.read().decode(errors="replace"))
    return text if len(text) <= _TAIL else f"…{text[-_TAIL:]}"


jobs: dict[Path, Job] = {}


def start_job(path: Path, text: str, settings: Settings) -> None:
    """Ends the file's earlier run and starts another. A double click starts only one."""
    if job := jobs.get(path):
        if job.outcome is None and job.text == text and time.time_ns() - job.started_ns < _DOUBLE_CLICK_NS:
            return
        job.stop()
    jobs[path] = Job(path, text, settings)
