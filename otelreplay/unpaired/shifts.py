"""Turns the counts into tests, and keeps the differences that are large enough to matter."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from otelreplay.unpaired import statistics
from otelreplay.unpaired.facts.features import ASPECTS, EVERY, Aspect, Feature, population_of
from otelreplay.unpaired.statistics import Sample
from otelreplay.unpaired.tally import Tally

# A feature that fewer trials have, or lack, is not tested. The rule does not look at the sides, so the
# correction for the number of tests stays valid.
LEAST_TRIALS = 8
FIXED, MOSTLY = 0.98, 0.9
_LEAST_Z = 2.0  # Below this, no exact test is worth its time.


@dataclass(eq=False)
class Shift:
    """A difference between the sides in one feature."""

    feature: Feature
    old: Sample
    new: Sample
    any_of: list[Feature] = field(default_factory=list)  # if given, a trial with one of these has the feature
    text: Feature | None = None  # if given, the feature is that this text matches `pattern`
    pattern: str = ""
    whole: str | None = None  # if given, the text must equal this instead
    context: str = ""  # if given, only the texts that match this pattern count
    route: str = ""  # the same, for how the texts open
    removed: list[str] = field(default_factory=list)
    added: list[str] = field(default_factory=list)
    parent: "Shift | None" = None  # the shift that this one follows from

    @property
    def aspect(self) -> Aspect:
        return ASPECTS[self.feature.aspect]

    @property
    def is_rate(self) -> bool:
        return self.aspect.unit == "rate"

    @property
    def is_rise(self) -> bool:
        return self.new.mean > self.old.mean

    @property
    def strength(self) -> float:
        return abs(statistics.z_score(self.old, self.new))

    @property
    def matters(self) -> bool:
        if not self.old.count or not self.new.count:
            return False
        return statistics.matters(self.old.mean, self.new.mean, self.aspect.least, self.is_rate)

    def p_value(self, tests: int) -> float:
        """The p-value with Bonferroni's correction."""
        return min(1.0, tests * statistics.p_value(self.old, self.new, self.is_rate))

    def stands(self, tests: int) -> bool:
        return self.matters and self.strength >= _LEAST_Z and self.p_value(tests) <= statistics.ALPHA


def is_fixed(old: float, new: float, must_vanish: bool = False) -> bool:
    """Whether these rates are those of a constant, and not of one of the values that fill a slot.

    With `must_vanish`, one side must have it and the other must lack it. Otherwise it may go from a part of
    the traffic only, and a deploy may take a while to roll out.
    """
    low, high = sorted((old, new))
    if must_vanish:
        return high >= FIXED and low <= 1 - FIXED
    return high >= FIXED or (high >= MOSTLY and low <= 1 - MOSTLY)


def counted_shifts(tally: Tally) -> tuple[list[Shift], int]:
    """Returns the differences that matter, whether or not they are chance, and the number of tests."""
    found, tests = [], 0
    for shift in _all(tally):
        pooled = shift.old.plus(shift.new)
        cases = min(pooled.total, pooled.count - pooled.total) if shift.is_rate else pooled.count
        if cases < LEAST_TRIALS:
            continue
        tests += 1
        if shift.matters and (not shift.aspect.must_be_fixed or is_fixed(shift.old.mean, shift.new.mean)):
            found.append(shift)
    return found, tests


def _all(tally: Tally) -> Iterator[Shift]:
    sizes: dict[Feature, list[Feature]] = defaultdict(list)
    for feature, hits in sorted(tally.trials.items()):
        if feature.aspect not in ASPECTS or feature[:2] == EVERY[:2]:
            continue
        if feature in tally.amounts:
            old, new = tally.amounts[feature]
            yield Shift(feature, old, new)
        elif feature.aspect == "size":
            sizes[feature._replace(value="")].append(feature)
        elif feature.aspect != "date" or feature._replace(aspect="today") not in tally.trials:
            yield _rate(tally, feature, hits)
    for bins in sizes.values():
        bins.sort(key=lambda feature: float(feature.value))
        for at in range(1, len(bins)):
            hits = [sum(tally.of(feature)[side] for feature in bins[at:]) for side in (0, 1)]
            shift = _rate(tally, bins[at]._replace(value=f"{float(bins[at].value):,.10g}"), hits)
            shift.any_of = bins[at:]
            yield shift


def _rate(tally: Tally, feature: Feature, hits: list[int]) -> Shift:
    old, new = map(Sample.of_rate, hits, tally.of(population_of(feature)))
    return Shift(feature, old, new)
