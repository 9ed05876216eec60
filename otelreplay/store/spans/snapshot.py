"""A run's spans as they stood at one moment. Reading never waits for a writer."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from otelreplay.content.values import digest
from otelreplay.conventions.assembly.trials import derive_turns
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import LogRecord, Span
from otelreplay.model.step import Trial
from otelreplay.store import journal
from otelreplay.store.calls import CallIndex, call_files
from otelreplay.store.files import listing
from otelreplay.store.root import Run
from otelreplay.store.spans import merges, parquet
from otelreplay.store.spans.columns import from_batch
from otelreplay.store.spans.logs import Logs, log_files


@dataclass(frozen=True)
class Snapshot:
    run: Run
    files: list[Path]
    journals: list[pa.RecordBatch]
    key: str  # changes whenever the spans may have changed
    logs: Logs = field(default_factory=Logs)
    calls: CallIndex = field(default_factory=CallIndex)

    @classmethod
    def of(cls, run: Run) -> "Snapshot":
        with run.fetched():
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
        state = [_stamp(run, path) for path in files]
        state += [(path.name, size, 0) for path, (size, _) in held.items()]
        logs = Logs(log_files(run))
        calls = CallIndex(call_files(run))
        state += [(path.name, size, 0) for path, size in (*logs.files, *calls.files)]
        journals = [batch for _, batches in held.values() for batch in batches]
        return cls(run, files, journals, digest(state).hex()[:16], logs, calls)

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

    def turns(self, bundles: "Bundles") -> Iterator[Trial]:
        """Yields the turns. It holds only partly read traces, so memory does not grow with the run."""
        waiting: dict[str, list[Span]] = {}
        for batch in self.batches():
            for span in self.logs.joined(from_batch(batch)):
                home = bundles.home(span.trace_id)
                waiting.setdefault(home, []).append(span)
                if len(waiting[home]) == bundles.sizes[home]:
                    yield from derive_turns(waiting.pop(home), self.calls.get)

    def bundles(self) -> "Bundles":
        return Bundles(self.rows("trace_id", "trial_id", "scope_name"))


def _stamp(run: Run, path: Path) -> tuple[str, int, int]:
    for _ in range(3):
        with suppress(FileNotFoundError):
            return f"{path.stem}.parquet", (status := path.stat()).st_size, status.st_mtime_ns
        path = merges.locate(path)
    raise replaced_error(run)


def replaced_error(run: Run) -> OtelreplayError:
    return OtelreplayError(f"run '{run.name}' was replaced while it was read", fix="try again")


class Bundles:
    """Groups the traces that share a trial into bundles, by union-find."""

    def __init__(self, rows: Iterable[tuple[str, ...]]) -> None:
        self._parents: dict[str, str] = {}
        producers: set[str] = set()
        counts: Counter[str] = Counter()
        first_trace: dict[str, str] = {}
        for trace_id, trial_id, producer in rows:
            counts[trace_id] += 1
            producers.add(producer)
            if trial_id:
                one, other = self.home(trace_id), self.home(first_trace.setdefault(trial_id, trace_id))
                if one != other:
                    self._parents[one] = other
        self.sizes: Counter[str] = Counter()
        for trace_id, count in counts.items():
            self.sizes[self.home(trace_id)] += count
        # With several producers, a lone span may repeat a call of another trace.
        self.may_have_duplicates = len(producers) > 1 and 1 in self.sizes.values()

    def home(self, trace_id: str) -> str:
        """The id of the trace that represents this trace's bundle."""
        while trace_id in self._parents:
            trace_id = self._parents[trace_id]
        return trace_id
