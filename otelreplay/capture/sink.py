"""Writes each span of one process to a run as it ends, and marks the run if any span is lost.

Nothing is buffered, so a kill loses no span that had ended and no signal handler is needed. A slow disk
slows the app rather than dropping spans. Only a span that is slow to redact waits, in a `Backlog`.
"""

import logging
import threading
import time
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from otelreplay.capture.commit import current_commit
from otelreplay.content.redaction.backlog import Backlog
from otelreplay.content.redaction.budget import OverBudget, Unlimited
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.names import LOSS
from otelreplay.model.errors import first_line
from otelreplay.model.span import Span
from otelreplay.store.files import listing
from otelreplay.store.journal import ENDED, HANDED_ON, STARTED, Journal, frame
from otelreplay.store.root import NOTICE_SECONDS, Run

_log = logging.getLogger("otelreplay")
_FLUSH_BYTES = 32 << 20
_FLUSH_SECONDS = 600  # so that other Parquet readers see the spans of a quiet service
_RETRY_SECONDS = 2
_COPY_BYTES = 128 << 10  # the most that one step copies of the open spans, so that no span waits for them all
_BEHEADED = "its first spans were deleted with their run; record it again"

# This lock is held across a fork, so that no child inherits a half-finished import of pyarrow.
flush_lock = threading.RLock()


class Sink:
    def __init__(self, run: Run, redactor: Redactor) -> None:
        self.run = run
        self._redactor = redactor
        self._commit = current_commit()
        self._loss: str | None = None
        self._journal: Journal | None = None
        self._previous: Journal | None = None  # it stays open until its open spans have been copied
        self.reset()

    def reset(self) -> None:
        """Clears all state.

        A forked child must do this, because the journal and open spans are the parent's.
        """
        self._lock = threading.RLock()  # a signal handler or a finaliser may end a span mid-write
        self._backlog = Backlog(self._redactor, self._lock, self._store, self.lose)
        self._close_journal()
        # The start of each open span is in one of these two: in the journal, or still to be copied to it.
        self._started: dict[str, bytes] = {}
        self._uncopied: dict[str, bytes] = {}
        self._copied_bytes = 0
        self._with_children: set[str] = set()  # the open spans that have a stored child
        self._beheaded: set[str] = set()  # those whose stored child was deleted with the run
        self._closed: list[Path] = []
        self._opened_at = self._failed_at = self._seen_at = float("-inf")
        self._flush_thread: threading.Thread | None = None
        self._uploader = self.run.store_root.uploader()

    def started(self, span: Span) -> None:
        try:
            packed = self._backlog.outline(span) if self._backlog.waiting else self._redactor.span(span)[1]
        except OverBudget:
            packed = self._backlog.outline(span)
        with self._lock:
            if span.parent_span_id is None:
                self._notice_deletion()
            self._write(STARTED, packed)
            self._started[span.trace_id + span.span_id] = packed

    def ended(self, span: Span) -> None:
        try:
            packed = None if self._backlog.waiting else self._redactor.span(span)[1]
        except OverBudget:
            packed = None
        if packed is not None:
            self._store(span, packed)
            return
        with self._lock:
            if span.key not in self._started and span.key not in self._uncopied:
                self._started[span.key] = self._backlog.outline(span)
                self._write(STARTED, self._started[span.key])
            self._backlog.add(span)

    def _store(self, span: Span, packed: bytes) -> None:
        key = span.trace_id + span.span_id
        with self._lock:
            if self._started.pop(key, None) is None:
                self._uncopied.pop(key, None)
            now = time.monotonic()
            if not 0 < now - self._seen_at < NOTICE_SECONDS:  # no time passes on a frozen or coarse clock
                self._seen_at = now
                self._notice_deletion()
            self._with_children.discard(key)
            if key in self._beheaded:  # its trial lacks steps, so it must not pass
                self._beheaded.remove(key)
                marked = replace(span.resource, attributes=span.resource.attributes | {LOSS: _BEHEADED})
                with Unlimited():
                    packed = self._redactor.span(replace(span, resource=marked))[1]
            self._write(ENDED, packed)
            if span.parent_span_id:
                parent = span.trace_id + span.parent_span_id
                if parent in self._started or parent in self._uncopied:
                    self._with_children.add(parent)
            journal = self._journal
            # The copies do not count, or many open spans would fill each new journal at once.
            if journal and (
                journal.size - self._copied_bytes > _FLUSH_BYTES or now - self._opened_at > _FLUSH_SECONDS
            ):
                if self._previous is None:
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
        self._backlog.finish()
        self._copy_open_spans()
        with self._lock:
            self._notice_deletion()
            if self._journal and self._journal.has_ended_spans and self._previous is None:
                self._rotate_journal()
        self._copy_open_spans()
        self._write_parquet()
        return self._uploader.now() and self._loss is None

    def close(self) -> None:
        self._backlog.finish()
        with self._lock:
            self._started.clear()
            self._uncopied.clear()
            self._copy_some()
            if self._journal:
                self._closed.append(self._journal.path)
            self._close_journal()
        if self._loss:
            self.run.note("loss", f"spans were lost ({self._loss})")
        self._write_parquet()
        self._uploader.close()

    def _notice_deletion(self) -> None:
        """Lets go of the journal if its run was deleted or replaced. The next write starts a new one."""
        if self._journal and self._journal.is_deleted():
            self._close_journal()
            self._with_children |= self._beheaded
            self._beheaded, self._with_children = self._with_children, set()

    def _write(self, kind: int, packed: bytes) -> None:
        try:
            if self._journal is None:
                if time.monotonic() - self._failed_at < _RETRY_SECONDS:
                    return
                journal = self._open()
                journal.append(kind, packed)
                self._copy_some()
                if self._uncopied:
                    self._flush_in_background()
            else:
                self._journal.append(kind, packed)
        except OSError as error:
            self._fail(error)

    def _fail(self, error: OSError) -> None:
        self._failed_at = time.monotonic()
        self._close_journal()  # The last frame may be truncated, so nothing may be appended after it.
        self.lose(error)

    def _open(self) -> Journal:
        self._journal = journal = Journal(self.run)
        self._opened_at, self._copied_bytes = time.monotonic(), 0
        self._started |= self._uncopied
        self._started, self._uncopied = {}, self._started
        if self._commit:
            self.run.note("commit", self._commit)
        if self._loss:  # the run may have been replaced while spans were being dropped
            self.run.note("loss", f"spans were lost ({self._loss})")
        return journal

    def _rotate_journal(self) -> None:
        old = self._journal
        if self._started or self._uncopied:
            try:
                self._open()
            except OSError:
                return  # Keep using the old journal. If that fails too, the next write reports the loss.
        else:
            self._journal = None
        self._previous = old
        self._copy_some()

    def _copy_some(self) -> None:
        """Copies some open spans to the journal. After the last, it closes the journal before."""
        frames, size = [], 0
        while self._journal and self._uncopied and size < _COPY_BYTES:
            key, packed = self._uncopied.popitem()
            self._started[key] = packed
            frames.append(frame(STARTED, packed))
            size += len(packed)
        if self._journal and frames:
            self._copied_bytes += sum(map(len, frames))
            try:
                self._journal.write(b"".join(frames))
            except OSError as error:
                self._fail(error)
        if (old := self._previous) and not self._uncopied:
            self._previous = None
            with suppress(OSError):
                old.append(HANDED_ON)
            with suppress(OSError):
                old.close()
            self._closed.append(old.path)

    def _copy_open_spans(self) -> None:
        while self._journal and self._uncopied:
            time.sleep(0.001)  # a lock is not fair, so without a pause the app's threads would wait
            with self._lock:
                self._copy_some()
        with self._lock:
            self._copy_some()  # the last of them may have ended meanwhile

    def _close_journal(self) -> None:
        journals, self._journal, self._previous = (self._journal, self._previous), None, None
        for journal in filter(None, journals):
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
        self._copy_open_spans()
        self._write_parquet()
        while self._previous and self._journal:  # the journal was rotated again meanwhile
            self._copy_open_spans()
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
