"""Decides which shifts follow from others.

One shift explains another if, among trials that are alike in the first, the sides no longer differ in the
second, or if they differ only in the trials that have the first. When every trial of one side has the first
shift and none of the other does, nothing can be compared, and so both stay causes.
"""

import math
from collections.abc import Iterable, Iterator

import numpy as np

from otelreplay.unpaired import statistics
from otelreplay.unpaired.details import Details
from otelreplay.unpaired.facts.features import Stage
from otelreplay.unpaired.facts.parts import Array
from otelreplay.unpaired.shifts import Shift

_MOST_LEFT = 0.5  # of the difference
_CERTAIN_Z, _LEFT_Z = 1.64, 3.3  # That less is left must be likely; that something is left must be clear.
_LEAST_TOGETHER = 5  # trials with both shifts, before their order in time decides


def change_of(shift: Shift) -> str:
    if shift.aspect.change == "added" and not shift.is_rise:
        return "removed"
    return shift.aspect.change


def group_of(shift: Shift) -> tuple[str, str, str]:
    """Shifts of one group are measures of the same cause."""
    return shift.feature.kind, shift.feature.name, change_of(shift)


def link(details: Details, standing: list[int]) -> None:
    """Sets the parent of each standing shift that follows from another."""
    shifts, confined = details.shifts, []
    # The weakest go first, so that of two shifts that explain each other the stronger stays the cause.
    for at in sorted(standing, key=lambda at: (-shifts[at].aspect.stage, shifts[at].strength)):
        shift = shifts[at]
        others = [it for it in details.linked if it in standing and _may_explain(details, it, at)]
        shift.parent = _best(_alike_in(details, at, others))
        if shift.parent is None and (parent := _best(_confined_to(details, at, others))):
            shift.parent = parent
            confined.append(shift)
        if shift.parent is None and shift.feature.aspect == "cost":  # A price belongs to a model.
            models = (shifts[it] for it in standing if group_of(shifts[it]) == (*shift.feature[:2], "model"))
            shift.parent = next(models, None)
    # Being confined to some trials does not make a shift harmless just because those trials are.
    for shift in confined:
        root = root_of(shift)
        if root.aspect.stage == Stage.INPUT or (root.aspect.is_harm and not root.is_rise):
            shift.parent = None


def _best(options: Iterable[tuple[float, Shift]]) -> Shift | None:
    """The shift that leaves least unexplained, and among about equal ones that of the earliest stage."""
    explaining = [option for option in options if option[0] < _MOST_LEFT]
    return min(explaining, key=lambda it: (round(it[0], 1), it[1].aspect.stage))[1] if explaining else None


def _with_and_without(details: Details, at: int, other: int) -> Array:
    """The sums of one shift in the trials that have another, and in those that do not."""
    beside = details.beside[:, details.linked.index(other), at]
    return np.stack([beside, details.over_time[:, :, at].sum(axis=1) - beside], axis=1)


def _alike_in(details: Details, at: int, others: list[int]) -> Iterator[tuple[float, Shift]]:
    shifts = details.shifts
    for other in others:
        yield _share_left(shifts[at], _with_and_without(details, at, other)), shifts[other]
    if mix := next((shifts[it] for it in others if shifts[it].aspect.stage == Stage.INPUT), None):
        yield _share_left(shifts[at], details.by_mix[:, :, at]), mix


def _confined_to(details: Details, at: int, others: list[int]) -> Iterator[tuple[float, Shift]]:
    shifts = details.shifts
    for other in others:
        if shifts[other].is_rise and shifts[other].aspect.stage != Stage.INPUT:
            yield _share_left(shifts[at], _with_and_without(details, at, other)[:, 1:]), shifts[other]


def root_of(shift: Shift) -> Shift:
    while shift.parent:
        shift = shift.parent
    return shift


def _may_explain(details: Details, first: int, second: int) -> bool:
    cause, effect = details.shifts[first], details.shifts[second]
    if group_of(effect) in (group_of(cause), group_of(root_of(cause))) or _follows(cause, effect):
        return False
    stages = cause.aspect.stage, effect.aspect.stage
    if stages[1] <= Stage.SETUP:  # An input may choose the model or the tools, but it edits no prompt.
        return stages == (Stage.INPUT, Stage.SETUP) and effect.aspect.change != "prompt"
    if {*stages} <= {Stage.TOOL, Stage.AGENT}:
        before, after = details.earlier[first, second], details.earlier[second, first]
        if before + after >= _LEAST_TOGETHER:
            return bool(before > after)
    if Stage.ENDING in stages and Stage.AGENT in stages and stages[0] == Stage.ENDING:
        # A refusal or a cut answer takes the place of the calls that would have followed.
        return cause.feature.kind == "llm" and cause.is_rise and not effect.is_rise
    if stages[0] == stages[1] == Stage.ENDING:
        return cause.feature.kind != "outcome"
    return stages[0] <= stages[1]


def _follows(shift: Shift, ancestor: Shift) -> bool:
    return shift.parent is not None and (shift.parent is ancestor or _follows(shift.parent, ancestor))


def _share_left(shift: Shift, sums: Array) -> float:
    """The share of a shift that is left within groups of trials. It is 1 unless the rest is clearly gone.

    `sums` has a count, a total and a sum of squares for each side and group. The groups are weighted as in
    the Mantel-Haenszel test.
    """
    counts, totals, squares = np.moveaxis(sums[:, (sums[:, :, 0] > 0.5).all(axis=0)], -1, 0)
    if not counts.size:
        return 1.0
    together = counts.sum(axis=0)
    weights = counts.prod(axis=0) / together
    left = float((weights * np.diff(totals / counts, axis=0)).sum() / weights.sum())
    spread = np.maximum(0, squares.sum(axis=0) - np.square(totals.sum(axis=0)) / together) / (together - 1)
    # The added term keeps a handful of equal values from passing for proof.
    variance = (weights * spread).sum() + shift.old.plus(shift.new).variance
    error, whole = math.sqrt(variance) / float(weights.sum()), abs(shift.new.mean - shift.old.mean)
    if abs(left) + _CERTAIN_Z * error >= whole:
        return 1.0
    if abs(left) > _LEFT_Z * error:
        old = shift.old.mean
        new = min(1.0, max(0.0, old + left)) if shift.is_rate else old + left
        if statistics.matters(old, new, shift.aspect.least, shift.is_rate):
            return 1.0
    return abs(left) / whole
