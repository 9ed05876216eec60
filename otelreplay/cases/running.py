"""Runs one case: its agent for each trial, then its checks. The result is a plain value."""

import shlex
import time
from dataclasses import dataclass, field
from glob import escape
from typing import Any

from msgspec.structs import replace

from otelreplay.baselines.cassettes import Cassette
from otelreplay.baselines.folders import Baseline, all_baselines, baseline_named
from otelreplay.cases import trials as case_trials
from otelreplay.cases.schema import Case, PlacedCheck, pointing_at
from otelreplay.cases.time_limit import TimeLimit
from otelreplay.cases.trials import CaseTrial, input_text
from otelreplay.checks.base import NO_STEPS, Check, has_steps, over_trials, run_check
from otelreplay.checks.code import load_code
from otelreplay.checks.evidence import Evidence
from otelreplay.checks.judge import Judge, set_apart
from otelreplay.checks.registry import Custom
from otelreplay.checks.running import empty_trial
from otelreplay.checks.source_checks import NoRegression, compare_trial, located, same_case
from otelreplay.comparison.judge_cases import WRAPPER, judges_of
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions import names
from otelreplay.model.call import Miss
from otelreplay.model.checks import CaseRun, CheckResult
from otelreplay.model.comparison import Comparison, Verdict, worst
from otelreplay.model.errors import OtelreplayError, suggestion
from otelreplay.model.step import Trial
from otelreplay.playback.plan import Plan, Policy, Recorded
from otelreplay.playback.recordings import recordings_of
from otelreplay.runner.baselines import plan_change
from otelreplay.runner.replays.replay_stats import add_replay_stats
from otelreplay.runner.sources import open_cassettes, open_source, trials_of
from otelreplay.settings import Settings
from otelreplay.store.calls import add_calls, read_calls
from otelreplay.store.files import unique_name
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run
from otelreplay.store.spans.parquet import write_spans
from otelreplay.store.sql.history import save_comparison

_LIVE = Policy("full")
_IMPORT_SECONDS = 60.0


@dataclass
class _Recording:
    """The plans that answer a case's calls, and the baseline trials that it is compared with."""

    agent: Plan
    judges: Plan
    trials: list[Trial] = field(default_factory=list)
    losses: list[str] = field(default_factory=list)


@dataclass
class _Attempt:
    results: dict[Any, CheckResult] = field(default_factory=dict)  # by the check's place
    agent: CaseTrial = field(default_factory=CaseTrial)
    judges: CaseTrial = field(default_factory=CaseTrial)
    comparison: Comparison | None = None
    warnings: list[str] = field(default_factory=list)

    @property
    def verdict(self) -> Verdict:
        return worst([result.verdict for result in self.results.values()])


def run_case(
    case: Case,
    settings: Settings,
    *,
    trials: int = 1,
    live: bool = False,
    record: bool = False,
    into: Run | None = None,
) -> CaseRun:
    """With `live`, nothing is answered from a recording. `into` keeps the agent's spans and calls.

    With `record`, a case that names a baseline runs live, and is saved there if its checks pass.
    A mistake in the case, or a missing baseline, raises `OtelreplayError`.
    """
    started, saving = time.monotonic(), _to_save(case) if record else None
    recording = _recording(case, settings, live, saving is not None)
    attempts = [_attempt(case, settings, recording, saving is not None) for _ in range(trials)]
    places = dict.fromkeys(place for attempt in attempts for place in attempt.results)
    results = [_over(attempts, place) for place in sorted(places, key=lambda it: isinstance(it, tuple))]
    verdict = worst([result.verdict for result in results])
    if into is not None:
        _keep(attempts, into)
    warnings = list(dict.fromkeys(warning for attempt in attempts for warning in attempt.warnings))
    if saving is not None and verdict == "pass":
        _save(case, saving, attempts, settings)
    elif saving is not None:
        warnings.append(f"it did not pass, so the baseline '{saving.name}' is left as it was")
    return CaseRun(
        case_name=case.name,
        file=case.file,
        line=case.line,
        verdict=verdict,
        checks=results,
        answer=attempts[-1].agent.answer,
        seconds=round(time.monotonic() - started, 3),
        warnings=warnings,
        comparison=next(attempt for attempt in attempts if attempt.verdict == verdict).comparison,
        recorded=saving is not None and verdict == "pass",
    )


def _over(attempts: list[_Attempt], place: Any) -> CheckResult:
    """Combines one check's results.

    A line such as `agent` exists only in the trials where it did not pass.
    """
    found = [attempt.results[place] for attempt in attempts if place in attempt.results]
    result = over_trials(found)
    result.trials, result.passes = len(attempts), result.passes + len(attempts) - len(found)
    return result


def _to_save(case: Case) -> Baseline | None:
    """Returns the baseline to save to. A trace file that is used as a baseline is never written."""
    if case.baseline is None or located(case.baseline, case.path.parent) != case.baseline:
        return None
    return _named(case)


def _named(case: Case) -> Baseline:
    try:
        return baseline_named((case.baseline or "").removeprefix("baseline:"))
    except OtelreplayError as error:
        raise case.error("baseline", f"no such trace file, and {error.fault}", error.fix) from error


def check_baseline(case: Case) -> None:
    """Refuses an agent's case if the baseline that it names does not exist."""
    if case.agent is None or (baseline := _to_save(case)) is None or baseline.exists():
        return
    fix = f"{_command(case, '--record')} records it"
    if nearest := suggestion(baseline.name, [known.name for known in all_baselines()]):
        fix = f"{nearest} If it is new, {fix}"
    raise case.error("baseline", f"there is no baseline '{baseline.name}'", fix)


def _command(case: Case, flag: str) -> str:
    """Advice gives the whole command, because pytest and the web UI run cases too and lack the flags."""
    return f"`otelreplay test {flag} {shlex.quote(case.file)}`"


def _recording(case: Case, settings: Settings, live: bool, saving: bool) -> _Recording:
    unrecorded = Plan(_LIVE, settings, [])
    if case.baseline is None and not live:
        answers = case_trials.tool_recordings(case, Redactor(settings.redact))
        return _Recording(Plan(Policy("locked", ("model",)), settings, answers), unrecorded)
    if case.baseline is None or saving:
        return _Recording(unrecorded, unrecorded)
    check_baseline(case)
    if (baseline := _to_save(case)) is None:
        opening = open_source(located(case.baseline, case.path.parent), settings)
    else:
        files = [baseline.file_for(name) for name in (case.name, judges_of(case.name))]
        opening = open_cassettes(baseline.name, [baseline.read(it) for it in files if it.exists()], settings)
    with opening as source:
        trials, calls, losses = trials_of(source), read_calls(source.run), source.run.notes("loss")
    judged = [trial for trial in trials if trial.info.case_name == judges_of(case.name)]
    own = same_case(trials, case.name, input_text(case))
    if not own and case.agent is not None:
        fix = f"{_command(case, '--record')} records it" if baseline else "name the case as it does"
        raise case.error("baseline", f"'{case.baseline}' has no case '{case.name}'", fix)

    def plan(recordings: list[Recorded]) -> Plan:
        return Plan(_LIVE if live else Policy(case.mode), settings, recordings)

    judges = plan(recordings_of(judged, calls)) if baseline else unrecorded
    return _Recording(plan(recordings_of(own, calls)), judges, own, losses)


def _line(case: Case, key: str, verdict: Verdict, reason: str, name: str | None = None) -> CheckResult:
    line = case.tree.line(case.keys[key]) if key in case.keys else case.line
    return CheckResult(
        check=name or key,
        label=name or key,
        verdict=verdict,
        reason=reason,
        line=line,
        passes=int(verdict == "pass"),
        faults=[reason.partition("\n")[0]] if verdict == "fail" else [],
    )


def _attempt(case: Case, settings: Settings, recording: _Recording, saving: bool) -> _Attempt:
    attempt = _Attempt()
    trial = _run_agent(case, recording, attempt) if case.agent else None
    text = case.text if trial is None else "" if attempt.agent.error else attempt.agent.answer
    given = Redactor(settings.redact).text(input_text(case)) if case.arguments else None
    evidence = Evidence(trial, text, given, attempt.agent.losses, settings, case.path.parent)
    if not has_steps(evidence) and not attempt.results:
        attempt.results["agent"] = _line(case, "agent", "inconclusive", NO_STEPS)
    checks = list(case.checks)
    if trial and case.baseline and not any(_is_own_regression(it.check) for it in checks):
        checks.insert(0, PlacedCheck(NoRegression(), case.keys["baseline"]))
    if not checks:
        why = "the case has nothing that could fail; add checks, or a baseline"
        attempt.results["checks"] = _line(case, "checks", "inconclusive", why)
    if any(isinstance(it.check, Judge | Custom) for it in checks):
        with case_trials.case_trial(judges_of(case.name), recording.judges) as attempt.judges, set_apart():
            _run_checks(case, checks, evidence, recording, attempt, saving)
        if attempt.verdict == "pass" and any(call.miss for call in attempt.judges.calls):
            why = "a check made a call that the baseline has no answer to, and went on"
            why += f"; run {_command(case, '--record')}"
            attempt.results["judges"] = _line(case, "baseline", "inconclusive", why, "judges")
    else:
        _run_checks(case, checks, evidence, recording, attempt, saving)
    return attempt


def _is_own_regression(check: Check) -> bool:
    return isinstance(check, NoRegression) and check.baseline is None


def _run_agent(case: Case, recording: _Recording, attempt: _Attempt) -> Trial:
    # An import may be slow, so a short limit that is meant for the agent does not apply to it.
    limit = TimeLimit(max(case.timeout, _IMPORT_SECONDS), case.place("agent"))
    with pointing_at(case.tree, case.keys["agent"][:-1]), limit.running():
        agent = load_code("agent", case.agent or "", case.path.parent)
    if limit.stopped_at is not None:
        fix = "keep its module from waiting when it is imported, or give the case a higher `timeout`"
        raise case.error("agent", f"{case.agent} was not imported in {limit.seconds:g} s", fix)
    case_trials.check_signature(case, agent)
    # A baseline that was made from a trace has no step for the returned value to be compared with.
    wrapped = not recording.trials or any(step.name == WRAPPER for step in recording.trials[0].steps)
    done = attempt.agent = case_trials.run_agent(case, agent, recording.agent, wrapped)
    stats = Comparison(baseline="", candidate="", verdict="pass", level="exact")
    misses = add_replay_stats(stats, recording.agent, done.trials, done.calls, None)
    attempt.warnings += stats.warnings
    if misses:
        fix = f"run {_command(case, '--record')}"
        if not case.baseline:
            fix = f"add the answer under `tools`, or run {_command(case, '--live')}"
        if case.baseline and _to_save(case) is None:
            fix = f"name a newer trace under `baseline`, or name a baseline and {fix}"
        miss = misses[0]
        if miss.may_be_intended:  # a case is recorded again in its own way, so the usual advice is left out
            miss = Miss(miss.problem, miss.details)
        why = f"{miss.text()}\nif that is intended, {fix}"
        attempt.results["replay"] = _line(
            case, "baseline" if case.baseline else "tools", "fail", why, "replay"
        )
    elif done.error:
        attempt.results["agent"] = _line(case, "agent", "fail", done.error)
    own = [trial for trial in done.trials if trial.info.case_name == case.name]
    if len(done.trials) > len(own[:1]):
        done.losses.append("some steps ran outside the case; do not call otelreplay.case() in the agent")
    return own[0] if own else empty_trial(case.name)


def _run_checks(
    case: Case,
    checks: list[PlacedCheck],
    evidence: Evidence,
    recording: _Recording,
    attempt: _Attempt,
    saving: bool,
) -> None:
    for placed in checks:
        check = placed.check
        if not (isinstance(check, NoRegression) and check.baseline is None and evidence.trial):
            with pointing_at(case.tree, placed.keys):
                result = run_check(check, evidence)
        elif saving:
            result = _line(case, "baseline", "pass", "", "record")
        else:
            settings, losses = check.at_level(evidence.settings), [*recording.losses, *evidence.losses]
            found = compare_trial(case.baseline or "", recording.trials, evidence.trial, settings, losses)
            if found.verdict != "pass":
                save_comparison(open_store(settings.store), found)
            attempt.comparison, result = found, check.result_of(found)
        result.line = case.tree.line(placed.keys)
        attempt.results[placed.keys] = result


def _keep(attempts: list[_Attempt], run: Run) -> None:
    for attempt in attempts:
        done = attempt.agent
        firsts = {trial.steps[0].key for trial in done.trials}
        marked = [
            replace(span, attributes=span.attributes | {names.TEST_STATUS: attempt.verdict})
            if span.key in firsts and attempt.verdict != "inconclusive"
            else span
            for span in done.spans
        ]
        if marked:  # already redacted and new; `add_spans` would read the whole run for each trial
            write_spans(run.folder("spans") / f"{unique_name()}.parquet", marked)
        add_calls(run, done.calls)
        for loss in done.losses:
            run.note("loss", loss)
    run.send()


def _save(case: Case, baseline: Baseline, attempts: list[_Attempt], settings: Settings) -> None:
    sides = {case.name: [it.agent for it in attempts], judges_of(case.name): [it.judges for it in attempts]}
    for name, results in sides.items():
        calls = [call for done in results for call in done.calls]
        if name != case.name and _holds_an_agent(baseline, name):
            if calls:
                fault = f"its judges' calls would replace the case '{name}' in '{baseline.name}'"
                raise case.error("baseline", fault, "rename that case")
        elif name != case.name and not calls:
            baseline.update(removed=[name])
        elif spans := [span for done in results for span in done.spans]:
            notes = {"loss": losses} if (losses := [it for done in results for it in done.losses]) else {}
            with open_cassettes(
                name, [Cassette(name, spans, calls, notes, len(results))], settings
            ) as source:
                plan_change(baseline, source, settings, escape(name)).apply()


def _holds_an_agent(baseline: Baseline, name: str) -> bool:
    """Tells whether a user's own case has this name. A damaged cassette may be overwritten."""
    try:
        spans = baseline.read(baseline.file_for(name)).spans
    except (OSError, OtelreplayError):
        return False
    return any(span.name.endswith(WRAPPER) for span in spans)
