"""A symptom is something that failed in the comparison. This module finds whether a rerun still has it."""

from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from otelreplay.confirmation.pairs import NOT_BY_ANSWER, CasePair
from otelreplay.model.comparison import Divergence
from otelreplay.model.step import CONTAINERS, Trial

State = Literal["gone", "stays", "unknown"]


@dataclass(eq=False)
class Symptom:
    """A failing divergence or, if `divergence` is `None`, an outcome that went from pass to fail."""

    pair: CasePair
    divergence: Divergence | None
    causes: set[int]  # the causes that the comparison blames
    after: set[int]  # the causes that began before it ended, and so could have contributed

    @property
    def name(self) -> str:
        return self.divergence.name if self.divergence else "the outcome"

    @property
    def is_overall(self) -> bool:
        """True if the symptom aggregates others, so that it may fail as long as any of them does."""
        return self.divergence is None or self.divergence.link == "parent"


def symptoms_of(pair: CasePair) -> list[Symptom]:
    roots = [d for d in pair.divergences if d.cause is not None]
    causes = {root.cause for root in roots if root.cause is not None}
    found = [
        Symptom(pair, d, pair.causes_of(d), {c for c in causes if _begins_before(pair, c, roots, d)})
        for d in pair.divergences
        if d.fails
    ]
    if (pair.baseline.info.outcome, pair.candidate.info.outcome) == ("pass", "fail"):
        found.append(Symptom(pair, None, set(), causes))
    return found


def one_sided_steps(pair: CasePair) -> list[Symptom]:
    """Returns the root causes that were added, removed or moved, whether or not they fail at the level."""
    roots = [d for d in pair.divergences if d.cause is not None]
    others = {root.cause for root in roots if root.cause is not None}
    return [
        Symptom(pair, d, {d.cause}, {c for c in others - {d.cause} if _begins_before(pair, c, roots, d)})
        for d in roots
        if d.cause is not None and d.change in NOT_BY_ANSWER
    ]


def _begins_before(pair: CasePair, cause: int, roots: list[Divergence], other: Divergence) -> bool:
    for root in (root for root in roots if root.cause == cause):
        sides = [
            (steps[ours], steps[theirs])
            for steps, ours, theirs in (
                (pair.old_steps, root.baseline_span_id, other.baseline_span_id),
                (pair.new_steps, root.candidate_span_id, other.candidate_span_id),
            )
            if ours in steps and theirs in steps
        ]
        if not sides or any(ours.start_ns <= theirs.until_ns for ours, theirs in sides):
            return True
    return False


def state_of(symptom: Symptom, trial: Trial, divergences: list[Divergence], is_whole: bool) -> State:
    """Unless `is_whole`, the trial holds only the calls before a miss, so a missing step proves nothing."""
    was = symptom.divergence
    if was is None:
        outcome = trial.info.outcome if is_whole else None
        return "gone" if outcome == "pass" else "stays" if outcome == "fail" else "unknown"
    if not is_whole and (was.kind in CONTAINERS or was.change == "order"):
        return "unknown"
    if was.baseline_span_id is None:
        alike = [d for d in divergences if d.fails and (d.kind, d.name) == (was.kind, was.name)]
        if any(d.change == "added" for d in alike):
            return "stays"
        return "gone" if is_whole else "unknown"
    now = next((d for d in divergences if d.baseline_span_id == was.baseline_span_id), None)
    if now is not None and now.change == "removed" and not is_whole:
        return "unknown"
    return "stays" if now is not None and now.fails else "gone"


def presence_of(symptom: Symptom, trial: Trial, divergences: list[Divergence], is_whole: bool) -> State:
    """Tells whether a step is still added, removed or moved, whatever the level makes of that."""
    assert symptom.divergence is not None
    alike = [replace(d, fails=True) for d in divergences if d.change == symptom.divergence.change]
    return state_of(symptom, trial, alike, is_whole)
