"""A run's spans as they stood at one moment. Reading never waits for a writer."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from otelreplay.content.redaction.backlog import finish_backlogs
from otelreplay.content.values import digest
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import LogRecord, Span
from otelreplay.store import journal
from otelreplay.store.calls import CallIndex, call_files
from otelreplay.store.files import listing
from otelreplay.store.root import FileChoice, Run
from otelreplay.store.spans import merges, parquet
from otelreplay.store.spans.columns import from_batch
from otelreplay.store.spans.logs import Logs, log_files

Stamp = tuple[int, int]  # a file's size, and its write time if it never grows


@dataclass(frozen=True)
class Snapshot:
    run: Run
    files: list[Path]
    journal_batches: dict[str, list[pa.RecordBatch]]  # by the journal's name
    stamps: dict[str, Stamp]  # of the Parquet files, journals, log files and call files, in that order
    logs: Logs = field(default_factory=Logs)
    calls: CallIndex = field(default_factory=CallIndex)

    @cached_property
    def key(self) -> str:
        """Changes whenever the spans may have changed."""
        return digest(self.stamps).hex()[:16]

    @cached_property
    def journals(self) -> list[pa.RecordBatch]:
        return [batch for batches in self.journal_batches.values() for batch in batches]

    @cached_property
    def paths(self) -> dict[str, Path]:
        """The Parquet files by name, wherever a compaction has moved them."""
        return {f"{path.stem}.parquet": path for path in self.files}

    @classmethod
    def of(cls, run: Run, choose: FileChoice | None = None) -> "Snapshot":
        """With `choose`, a run in a bucket lacks the files that are neither chosen nor here already."""
        finish_backlogs()
        with run.fetched(choose):
            return cls._listed(run)

    @classmethod
    def _listed(cls, run: Run) -> "Snapshot":
        # Journals are read first, so that one that is flushed meanwhile is found as Parquet.
        folder = run.path / "journal"
        held: dict[Path, tuple[int, list[pa.RecordBatch]]] = {}
        for path in [folder / name for name in listing(folder) if name.endswith(journal.SUFFIX)]:
            try:
                size = path.stat().st_size
                held[path] = size, list(parquet.batches(journal.read_journal(path, size)))
            except FileNotFoundError:
                continue
        files, merged = merges.current(run)
        flushed = merged | {path.name for path in files}
        held = {path: content for path, content in held.items() if f"{path.stem}.parquet" not in flushed}
        stamps = {f"{path.stem}.parquet": _stamp(run, path) for path in files}
        stamps |= {path.name: (size, 0) for path, (size, _) in held.items()}
        logs = Logs(log_files(run))
        calls = CallIndex(call_files(run))
        stamps |= {path.name: (size, 0) for path, size in (*logs.files, *calls.files)}
        return cls(
            run, files, {path.name: batches for path, (_, batches) in held.items()}, stamps, logs, calls
        )

    def without(self, names: Collection[str]) -> "Snapshot":
        """The run as it would be without these Parquet files and journals."""
        return replace(
            self,
            files=[path for name, path in self.paths.items() if name not in names],
            journal_batches={name: own for name, own in self.journal_batches.items() if name not in names},
            stamps={name: stamp for name, stamp in self.stamps.items() if name not in names},
        )

    @contextmanager
    def opened(self, name: str) -> Iterator[pq.ParquetFile]:
        try:
            with parquet.opened(self.paths[name]) as file:
                yield file
        except FileNotFoundError as error:
            raise replaced_error(self.run) from error

    def part(self, name: str, number: int, columns: Sequence[str]) -> pa.Table:
        """Some columns of a Parquet file's row group, or of a journal's batch."""
        if name in self.journal_batches:
            return pa.table(self.journal_batches[name][number].select(columns))
        with self.opened(name) as file:
            return file.read_row_group(number, columns, use_threads=False)

    def batches(self, columns: Sequence[str] | None = None) -> Iterator[pa.RecordBatch]:
        for path in self.files:
            try:
                yield from parquet.read_batches(path, columns)
            except FileNotFoundError as error:
                raise replaced_error(self.run) from error
        for batch in self.journals:
            yield batch.select(columns) if columns else batch

    def rows(self, *columns: str) -> Iterator[tuple[str, ...]]:
        for batch in self.batches(columns):
            yield from zip(*(batch[name].to_pylist() for name in columns), strict=True)

    def finished_keys(self) -> set[str]:
        rows = self.rows("trace_id", "span_id", "duration_ns")
        return {trace_id + span_id for trace_id, span_id, duration in rows if duration is not None}

    def spans(self) -> Iterator[Span]:
        """Yields each span once, joined to its log records. A finished copy wins over an unfinished one."""
        finished, given = self.finished_keys(), set()
        for batch in self.batches():
            for span in self.logs.joined(from_batch(batch)):
                if span.key not in given and (span.end_ns is not None or span.key not in finished):
                    given.add(span.key)
                    yield span

    def loose_records(self) -> Iterator[LogRecord]:
        """The log records that are not joined to any span."""
        return self.logs.unjoined(span for batch in self.batches() for span in from_batch(batch))

    def bundles(self) -> "Bundles":
        return Bundles((trace_id, trial_id, 1) for trace_id, trial_id in self.rows("trace_id", "trial_id"))


def _stamp(run: Run, path: Path) -> Stamp:
    for _ in range(3):
        with suppress(FileNotFoundError):
            return (status := path.stat()).st_size, status.st_mtime_ns
        path = merges.locate(path)
    raise replaced_error(run)


def replaced_error(run: Run) -> OtelreplayError:
    return OtelreplayError(f"run '{run.name}' was replaced while it was read", fix="try again")


class Bundles:
    """Groups the traces that share a trial into bundles, by union-find."""

    def __init__(self, rows: Iterable[tuple[str, str | None, int]]) -> None:
        """Each row has a trace, a trial and a number of spans."""
        self._parents: dict[str, str] = {}
        counts: Counter[str] = Counter()
        first_trace: dict[str, str] = {}
        for trace_id, trial_id, spans in rows:
            counts[trace_id] += spans
            if trial_id:
                one, other = self.home(trace_id), self.home(first_trace.setdefault(trial_id, trace_id))
                if one != other:
                    self._parents[one] = other
        self.sizes: Counter[str] = Counter()
        for trace_id, count in counts.items():
            self.sizes[self.home(trace_id)] += count

    def home(self, trace_id: str) -> str:
        """The id of the trace that represents this trace's bundle."""
        while trace_id in self._parents:
            trace_id = self._parents[trace_id]
        return trace_id
