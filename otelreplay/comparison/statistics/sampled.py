"""One case with several trials, reduced to their profiles."""

from collections import Counter
from dataclasses import dataclass
from math import comb

from otelreplay.comparison.statistics.profiles import OUTCOME, Profile, shown
from otelreplay.comparison.verdicts.findings import CaseFindings
from otelreplay.comparison.verdicts.trials import TrialResult
from otelreplay.model.step import Side, Trial


@dataclass
class SampledCase:
    finding: CaseFindings
    ids: tuple[list[str], list[str]]
    profiles: tuple[list[Profile], list[Profile]]
    is_steady: tuple[bool, bool]  # whether each side's trials agree with each other at this level
    result: TrialResult | None  # compares one trial of each side, if both sides are steady
    has_failed: bool = False  # Its outcomes fail the case.
    # A pair of trials that was already compared, by their places, and the result with its noise.
    compared: tuple[tuple[int, int], TrialResult] | None = None

    def varies(self) -> bool:
        return not all(self.is_steady) or any(len(set(shown(side, OUTCOME))) > 1 for side in self.profiles)

    def needs_test(self) -> bool:
        """Whether only a statistical test can decide: the trials vary, and differently on the two sides."""
        old, new = (Counter(frozenset(profile.items()) for profile in side) for side in self.profiles)
        return self.varies() and old != new

    def pair(self, places: tuple[int, int], sides: tuple[Side, Side]) -> tuple[Trial, Trial]:
        old, new = (
            next(iter(side.load([ids[at]]))) for side, ids, at in zip(sides, self.ids, places, strict=True)
        )
        return old, new


def pass_k(cases: list[list[Profile]]) -> list[float]:
    """Returns pass^k for each k: the chance that k trials of a case all pass, averaged over the cases."""
    tallies = [(outcomes.count(0), len(outcomes)) for case in cases if (outcomes := shown(case, OUTCOME))]
    most = min((size for _, size in tallies), default=0)
    return [
        round(sum(comb(passes, k) / comb(size, k) for passes, size in tallies) / len(tallies), 4)
        for k in range(1, most + 1)
    ]
