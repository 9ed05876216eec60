"""Judges the cases that have several baseline trials. Whatever varies among those trials is noise.

A side is steady if all its trials agree at the level. When both sides are steady, one trial of each is
compared as usual. Otherwise the trials are reduced to profiles, `shifts` tests them, and the pair of trials
that best shows a change is attributed as the example.
"""

from copy import copy
from dataclasses import replace
from typing import TYPE_CHECKING

from otelreplay.comparison.alignment.pairs import align_trials
from otelreplay.comparison.pairing import PairedCase
from otelreplay.comparison.preparing import prepared
from otelreplay.comparison.rules import Rules
from otelreplay.comparison.statistics import examples, profiles
from otelreplay.comparison.statistics.denoise import SETUP, shows, without_noise
from otelreplay.comparison.statistics.profiles import OUTCOME, Profile, Trait, is_judged, shown
from otelreplay.comparison.statistics.sampled import SampledCase, pass_k
from otelreplay.comparison.verdicts.findings import CaseFindings
from otelreplay.comparison.verdicts.levels import evidence_in, failing
from otelreplay.comparison.verdicts.trials import TrialResult, compare_trials
from otelreplay.content.canonical import view_trial
from otelreplay.model.comparison import Cause, Comparison, Statistics
from otelreplay.model.step import Side, Trial, TrialDigest

if TYPE_CHECKING:
    from otelreplay.comparison.statistics.shifts import Found


class NoisyCases:
    def __init__(self, rules: Rules) -> None:
        self._rules = rules
        self._cases: list[SampledCase] = []
        self._noisy: set[Trait] = set()  # the traits that vary within any baseline case

    def add(self, finding: CaseFindings, case: PairedCase, olds: list[Trial], news: list[Trial]) -> None:
        """Adds a case.

        `olds` and `news` are empty if all trials have equal content, so that only outcomes can differ.
        """
        live = [[d for d in side if not d.info.replayed] for side in (case.baseline, case.candidate)]
        found = self._profiles([*live[0], *live[1]], olds, news)
        old, new = found[: len(live[0])], found[len(live[0]) :]
        for digest, trial in zip([*live[0], *live[1]], [*olds, *news], strict=False):
            if not digest.complete:
                finding.doubts += compare_trials(trial, trial, self._rules).unknowns
        is_steady = self._agrees(olds, old), self._agrees(news, new)
        result = compare_trials(olds[0], news[0], self._rules) if olds and all(is_steady) else None
        self._noisy.update(trait for trait in _traits(old) if len(set(shown(old, trait))) > 1)
        ids = [digest.info.id for digest in live[0]], [digest.info.id for digest in live[1]]
        finding.is_noisy |= not all(is_steady) or any(profile != found[0] for profile in found)
        self._cases.append(SampledCase(finding, ids, (old, new), is_steady, result))

    def extend(self, other: "NoisyCases") -> None:
        self._cases += other._cases
        self._noisy |= other._noisy

    def settle(self, comparison: Comparison, baseline: Side, candidate: Side) -> list[Cause]:
        """Gives each case its verdict, and returns the shifts as causes."""
        if not self._cases:
            return []
        from otelreplay.comparison.statistics import shifts  # numpy is slow to import

        samples = [
            shifts.Sample(
                case.finding.case.name, *([self._judged(p) for p in side] for side in case.profiles)
            )
            for case in self._cases
        ]
        tested = shifts.find_shifts(samples)
        is_quiet = all(case.is_steady[0] for case in self._cases) and OUTCOME not in self._noisy
        needed = f"record at least {shifts.trials_needed(1) + (len(self._cases) > 1)} trials per side"
        for case in self._cases:
            shifted = [found for found in tested.found if case.finding.case.name in found.cases]
            self._settle_outcome(case, is_quiet, needed)
            self._settle_case(case, shifted, is_quiet, needed, (baseline, candidate))
        causes = [_cause(found) for found in tested.found if not self._is_cascade(found)]
        for case in self._cases:
            measures = [
                (f.kind, f.name, f.measure) for f in tested.found if case.finding.case.name in f.cases
            ]
            self._add_example(case, measures, (baseline, candidate))
        varying = [sample for sample, case in zip(samples, self._cases, strict=True) if case.varies()]
        if any(map(SampledCase.needs_test, self._cases)) and not shifts.could_show_a_shift(samples, varying):
            comparison.verdict = "inconclusive"
            fewest = shifts.trials_for_power(len(samples), len(varying))
            comparison.reasons.append(
                f"too few trials to tell a real change from noise; record at least {fewest} per side"
            )
            for case in filter(SampledCase.needs_test, self._cases):
                case.finding.doubts.append("its trials differ, and are too few to tell whether by chance")
        self._suggest_actions(comparison)
        comparison.statistics = Statistics(
            alpha=shifts.ALPHA,
            tests=tested.tests,
            permutations=shifts.PERMUTATIONS,
            detectable=tested.detectable,
            baseline_pass_k=pass_k([case.profiles[0] for case in self._cases]),
            candidate_pass_k=pass_k([case.profiles[1] for case in self._cases]),
        )
        return causes

    def _suggest_actions(self, comparison: Comparison) -> None:
        varying = len({case.finding.case.name for case in self._cases if not case.is_steady[0]})
        if varying and self._rules.level in ("exact", "meaning"):
            comparison.warnings.append(
                f"the baseline's own trials differ in {varying:,} {'case' if varying == 1 else 'cases'}; "
                "if a live model made them, use `--level actions`, which judges only tool calls and errors"
            )

    def _add_example(
        self, case: SampledCase, measures: list[examples.Measure], sides: tuple[Side, Side]
    ) -> None:
        """Gives a case that fails by a shift or by its outcome a pair of trials that shows the difference."""
        finding = case.finding
        if finding.example or any(result.fails for result in finding.results):
            return
        if measures := measures or ([OUTCOME[:3]] if case.has_failed else []):
            known, result = case.compared or (None, None)
            best = examples.best_pair(*case.profiles, measures, known)
            if result is None or best != known:
                result = compare_trials(*case.pair(best, sides), self._rules)
            finding.example = examples.measure_example(result, measures)
            if measures == [OUTCOME[:3]] and not finding.faults:
                before, after = (shown(side, OUTCOME) for side in case.profiles)
                finding.faults.append(
                    f"it fails in {after.count(1)} of {len(after)} candidate trials, "
                    f"and in {before.count(1)} of {len(before)} baseline trials"
                )

    def _fail_for(self, case: SampledCase, changed: list[Trait], sides: tuple[Side, Side]) -> None:
        """Fails a case for traits that no baseline case varies in, and says what differs."""
        loaded = [
            {trial.info.id: trial for trial in side.load(ids)}
            for side, ids in zip(sides, case.ids, strict=True)
        ]
        olds, news = ([by_id[key] for key in ids] for by_id, ids in zip(loaded, case.ids, strict=True))
        if found := examples.departure_example(changed, olds, news, self._rules):
            reason, example = found
        else:
            measures = [trait[:3] for trait in changed]
            old, new = examples.best_pair(*case.profiles, measures)
            example = examples.measure_example(compare_trials(olds[old], news[new], self._rules), measures)
            step = next((f"{d.kind} {d.name}" for d in example.divergences if d.fails), "a step")
            reason = f"{step} differs between a baseline trial and a candidate trial"
        case.finding.faults.append(reason)
        case.finding.example = example

    def _is_cascade(self, found: "Found") -> bool:
        """Marks a shift's steps as failing, and returns whether another root cause explains it."""
        traced = 0
        for case in self._cases:
            if case.finding.case.name in found.cases:
                rows = [
                    d
                    for result in case.finding.results
                    for d in result.divergences
                    if shows(d, found.kind, found.name, found.measure)
                ]
                for divergence in rows:
                    divergence.fails = True
                is_explained = bool(rows) and all(divergence.role == "cascade" for divergence in rows)
                # A steady case's own comparison explains the shift, even if it names the change
                # differently.
                traced += is_explained or (
                    not rows and found.kind != "outcome" and bool(case.result and case.result.fails)
                )
        return traced >= 0.8 * len(found.cases)

    def _settle_outcome(self, case: SampledCase, is_quiet: bool, needed: str) -> None:
        old, new = (set(shown(side, OUTCOME)) for side in case.profiles)
        if old != {0} or 1 not in new:
            return
        if OUTCOME not in self._noisy and (new == {1} or (is_quiet and self._rules.level == "exact")):
            case.has_failed = True
            some = "" if new == {1} else " in some trials"
            case.finding.faults.append(f"its outcome went from pass to fail{some}")
        elif new == {1} or is_quiet:
            case.finding.doubts.append(
                f"the case fails where the baseline passed, but that may be chance; {needed}"
            )

    def _settle_case(
        self, case: SampledCase, shifted: "list[Found]", is_quiet: bool, needed: str, sides: tuple[Side, Side]
    ) -> None:
        """`is_quiet` means that no baseline case varies at this level, so that no noise has been seen."""
        finding, is_exact = case.finding, self._rules.level == "exact"
        old, new = case.profiles
        finding.is_shifted |= bool(shifted)
        is_sure = is_exact or is_quiet or bool(shifted)
        if case.result is not None:
            if case.result.fails and not is_sure:
                finding.doubts.append(
                    f"the case differs in every trial, but {self._noise_beside(case)}, "
                    f"so this may be chance; {needed}"
                )
            else:
                finding.add(
                    case.result
                    if is_exact or case.result.fails
                    else without_noise(case.result, self._noisy, set(), is_exact)
                )
            return
        changed = [
            t
            for t in _traits(old + new)
            if t not in self._noisy and t != OUTCOME and _departs_from_baseline(old, new, t, is_exact)
        ]
        if is_exact and changed:
            finding.add(self._example(case, changed, [], sides))
            if not finding.results[-1].fails and not shifted:
                self._fail_for(case, changed, sides)
        elif shifted or any(trait.measure in SETUP for trait in changed):
            finding.add(self._example(case, changed, shifted, sides))
        if is_quiet and not all(case.is_steady):
            finding.doubts.append(
                "some trials differ from a baseline whose trials agree at this level, "
                f"but that may be chance; {needed}"
            )

    def _noise_beside(self, case: SampledCase) -> str:
        """Says what varies in the baseline, for a case whose own steps do not."""
        others = (other for other in self._cases if other.finding is not case.finding)
        return (
            "other cases vary"
            if any(map(SampledCase.varies, others))
            else "its baseline trials vary in other ways"
        )

    def _example(
        self, case: SampledCase, changed: list[Trait], shifted: "list[Found]", sides: tuple[Side, Side]
    ) -> TrialResult:
        """Compares the two trials that differ most in the changed traits and least in all others."""
        moved = {(found.kind, found.name, found.measure) for found in shifted}

        def score(pair: tuple[int, int]) -> tuple[int, int]:
            a, b = case.profiles[0][pair[0]], case.profiles[1][pair[1]]
            differing = [trait for trait in a.keys() | b.keys() if a.get(trait) != b.get(trait)]
            return -sum(trait in changed or trait[:3] in moved for trait in differing), len(differing)

        best = min(
            (
                (i, j)
                for i in range(min(len(case.ids[0]), examples.MOST_TRIALS))
                for j in range(len(case.ids[1]))
            ),
            key=score,
        )
        result = compare_trials(*case.pair(best, sides), self._rules)
        case.compared = best, replace(result, divergences=[copy(row) for row in result.divergences])
        return without_noise(result, self._noisy, set(changed), self._rules.level == "exact")

    def _profiles(self, digests: list[TrialDigest], olds: list[Trial], news: list[Trial]) -> list[Profile]:
        trials = prepared(*olds, *news)
        sources = [
            {source for trial in side for step in trial.steps for source in (step.producer, *step.extras)}
            for side in (trials[: len(olds)], trials[len(olds) :])
        ]
        found = [
            profiles.profile(view_trial(trial, self._rules.masks), self._rules, sources[0] & sources[1])
            for trial in trials
        ] or [{} for _ in digests]
        for profile, digest in zip(found, digests, strict=True):
            if digest.info.outcome is not None:
                profile[OUTCOME] = int(digest.info.outcome == "fail")
        return found

    def _judged(self, profile: Profile) -> Profile:
        return {trait: value for trait, value in profile.items() if is_judged(trait, self._rules)}

    def _agrees(self, trials: list[Trial], found: list[Profile]) -> bool:
        counts = [
            {t: v for t, v in self._judged(p).items() if isinstance(v, int) and t != OUTCOME} for p in found
        ]
        if any(other != counts[0] for other in counts):
            return False
        alignments = (align_trials(trials[0], trial, self._rules) for trial in trials[1:])
        return not any(failing(evidence_in(alignment), self._rules) for alignment in alignments)


def _traits(found: list[Profile]) -> list[Trait]:
    return sorted({trait for profile in found for trait in profile})


def _departs_from_baseline(old: list[Profile], new: list[Profile], trait: Trait, in_any_trial: bool) -> bool:
    """Whether candidate trials show a value of the trait that the baseline never shows."""
    usual, values = set(shown(old, trait)), shown(new, trait)
    others = [value not in usual for value in values]
    return len(shown(old, trait)) > 1 and bool(others) and (any(others) if in_any_trial else all(others))


def _cause(found: "Found") -> Cause:
    shift = found.shift
    change = {"errors": "error", "failures": "outcome", "answer": "output"}.get(found.measure, found.measure)
    if found.measure == "calls":
        change = "added" if shift.candidate > shift.baseline else "removed"
    return Cause(
        kind=found.kind,
        name=found.name,
        change=change,
        cases=len(found.cases),
        example_case=found.cases[0],
        shift=shift,
    )
