"""Knows which files hold each trace of a run, and which traces have changed since it last looked.

Only the id columns of new files are read. A file may descend from others: a journal, a log file or a call
file from its shorter self, a Parquet file from its journal, and a merged file from those in its lineage.
A trace with the same rows in a file as in its ancestors has not changed. Without such a descent, equal ids
prove nothing, since an edited export has them too.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc
from xxhash import xxh3_64_intdigest

from otelreplay.runtime.progress import progress
from otelreplay.store import journal
from otelreplay.store.cache import cache_files
from otelreplay.store.calls import CallIndex
from otelreplay.store.spans import lineage
from otelreplay.store.spans.logs import Logs
from otelreplay.store.spans.snapshot import Snapshot, Stamp

_IDS = ["trace_id", "trial_id", "span_id", "duration_ns"]
_MARK_BITS = 2**64 - 1
_SCHEMA = pa.schema(
    {
        "file": pa.int32(),
        "part": pa.int32(),  # a row group, or a batch of a journal
        "trace_id": pa.string(),
        "trial_id": pa.string(),
        "rows": pa.int32(),  # 0 in a file of log records or calls
        "copies": pa.int32(),  # how many of the rows repeat a span
        "mark": pa.uint64(),  # the sum of the rows' hashes
    }
)


class Holding(NamedTuple):
    """A part of a file holds some of a trace."""

    file: str
    part: int
    trace_id: str
    trial_id: str | None
    rows: int


_Row = tuple[int, str, str | None, int, int, int]  # the columns from `part` on


@dataclass(frozen=True)
class TraceIndex:
    files: dict[str, tuple[int, Stamp]] = field(default_factory=dict)  # each name's number and stamp
    table: pa.Table = field(default_factory=_SCHEMA.empty_table)
    copies: dict[str, int] = field(default_factory=dict)  # by trace, how many of its rows repeat a span

    @classmethod
    def of(cls, snapshot: Snapshot) -> "TraceIndex":
        return cls().updated(snapshot)[0]

    @classmethod
    def unpacked(cls, data: bytes) -> "TraceIndex":
        shape = tuple[dict[str, tuple[int, Stamp]], bytes, dict[str, int]]
        files, table, copies = cache_files.unpacked(data, shape)
        return cls(files, pa.ipc.open_stream(table).read_all(), copies)

    def packed(self) -> bytes:
        with pa.ipc.new_stream(sink := pa.BufferOutputStream(), _SCHEMA) as writer:
            writer.write_table(self.table.combine_chunks())
        return cache_files.packed((self.files, memoryview(sink.getvalue()), self.copies))

    @property
    def counts(self) -> tuple[int, int]:
        """The distinct spans, and the rows. A span has several rows if it was resent or unfinished."""
        rows = pc.sum(self.table["rows"]).as_py() or 0
        return rows - sum(self.copies.values()), rows

    def updated(self, snapshot: Snapshot) -> tuple["TraceIndex", set[str]]:
        """Returns the snapshot's index, and the traces to derive again with all that share their trials."""
        files = {name: own for name, own in self.files.items() if snapshot.stamps.get(name) == own[1]}
        gone = {name: number for name, (number, _) in self.files.items() if name not in files}
        is_gone = pc.is_in(self.table["file"], pa.array(gone.values(), pa.int32()))
        lost, tables = self.table.filter(is_gone), [self.table.filter(pc.invert(is_gone))]
        fresh = [name for name in snapshot.stamps if name not in files]
        first = max((number for number, _ in self.files.values()), default=0) + 1
        changed: set[str] = set()
        for number, name in enumerate(progress(fresh, f"indexing '{snapshot.run.name}'", len(fresh)), first):
            rows, ancestors = _read(snapshot, name)
            files[name] = number, snapshot.stamps[name]
            tables.append(pa.table([[number] * len(rows), *_columns(rows)], schema=_SCHEMA))
            before = _marks(lost, [gone.pop(ancestor) for ancestor in ancestors if ancestor in gone])
            after = _marks(tables[-1], [number])
            changed.update(trace_id for trace_id, _ in before.items() ^ after.items())
            # The first copy of a span counts, and a new file may have put another copy first.
            changed.update(after.keys() & self.copies.keys())
        changed.update(_marks(lost, list(gone.values())))
        copies = {trace_id: count for trace_id, count in self.copies.items() if trace_id not in changed}
        index = TraceIndex(files, pa.concat_tables(tables), copies)
        copies |= index._count_copies(snapshot, changed)
        return index, _bundled(pa.concat_tables([lost, index.table]), changed)

    def holdings(self, snapshot: Snapshot, trace_ids: Collection[str] | None = None) -> list[Holding]:
        """Where these traces are, or all of them, in the order in which the run is read."""
        return self._holdings(snapshot, self.table if trace_ids is None else of_traces(self.table, trace_ids))

    def _holdings(self, snapshot: Snapshot, table: pa.Table) -> list[Holding]:
        names = {number: name for name, (number, _) in self.files.items()}
        order = {name: at for at, name in enumerate(snapshot.stamps)}
        numbers, *others = (table[name].to_pylist() for name in Holding._fields)
        found = map(Holding, map(names.__getitem__, numbers), *others)
        return sorted(found, key=lambda holding: order[holding.file])

    def _count_copies(self, snapshot: Snapshot, trace_ids: set[str]) -> dict[str, int]:
        """Reads the span ids of the traces that are in several parts, or that repeat a span within one."""
        own = of_traces(self.table, trace_ids)
        own = own.filter(pc.greater(own["rows"], 0))
        counts = pc.value_counts(own["trace_id"])
        suspects = set(counts.field("values").filter(pc.greater(counts.field("counts"), 1)).to_pylist())
        suspects.update(own["trace_id"].filter(pc.greater(own["copies"], 0)).to_pylist())
        parts: dict[tuple[str, int], set[str]] = defaultdict(set)
        for holding in self._holdings(snapshot, of_traces(own, suspects)):
            parts[holding.file, holding.part].add(holding.trace_id)
        if not parts:
            return {}
        key = ["trace_id", "span_id"]
        rows = pa.concat_tables(of_traces(snapshot.part(*part, key), held) for part, held in parts.items())
        spans = rows.group_by(key, use_threads=False).aggregate([([], "count_all")])
        copies: dict[str, int] = defaultdict(int)
        for span in spans.filter(pc.greater(spans["count_all"], 1)).to_pylist():
            copies[span["trace_id"]] += span["count_all"] - 1
        return copies


def of_traces(rows: pa.Table | pa.RecordBatch, trace_ids: Iterable[str]) -> pa.Table | pa.RecordBatch:
    return rows.filter(pc.is_in(rows["trace_id"], pa.array(list(trace_ids), pa.string())))


def _columns(rows: list[_Row]) -> list[list[object]]:
    return [[row[at] for row in rows] for at in range(len(_SCHEMA) - 1)]


def _marks(table: pa.Table, files: list[int]) -> dict[str, int]:
    marks: dict[str, int] = {}
    if files:
        own = table.filter(pc.is_in(table["file"], pa.array(files, pa.int32())))
        for trace_id, mark in zip(own["trace_id"].to_pylist(), own["mark"].to_pylist(), strict=True):
            marks[trace_id] = (marks.get(trace_id, 0) + mark) & _MARK_BITS
    return marks


def _bundled(table: pa.Table, trace_ids: set[str]) -> set[str]:
    """Adds the traces that share a trial with any of these, however indirectly."""
    table = table.filter(pc.not_equal(table["trial_id"], ""))
    found, newest = set(trace_ids), trace_ids
    while newest and table.num_rows:
        trials = of_traces(table, newest)["trial_id"].unique()
        newest = set(table["trace_id"].filter(pc.is_in(table["trial_id"], trials)).to_pylist()) - found
        found |= newest
    return found


def _read(snapshot: Snapshot, name: str) -> tuple[list[_Row], list[str]]:
    """Returns a file's rows for the index, and the names of its ancestors."""
    if name in snapshot.paths:
        with snapshot.opened(name) as file:
            parts = (file.read_row_group(at, _IDS, use_threads=False) for at in range(file.num_row_groups))
            rows = [row for at, part in enumerate(parts) for row in _span_rows(at, part)]
            merged = lineage.ancestors(file)
        return rows, [*merged, *(Path(flushed).stem + journal.SUFFIX for flushed in (name, *merged))]
    if name.endswith(journal.SUFFIX):
        batches = snapshot.journal_batches[name]
        return [row for at, batch in enumerate(batches) for row in _span_rows(at, batch)], [name]
    logs, calls = ([own for own in it.files if own[0].name == name] for it in (snapshot.logs, snapshot.calls))
    marks: dict[str, int] = defaultdict(int)
    for span_key, version in (*Logs(logs).versions(), *CallIndex(calls).versions()):
        marks[span_key[:32]] += xxh3_64_intdigest(f"{span_key} {version}".encode())
    return [(0, trace_id, None, 0, 0, mark & _MARK_BITS) for trace_id, mark in marks.items()], [name]


def _span_rows(number: int, part: pa.Table | pa.RecordBatch) -> Iterator[_Row]:
    """Yields a row for each trace and trial, in the order of their last spans."""
    trace_ids, trial_ids, span_ids, durations = (part[name].to_pylist() for name in _IDS)
    keys = list(zip(trace_ids, trial_ids, strict=True))
    spans: dict[tuple[str, str | None], list[int]] = defaultdict(list)
    for at, key in enumerate(keys):
        spans[key].append(at)
    for key, own in sorted(spans.items(), key=lambda item: item[1][-1]):
        mark = sum(xxh3_64_intdigest(f"{span_ids[at]} {durations[at]}".encode()) for at in own)
        yield number, *key, len(own), len(own) - len({span_ids[at] for at in own}), mark & _MARK_BITS
