"""Orders trials by the checks that they pass and by their closeness to a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec import Struct
from msgspec.structs import replace

from otelreplay.branches.branch_records import read_branch
from otelreplay.branches.step_lookup import chosen_trials
from otelreplay.branches.tree import list_branches
from otelreplay.cases.loading import find_cases
from otelreplay.cases.schema import Case, pointing_at
from otelreplay.checks.base import run_check
from otelreplay.checks.evidence import Evidence
from otelreplay.checks.source_checks import NoRegression, same_case
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.model.checks import CheckResult
from otelreplay.model.comparison import Comparison, Divergence, Verdict, worst
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import CONTAINERS, Side, Totals, Trial
from otelreplay.runner.comparing import side_of_trials
from otelreplay.runner.sources import open_source, trials_of
from otelreplay.settings import Settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import StoreRoot
from otelreplay.store.sql.history import save_comparison

_BEST_FIRST = {"pass": 0, "inconclusive": 1, "fail": 2}


class Ranked(Struct, kw_only=True):
    rank: int = 0  # the rank within its case; tied trials share a rank
    source: str
    trial: str
    case_name: str
    verdict: Verdict = "pass"
    closeness: float | None = None  # the share of calls that do not fail against the baseline
    checks_passed: int | None = None
    checks: int | None = None
    totals: Totals
    reason: str | None = None  # why the trial stopped, or could not be judged
    failed_check: CheckResult | None = None  # the first check that failed
    failed_step: Divergence | None = None  # the first step that failed
    root_cause: Divergence | None = None  # the root cause of `failed_step`
    comparison: str | None = None  # the comparison's id, if it was stored


@dataclass
class _Entry:
    row: Ranked
    trial: Trial
    losses: list[str]
    failures: list[str]
    is_alone: bool  # whether this is the only trial of its source
    similarity: float = 0.0  # the mean similarity of the failing steps, which breaks ties

    @property
    def order(self) -> tuple[float, ...]:
        row = self.row
        passed = (row.checks_passed or 0) / (row.checks or 1)
        return (
            row.verdict != "pass",
            -passed,
            -(row.closeness or 0),
            -self.similarity,
            _BEST_FIRST[row.verdict],
        )


def rank(
    sources: Sequence[str], baseline: str | None, checks: Sequence[str], settings: Settings, case: str | None
) -> list[Ranked]:
    """Ranks the trials within each case, best first. `sources` defaults to the branches not abandoned."""
    if baseline is None and not checks:
        raise OtelreplayError("rank needs a measure", fix="give --baseline SOURCE, --checks FILE or both")
    store_root, rules, cases = open_store(settings.store), Rules(settings), find_cases(checks)
    sources = sources or [f"run:{it.name}" for it in list_branches(store_root) if it.abandoned is None]
    if not sources:
        raise OtelreplayError(
            "there is no branch to rank", fix="name the sources, or make one with `otelreplay fork`"
        )
    entries = _entries(sources, settings, case)
    if baseline is not None:
        with open_source(baseline, settings) as opened:
            baseline_trials = chosen_trials(trials_of(opened), None, opened.name)
            sides = {
                old.info.id: side_of_trials(opened.name, [old], rules, opened.run) for old in baseline_trials
            }
        for entry in entries:
            info = entry.trial.info
            matching = [
                sides[old.info.id] for old in same_case(baseline_trials, info.case_name, info.case_input)
            ]
            _measure(entry, matching, rules, store_root)
    for entry in entries if cases else ():
        _check(entry, cases, settings)
    entries.sort(key=lambda entry: (entry.row.case_name, entry.order))
    places: dict[str, list[tuple[float, ...]]] = {}
    for entry in entries:
        (before := places.setdefault(entry.row.case_name, [])).append(entry.order)
        entry.row.rank = before.index(entry.order) + 1
    return [entry.row for entry in entries]


def _entries(sources: Sequence[str], settings: Settings, glob: str | None) -> list[_Entry]:
    """For a branch, only the forked case is ranked, because its other cases are unchanged replays."""
    entries = []
    for given in dict.fromkeys(sources):
        with open_source(given, settings) as source:
            branch, trials = read_branch(source.run), chosen_trials(trials_of(source), glob, source.name)
            losses, failures = source.run.notes("loss"), source.run.notes("failure")
        if branch and glob is None:
            trials = [trial for trial in trials if trial.info.case_name == branch.at.case_name] or trials
        for trial in trials:
            info = trial.info
            row = Ranked(source=source.name, trial=info.id, case_name=info.case_name, totals=info.totals)
            if branch and branch.stopped:
                row.verdict, row.reason = "fail", f"it stopped: {branch.stopped}"
            elif info.outcome == "fail":
                row.verdict = "fail"
            entries.append(_Entry(row, trial, losses, failures, len(trials) == 1))
    return entries


def _measure(entry: _Entry, baselines: list[Side], rules: Rules, store_root: StoreRoot) -> None:
    """Scores a trial against the closest of the baseline's trials."""
    row = entry.row
    if not baselines:
        _mark_inconclusive(row, "the baseline lacks this case")
        return
    judged = []
    for old in baselines:
        # The two trials are already paired, so give them the same case name.
        its = old.digests[0].info
        info = replace(entry.trial.info, case_name=its.case_name, named=its.named)
        new = side_of_trials(row.source, [replace(entry.trial, info=info)], rules)
        new.losses, new.failures = entry.losses, entry.failures
        judged.append(compare_sides(old, new, rules))
    best = max(judged, key=lambda it: (it.verdict == "pass", *_closeness(it)))
    row.closeness, entry.similarity = _closeness(best)
    row.verdict = worst([row.verdict, best.verdict])
    if first := min((d for d in best.divergences if d.fails), key=lambda d: d.link == "parent", default=None):
        roots = (d for d in best.divergences if d.role == "root_cause" and d.span_id in first.caused_by)
        row.failed_step = first
        row.root_cause = first if first.role == "root_cause" else next(roots, first)
    elif best.verdict != "pass":
        row.reason = row.reason or next(iter(best.reasons), best.cases[0].reason)
    if entry.is_alone:
        save_comparison(store_root, best)
        row.comparison = best.id


def _closeness(comparison: Comparison) -> tuple[float, float]:
    """Returns the share of calls that pass, and the mean similarity of the rest.

    A container step counts only if it is a root cause.
    """
    differing = [d for d in comparison.divergences if d.kind not in CONTAINERS or d.role == "root_cause"]
    failing = [d.similarity for d in differing if d.fails]
    calls = comparison.cases[0].matching_steps + len(differing)
    share = round(1 - len(failing) / calls, 4) if calls else 0.0
    similarity = sum(failing) / len(failing) if failing else 1.0
    return share, similarity


def _check(entry: _Entry, cases: list[Case], settings: Settings) -> None:
    """Runs a case's checks on a trial, without running its agent. A single case applies to every trial."""
    row = entry.row
    case = cases[0] if len(cases) == 1 else next((it for it in cases if it.name == row.case_name), None)
    if case is None:
        _mark_inconclusive(row, "no case of this name has checks")
        return
    # The failure may belong to another trial of the source, so this trial's checks still run.
    for failure in entry.failures:
        _mark_inconclusive(row, f"the code recorded as '{row.source}' {failure}")
    evidence = Evidence(entry.trial, losses=entry.losses, settings=settings, folder=case.path.parent)
    results = []
    for placed in case.checks:
        check = placed.check
        if isinstance(check, NoRegression) and check.baseline is None:
            check = NoRegression(case.baseline, check.level)
        with pointing_at(case.tree, placed.keys):
            results.append(run_check(check, evidence))
    if not results:
        raise case.error("checks", "the case has no checks to rank by", fix="add some")
    row.checks, row.checks_passed = len(results), sum(result.verdict == "pass" for result in results)
    row.verdict = worst([row.verdict, *(result.verdict for result in results)])
    failed = [result for result in results if result.verdict != "pass"]
    row.failed_check = min(failed, key=lambda result: result.verdict != "fail", default=None)


def _mark_inconclusive(row: Ranked, why: str) -> None:
    row.verdict, row.reason = worst([row.verdict, "inconclusive"]), row.reason or why
