"""Orders trials by the checks that they pass and by their closeness to a baseline."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from otelreplay.branches import rank_records
from otelreplay.branches.branch_records import now, read_branch
from otelreplay.branches.rank_records import Ranked, Ranking
from otelreplay.branches.step_lookup import chosen_trials, is_run
from otelreplay.branches.tree import list_branches
from otelreplay.cases.loading import find_cases
from otelreplay.cases.schema import Case, pointing_at
from otelreplay.checks.base import run_check
from otelreplay.checks.evidence import Evidence
from otelreplay.checks.source_checks import NoRegression, same_case
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.model.comparison import Comparison, worst
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import CONTAINERS, Side, Trial
from otelreplay.runner.comparing import side_of_trials
from otelreplay.runner.sources import open_source, trials_of
from otelreplay.settings import Settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run, StoreRoot
from otelreplay.store.sql.history import save_comparison

_BEST_FIRST = {"pass": 0, "inconclusive": 1, "fail": 2}


@dataclass
class _Entry:
    row: Ranked
    trial: Trial
    losses: list[str]
    failures: list[str]
    is_alone: bool  # whether this is the only trial of its source
    run: Run | None  # the run whose row in the tree of branches this trial stands for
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
    entries = _entries(sources, settings, case, store_root)
    if baseline is not None:
        with open_source(baseline, settings) as opened:
            baseline_trials = chosen_trials(trials_of(opened), None, opened.name)
            baseline = opened.name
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
    # A run with several trials is shown by its worst, so that one good trial cannot make it pass.
    worst_last = sorted(entries, key=lambda entry: (_BEST_FIRST[entry.row.verdict], entry.order))
    created = now()
    for run, row in {entry.run: entry.row for entry in worst_last if entry.run}.items():
        ranking = Ranking(
            format=rank_records.FORMAT,
            created=created,
            baseline=baseline,
            level=rules.level,
            checks=list(checks),
            trials=len(places[row.case_name]),
            row=row,
        )
        rank_records.write_ranking(run, ranking)
    return [entry.row for entry in entries]


def _entries(
    sources: Sequence[str], settings: Settings, glob: str | None, store_root: StoreRoot
) -> list[_Entry]:
    """For a branch, only the forked case is ranked, because its other cases are unchanged replays."""
    entries = []
    for given in dict.fromkeys(sources):
        with open_source(given, settings) as source:
            branch, trials = read_branch(source.run), chosen_trials(trials_of(source), glob, source.name)
            losses, failures = source.run.notes("loss"), source.run.notes("failure")
            run = source.run if is_run(source, store_root) and not store_root.is_remote else None
        if branch and glob is None:
            trials = [trial for trial in trials if trial.info.case_name == branch.at.case_name] or trials
        for trial in trials:
            info = trial.info
            row = Ranked(source=source.name, trial=info.id, case_name=info.case_name, totals=info.totals)
            if branch and branch.stopped:
                row.verdict, row.reason = "fail", f"it stopped: {branch.stopped}"
            elif info.outcome == "fail":
                row.verdict = "fail"
            is_other_case = branch and glob is not None and info.case_name != branch.at.case_name
            entries.append(
                _Entry(row, trial, losses, failures, len(trials) == 1, None if is_other_case else run)
            )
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
