"""Compares a baseline with a candidate: first each case, and then the run as a whole."""

from collections import Counter
from collections.abc import Iterator
from math import isclose

from otelreplay.comparison.causes import causes_of
from otelreplay.comparison.judge_cases import without_judge_cases
from otelreplay.comparison.judging import Judge, Memo, judge_cases
from otelreplay.comparison.pairing import PairedCase, pair_cases
from otelreplay.comparison.rules import Rules, allowance
from otelreplay.comparison.verdicts.findings import CaseFindings
from otelreplay.comparison.verdicts.suggestions import masks_for_all
from otelreplay.model.comparison import CaseResult, Comparison, Divergence, Verdict, worst
from otelreplay.model.step import Side, Totals

_BUDGETS = {"tokens": "tokens", "cost": "cost_usd", "time": "duration_ns", "steps": "steps"}
_MANY_CASES, _FEW_SHARED = 10, 0.2  # With so many cases a side and so few in common, pairing says little.


def compare_sides(
    baseline: Side, candidate: Side, rules: Rules, judge: Judge = map, memo: Memo | None = None
) -> Comparison:
    baseline, candidate = without_judge_cases(baseline, candidate, rules.case_glob)
    cases = pair_cases(baseline.digests, candidate.digests, rules.case_glob)
    paired = [case for case in cases if case.baseline and case.candidate]
    rules.known_prompts = {prompt for digest in baseline.digests for prompt in digest.prompts}
    judged = judge_cases(paired, baseline, candidate, rules, judge, {} if memo is None else memo)
    found = {finding.case.name: finding for finding in judged.findings}
    findings = {case.name: found.get(case.name) or CaseFindings(case) for case in cases}
    comparison = Comparison(
        baseline=baseline.name, candidate=candidate.name, verdict="pass", level=rules.level
    )
    shifted = judged.noisy.settle(comparison, baseline, candidate)
    results = [result for finding in findings.values() for result in finding.results]
    comparison.causes = causes_of(list(findings.values()), shifted, baseline, candidate, rules)
    comparison.divergences = [divergence for result in results for divergence in result.divergences]
    is_empty = not any(case.candidate for case in cases) and (not candidate.digests or not cases)
    comparison.cases = [_case_result(finding, is_empty) for finding in findings.values()]
    comparison.not_exercised = sum(result.not_exercised for result in results)
    comparison.divergences += [step for it in findings.values() for step in _example_steps(it, comparison)]
    _add_totals(comparison, paired)
    verdicts = [case.verdict for case in comparison.cases]
    for verdict, reason in (*_doubts(baseline, candidate, cases, rules), *_over_budget(comparison, rules)):
        verdicts.append(verdict)
        if reason not in comparison.reasons:
            comparison.reasons.append(reason)
    comparison.verdict = worst([comparison.verdict, *verdicts])
    comparison.warnings += sorted({warning for result in results for warning in result.warnings})
    comparison.warnings += [warning for side in (baseline, candidate) for warning in _warnings(side)]
    comparison.warnings += _unpaired_advice(cases)
    failing = ((name, r.suggested_masks) for name, f in findings.items() for r in f.results if r.fails)
    comparison.suggested_masks = masks_for_all(comparison, candidate, failing)
    return comparison


def _example_steps(finding: CaseFindings, comparison: Comparison) -> Iterator[Divergence]:
    """Yields the steps of a case's example that none of its results has.

    A step that shows a shift is a root cause of that shift, since only noise comes before it.
    """
    if finding.example is None:
        return
    shifts = {(it.kind, it.name, it.change): at for at, it in enumerate(comparison.causes) if it.shift}
    known = {(d.baseline_span_id, d.candidate_span_id): d for it in finding.results for d in it.divergences}
    for step in finding.example.divergences:
        if same := known.get((step.baseline_span_id, step.candidate_span_id)):
            same.fails |= step.fails
            continue
        if step.fails and finding.is_shifted and (key := (step.kind, step.name, step.change)) in shifts:
            step.role, step.link, step.caused_by = "root_cause", None, []
            step.cause, step.nature = shifts[key], "change"
        elif step.role == "root_cause" and (step.kind, step.change) == ("llm", "output"):
            step.nature = "variation"
        yield step


def _case_result(finding: CaseFindings, is_empty: bool) -> CaseResult:
    case = finding.case
    verdict, reason = finding.verdict()
    if not case.candidate:
        verdict, reason = "inconclusive" if is_empty else "fail", "the candidate lacks this case"
    elif not case.baseline:
        reason = "new: the baseline lacks this case"
    first = max(finding.results, key=lambda result: (result.fails, bool(result.divergences)), default=None)
    matching = int(case.baseline[0].info.totals.steps) if case.baseline and case.candidate else 0
    matching, names = (first.matching, first.matching_names) if first else (matching, [])
    if finding.is_noisy:  # Steps that match in one pair of trials may differ in another.
        matching, names = 0, []
    first = finding.example or first
    return CaseResult(
        case_name=case.name,
        verdict=verdict,
        reason=reason,
        baseline_trials=len(case.baseline),
        candidate_trials=len(case.candidate),
        matching_steps=matching,
        matching_names=names if first and first.divergences else [],
        paired_with=case.paired_with,
        rows=first.rows if first and first.divergences else [],
    )


def _add_totals(comparison: Comparison, paired: list[PairedCase]) -> None:
    """Sums the usage of the cases that both sides have, taking the mean of each case's trials."""
    old, new = Totals(), Totals()
    for case in paired:
        for digest in case.baseline:
            old = old.plus(digest.info.totals, 1 / len(case.baseline))
        for digest in case.candidate:
            new = new.plus(digest.info.totals, 1 / len(case.candidate))
        comparison.masked += sum(digest.masked for digest in (*case.baseline, *case.candidate))
        comparison.redacted += sum(digest.redacted for digest in (*case.baseline, *case.candidate))
    comparison.baseline_totals, comparison.candidate_totals = old, new


def _doubts(
    baseline: Side, candidate: Side, cases: list[PairedCase], rules: Rules
) -> Iterator[tuple[Verdict, str]]:
    """Yields the reasons why the comparison cannot pass, whatever its cases show."""
    for side in (baseline, candidate):
        if not side.digests:
            yield (
                "inconclusive",
                f"'{side.name}' has no steps; `otelreplay doctor` checks why nothing was recorded",
            )
        for loss in side.losses:
            fix = "it cannot pass until it is repaired or recorded again"
            yield "inconclusive", f"'{side.name}' is incomplete: {loss}; {fix}"
    for failure in candidate.failures:
        if failure not in baseline.failures:
            yield "inconclusive", failure_reason(candidate.name, failure)
    if baseline.digests and candidate.digests and not any(case.baseline for case in cases):
        yield (
            "inconclusive",
            f"no baseline case matches '{rules.case_glob}'; `otelreplay show {baseline.name}` lists them",
        )
    tools = {tool for case in cases for digest in (*case.baseline, *case.candidate) for tool in digest.tools}
    if bare := _bare_calls_that_differ(cases, rules):
        fix = "run the agent inside otelreplay.case()"
        yield "inconclusive", f"{bare} is called more or less often, outside any case or trace; {fix}"
    if rules.level == "effects" and not any(map(rules.is_effect, tools)):
        known = ", ".join(sorted(tools)[:12]) or "none"
        yield (
            "inconclusive",
            f"no --effect pattern matches a tool that either side calls or defines ({known})",
        )


def _bare_calls_that_differ(cases: list[PairedCase], rules: Rules) -> str | None:
    """Returns a tool that is called more or less often outside any trace.

    Such a call is a trace of its own, so an extra call would otherwise pass as an extra trial.
    """
    if not any(digest.is_bare_call for case in cases for digest in (*case.baseline, *case.candidate)):
        return None
    ratios = Counter(
        len(case.candidate) / len(case.baseline)
        for case in cases
        if case.baseline and not case.baseline[0].is_bare_call
    )
    usual = ratios.most_common(1)[0][0] if ratios else 1
    for case in cases:
        old, new = (
            Counter(d.tools[0] for d in side if d.is_bare_call) for side in (case.baseline, case.candidate)
        )
        for tool in sorted(old | new):
            if new[tool] != round(old[tool] * usual) and (rules.level != "effects" or rules.is_effect(tool)):
                return tool
    return None


def _over_budget(comparison: Comparison, rules: Rules) -> Iterator[tuple[Verdict, str]]:
    for name, amount in rules.settings.budgets.items():
        old, new = (
            getattr(totals, _BUDGETS[name])
            for totals in (comparison.baseline_totals, comparison.candidate_totals)
        )
        if old is None or new is None:
            yield (
                "inconclusive",
                "a price is unknown, so the cost budget cannot be checked; budget tokens instead",
            )
            continue
        if (
            name == "tokens"
            and not (old and new)
            and None in (comparison.baseline_totals.cost_usd, comparison.candidate_totals.cost_usd)
        ):
            yield (
                "inconclusive",
                "no token counts were recorded, so the token budget cannot be checked; budget steps instead",
            )
        elif name == "tokens" and not isclose(
            comparison.baseline_totals.uncounted, comparison.candidate_totals.uncounted
        ):
            yield (
                "inconclusive",
                "more model calls lack token counts on one side, so the token budget cannot be checked; "
                "budget steps instead",
            )
        old, new = (old / 1e9, new / 1e9) if name == "time" else (old, new)
        if new - old > allowance(amount, old) + 1e-12:
            yield "fail", f"{name} rose from {old:.6g} to {new:.6g}, over the budget of +{amount}"


def _unpaired_advice(cases: list[PairedCase]) -> Iterator[str]:
    """Production traffic has no two requests alike. Cases that were paired by similar input do not count."""
    shared = sum(1 for case in cases if case.baseline and case.candidate and not case.paired_with)
    sizes = sum(1 for case in cases if case.baseline), sum(1 for case in cases if case.candidate)
    if min(sizes) >= _MANY_CASES and shared <= _FEW_SHARED * min(sizes):
        yield (
            f"the sides share {shared or 'none'} of their {sizes[0]:,} and {sizes[1]:,} cases; "
            "to compare traffic whose requests differ, use `compare --unpaired`"
        )


def _warnings(side: Side) -> Iterator[str]:
    commits = sorted({*side.commits, *(commit for digest in side.digests for commit in digest.info.commits)})
    if len(commits) > 1:
        listed = ", ".join(commit[:8] for commit in commits[:4])
        yield f"'{side.name}' mixes {len(commits)} commits ({listed}); `record` replaces the whole run"


def failure_reason(name: str, failure: str) -> str:
    """The reason that a comparison gives when only the candidate's code failed."""
    return f"the code recorded as '{name}' {failure}; fix the code, and record it again"
