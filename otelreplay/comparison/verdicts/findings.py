"""Collects the results, failures and doubts of one case, and derives its verdict."""

from dataclasses import dataclass, field

from otelreplay.comparison.pairing import PairedCase
from otelreplay.comparison.verdicts.trials import TrialResult
from otelreplay.model.comparison import Verdict


@dataclass(eq=False)
class CaseFindings:
    case: PairedCase
    results: list[TrialResult] = field(default_factory=list)
    faults: list[str] = field(default_factory=list)  # reasons to fail, other than divergences
    doubts: list[str] = field(default_factory=list)  # reasons why the case cannot pass
    example: TrialResult | None = None  # shows why the case failed, if none of `results` does
    is_noisy: bool = False  # Its trials differ from each other, whether or not the level judges that.
    is_shifted: bool = False  # The case contributes to a significant shift.

    def add(self, result: TrialResult) -> None:
        self.results.append(result)
        self.doubts += result.unknowns

    def verdict(self) -> tuple[Verdict, str | None]:
        if self.faults or self.is_shifted or any(result.fails for result in self.results):
            return "fail", next(iter(self.faults), None)
        if self.doubts:
            return "inconclusive", self.doubts[0]
        is_noise = self.is_noisy and not any(result.divergences for result in self.results)
        return "pass", "its trials differ only within noise" if is_noise else None
