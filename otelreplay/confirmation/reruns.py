"""Runs the agent once with some causes undone, and reads what became of each symptom."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.confirmation.pairs import Recordings
from otelreplay.confirmation.symptoms import (
    State,
    Symptom,
    one_sided_steps,
    presence_of,
    state_of,
    symptoms_of,
)
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.call import Call, Miss
from otelreplay.model.comparison import Comparison
from otelreplay.model.step import Step, Trial
from otelreplay.playback.edits import ignored_causes
from otelreplay.playback.plan import Plan
from otelreplay.playback.recordings import calls_by_trial
from otelreplay.runner.comparing import side_of_trials
from otelreplay.runner.recording import describe_status
from otelreplay.runner.replays.launching import Launcher
from otelreplay.runner.replays.replay_stats import unguarded
from otelreplay.runner.sessions import session
from otelreplay.store.root import Run


@dataclass
class Rerun:
    undone: frozenset[int]
    states: dict[Symptom, State] = field(default_factory=dict)
    steps: dict[Symptom, State] = field(default_factory=dict)  # of the added, removed and moved root causes
    passes: bool = False
    miss: Miss | None = None  # the first call that no recording could answer
    fault: str | None = None  # why the rerun proves nothing
    ignored_causes: set[int] = field(default_factory=set)
    escaped: str | None = None  # something ran for real, so there must be no further rerun

    def state(self, symptom: Symptom) -> State:
        return self.states.get(symptom, "unknown")


@dataclass
class Rerunner:
    recordings: Recordings
    rules: Rules
    command: Sequence[str]
    timeout: float
    failures: list[list[str]]  # how the command failed on each side
    keep_as: Callable[[], Run | None]
    launcher: Launcher = field(default_factory=Launcher)

    def __post_init__(self) -> None:
        self.symptoms = [symptom for pair in self.recordings.pairs for symptom in symptoms_of(pair)]
        self.one_sided = [step for pair in self.recordings.pairs for step in one_sided_steps(pair)]
        self._baseline = side_of_trials("baseline", [p.baseline for p in self.recordings.pairs], self.rules)

    def rerun(self, undone: frozenset[int]) -> Rerun:
        plan, rerun = self.recordings.plan(undone), Rerun(undone)
        with session(plan, self.keep_as()) as it:
            with self.launcher.around(it, self.command) as launched:
                status, last_line = it.run_within(launched, self.timeout)
            result, rerun.ignored_causes = it.read(), ignored_causes(it.folder)
        trials, calls, losses, rerun.miss = result.trials, result.calls, result.losses, result.first_miss
        rerun.escaped = unguarded(trials, calls, plan.policy, self.launcher.how_to_hold)
        failure = describe_status(status) if status else None
        if status is None:
            rerun.fault = (
                f"the agent did not end within {self.timeout:g} s; raise --timeout if it needs longer"
            )
        elif failure and not rerun.miss and not any(failure in side for side in self.failures):
            said = Redactor(self.rules.settings.redact).text(last_line)[:200]
            rerun.fault = f"the agent {failure} ({said})" if said else f"the agent {failure}"
        else:
            rerun.fault = rerun.escaped or next((f"the rerun is incomplete: {loss}" for loss in losses), None)
        if rerun.fault is None:
            self._read(rerun, plan, trials, calls, has_failed=failure not in (None, *self.failures[0]))
        return rerun

    def _read(
        self, rerun: Rerun, plan: Plan, trials: list[Trial], calls: list[Call], has_failed: bool
    ) -> None:
        own, old_steps = calls_by_trial(trials, calls), self._edited_steps(plan)
        cut = {key for key, its in own.items() if any(call.miss for call in its)}
        trials = [_as_undone(_before_miss(t, own[t.info.id]), own[t.info.id], old_steps) for t in trials]
        candidate = side_of_trials("rerun", [trial for trial in trials if trial.steps], self.rules)
        judged = compare_sides(self._baseline, candidate, self.rules)
        by_name = {trial.info.case_name: trial for trial in trials}
        cases = {case.case_name: case for case in judged.cases}
        watched = [(symptom, state_of, rerun.states) for symptom in self.symptoms]
        watched += [(step, presence_of, rerun.steps) for step in self.one_sided]
        for symptom, read_state, states in watched:
            case = cases[symptom.pair.case]
            trial = by_name.get(case.paired_with or case.case_name)
            if trial is None or case.candidate_trials != 1 or symptom.after & rerun.ignored_causes:
                continue
            divergences = [d for d in judged.divergences if d.case_name == case.case_name]
            state = read_state(symptom, trial, divergences, trial.info.id not in cut)
            is_doubtful = case.verdict == "inconclusive" or _is_unknown(symptom, trial)
            states[symptom] = "unknown" if state == "gone" and is_doubtful else state
        is_clean = not has_failed and not rerun.miss and _all_pass(judged)
        rerun.passes = is_clean and all(rerun.state(symptom) == "gone" for symptom in self.symptoms)

    def _edited_steps(self, plan: Plan) -> dict[str, Step]:
        """Maps each baseline call that may answer an edited request to its step."""
        targets = {
            target for edit in (plan.overrides.edits if plan.overrides else ()) for target in edit.targets
        }
        return {
            recorded.call.id: pair.old_steps[span]
            for pair in self.recordings.pairs
            for span, own in pair.olds.items()
            for recorded in own
            if recorded.call.id in targets
        }


def _all_pass(judged: Comparison) -> bool:
    return judged.verdict == "pass" and all(case.candidate_trials for case in judged.cases)


def _is_unknown(symptom: Symptom, trial: Trial) -> bool:
    """Content that was not recorded shows no divergence, but that does not prove that it is equal."""
    was = symptom.divergence
    return was is not None and any(s.gaps for s in trial.steps if (s.kind, s.name) == (was.kind, was.name))


def _before_miss(trial: Trial, calls: list[Call]) -> Trial:
    """Cuts the trial at its first miss, since what follows a refusal says nothing about the cause."""
    missed = next((call for call in calls if call.miss), None)
    if missed is None:
        return trial
    steps: dict[str, Step] = {}
    for step in trial.steps:
        has_ended = step.end_ns is not None and step.end_ns <= missed.start_ns
        if step.start_ns <= missed.start_ns and (has_ended or step.is_container):
            is_orphan = step.parent_key not in steps
            steps[step.key] = replace(step, parent_span_id=None) if is_orphan else step
    return Trial(trial.info, list(steps.values()))


def _as_undone(trial: Trial, calls: list[Call], old_steps: dict[str, Step]) -> Trial:
    """Gives a step the baseline's request if its edit is undone, since the code still makes that edit."""
    by_span = {
        key: old_steps[call.source] for call in calls if call.source in old_steps for key in call.spans
    }
    steps = [
        _with_request_of(step, old) if (old := by_span.get(step.key)) and old.kind == step.kind else step
        for step in trial.steps
    ]
    return Trial(trial.info, steps)


def _with_request_of(step: Step, old: Step) -> Step:
    """The exact call changes too, since a comparison reads it in place of the span."""
    extras = {
        source: {facet: values for facet, values in old.extras.get(source, own).items() if facet != "output"}
        | {facet: values for facet, values in own.items() if facet == "output"}
        for source, own in step.extras.items()
    }
    exact = _with_request_of(step.exact, old.exact) if step.exact and old.exact else step.exact
    asked = replace(step, input=old.input, model=old.model, parameters=old.parameters, tools=old.tools)
    return replace(asked, extras=extras, exact=exact)
