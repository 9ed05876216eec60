"""Assigns a source's calls to their trials. For a trial with no exact calls, its steps are used instead."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from otelreplay.content.masking.volatile import VOLATILE
from otelreplay.content.redaction.first_release import may_hide_data
from otelreplay.conventions.assembly.inferred_tools import with_inferred_tools
from otelreplay.model.call import Call
from otelreplay.model.step import Step, Trial
from otelreplay.playback.plan import Recorded
from otelreplay.playback.tool_runs import ToolRun, ToolRuns


def calls_by_trial(trials: Sequence[Trial], calls: Iterable[Call]) -> dict[str, list[Call]]:
    homes = {step.trace_id: trial.info.id for trial in trials for step in trial.steps}
    homes |= {step.key: trial.info.id for trial in trials for step in trial.steps}
    by_id: dict[str | None, str] = {}
    found = defaultdict(list)
    for call in calls:
        home = next((homes[key] for key in call.spans if key in homes), by_id.get(call.parent))
        home = home or next((homes[key[:32]] for key in call.spans if key[:32] in homes), None)
        if home is not None:
            by_id[call.id] = home
            found[home].append(call)
    return found


def recordings_of(trials: Sequence[Trial], calls: Iterable[Call]) -> list[Recorded]:
    calls = list(calls)
    exact, runs = calls_by_trial(trials, calls), ToolRuns(trials, calls)
    found = [recorded for trial in trials for recorded in _placed(trial, exact.get(trial.info.id, []), runs)]
    return sorted(found, key=lambda recorded: recorded.call.start_ns)


def _placed(trial: Trial, calls: list[Call], runs: ToolRuns) -> Iterator[Recorded]:
    leads_to: dict[str, dict[ToolRun, None]] = defaultdict(dict)
    for asker, run in runs.of(trial, is_exact=bool(calls)):
        leads_to[asker][run] = None
    if not calls and not any(step.kind == "tool" for step in trial.steps):
        # A trace with no tool spans still has each tool's result, in the next request to the model.
        trial = Trial(trial.info, with_inferred_tools(trial.steps, ()))
    info, steps = trial.info, {step.key: step for step in trial.steps}
    given = [match[0] for match in VOLATILE.finditer(info.case_input) if match.lastgroup == "id"]
    hides_data = may_hide_data(trial, [call.request for call in calls])

    def placed(call: Call, step: Step | None, beneath: list[str]) -> Recorded:
        return Recorded(
            call=call,
            case=info.case_name,
            named=info.named,
            trial=info.id,
            clocks=[(info.start_ns, info.end_ns), *info.clocks],
            utc_offsets=info.utc_offsets,
            may_hide_data=hides_data,
            is_first_release=bool(calls) and not info.utc_offsets and not info.secrets_only,
            given=given,
            beneath=beneath,
            lanes={above.batch: above.key for above in _upwards(step, steps) if above.batch},
            step=None if calls else step,
            leads_to=list(leads_to.get(step.key, ())) if step else [],
        )

    above: dict[str | None, list[str]] = {}
    for call in calls:
        beneath = above.get(call.parent, [])
        above[call.id] = [*beneath, call.name]
        if call.answer is not None and call.miss is None:
            yield placed(call, next((steps[key] for key in call.spans if key in steps), None), beneath)
    for step in () if calls else trial.steps:
        if step.kind in ("llm", "tool") and not step.gaps and step.input is not None:
            call = Call(
                kind="llm" if step.kind == "llm" else "tool",
                name=step.name if step.kind == "tool" else step.model or step.name,
                request=None,
                id=step.key,
                start_ns=step.start_ns,
                end_ns=step.until_ns,
                origin="reconstructed",
            )
            yield placed(call, step, [s.name for s in _upwards(step, steps)[1:] if s.kind == "tool"])


def _upwards(step: Step | None, steps: dict[str, Step]) -> list[Step]:
    chain = []
    while step is not None:
        chain.append(step)
        step = steps.get(step.parent_key or "")
    return chain
