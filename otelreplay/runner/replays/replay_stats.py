"""Adds a replay's statistics to its comparison, and fails the comparison if a call missed."""

from collections import Counter
from collections.abc import Iterator

from otelreplay.content import typed
from otelreplay.model.call import Call, Miss, as_flag, live_option
from otelreplay.model.comparison import Comparison, ReplayStats
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.globs import matches
from otelreplay.model.step import Step, Trial
from otelreplay.playback.misses import described
from otelreplay.playback.plan import Plan, Policy
from otelreplay.playback.recordings import calls_by_trial
from otelreplay.playback.tool_runs import ToolRun, ToolRuns, is_handoff
from otelreplay.reports.figures import counted

HOW_TO_HOLD = "name its function in the setting `tools` or put @otelreplay.tool on it"


def add_replay_stats(
    comparison: Comparison, plan: Plan, trials: list[Trial], calls: list[Call], glob: str | None
) -> list[Miss]:
    """Returns the distinct misses, in the order of `comparison.replay.misses`."""
    hits = [call for call in calls if call.origin != "live" and call.miss is None]
    escaped = list(escaped_steps(trials, calls))
    unseen = [run.name for run in _uncaught_runs(trials, calls) if run.evidence == "result"]
    leaks = [(trial, step) for trial, step in escaped if step.kind != "tool"]
    misses = [miss for call in calls if (miss := call.get_miss())]
    failed = {key for key, own in calls_by_trial(trials, calls).items() if any(call.miss for call in own)}
    if not plan.policy.may_go_live("llm", ""):
        failed |= {trial.info.id for trial, _ in leaks}
        misses += [
            Miss(
                f"a call to {step.model or step.name} got past the replay, in case '{trial.info.case_name}'",
                fix="its client is not intercepted; call it from a function under @otelreplay.tool, or use",
                option=live_option(step.kind, step.name),
            )
            for trial, step in leaks
        ]
    distinct = {miss.text(): miss for miss in misses}
    answered = {key for call in hits for key in call.spans}
    costs = [
        step.cost_usd
        for trial in trials
        for step in trial.steps
        if step.key in answered and step.kind != "tool" and (step.error is None or step.finish)
    ]
    comparison.replay = ReplayStats(
        mode=plan.policy.mode,
        hits=len(hits),
        live_calls=sum(call.origin == "live" and call.miss is None for call in calls)
        + len(escaped)
        + len(unseen),
        unused=_unused(plan, calls, glob),
        cost_saved_usd=None if None in costs else sum(cost or 0.0 for cost in costs),
        reconstructed=any(call.origin == "reconstructed" for call in hits),
        misses=list(distinct),
    )
    comparison.warnings += _warnings(plan, calls, [s.name for _, s in escaped if s.kind == "tool"] + unseen)
    if misses:
        _fail(comparison, {trial.info.case_name for trial in trials if trial.info.id in failed})
    return list(distinct.values())


def _fail(comparison: Comparison, cases: set[str]) -> None:
    count = len(comparison.replay.misses) if comparison.replay else 0
    comparison.verdict = "fail"
    comparison.reasons.insert(0, f"the recording could not answer {counted(count, 'call')}")
    for case in comparison.cases:
        if (case.paired_with or case.case_name) in cases and case.verdict != "fail":
            case.verdict, case.reason = "fail", "the recording could not answer one of its calls"


def escaped_steps(trials: list[Trial], calls: list[Call]) -> Iterator[tuple[Trial, Step]]:
    """Yields the steps that ran live without being intercepted. A failed tool may never have started."""
    seen = {key for call in calls for key in (*call.spans, *(call.bypassed or ()))}
    for trial in trials:
        inside: set[str | None] = set()  # intercepted steps, and their descendants of the same kind
        kinds = {step.key: step.kind for step in trial.steps}
        for step in trial.steps:
            if step.key in seen or (step.parent_key in inside and kinds[step.parent_key or ""] == step.kind):
                inside.add(step.key)
            elif is_handoff(step):
                continue
            elif step.origin == "live" and (
                step.kind in ("llm", "embedding") or (step.kind == "tool" and step.failure is None)
            ):
                yield trial, step


def _uncaught_runs(trials: list[Trial], calls: list[Call]) -> Iterator[ToolRun]:
    """Yields the tools that ran without being intercepted. A held tool with no call was turned down."""
    held = {key: call.held for call in calls for key in call.spans}
    runs, exact = ToolRuns(trials, calls), calls_by_trial(trials, calls)
    for trial in trials:
        for asker, run in runs.of(trial, is_exact=trial.info.id in exact):
            if run.evidence in ("span", "result") and run.name not in held.get(asker, ()):
                yield run


def unreplayable_tools(trials: list[Trial], calls: list[Call], how: str = HOW_TO_HOLD) -> list[str]:
    """Says of each tool that a replay could not answer why that is, and what to do."""
    lines = [
        f"The tool {name} cannot be replayed, since it was not intercepted: {how} and record again, "
        f"or replay with --live tool:{name}."
        for name in sorted({run.name for run in _uncaught_runs(trials, calls)})
    ]
    tools = (call for call in calls if call.kind == "tool" and call.parent is None)
    return lines + [
        f"The tool {name} cannot be replayed, since its result is not plain data: "
        f"return plain data, or replay with --live tool:{name}."
        for name in sorted({c.name for c in tools if c.answer and typed.reprs_in(c.answer.value)})
    ]


def unguarded(trials: list[Trial], calls: list[Call], policy: Policy, how: str = HOW_TO_HOLD) -> str | None:
    """Describes the first step that is not intercepted and that the policy does not allow to run."""
    for _, step in escaped_steps(trials, calls):
        if not policy.may_go_live(step.kind, step.name):
            flag = as_flag(*live_option(step.kind, step.name))
            return f"{step.name} runs for real, since it is not intercepted; {how}, or allow it with {flag}"
    return None


def refuse_unguarded(trials: list[Trial], calls: list[Call], policy: Policy, how: str = HOW_TO_HOLD) -> None:
    """Refuses a rerun that would run such a step. Only trials made by `record` show what is intercepted."""
    seen = calls_by_trial(trials, calls)
    if why := unguarded([trial for trial in trials if trial.info.id in seen], calls, policy, how):
        raise OtelreplayError(why)


def _unused(plan: Plan, calls: list[Call], glob: str | None) -> int:
    """Counts unused recordings in the trials that were followed, and in one trial of every other case."""
    used = {call.source for call in calls}
    followed = {recorded.trial for recorded in plan.recordings if recorded.call.id in used}
    cases = {recorded.case for recorded in plan.recordings if recorded.trial in followed}
    followed |= set({r.case: r.trial for r in plan.recordings if r.case not in cases}.values())
    return sum(
        recorded.trial in followed
        and recorded.call.id not in used
        and matches(recorded.case, glob)
        and plan.policy.reaches(recorded)
        and not plan.policy.is_live(recorded.call.kind, recorded.call.name)
        for recorded in plan.recordings
    )


def _warnings(plan: Plan, calls: list[Call], escaped: list[str]) -> Iterator[str]:
    for name in sorted({name for name in escaped if not plan.policy.is_live("tool", name)}):
        yield f"the tool {name} really ran, since it is not intercepted; {HOW_TO_HOLD}, and record it again"
    bypassed = Counter(
        f"the tool {call.name}" if call.kind == "tool" else described(call)
        for call in calls
        if call.bypassed is not None and not plan.policy.is_live(call.kind, call.name)
    )
    for what, times in sorted(bypassed.items()):
        yield (
            f"{what} really ran ({counted(times, 'live call')}), since the recording is from a release "
            "that did not intercept it; record it again"
        )
    tools = {call.name for call in (*calls, *(r.call for r in plan.recordings)) if call.kind == "tool"}
    tools.update(escaped)
    for glob in plan.policy.tools:
        if not any(matches(name, glob) for name in tools):
            yield f"--live tool:{glob} matches no tool that was called{did_you_mean(glob, tools)}"
