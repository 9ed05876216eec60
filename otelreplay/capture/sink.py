"""Writes each span of one process to a run as it ends, and marks the run if any span is lost.

Nothing is buffered, so a kill loses no span that had ended and no signal handler is needed. A slow disk
slows the app rather than dropping spans.
"""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from otelreplay.capture.commit import current_commit
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.errors import first_line
from otelreplay.model.span import Span
from otelreplay.store.files import listing
from otelreplay.store.journal import ENDED, HANDED_ON, STARTED, Journal
from otelreplay.store.root import Run

_log = logging.getLogger("otelreplay")
_FLUSH_BYTES = 32 << 20
_FLUSH_SECONDS = 600  # so that other Parquet readers see the spans of a quiet service
_RETRY_SECONDS = 2

# This lock is held across a fork, so that no child inherits a half-finished import of pyarrow.
flush_lock = threading.RLock()


class Sink:
    def __init__(self, run: Run, redactor: Redactor) -> None:
        self.run = run
        self._redactor = redactor
        self._commit = current_commit()
        self._loss: str | None = None
        self._journal: Journal | None = None
        self.reset()

    def reset(self) -> None:
        """Clears all state.

        A forked child must do this, because the journal and open spans are the parent's.
        """
        self._lock = threading.RLock()  # a signal handler or a finaliser may end a span mid-write
        self._close_journal()
        self._started: dict[str, bytes] = {}
        self._closed: list[Path] = []
        self._opened_at = self._failed_at = float("-inf")
        self._flush_thread: threading.Thread | None = None
        self._uploader = self.run.store_root.uploader()

    def started(self, span: Span) -> None:
        packed = self._redactor.span(span)[1]
        with self._lock:
            self._write(STARTED, packed, is_root=span.parent_span_id is None)
            self._started[span.key] = packed

    def ended(self, span: Span) -> None:
        packed = self._redactor.span(span)[1]
        with self._lock:
            self._started.pop(span.key, None)
            self._write(ENDED, packed, is_root=False)
            journal = self._journal
            if journal and (
                journal.size > _FLUSH_BYTES or time.monotonic() - self._opened_at > _FLUSH_SECONDS
            ):
                self._rotate_journal()
                self._flush_in_background()

    def lose(self, error: BaseException) -> None:
        """Warns once, and marks the run so that it cannot pass a gate."""
        if self._loss is None:
            self._loss = first_line(error) if isinstance(error, OSError) else type(error).__name__
            _log.warning(
                "otelreplay: spans of run '%s' are being lost: %s: %s. The run cannot pass a comparison; "
                "fix the cause, or set OTELREPLAY_STORE, and record again.",
                self.run.name,
                self.run.store_root.path,
                first_line(error),
            )
        self.run.note("loss", f"spans were lost ({self._loss})")

    def flush(self) -> bool:
        """Flushes the ended spans to Parquet, and uploads them if the store is a bucket."""
        with self._lock:
            if self._journal and self._journal.has_ended_spans:
                self._rotate_journal()
        self._write_parquet()
        return self._uploader.now() and self._loss is None

    def close(self) -> None:
        with self._lock:
            self._started.clear()
            if self._journal:
                self._closed.append(self._journal.path)
            self._close_journal()
        if self._loss:
            self.run.note("loss", f"spans were lost ({self._loss})")
        self._write_parquet()
        self._uploader.close()

    def _write(self, kind: int, packed: bytes, is_root: bool) -> None:
        try:
            if is_root and self._journal and self._journal.is_deleted():  # the run was deleted or replaced
                self._close_journal()
            if self._journal is None:
                if time.monotonic() - self._failed_at < _RETRY_SECONDS:
                    return
                self._journal = self._open()
            self._journal.append(kind, packed)
        except OSError as error:
            self._failed_at = time.monotonic()
            self._close_journal()  # The last frame may be truncated, so nothing may be appended after it.
            self.lose(error)

    def _open(self) -> Journal:
        journal = Journal(self.run)
        self._opened_at = time.monotonic()
        try:
            for packed in self._started.values():
                journal.append(STARTED, packed)
        except OSError:
            journal.close()
            raise
        if self._commit:
            self.run.note("commit", self._commit)
        return journal

    def _rotate_journal(self) -> None:
        old = self._journal
        if old is None:
            return
        try:
            self._journal = self._open() if self._started else None
        except OSError:
            return  # Keep using the old journal. If that fails too, the next write reports the loss.
        with suppress(OSError):
            old.append(HANDED_ON)
        old.close()
        self._closed.append(old.path)

    def _close_journal(self) -> None:
        journal, self._journal = self._journal, None
        if journal:
            with suppress(OSError):
                journal.close()

    def _flush_in_background(self) -> None:
        if self._flush_thread is None or not self._flush_thread.is_alive():
            self._flush_thread = threading.Thread(
                target=self._flush_and_upload, name="otelreplay-flush", daemon=True
            )
            with suppress(RuntimeError):  # the interpreter is shutting down
                self._flush_thread.start()

    def _flush_and_upload(self) -> None:
        self._write_parquet()
        self._uploader.soon()

    def _write_parquet(self) -> None:
        """Converts closed journals to Parquet, including those of dead processes.

        A journal that is not converted is still read, so a failure here loses nothing.
        """
        try:
            with flush_lock:
                if listing(self.run.path / "journal"):
                    from otelreplay.store.spans.parquet import flush_journals  # pyarrow is slow to import

                    own, self._closed = self._closed, []
                    flush_journals(self.run, own)
        except Exception:
            _log.debug("otelreplay: a journal was not flushed to Parquet", exc_info=True)
