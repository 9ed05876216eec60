"""Looks again at the few features that shifted, trial by trial, and keeps only sums.

The sums show how the shifts occur together, how each ran over time, and which trials are examples.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from otelreplay.unpaired.facts.features import Stage, population_of
from otelreplay.unpaired.facts.parts import Array, OpenPart
from otelreplay.unpaired.shifts import Shift
from otelreplay.unpaired.statistics import Sample
from otelreplay.unpaired.tally import Portion, Tally, opened

MOST_LINKED = 48  # Only so many shifts are examined as causes of others. The work grows with its square.
_MOST_PERIODS, _TRIALS_A_PERIOD = 20, 25
_MOST_CLUSTERS = 4000
_MIX_BITS = 8  # The trials are grouped by which of this many features of the input they have.
_EXAMPLES = 3
_LARGEST_CLUSTER = 0.2  # A case with more of a side's trials is a label for the traffic, and not one task.


class Spot(NamedTuple):
    """A step of a trial. Spots sort with the best example first."""

    rank: tuple[float, int]
    portion: int
    row: int
    moment: int


class Details:
    """In each array of sums, the last axis holds a count, a total and a sum of squares."""

    def __init__(self, portions: Sequence[Portion], tally: Tally, shifts: list[Shift]) -> None:
        self.shifts, size = shifts, len(shifts)
        self.linked = [at for at, shift in enumerate(shifts) if shift.is_rate][:MOST_LINKED]
        self._mix = [at for at in self.linked if shifts[at].aspect.stage == Stage.INPUT][:_MIX_BITS]
        self.edges = [_edges(tally, side) for side in (0, 1)]
        self.over_time = np.zeros((2, _MOST_PERIODS, size, 3))
        self.beside = np.zeros((2, len(self.linked), size, 3))  # in the trials that have each linked shift
        self.by_mix = np.zeros((2, 1 << len(self._mix), size, 3))
        self.earlier = np.zeros((size, size))  # in how many trials the first shift came before the second
        self.examples: dict[tuple[int, int], list[Spot]] = {}  # by shift and side
        self.period_examples: dict[tuple[int, int, int], Spot] = {}  # by shift, side and period
        self._cluster_ids: Array = np.zeros(0, np.uint64)
        self._clusters: Array = np.zeros((0, 2, 2 * size + 1))  # counts, totals, and then the trials
        self._sizes = tally.sizes
        for portion, part, sides in opened(portions) if shifts else ():
            columns = [_column(part, shift) for shift in shifts]
            values, moments = (np.array(own).T for own in zip(*columns, strict=True))
            for side in (0, 1):
                if len(rows := np.flatnonzero(sides == side)):
                    self._add(portions.index(portion), part, side, rows, values[rows], moments[rows])

    def samples(self, at: int) -> tuple[Sample, Sample]:
        old, new = (Sample(*own.tolist()) for own in self.over_time[:, :, at].sum(axis=1))
        return old, new

    def clustering(self, at: int) -> float:
        """By what factor repeated cases widen the variance of a shift.

        Only the cases that one side has count. Those on both sides weigh on both alike.
        """
        size, trials = len(self.shifts), self._clusters[:, :, -1]
        actual = independent = 0.0
        samples = self.samples(at)
        for side, sample in enumerate(samples):
            # If chance alone had sorted the cases, both sides would vary around one mean. What people set
            # is the same in every case, though, so there the difference is no part of the noise.
            is_set = self.shifts[at].aspect.stage == Stage.SETUP
            centre = sample.mean if is_set else samples[0].plus(samples[1]).mean
            variance = sample.variance + (sample.mean - centre) ** 2
            counts, totals = self._clusters[:, side, at], self._clusters[:, side, size + at]
            is_task = (trials[:, 1 - side] == 0) & (trials[:, side] <= _LARGEST_CLUSTER * self._sizes[side])
            is_repeated = is_task & (counts > 1)
            if counts.sum() and sample.count:
                squares = np.square(totals - counts * centre)[is_repeated].sum()
                squares += variance * counts[~is_repeated].sum()
                actual += squares / counts.sum() / sample.count
                independent += variance / sample.count
        return max(1.0, float(actual / independent)) if independent > 0 else 1.0

    def _add(
        self, number: int, part: OpenPart, side: int, rows: Array, values: Array, moments: Array
    ) -> None:
        is_measured, amounts = ~np.isnan(values), np.nan_to_num(values)
        sums = np.stack([is_measured, amounts, np.square(amounts)], axis=-1)
        has = amounts > 0
        periods = np.searchsorted(self.edges[side][1:-1], part.starts[rows], side="right")
        self.over_time[side] += _grouped(periods, _MOST_PERIODS, sums)
        mix = has[:, self._mix] @ (1 << np.arange(len(self._mix)))
        self.by_mix[side] += _grouped(mix, self.by_mix.shape[1], sums)
        for place, at in enumerate(self.linked):
            own = np.flatnonzero(has[:, at])
            self.beside[side, place] += sums[own].sum(axis=0)
            self.earlier[at] += (has[own] & (moments[own, at, None] < moments[own])).sum(axis=0)
        self._add_clusters(part.clusters[rows], side, np.c_[is_measured, amounts, np.ones(len(rows))])
        draws = part.draws[rows]
        for at in range(len(self.shifts)):
            own = np.flatnonzero(has[:, at])
            own = own[np.lexsort((draws[own], -amounts[own, at]))]
            firsts = own[np.unique(periods[own], return_index=True)[1]]
            spots = {
                row: Spot((-amounts[row, at], int(draws[row])), number, int(rows[row]), int(moments[row, at]))
                for row in (*own[:_EXAMPLES], *firsts)
            }
            best = [*self.examples.get((at, side), ()), *map(spots.__getitem__, own[:_EXAMPLES])]
            self.examples[at, side] = sorted(best)[:_EXAMPLES]
            for row in firsts:
                key = at, side, int(periods[row])
                self.period_examples[key] = min(spots[row], self.period_examples.get(key, spots[row]))

    def _add_clusters(self, ids: Array, side: int, sums: Array) -> None:
        """Keeps the clusters with the lowest hashes, which are a random sample of whole clusters."""
        if len(self._cluster_ids) == _MOST_CLUSTERS:
            is_kept = ids <= self._cluster_ids[-1]
            ids, sums = ids[is_kept], sums[is_kept]
        known = len(self._cluster_ids)
        merged, places = np.unique(np.r_[self._cluster_ids, ids], return_inverse=True)
        clusters = np.zeros((len(merged), *self._clusters.shape[1:]))
        clusters[places[:known]] = self._clusters
        clusters[:, side] += _grouped(places[known:], len(merged), sums)
        self._cluster_ids, self._clusters = merged[:_MOST_CLUSTERS], clusters[:_MOST_CLUSTERS]


def _edges(tally: Tally, side: int) -> Array:
    """Cuts the time in which a side's trials began into periods of equal length."""
    first, last = tally.periods[side] or (0, 0)
    count = max(1, min(_MOST_PERIODS, tally.sizes[side] // _TRIALS_A_PERIOD))
    return np.array([first + (last - first) * at // count for at in range(count + 1)], np.int64)


def _grouped(groups: Array, count: int, values: Array) -> Array:
    totals = np.zeros((count, *values.shape[1:]))
    order = np.argsort(groups, kind="stable")
    present, starts = np.unique(groups[order], return_index=True)
    if len(present):
        totals[present] = np.add.reduceat(values[order], starts, axis=0)
    return totals


def _column(part: OpenPart, shift: Shift) -> tuple[Array, Array]:
    """Each trial's value, which is NaN if it cannot be measured there, and the moment that shows it."""
    values, moments = np.full(len(part.starts), np.nan), np.zeros(len(part.starts), np.int32)
    if shift.text:
        rows = part.rows_of(shift.text)
        values[rows], moments[rows] = _matches(part, shift), part.moments_of(shift.text)
        return values, moments
    values[part.rows_of(population_of(shift.feature))] = 0
    for feature in shift.any_of or [shift.feature]:
        rows = part.rows_of(feature)
        values[rows], moments[rows] = (
            1 if shift.is_rate else part.amounts_of(feature),
            part.moments_of(feature),
        )
    return values, moments


def _matches(part: OpenPart, shift: Shift) -> Array:
    import polars as pl  # a comparison that finds no shift never needs it

    assert shift.text
    used, numbers = np.unique(part.text_numbers_of(shift.text), return_inverse=True)
    texts = pl.Series([part.texts.distinct[at] for at in used.tolist()], dtype=pl.String)
    has = texts.str.contains(shift.pattern) if shift.whole is None else texts == shift.whole
    values = has.to_numpy().astype(float)
    for among in filter(None, (shift.context, shift.route)):
        values[~texts.str.contains(among).to_numpy()] = np.nan
    return np.asarray(values[numbers])
