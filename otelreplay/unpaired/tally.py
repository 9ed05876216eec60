"""Counts each feature on each side. It holds one part at a time, so memory does not grow with the trials."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import numpy as np

from otelreplay.unpaired.facts.features import EVERY, Feature
from otelreplay.unpaired.facts.parts import Array, OpenPart, Part
from otelreplay.unpaired.statistics import Sample

NEITHER, BOTH = 2, 3  # beside 0 for the baseline, and 1 for the candidate


@dataclass(eq=False)
class Portion:
    """A part, and the function that gives the side of each of its trials."""

    part: Part
    choose: Callable[[OpenPart], Array]
    sides: Array | None = None


def opened(portions: Sequence[Portion]) -> Iterator[tuple[Portion, OpenPart, Array]]:
    """Yields each part that has a trial on either side, with its trials' sides."""
    for portion in portions:
        if portion.sides is None or (portion.sides != NEITHER).any():
            part = OpenPart(portion.part)
            if portion.sides is None:
                portion.sides = portion.choose(part).astype(np.uint8)
            yield portion, part, portion.sides


@dataclass
class Tally:
    """Each pair holds the baseline's figure, and then the candidate's."""

    trials: dict[Feature, list[int]] = field(default_factory=lambda: defaultdict(lambda: [0, 0]))
    amounts: dict[Feature, list[Sample]] = field(default_factory=dict)
    periods: list[tuple[int, int] | None] = field(default_factory=lambda: [None, None])
    on_both_sides: int = 0

    def of(self, feature: Feature) -> list[int]:
        return self.trials.get(feature) or [0, 0]

    @property
    def sizes(self) -> list[int]:
        return self.of(EVERY)


def tally(portions: Sequence[Portion]) -> Tally:
    found = Tally()
    for _, part, sides in opened(portions):
        found.on_both_sides += int(np.count_nonzero(sides == BOTH))
        for side in (0, 1):
            if (is_own := sides == side).any():
                _add(found, part, side, is_own)
    return found


def _add(found: Tally, part: OpenPart, side: int, is_own: Array) -> None:
    if is_own.all():
        counts = np.diff(part.ends, prepend=0)
    else:
        counts = np.add.reduceat(is_own[part.rows], np.r_[0, part.ends[:-1]], dtype=np.int64)
    for feature, count in zip(part.features, counts.tolist(), strict=True):
        if count:
            found.trials[feature][side] += count
    for feature in map(part.features.__getitem__, part.counts.amounts):
        values = part.amounts_of(feature)[is_own[part.rows_of(feature)]]
        samples = found.amounts.setdefault(feature, [Sample(0, 0, 0), Sample(0, 0, 0)])
        own = Sample(len(values), float(values.sum()), float(np.square(values).sum()))
        samples[side] = samples[side].plus(own)
    starts = part.starts[is_own]
    times = [int(starts.min()), int(starts.max()), *(found.periods[side] or ())]
    found.periods[side] = min(times), max(times)
