"""Runs case files in worker processes, and keeps each file's latest result until the server stops."""

import os
import re
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from threading import Event, Thread

import msgspec

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.comparison import Verdict, worst
from otelreplay.runner.recording import describe_status
from otelreplay.runtime.processes import kill_with_children
from otelreplay.server.ui import worker
from otelreplay.settings import Settings

_TAIL = 20_000  # characters of what the agent printed
_KEPT = 1 << 20  # bytes; a secret in the tail may have been named well before it
_CUT_SECRET = re.compile(rb"\S*(?:\s+[\w+/=]{16,})*")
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
        self._result = Path(self._folder.name, "result")
        # With -P the worker finds the same modules as the `otelreplay` command.
        command = [sys.executable, "-Pum", worker.__name__, str(path), settings.store, str(self._result)]
        reading, writing = os.pipe()
        self._log = _Log(reading)
        with open(writing, "wb") as log:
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
            self.printed = self._log.tail(redactor)
            try:
                self.outcome = msgspec.json.decode(self._result.read_bytes(), type=worker.Outcome)
            except (OSError, ValueError):
                how = "was stopped" if self._stopping.is_set() else describe_status(status)
                self.outcome = worker.Outcome(fault=worker.Fault(f"the run {how} before it had a result"))


class _Log:
    """Keeps the end of what a process prints. It stays in memory, because it may hold secrets."""

    def __init__(self, pipe: int) -> None:
        self._kept = bytearray()
        self._reader = Thread(target=self._read, args=(pipe,), daemon=True)
        self._reader.start()

    def _read(self, pipe: int) -> None:
        with open(pipe, "rb", buffering=0) as output:
            while data := output.read(65_536):
                self._kept += data
                del self._kept[:-_KEPT]

    def tail(self, redactor: Redactor) -> str:
        """The text is redacted before it is cut, because half a secret is not recognised."""
        self._reader.join(_GRACE_SECONDS)  # a process that has left the group may hold the pipe open
        kept = bytes(self._kept)
        is_cut = len(kept) >= _KEPT
        if is_cut:  # what is kept may begin inside a secret, or inside a private key's lines
            kept = _CUT_SECRET.sub(b"", kept, count=1)
        text = redactor.remembering(lambda it, by: by.text(it), kept.decode(errors="replace"), "", True)
        return f"…{text[-_TAIL:]}" if is_cut or len(text) > _TAIL else text


jobs: dict[Path, Job] = {}


def start_job(path: Path, text: str, settings: Settings) -> None:
    """Ends the file's earlier run and starts another. A double click starts only one."""
    if job := jobs.get(path):
        if job.outcome is None and job.text == text and time.time_ns() - job.started_ns < _DOUBLE_CLICK_NS:
            return
        job.stop()
    jobs[path] = Job(path, text, settings)
