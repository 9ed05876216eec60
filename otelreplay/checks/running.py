"""Runs checks from Python, on a trial, a source of trials or a plain text."""

import os
from collections.abc import Sequence
from typing import Any

from otelreplay.checks.base import BadArgument, Check, over_trials, run_check
from otelreplay.checks.evidence import Evidence
from otelreplay.checks.registry import build_check, split_spec
from otelreplay.checks.source_checks import NoRegression, read_trials
from otelreplay.model.checks import CheckResult
from otelreplay.model.comparison import Level, worst
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.globs import matches
from otelreplay.model.step import Totals, Trial, TrialInfo
from otelreplay.reports.checks import failure_text
from otelreplay.runner.comparing import compare_sources
from otelreplay.settings import load_settings


class ChecksFailed(AssertionError):
    """`verdict` is `fail` or `inconclusive`. `results` also includes the checks that passed."""

    def __init__(self, results: list[CheckResult]) -> None:
        super().__init__(failure_text(results))
        self.results, self.verdict = results, worst([result.verdict for result in results])

    def __reduce__(self) -> Any:
        return ChecksFailed, (self.results,)


def empty_trial(case: str) -> Trial:
    """Returns the trial of an agent that recorded no steps."""
    info = TrialInfo(id="", trace_id="", case_name=case, named=True, start_ns=0, end_ns=0, totals=Totals())
    return Trial(info, [])


def evidence_in(subject: Any, case: str | None) -> list[Evidence]:
    settings = load_settings()
    if isinstance(subject, str | os.PathLike):
        trials, losses = read_trials(subject, settings)
    elif isinstance(held := getattr(subject, "trial", subject), Trial) or (
        held is None and subject is not None
    ):
        trials, losses = [held] if held else [], []
    else:
        raise OtelreplayError(
            f"a {type(subject).__name__} holds no trial",
            fix="give the otelreplay_trial fixture, or the name of a run, a baseline or a trace file",
        )
    chosen = [trial for trial in trials if matches(trial.info.case_name, case)]
    if trials and not chosen:
        hint = did_you_mean(case or "", {trial.info.case_name for trial in trials})
        raise OtelreplayError(f"no case matches '{case}'{hint or '; `otelreplay show` lists them'}")
    return [Evidence(trial, losses=losses, settings=settings) for trial in chosen or [empty_trial("")]]


def results_of(specs: Sequence[Any], evidence: list[Evidence]) -> list[CheckResult]:
    if not specs:
        raise OtelreplayError("no check was given", fix='add one, such as {"contains": "refund"}')
    results, name = [], "check"
    try:
        checks = []
        for spec in specs:
            name, given = (type(spec).__name__, None) if isinstance(spec, Check) else split_spec(spec)
            checks.append((name, spec if isinstance(spec, Check) else build_check(name, given)))
        for name, check in checks:  # noqa: B007 (the error below names it)
            results.append(over_trials([_located(check, one, len(evidence) > 1) for one in evidence]))
    except BadArgument as error:
        place = f"{name}.{error.key}" if error.key else name
        raise OtelreplayError(error.problem, place=place, fix=error.fix) from None
    return results


def _located(check: Check, evidence: Evidence, among_several: bool) -> CheckResult:
    result = run_check(check, evidence)
    if among_several and evidence.trial and result.verdict != "pass":
        result.reason = f"in case '{evidence.trial.info.case_name}': {result.reason}"
    return result


def regression_results(
    subject: Any, baseline: Any, level: Level | None, case: str | None
) -> list[CheckResult]:
    """Two sources are compared as a whole, not trial by trial, so that a missing case fails."""
    if isinstance(subject, str | os.PathLike) and isinstance(baseline, str | os.PathLike):
        comparison = compare_sources(baseline, subject, load_settings(level=level), case)
        return [NoRegression(os.fspath(baseline), level).result_of(comparison)]
    return results_of([{"no_regression": {"baseline": baseline, "level": level}}], evidence_in(subject, case))
