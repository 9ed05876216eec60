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
    rank: int = 0  # within its case; equals share one
    source: str
    trial: str
    case_name: str
    verdict: Verdict = "pass"
    closeness: float | None = None  # the share of calls that do not fail against the baseline
    checks_passed: int | None = None
    checks: int | None = None
    totals: Totals
    reason: str | None = None  # why it stopped, or could not be judged
    failed_check: CheckResult | None = None  # the first
    failed_step: Divergence | None = None  # the first
    root_cause: Divergence | None = None  # of that step
    comparison: str | None = None  # its id, where it is stored


@dataclass
class _Entry:
    row: Ranked
    trial: Trial
    losses: list[str]
    failures: list[str]
    is_alone: bool  # in its source
    likeness: float = 0.0  # of the steps that fail, to break ties

    @property
    def order(self) -> tuple[float, ...]:
        row = self.row
        passed = (row.checks_passed or 0) / (row.checks or 1)
        return row.verdict != "pass", -passed, -(row.closeness or 0), -self.likeness, _BEST_FIRST[row.verdict]


def rank(
    sources: Sequence[str], baseline: str | None, checks: Sequence[str], settings: Settings, case: str | None
) -> list[Ranked]:
    """By case, the best first. With no source, the branches that are not abandoned."""
    if baseline is None and not checks:
        raise OtelreplayError("rank needs a measure; give --baseline SOURCE, --checks FILE or both")
    store_root, rules, cases = open_store(settings.store), Rules(settings), find_cases(checks)
    sources = sources or [f"run:{it.name}" for it in list_branches(store_root) if it.abandoned is None]
    if not sources:
        raise OtelreplayError(
            "there is no branch to rank; name the sources, or make one with `otelreplay fork`"
        )
    entries = _entries(sources, settings, case)
    if baseline is not None:
        with open_source(baseline, settings) as opened:
            olds = chosen_trials(trials_of(opened), None, opened.name)
            sides = {old.info.id: side_of_trials(opened.name, [old], rules, opened.run) for old in olds}
        for entry in entries:
            info = entry.trial.info
            kin = [sides[old.info.id] for old in same_case(olds, info.case_name, info.case_input)]
            _measure(entry, kin, rules, store_root)
    for entry in entries if cases else ():
        _check(entry, cases, settings)
    entries.sort(key=lambda entry: (entry.row.case_name, entry.order))
    places: dict[str, list[tuple[float, ...]]] = {}
    for entry in entries:
        (before := places.setdefault(entry.row.case_name, [])).append(entry.order)
        entry.row.rank = before.index(entry.order) + 1
    return [entry.row for entry in entries]


def _entries(sources: Sequence[str], settings: Settings, glob: str | None) -> list[_Entry]:
    """Of a branch, only the case that was forked: its others are mere replays."""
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


def _measure(entry: _Entry, olds: list[Side], rules: Rules, store_root: StoreRoot) -> None:
    """Against the closest of the baseline's trials."""
    row = entry.row
    if not olds:
        _doubt(row, "the baseline lacks this case")
        return
    judged = []
    for old in olds:
        # The two are known to be one case, whatever their names.
        its = old.digests[0].info
        info = replace(entry.trial.info, case_name=its.case_name, named=its.named)
        new = side_of_trials(row.source, [replace(entry.trial, info=info)], rules)
        new.losses, new.failures = entry.losses, entry.failures
        judged.append(compare_sides(old, new, rules))
    best = max(judged, key=lambda it: (it.verdict == "pass", *_closeness(it)))
    row.closeness, entry.likeness = _closeness(best)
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
    """A container counts only where the change is its own."""
    differing = [d for d in comparison.divergences if d.kind not in CONTAINERS or d.role == "root_cause"]
    failing = [d.similarity for d in differing if d.fails]
    calls = comparison.cases[0].matching_steps + len(differing)
    return round(1 - len(failing) / calls, 4) if calls else 0.0, sum(failing) / len(
        failing
    ) if failing else 1.0


def _check(entry: _Entry, cases: list[Case], settings: Settings) -> None:
    """A file with one case has the checks for every trial. Its agent is not run."""
    row = entry.row
    case = cases[0] if len(cases) == 1 else next((it for it in cases if it.name == row.case_name), None)
    if case is None:
        _doubt(row, "no case of this name has checks")
        return
    for failure in entry.failures:  # of any trial in its source, so it must not cost this one its checks
        _doubt(row, f"the code recorded as '{row.source}' {failure}")
    evidence, results = (
        Evidence(entry.trial, losses=entry.losses, settings=settings, folder=case.path.parent),
        [],
    )
    for placed in case.checks:
        check = placed.check
        if isinstance(check, NoRegression) and check.baseline is None:
            check = NoRegression(case.baseline, check.level)
        with pointing_at(case.tree, placed.keys):
            results.append(run_check(check, evidence))
    if not results:
        raise OtelreplayError(f"{case.place('checks')}: the case has no checks to rank by; add some")
    row.checks, row.checks_passed = len(results), sum(result.verdict == "pass" for result in results)
    row.verdict = worst([row.verdict, *(result.verdict for result in results)])
    failed = [result for result in results if result.verdict != "pass"]
    row.failed_check = min(failed, key=lambda result: result.verdict != "fail", default=None)


def _doubt(row: Ranked, why: str) -> None:
    row.verdict, row.reason = worst([row.verdict, "inconclusive"]), row.reason or why
