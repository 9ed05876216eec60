"""Loads trials from segments. A worker that only judges trials starts sooner, since this needs no Arrow."""

import os
from collections.abc import Iterator, Sequence
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

import msgspec

from otelreplay.model.step import Trial
from otelreplay.store.cache.segments import Segment, SegmentRecord, TurnReader


class Loader:
    """Loads trials by id. It pickles as its paths, so any process that can read the cache can use it."""

    def __init__(self, segments: list[Segment]) -> None:
        self.segments = segments

    def __reduce__(self) -> tuple[Any, ...]:
        return _shared_loader, (listed(self.segments),)

    def __call__(self, trial_ids: Sequence[str] | None = None) -> Iterator[Trial]:
        """Yields the trials with these ids, or all trials if `trial_ids` is None, by start time."""
        if trial_ids is not None and not trial_ids:
            return
        ids = self._places if trial_ids is None else set(trial_ids)
        wanted = sorted(place for trial_id in ids for place in self._places.get(trial_id, ()))
        yield from TurnReader().trials((self.segments[number], row) for _, _, number, row in wanted)

    @cached_property
    def _places(self) -> dict[str, list[tuple[int, str, int, int]]]:
        places: dict[str, list[tuple[int, str, int, int]]] = {}
        for number, segment in enumerate(self.segments):
            for row, (start, key) in enumerate(zip(segment.places.starts, segment.places.ids, strict=True)):
                places.setdefault(key, []).append((start, key, number, row))
        return places


def listed(segments: list[Segment]) -> bytes:
    """The segments as a value that can be a cache's key."""
    return msgspec.msgpack.encode([(bytes(segment.folder), segment.record) for segment in segments])


def segments_in(packed: bytes) -> list[Segment]:
    records = msgspec.msgpack.decode(packed, type=list[tuple[bytes, SegmentRecord]])
    return [Segment(Path(os.fsdecode(folder)), record) for folder, record in records]


@lru_cache(maxsize=4)
def _shared_loader(packed: bytes) -> Loader:
    """A worker reads the places once, however many chunks it is given."""
    return Loader(segments_in(packed))
