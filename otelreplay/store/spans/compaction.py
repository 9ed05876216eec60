"""Merges a run's small files, and drops the trials that are too old."""

import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.files import listing, locked, unique_name
from otelreplay.store.merge_record import Merge
from otelreplay.store.root import Run
from otelreplay.store.spans import lineage, merges, parquet
from otelreplay.store.spans.snapshot import Snapshot

FILE_BYTES = 64 << 20  # the target size; a file of at least half of this is left alone
_AGES = ["trace_id", "start_time", "duration_ns"]


@dataclass
class Compacted:
    run: str
    files_before: int = 0
    files_after: int = 0
    dropped_spans: int = 0


def compact(run: Run, before_ns: int | None = None) -> Compacted:
    """With `before_ns`, also drops each trial that had ended by then."""
    try:
        parquet.flush_journals(run)
        with run.fetched():
            if not run.path.is_dir():
                return Compacted(run.name)
        with locked(run.path / ".compacting"):
            merges.sweep(run)
            with run.store_root.backend.compacting(run) as commit:
                return _compact(run, before_ns, commit)
    except FileNotFoundError as error:
        raise OtelreplayError(
            f"run '{run.name}' was replaced while it was compacted", fix="try again"
        ) from error
    except OSError as error:
        raise OtelreplayError(
            f"cannot compact ({first_line(error)})",
            place=run.path,
            fix="free some space, or check its permissions",
        ) from error


def _compact(run: Run, before_ns: int | None, commit: Callable[[Merge], None]) -> Compacted:
    # This folder is created before the run is read. If the run is replaced, the folder disappears with it, so
    # nothing can be committed.
    work = run.path / "merges" / unique_name()
    work.parent.mkdir(exist_ok=True)
    work.mkdir()
    try:
        snapshot = Snapshot.of(run)
        merge, dropped = _prepare(snapshot, work, before_ns)
        if merge.removed:
            commit(merge)
    finally:
        if not (work / merges.RECORD).exists():
            shutil.rmtree(work, ignore_errors=True)
            with suppress(OSError):
                work.parent.rmdir()
    before = len(snapshot.files)
    return Compacted(run.name, before, before - len(merge.removed) + len(merge.added), dropped)


def _prepare(snapshot: Snapshot, work: Path, before_ns: int | None) -> tuple[Merge, int]:
    # While a journal exists, only the name of its Parquet file shows that it was flushed, so that file must
    # not be merged.
    flushing = {Path(name).stem for name in listing(snapshot.run.path / "journal")}
    free = [path for path in snapshot.files if path.stem not in flushing]
    expired, touched = _expired(snapshot, set(free), before_ns) if before_ns is not None else ({}, set())
    chosen = [path for path in free if path in touched or path.stat().st_size < FILE_BYTES // 2]
    merge = Merge(work.name, [], [])
    for group in _groups(chosen):
        if len(group) > 1 or group[0] in touched:
            kept = chain.from_iterable(_kept(path, expired if path in touched else {}) for path in group)
            name, metadata = unique_name(), lineage.metadata_for(group, touched)
            if parquet.write_batches(work / f"{name}.new", parquet.regrouped(kept), metadata):
                merge.added.append(f"{name}.parquet")
            merge.removed += [path.name for path in group]
    return merge, sum(expired.values())


def _groups(paths: Iterable[Path]) -> Iterator[list[Path]]:
    """Groups the files in the order of writing, so that a trace's spans stay near each other."""
    group: list[Path] = []
    size = 0
    for path in paths:
        group.append(path)
        if (size := size + path.stat().st_size) >= FILE_BYTES:
            yield group
            group, size = [], 0
    if group:
        yield group


def _kept(path: Path, expired: dict[str, int]) -> Iterator[pa.RecordBatch]:
    for batch in parquet.read_batches(path):
        if expired:
            batch = batch.filter([trace_id not in expired for trace_id in batch["trace_id"].to_pylist()])
        if batch.num_rows:
            yield batch


def _expired(snapshot: Snapshot, free: set[Path], before_ns: int) -> tuple[dict[str, int], set[Path]]:
    """Returns the traces to drop with their span counts, and the files that hold them.

    Traces that share a trial are dropped or kept together. They are kept if any span is recent or cannot be
    dropped, for example because it is in a live writer's journal.
    """
    bundles = snapshot.bundles()
    staying = {bundles.home(trace) for batch in snapshot.journals for trace in batch["trace_id"].to_pylist()}
    old: list[tuple[Path, str, int]] = []
    for path in snapshot.files:
        for batch in parquet.read_batches(path, _AGES):
            for trace_id, end_ns, count in _ends(batch):
                if end_ns >= before_ns or path not in free:
                    staying.add(bundles.home(trace_id))
                else:
                    old.append((path, trace_id, count))
    expired: dict[str, int] = {}
    touched = set()
    for path, trace_id, count in old:
        if bundles.home(trace_id) not in staying:
            expired[trace_id] = expired.get(trace_id, 0) + count
            touched.add(path)
    return expired, touched


def _ends(batch: pa.RecordBatch) -> Iterator[tuple[str, int, int]]:
    ends = pc.add(batch["start_time"].cast(pa.int64()), batch["duration_ns"].fill_null(0))
    traces = pa.table({"trace": batch["trace_id"], "end": ends}).group_by("trace", use_threads=False)
    found = traces.aggregate([("end", "max"), ("end", "count")])
    return zip(*(found[name].to_pylist() for name in ("trace", "end_max", "end_count")), strict=True)
