"""A segment holds some of a run's derived trials, in files that never change.

    NAME.trials         blocks of packed turns, and then sections: places, infos, links and look-up keys
    NAME.brief          the `steps` view without `input` and `output`
    NAME.steps          the whole view, written when SQL first reads content
    NAME.MASKS.digests  the trials' hashes under one set of masks

The two views are Parquet under other suffixes, so that `**/*.parquet` in a store finds only spans. A
conversation is stored as its turns and joined when it is loaded, so a new turn needs no old span.
"""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

from msgspec import Struct

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.step import Trial, TrialDigest, TrialInfo
from otelreplay.store.cache import cache_files
from otelreplay.store.cache.trial_codec import unpack

Extent = tuple[int, int]  # a start and a size, in bytes
_CACHED_BLOCKS = 16


class Digester(NamedTuple):
    key: str  # a hash of the masks
    digest: Callable[[Trial], TrialDigest]


class DamagedCache(OtelreplayError):
    """A file of the cache is missing, or is not as it was written."""


class Places(Struct):
    """Each list has one item for each trial, in the order of the blocks."""

    ids: list[str] = []
    starts: list[int] = []
    versions: list[int] = []  # hashes of the packed turns
    kinds: list[dict[str, int]] = []  # how many steps of each kind
    blocks: list[tuple[Extent, int]] = []  # the exception: each block, and how many trials it holds


class Summary(Struct):
    """What the `runs` view shows of some trials."""

    trials: int = 0
    start_ns: int | None = None
    calls: int = 0
    tokens: str | None = "0"  # The two sums are exact, so that they do not depend on how trials are grouped.
    cost_usd: str | None = "0"
    kinds: dict[str, int] = {}
    losses: list[str] = []
    commits: list[str] = []

    @classmethod
    def of_trials(cls, infos: list[TrialInfo], kinds: list[dict[str, int]]) -> "Summary":
        return cls(
            len(infos),
            min((info.start_ns for info in infos), default=None),
            sum(int(info.totals.steps) for info in infos),
            _exact_sum([None if info.totals.uncounted else int(info.totals.tokens) for info in infos]),
            _exact_sum([info.totals.cost_usd for info in infos]),
            _added(kinds),
            sorted({loss for info in infos for loss in info.losses}),
            sorted({commit for info in infos for commit in info.commits}),
        )

    @classmethod
    def of_all(cls, parts: list["Summary"]) -> "Summary":
        return cls(
            sum(part.trials for part in parts),
            min((part.start_ns for part in parts if part.start_ns is not None), default=None),
            sum(part.calls for part in parts),
            _exact_sum([part.tokens for part in parts]),
            _exact_sum([part.cost_usd for part in parts]),
            _added(part.kinds for part in parts),
            sorted({loss for part in parts for loss in part.losses}),
            sorted({commit for part in parts for commit in part.commits}),
        )


def _exact_sum(costs: list[Any]) -> str | None:
    return None if None in costs else str(sum(map(Fraction, costs)))


def _added(counts: Iterable[dict[str, int]]) -> dict[str, int]:
    total: Counter[str] = Counter()
    for own in counts:
        total.update(own)
    return dict(total)


class SegmentRecord(Struct):
    """What the manifest says of a segment."""

    name: str
    stamps: dict[str, tuple[int, int]]  # by suffix
    sections: dict[str, Extent]
    summary: Summary
    producers: list[str]  # the instrumentation scopes of its model calls


@dataclass(eq=False)
class Segment:
    folder: Path
    record: SegmentRecord

    def __reduce__(self) -> tuple[Any, ...]:
        return Segment, (self.folder, self.record)

    def path(self, suffix: str) -> Path:
        return self.folder / f"{self.record.name}.{suffix}"

    @property
    def step_count(self) -> int:
        return sum(self.record.summary.kinds.values())

    @property
    def is_intact(self) -> bool:
        try:
            return all(cache_files.stamp(self.path(end)) == was for end, was in self.record.stamps.items())
        except OSError:
            return False

    def damaged(self, error: Exception) -> DamagedCache:
        """Also deletes the segment, so that the next reader derives the run again."""
        with suppress(OSError):
            self.path("trials").unlink()
        problem = f"unreadable cache ({first_line(error)})"
        return DamagedCache(problem, place=self.path("trials"), fix="try again")

    def raw(self, extent: Extent) -> bytes:
        try:
            with self.path("trials").open("rb", buffering=0) as file:
                file.seek(extent[0])
                return file.read(extent[1])
        except OSError as error:
            raise self.damaged(error) from error

    def decoded(self, extent: Extent, shape: Any) -> Any:
        try:
            return cache_files.unpacked(self.raw(extent), shape)
        except ValueError as error:
            raise self.damaged(error) from error

    def section(self, name: str, shape: Any) -> Any:
        return self.decoded(self.record.sections[name], shape)

    @cached_property
    def places(self) -> Places:
        places: Places = self.section("places", Places)
        return places

    def infos(self) -> list[TrialInfo]:
        return list(self.section("infos", list[TrialInfo]))

    @cached_property
    def slots(self) -> list[tuple[Extent, int]]:
        """Each trial's block, and its place in that block."""
        return [(extent, slot) for extent, count in self.places.blocks for slot in range(count)]

    def digests(self, folders: Iterable[Path], masks_key: str) -> list[TrialDigest | None]:
        """A trial that has not been hashed under these masks has None."""
        for folder in reversed(list(folders)):
            with suppress(OSError, ValueError):
                path = folder / f"{self.record.name}.{masks_key}.digests"
                return list(cache_files.read(path, list[TrialDigest | None]))
        return [None] * self.record.summary.trials


class TurnReader:
    """Reads packed turns. It keeps the last few blocks, since neighbours are often wanted together."""

    def __init__(self) -> None:
        self._block = lru_cache(_CACHED_BLOCKS)(_block)

    def turns(self, segment: Segment, row: int) -> list[bytes]:
        extent, slot = segment.slots[row]
        return self._block(segment, extent)[slot]

    def trials(self, places: Iterable[tuple[Segment, int]]) -> Iterator[Trial]:
        return (trial_of(self.turns(segment, row)) for segment, row in places)


def _block(segment: Segment, extent: Extent) -> list[list[bytes]]:
    return list(segment.decoded(extent, list[list[bytes]]))


def trial_of(turns: list[bytes]) -> Trial:
    if len(turns) == 1:
        return unpack(turns[0])
    from otelreplay.conventions.assembly.trials import joined  # most reads never need its imports

    return joined(list(map(unpack, turns)))
