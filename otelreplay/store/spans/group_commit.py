"""Writes a receiver's spans and log records, and reports when they are safe on disk.

One thread writes. Whatever arrives during one fsync shares the next, so a slow disk makes the groups
larger instead of capping the rate.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import Thread

from otelreplay.runtime.workers import Workers, cores
from otelreplay.store import journal
from otelreplay.store.files import sync_folder
from otelreplay.store.journal import Journal
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.spans.logs import Entry, Framer
from otelreplay.store.spans.parquet import flush_journals

FLUSH_BYTES = 32 << 20
FLUSH_SECONDS = 60.0  # the longest that a span stays hidden from tools that read only Parquet
_WORKER_BYTES = 16 << 20  # a smaller journal is flushed in this process, without a worker
_OPEN_RUNS = 64  # each open run holds two file descriptors


@dataclass
class Part:
    """The part of one request that belongs to one run, already redacted."""

    frames: list[bytes] = field(default_factory=list)
    records: list[Entry] = field(default_factory=list)
    loss: str | None = None

    @property
    def size(self) -> int:
        return sum(map(len, self.frames)) + sum(len(entry.packed) for entry in self.records)


_Job = tuple[dict[Run, Part], Future[None]]


class _Files:
    """A run's open journal and log file."""

    def __init__(self, run: Run) -> None:
        self.run = run
        self.open: dict[str, Journal] = {}
        self._record_ids: set[bytes] = set()
        self._since = time.monotonic()

    def write(self, parts: Sequence[Part]) -> None:
        framer, frames = Framer(), []
        for part in parts:
            if part.loss:
                self.run.note("loss", part.loss)
            for entry in part.records:
                if entry.id not in self._record_ids:
                    self._record_ids.add(entry.id)
                    frames.append(framer.add(entry))
        self._write(journal.LOGS, b"".join([*frames, framer.flush()]))
        self._write(journal.SPANS, b"".join(frame for part in parts for frame in part.frames))

    def _write(self, holds: str, data: bytes) -> None:
        if not data:
            return
        if holds not in self.open:
            self.open[holds] = Journal(self.run, holds, journal.RECEIVED)
            self.run.note("received", "by serve")  # `compare` then looks for several pushes of a case
            # Any of these folders may be new, including the store.
            for folder in self.open[holds].path.parents[:5]:
                sync_folder(folder)
        self.open[holds].write(data)
        self.open[holds].sync()

    def is_deleted(self) -> bool:
        return any(file.is_deleted() for file in self.open.values())

    def is_due(self) -> bool:
        is_full = any(file.size > FLUSH_BYTES for file in self.open.values())
        return is_full or time.monotonic() - self._since > FLUSH_SECONDS


def _needs_worker(run: Run, size: int) -> bool:
    """Flushing takes as long as decoding requests, and in one process the two would share the GIL."""
    return size >= _WORKER_BYTES and cores() > 1 and not run.store_root.is_remote


class GroupCommitWriter:
    def __init__(self, store_root: StoreRoot, written: Callable[[Run, int], None]) -> None:
        """`written` is told how many bytes were added to a run's journal. It must not wait."""
        self._written = written
        self._jobs: SimpleQueue[_Job | None] = SimpleQueue()
        self._files: dict[Run, _Files] = {}
        self._flushes: list[tuple[Future[None], int]] = []
        self._flusher = ThreadPoolExecutor(1, "otelreplay-flush")
        self._workers, self._has_worker = Workers(), False
        self._uploader = store_root.uploader()
        for run in store_root.local_runs():  # flush the journals that a killed receiver left
            self._flusher.submit(flush_journals, run)
        self._flusher.submit(self._uploader.soon)
        self._writer = Thread(target=self._work, name="otelreplay-write", daemon=True)
        self._writer.start()

    @property
    def unflushed_bytes(self) -> int:
        """The size of the closed journals not yet flushed to Parquet, which readers hold in memory."""
        return sum(size for flush, size in self._flushes if not flush.done())

    def add(self, parts: dict[Run, Part]) -> Future[None]:
        """The future completes once all parts are on disk. After an error they can be added again."""
        done: Future[None] = Future()
        done.set_running_or_notify_cancel()  # a sender that disconnects cannot cancel the write
        self._jobs.put((parts, done))
        return done

    def close(self) -> None:
        """Writes the queued parts, and flushes the journals to Parquet."""
        self._jobs.put(None)
        self._writer.join()
        with self._workers:
            self._flusher.shutdown()
        self._uploader.close()

    def _flush(self, run: Run, own: list[Path], size: int) -> None:
        list((self._workers.map if _needs_worker(run, size) else map)(partial(flush_journals, run), [own]))
        self._uploader.soon()

    def _start_worker_early(self, files: _Files) -> None:
        """A worker takes half a second to start, in which a burst of spans fills another journal."""
        spans = files.open.get(journal.SPANS)
        if not self._has_worker and spans and _needs_worker(files.run, spans.size):
            self._has_worker = True
            self._flusher.submit(self._flush, files.run, [], spans.size)  # it skips the open journal

    def _work(self) -> None:
        jobs: list[_Job | None] = []
        while None not in jobs:
            jobs = []
            with suppress(Empty):
                jobs.append(self._jobs.get(timeout=min(1.0, FLUSH_SECONDS)))
                while True:
                    jobs.append(self._jobs.get_nowait())
            self._commit([job for job in jobs if job])
            for run in [run for run, files in self._files.items() if None in jobs or files.is_due()]:
                self._close_run(run)

    def _commit(self, jobs: list[_Job]) -> None:
        by_run: dict[Run, list[Part]] = defaultdict(list)
        for parts, _ in jobs:
            for run, part in parts.items():
                by_run[run].append(part)
        errors: dict[Run, Exception] = {}
        for run, own in by_run.items():
            try:
                self._opened(run).write(own)
            except Exception as error:
                errors[run] = error
                self._close_run(run)  # the last frame may be truncated, so nothing more may be appended
        for parts, done in jobs:
            if failed := [errors[run] for run in parts if run in errors]:
                done.set_exception(failed[0])
            else:
                done.set_result(None)
        for run in by_run.keys() - errors.keys():
            self._written(run, sum(part.size for part in by_run[run]))
        for files in self._files.values():
            self._start_worker_early(files)

    def _opened(self, run: Run) -> _Files:
        if run in self._files and self._files[run].is_deleted():
            self._close_run(run)
        if run not in self._files and len(self._files) >= _OPEN_RUNS:
            self._close_run(next(iter(self._files)))
        return self._files.setdefault(run, _Files(run))

    def _close_run(self, run: Run) -> None:
        files = self._files.pop(run, None)
        if files:
            for file in files.open.values():
                with suppress(OSError):
                    file.close()
            if closed := files.open.get(journal.SPANS):
                waiting = [pair for pair in self._flushes if not pair[0].done()]
                self._flushes = [
                    *waiting,
                    (self._flusher.submit(self._flush, run, [closed.path], closed.size), closed.size),
                ]
            else:
                self._uploader.soon()
