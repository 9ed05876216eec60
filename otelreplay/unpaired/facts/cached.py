"""Keeps the facts of each derived segment beside it, so that a comparison pays only for new segments."""

from functools import partial
from pathlib import Path

from otelreplay.content.masking.masks import Masks
from otelreplay.runtime import workers
from otelreplay.runtime.progress import progress
from otelreplay.store.cache import cache_files
from otelreplay.store.cache.derived import Derived
from otelreplay.store.cache.segments import DamagedCache, Segment, TurnReader
from otelreplay.store.root import Run
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.unpaired.facts import parts
from otelreplay.unpaired.facts.parts import StoredPart

_MANY_STEPS = 20_000  # below this, starting workers costs more than it saves


def cached_parts(snapshot: Snapshot, masks: Masks) -> list[StoredPart]:
    with workers.pool():
        try:
            return _parts(snapshot, masks)
        except DamagedCache:  # The damaged segment has been deleted, so it is now derived again.
            return _parts(snapshot, masks)


def _parts(snapshot: Snapshot, masks: Masks) -> list[StoredPart]:
    run, segments = snapshot.run, Derived(snapshot).load.segments
    stems = {
        segment: stem
        for folder in cache_files.folders(run)
        for segment in segments
        if parts.is_stored(stem := _stem(masks, folder, segment))
    }
    missing = [segment for segment in segments if segment not in stems]
    is_large = len(missing) > 1 and sum(segment.step_count for segment in missing) >= _MANY_STEPS

    def write_missing(folder: Path) -> list[Path]:
        with workers.pool() as pool:
            each = pool.map if is_large and workers.cores() > 1 else map
            written = each(partial(_write, masks, folder), missing)
            return list(progress(written, f"counting '{run.name}', in segments", len(missing)))

    if missing:
        stems.update(zip(missing, cache_files.in_writable_folder(run, write_missing), strict=True))
    return [StoredPart(stems[segment], partial(_write_again, run, masks, segment)) for segment in segments]


def _stem(masks: Masks, folder: Path, segment: Segment) -> Path:
    return folder / f"{segment.record.name}.{masks.key}"


def _write(masks: Masks, folder: Path, segment: Segment) -> Path:
    trials = TurnReader().trials((segment, row) for row in range(len(segment.slots)))
    return parts.write(_stem(masks, folder, segment), parts.columns_of(trials, masks))


def _write_again(run: Run, masks: Masks, segment: Segment) -> Path:
    return cache_files.in_writable_folder(run, lambda folder: _write(masks, folder, segment))
