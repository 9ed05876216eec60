"""Keeps the facts of each derived segment beside it, so that a comparison pays only for new segments."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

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
_MOST_TRIALS = 2000  # in one part; a comparison's memory is that of its largest part


class _Slice(NamedTuple):
    segment: Segment
    first: int  # the row at which it starts


def cached_parts(snapshot: Snapshot, masks: Masks) -> list[StoredPart]:
    with workers.pool():
        try:
            return _parts(snapshot, masks)
        except DamagedCache:  # The damaged segment has been deleted, so it is now derived again.
            return _parts(snapshot, masks)


def _parts(snapshot: Snapshot, masks: Masks) -> list[StoredPart]:
    run = snapshot.run
    slices = [
        _Slice(segment, first)
        for segment in Derived(snapshot).load.segments
        for first in range(0, segment.record.summary.trials, _MOST_TRIALS)
    ]
    stems = {
        own: stem
        for folder in cache_files.folders(run)
        for own in slices
        if parts.is_stored(stem := _stem(masks, folder, own))
    }
    missing = [own for own in slices if own not in stems]
    steps = sum(segment.step_count for segment in {own.segment for own in missing})
    is_large = len(missing) > 1 and steps >= _MANY_STEPS

    def write_missing(folder: Path) -> list[Path]:
        with workers.pool() as pool:
            each = pool.map if is_large and workers.cores() > 1 else map
            written = each(partial(_write, masks, folder), missing)
            return list(progress(written, f"counting '{run.name}', in parts", len(missing)))

    if missing:
        stems.update(zip(missing, cache_files.in_writable_folder(run, write_missing), strict=True))
    return [StoredPart(stems[own], partial(_write_again, run, masks, own)) for own in slices]


def _stem(masks: Masks, folder: Path, own: _Slice) -> Path:
    return folder / f"{own.segment.record.name}.{masks.key}-{own.first}"


def _write(masks: Masks, folder: Path, own: _Slice) -> Path:
    segment = replace(own.segment)  # A segment keeps the places of its trials once they have been read.
    rows = range(len(segment.slots))[own.first : own.first + _MOST_TRIALS]
    trials = TurnReader().trials((segment, row) for row in rows)
    return parts.write(_stem(masks, folder, own), parts.columns_of(trials, masks))


def _write_again(run: Run, masks: Masks, own: _Slice) -> Path:
    return cache_files.in_writable_folder(run, lambda folder: _write(masks, folder, own))
