"""Tests whether the candidate's trials differ from the baseline's by more than chance.

There are three families of tests. Each is corrected for its own number of tests, so that together they
wrongly fail an unchanged agent at most `ALPHA` of the time:

- Counts, pooled over all cases, get a max-T permutation test that shuffles trials within each case.
- Values, pooled over all cases, get the same test on the squared distance between the sides' value rates.
- Each single case gets Fisher's exact test, with Tarone's correction.

Values have their own family because their statistic has a long tail, which would weaken the test of counts.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from math import comb, sqrt

import numpy as np
from numpy.typing import NDArray

from otelreplay.comparison.statistics.profiles import COUNTS, OUTCOME, Profile, Trait, shown
from otelreplay.model.comparison import Shift

_COUNTS_ALPHA, _VALUES_ALPHA, _CASE_ALPHA = 0.01, 0.005, 0.01
ALPHA = _COUNTS_ALPHA + _VALUES_ALPHA + _CASE_ALPHA
PERMUTATIONS = 4000
_SEED = 0
_RISES_ONLY = ("errors", "failures")

Array = NDArray[np.float64]
Key = tuple[str, str, str, str]  # kind, name, measure and reading ("rate", "mean" or "usual")


@dataclass
class Sample:
    """One case's trials, with only the traits that the level judges."""

    name: str
    baseline: list[Profile]
    candidate: list[Profile]

    @property
    def traits(self) -> list[Trait]:
        return sorted({trait for profile in (*self.baseline, *self.candidate) for trait in profile})


@dataclass
class Found:
    kind: str
    name: str
    measure: str
    shift: Shift
    strength: float
    cases: list[str]


@dataclass
class Tested:
    found: list[Found]
    tests: int
    detectable: float | None  # None when no result at all could have been significant


def find_shifts(samples: list[Sample]) -> Tested:
    pooled = _Pooled()
    for sample in sorted(samples, key=lambda sample: sample.name):
        pooled.add(sample)
    alone, tests = _case_shifts(samples)
    best: dict[tuple[str, str, str], Found] = {}
    together = list(pooled.shifts())
    # A shift in a few cases can also make a pooled test significant. Then it is reported for those cases.
    for found in sorted(alone, key=lambda f: (f.shift.p_value, f.cases)):
        first = best.setdefault((found.kind, found.name, found.measure), found)
        first.cases = list(dict.fromkeys(first.cases + found.cases))
    for found in sorted(together, key=lambda f: -f.strength):
        key = found.kind, found.name, found.measure
        if key not in best or (
            best[key].shift.case_name
            and len(found.cases) > 2 * len(best[key].cases)
            and pooled.holds_without(found, best[key].cases)
        ):
            best[key] = found
    ranked = sorted(
        best.values(), key=lambda f: (f.measure not in COUNTS or f.kind == "outcome", -f.strength, f.name)
    )
    return Tested(ranked, tests + len(pooled.sums), _detectable(samples))


def trials_needed(cases: int) -> int:
    """Returns the fewest trials per side with which the largest possible shift would be significant."""
    return next(n for n in range(2, 50) if 2 / comb(2 * n, n) ** min(cases, 20) < _COUNTS_ALPHA)


def could_show_a_shift(samples: list[Sample], varying: list[Sample]) -> bool:
    """Whether the tests would reliably detect at least a rate that changes from 0 to 100%.

    Cases that never vary add no power, so the varying cases must allow a significant result by themselves.
    """
    return (_detectable(samples) or 1.0) < 1.0 and _detectable(varying) is not None


def trials_for_power(cases: int, varying: int) -> int:
    """Returns the fewest trials per side for which `could_show_a_shift` holds."""
    samples = {n: [Sample("", [{}] * n, [{}] * n)] for n in range(2, 50)}
    return next(n for n, one in samples.items() if could_show_a_shift(one * cases, one * varying))


def _detectable(samples: list[Sample]) -> float | None:
    """Returns the change in a rate near 50% that the pooled test detects with 80% power."""
    ways = 1
    for sample in samples[:50]:
        ways *= comb(len(sample.baseline) + len(sample.candidate), len(sample.baseline))
    if 2 / ways > _COUNTS_ALPHA:
        return None
    error = sqrt(sum((1 / len(s.baseline) + 1 / len(s.candidate)) / 4 for s in samples)) / len(samples)
    return min(1.0, round((3.0 + 0.84) * error, 2))


class _Pooled:
    def __init__(self) -> None:
        self._random = np.random.default_rng(_SEED)
        self.sums: dict[Key, Array] = {}  # the observed statistic first, then one for each permutation
        # For each key and case: the baseline's rate, the candidate's rate and the variance.
        self._parts: dict[Key, dict[str, tuple[float, float, float]]] = defaultdict(dict)
        self._names: list[str] = []

    def add(self, sample: Sample) -> None:
        old, trials = len(sample.baseline), [*sample.baseline, *sample.candidate]
        self._names.append(sample.name)
        is_new = np.tile(np.arange(len(trials)) >= old, (PERMUTATIONS + 1, 1))
        is_new[1:] = self._random.permuted(is_new[1:], axis=1)
        weights = np.where(is_new, 1 / (len(trials) - old), -1 / old)
        for trait in sample.traits:
            if trait.measure not in COUNTS:
                self._add_values(sample, trait, trials, is_new)
            elif trait != OUTCOME or all(OUTCOME in trial for trial in trials):
                counts = np.array([trial.get(trait, 0) for trial in trials], dtype=float)
                readings = {"rate": np.minimum(counts, 1)} | (
                    {"mean": counts} if trait.measure == "calls" else {}
                )
                for reading, column in readings.items():
                    statistic = weights @ column
                    self._record(
                        (*trait[:3], reading), sample, statistic, column[:old].mean(), column[old:].mean()
                    )

    def _add_values(
        self, sample: Sample, trait: Trait, trials: list[Profile], is_new: NDArray[np.bool_]
    ) -> None:
        has = [at for at, trial in enumerate(trials) if trait in trial]
        sets = [value for value in shown(trials, trait) if isinstance(value, frozenset)]
        if len(set(sets)) < 2:
            return
        # Cosine similarity gives a trial with many values no more weight than one with few.
        alike = np.array(
            [[len(a & b) / sqrt(len(a) * len(b)) if a and b else float(a == b) for b in sets] for a in sets]
        )
        new = is_new[:, has]
        sizes = new.sum(axis=1, keepdims=True)
        both = ((sizes > 0) & (sizes < len(has))).ravel()
        weights = np.where(new, 1 / np.maximum(sizes, 1), -1 / np.maximum(len(has) - sizes, 1))
        distance = ((weights @ alike) * weights).sum(axis=1) / np.maximum(np.abs(weights).max(axis=1), 1e-9)
        statistic = np.where(both, distance - distance[both].mean(), 0.0) if both.any() else distance * 0
        olds, news = (shown(side, trait) for side in (sample.baseline, sample.candidate))
        if olds and news:
            usual = max(olds, key=olds.count)
            rates = olds.count(usual) / len(olds), news.count(usual) / len(news)
            self._record((*trait[:3], "usual"), sample, statistic, *rates)
        elif both.any():
            self.sums[*trait[:3], "usual"] = self.sums.get((*trait[:3], "usual"), 0) + statistic

    def _record(self, key: Key, sample: Sample, statistic: Array, old: float, new: float) -> None:
        self.sums[key] = self.sums.get(key, 0) + statistic
        size = 1 / len(sample.baseline) + 1 / len(sample.candidate)
        middle = (old + new) / 2
        variance = middle * (1 - middle) * size if key[3] == "usual" else float(statistic.var())
        before = self._parts[key].get(sample.name)
        if before is None or abs(new - old) > abs(before[1] - before[0]):
            self._parts[key][sample.name] = float(old), float(new), variance

    def shifts(self) -> Iterator[Found]:
        for is_values, alpha in ((False, _COUNTS_ALPHA), (True, _VALUES_ALPHA)):
            keys = [
                key
                for key, sums in self.sums.items()
                if (key[3] == "usual") == is_values and sums.std() > 1e-9
            ]
            if not keys:
                continue
            scores = np.array([self._scores(key, is_values) for key in keys])
            highest = scores.max(axis=0)
            for key, observed in zip(keys, scores[:, 0], strict=True):
                p_value = float((highest >= observed - 1e-9).mean())
                if p_value <= alpha and self._parts[key]:
                    yield self._found(key, float(observed), p_value)

    def _scores(self, key: Key, is_values: bool) -> Array:
        scores: Array = self.sums[key] / self.sums[key].std()
        return scores if is_values or key[2] in _RISES_ONLY else np.abs(scores)

    def _found(self, key: Key, strength: float, p_value: float) -> Found:
        parts = self._parts[key]
        size = len(parts) if key[3] == "usual" or key[0] == "outcome" else len(self._names)
        old, new = (sum(part[side] for part in parts.values()) / size for side in (0, 1))
        margin = 1.96 * sqrt(sum(part[2] for part in parts.values())) / size
        sign = -1 if key[3] == "usual" else new - old
        cases = [name for name, part in parts.items() if (part[1] - part[0]) * sign > 0] or list(parts)
        shift = _shift(key[2], key[3], old, new, (new - old - margin, new - old + margin), p_value)
        return Found(*key[:3], shift, strength, cases)

    def holds_without(self, found: Found, cases: list[str]) -> bool:
        """Whether the remaining cases still show the shift, by a z-test at the 1% level."""
        for key, parts in self._parts.items():
            rest = (
                [part for name, part in parts.items() if name not in cases]
                if key[:3] == (found.kind, found.name, found.measure)
                else []
            )
            if rest and abs(sum(new - old for old, new, _ in rest)) > 2.58 * sqrt(
                sum(part[2] for part in rest)
            ):
                return True
        return False


def _shift(
    measure: str, reading: str, old: float, new: float, interval: tuple[float, float], p_value: float
) -> Shift:
    if measure == "failures":  # Reports show this as a pass rate.
        words, old, new, interval = "pass rate", 1 - old, 1 - new, (-interval[1], -interval[0])
    elif reading == "usual":
        words = f"trials with the usual {'arguments' if measure == 'input' else measure}"
    else:
        words = (
            "calls a trial"
            if reading == "mean"
            else "trials that call it"
            if measure == "calls"
            else "trials with an error"
        )
    low, high = interval if reading == "mean" else (max(-1.0, interval[0]), min(1.0, interval[1]))
    return Shift(
        measure=words,
        baseline=round(old, 4),
        candidate=round(new, 4),
        interval=(round(low, 4), round(high, 4)),
        p_value=p_value,
    )


def _case_shifts(samples: list[Sample]) -> tuple[list[Found], int]:
    tests = [(sample, *test) for sample in samples for test in _indicators(sample)]
    # Tarone's correction does not count a test that could never be significant.
    floors = sorted(
        _lowest_p(a + b, n, m, trait.measure in _RISES_ONLY) for _, trait, _, (a, n, b, m) in tests
    )
    counted = next(k for k in range(1, len(floors) + 2) if k >= len(floors) or floors[k] > _CASE_ALPHA / k)
    found = []
    for sample, trait, reading, (a, n, b, m) in tests:
        p_value = min(1.0, _fisher(a, n, b, m, trait.measure in _RISES_ONLY) * counted)
        if p_value <= _CASE_ALPHA:
            if reading == "mean":
                olds, news = (
                    np.array(shown(side, trait), dtype=float) for side in (sample.baseline, sample.candidate)
                )
                old, new = float(olds.mean()), float(news.mean())
                margin = 1.96 * sqrt(olds.var() / n + news.var() / m)
                interval = new - old - margin, new - old + margin
            else:
                old, new, interval = a / n, b / m, _newcombe(a, n, b, m)
            shift = _shift(trait.measure, reading, old, new, interval, p_value)
            shift.case_name = sample.name
            found.append(Found(*trait[:3], shift, sqrt(-2 * np.log(max(p_value, 1e-300))), [sample.name]))
    return found, len(tests)


def _indicators(sample: Sample) -> Iterator[tuple[Trait, str, tuple[int, int, int, int]]]:
    """Yields each yes-or-no question that splits the trials, with each side's yes and total counts."""
    for trait in sample.traits:
        olds, news = shown(sample.baseline, trait), shown(sample.candidate, trait)
        values = olds + news
        if not olds or not news or len(set(values)) < 2:
            continue
        if counts := [value for value in values if isinstance(value, int)]:
            steps = sorted(set(counts))[:-1]
            columns = {tuple(count > step for count in counts): "mean" if step else "rate" for step in steps}
        else:
            sets = [value for value in values if isinstance(value, frozenset)]
            found = {tuple(item in value for value in sets) for item in frozenset().union(*sets)}
            # Phrase the question so that the baseline usually says yes, and a shift shows as a fall.
            columns = {
                c if sum(c[: len(olds)]) * 2 >= len(olds) else tuple(not x for x in c): "usual"
                for c in sorted(found)
                if not all(c)
            }
        for column, reading in columns.items():
            yield trait, reading, (sum(column[: len(olds)]), len(olds), sum(column[len(olds) :]), len(news))


@cache
def _fisher(a: int, n: int, b: int, m: int, rises_only: bool) -> float:
    """Returns Fisher's exact p-value for `b` of `m` against `a` of `n`.

    It is two-sided unless `rises_only`.
    """
    ways = [comb(m, k) * comb(n, a + b - k) for k in range(a + b + 1)]
    higher, lower = sum(ways[b:]) / sum(ways), sum(ways[: b + 1]) / sum(ways)
    return higher if rises_only else min(1.0, 2 * min(higher, lower))


def _lowest_p(hits: int, n: int, m: int, rises_only: bool) -> float:
    return min(_fisher(hits - b, n, b, m, rises_only) for b in (max(0, hits - n), min(hits, m)))


def _newcombe(a: int, n: int, b: int, m: int) -> tuple[float, float]:
    """Returns Newcombe's 95% interval for the difference of two rates, built from their Wilson intervals."""

    def wilson(hits: int, size: int) -> tuple[float, float, float]:
        rate, z2 = hits / size, 1.96**2
        middle, half = (hits + z2 / 2) / (size + z2), 1.96 * sqrt(hits * (1 - rate) + z2 / 4) / (size + z2)
        return rate, rate - (middle - half), middle + half - rate

    (old, old_down, old_up), (new, new_down, new_up) = wilson(a, n), wilson(b, m)
    return new - old - sqrt(new_down**2 + old_up**2), new - old + sqrt(new_up**2 + old_down**2)
