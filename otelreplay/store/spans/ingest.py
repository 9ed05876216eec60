"""Adds imported spans and log records to a run: redacted, without duplicates, and all or nothing."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.pages import Export
from otelreplay.model.span import LogRecord, Span
from otelreplay.store import journal
from otelreplay.store.files import unique_name
from otelreplay.store.root import Run
from otelreplay.store.spans import pages, parquet, written
from otelreplay.store.spans.logs import Framer, LogPacker, Logs
from otelreplay.store.spans.snapshot import Snapshot


def add_spans(run: Run, spans: Iterable[Span | LogRecord], redactor: Redactor) -> tuple[int, int]:
    """Returns how many spans were stored, and how many the run already had. Log records are not counted.

    If `spans` is an `Export`, the run also notes which pages it has and which it lacks.
    """
    snapshot = Snapshot.of(run)
    finished = snapshot.finished_keys()
    known = {trace_id + span_id for trace_id, span_id in snapshot.rows("trace_id", "span_id")}
    repeated = 0
    # The files are first written outside the run, so that bad input does not even create it.
    name = unique_name()
    scratch = run.store_root.path / f".{name}.parquet.tmp"
    logs = _LogFile(run.store_root.path / f".{name}.logs.tmp", snapshot.logs, redactor)

    def fresh() -> Iterator[Span]:
        nonlocal repeated
        for span in spans:
            if isinstance(span, LogRecord):
                logs.add(span)
            elif span.key in (known if span.end_ns is None else finished):
                repeated += 1
            else:
                known.add(span.key)
                if span.end_ns is not None:
                    finished.add(span.key)
                yield redactor.span(span)[0]

    try:
        run.store_root.create()
        stored = parquet.write_spans(scratch, fresh())
        paged = spans.pages if isinstance(spans, Export) and (stored or run.path.is_dir()) else []
        pages.note_expected(run, paged)
        # Log records are moved in first, because without their spans they change no step.
        if logs.finish():
            logs.path.rename(run.folder(journal.LOGS) / f"{name}.{journal.LOGS}")
        if stored:
            written.add(scratch.rename(run.folder("spans") / f"{name}.parquet"))
        if paged:
            pages.note_received(run, paged, is_new=bool(stored))
    except OSError as error:
        fix = "free some space, or choose another --store"
        raise OtelreplayError(
            f"cannot write ({first_line(error)})", place=run.store_root.path, fix=fix
        ) from error
    finally:
        logs.discard()
        with suppress(OSError):
            scratch.unlink()
    try:
        run.send()
    except OtelreplayError as error:
        fix = f"{error.fix}; then run this again" if error.fix else "run this again"
        raise OtelreplayError(error.problem, place=error.place, line=error.line, fix=fix) from error
    return stored, repeated


class _LogFile:
    """A scratch file for the log records that a run lacks. It is created at the first record."""

    def __init__(self, path: Path, held: Logs, redactor: Redactor) -> None:
        self.path = path
        self._known = held.ids()
        self._packer, self._framer = LogPacker(redactor), Framer()
        self._file: BinaryIO | None = None

    def add(self, record: LogRecord) -> None:
        entry = self._packer.entry(record)
        if entry.id in self._known:
            return
        self._known.add(entry.id)
        if self._file is None:
            self._file = self.path.open("wb")
            self._file.write(journal.header(journal.LOGS))
        self._file.write(self._framer.add(entry))

    def finish(self) -> bool:
        """Syncs and closes the file, and returns whether any record was written."""
        if self._file is None:
            return False
        with self._file as file:
            file.write(self._framer.flush())
            file.flush()
            os.fsync(file.fileno())
        return True

    def discard(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()
            with suppress(OSError):
                self.path.unlink()
