"""Shows a branch's model calls as they were sent. The store keeps them as the agent made them."""

from msgspec.structs import replace

from otelreplay.branches.branch_records import read_branch
from otelreplay.conventions.providers.wire_edits import system_prompt, with_settings
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.step import Step, Trial
from otelreplay.playback.overrides import applies_to
from otelreplay.store.root import Run


def as_sent(run: Run, trial: Trial) -> Trial:
    """Applies the fork's model, parameters and system prompt. A trial of any other run is left as it is."""
    branch = None if run.store_root.is_remote else read_branch(run)
    if branch is None or trial.info.case_name != branch.at.case_name:
        return trial
    return Trial(trial.info, [_sent(step, branch.rewrites) for step in trial.steps])


def _sent(made: Step, rewrites: list[Rewrite]) -> Step:
    step = made
    for rewrite in rewrites:
        if made.kind != "llm" or made.until_ns < rewrite.since_ns:
            continue
        if applies_to(replace(rewrite, system=None), made):
            parameters = with_settings(step.parameters, None, rewrite.parameters)
            step = replace(step, model=rewrite.model or step.model, parameters=parameters)
        is_target = rewrite.of_system is None or applies_to(replace(rewrite, model=None, parameters={}), made)
        if rewrite.system is not None and is_target and isinstance(step.input, list):
            rest = step.input if system_prompt(step.input) is None else step.input[1:]
            prompt = {"role": "system", "parts": [{"type": "text", "content": rewrite.system}]}
            step = replace(step, input=[prompt, *rest])
    return step
