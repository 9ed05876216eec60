"""Converts the trials of a comparison to the most detailed form that all of them have."""

from collections.abc import Sequence

from msgspec.structs import replace

from otelreplay.conventions.assembly.exact_calls import CALL, as_called
from otelreplay.conventions.assembly.inferred_tools import with_inferred_tools
from otelreplay.conventions.assembly.retries import without_retried
from otelreplay.conventions.names import OWN_SCOPE
from otelreplay.model.step import Step, Trial


def prepared(*trials: Trial) -> list[Trial]:
    """Uses recorded calls if all trials have them, drops SDK retries, and adds tools with no span."""
    visible = _visible_to_all(trials)
    is_exact = all(any(step.exact for step in trial.steps) for trial in visible)
    shown = {step.name for trial in visible for step in trial.steps if step.kind == "tool"}
    found = []
    for trial in visible:
        steps = list(map(as_called, trial.steps)) if is_exact else trial.steps
        found.append(Trial(trial.info, with_inferred_tools(without_retried(steps), shown)))
    return found


def _visible_to_all(trials: Sequence[Trial]) -> Sequence[Trial]:
    """Leaves out the steps that otelreplay made for calls which another trial had no way to show.

    A trace shows no plain function, and a recording of the first release shows no newer kind of call.
    Such a tool is then inferred on both sides, so its arguments and its result are still compared.
    """
    if len(trials) == 1 or not any(_is_new(step) for trial in trials for step in trial.steps):
        return trials
    older = [trial for trial in trials if _may_lack_steps(trial)]
    if not older:
        return trials
    seen = {_identity(step) for trial in older for step in trial.steps}
    lacks_models = any(map(_is_recorded, older))  # a model call that a trace lacks is a difference

    def is_hidden(step: Step) -> bool:
        return _is_new(step) and _identity(step) not in seen and (step.kind == "tool" or lacks_models)

    return [_without(trial, [step for step in trial.steps if is_hidden(step)]) for trial in trials]


def _is_new(step: Step) -> bool:
    is_inferred_answer = step.requested_by is not None and step.origin == "reconstructed"
    return step.producer == OWN_SCOPE and (step.is_new_kind or is_inferred_answer)


def _may_lack_steps(trial: Trial) -> bool:
    """A recording of today has a time zone. Its export has no exact calls, but it has our own tool steps."""
    has_own_tools = any(step.kind == "tool" and step.producer == OWN_SCOPE for step in trial.steps)
    return not trial.info.utc_offsets or not (has_own_tools or _is_recorded(trial))


def _is_recorded(trial: Trial) -> bool:
    return any(step.exact or CALL in step.extras for step in trial.steps)


def _identity(step: Step) -> tuple[str, str | None]:
    return step.kind, step.name if step.kind == "tool" else step.model


def _without(trial: Trial, hidden: list[Step]) -> Trial:
    """The children of a hidden step move up to its parent. A trial is never left empty."""
    if len(hidden) in (0, len(trial.steps)):
        return trial
    parents: dict[str | None, str | None] = {}
    for step in hidden:
        parents[step.key] = parents.get(step.parent_key, step.parent_span_id)
    kept = (step for step in trial.steps if step.key not in parents)
    moved = [replace(s, parent_span_id=parents[s.parent_key]) if s.parent_key in parents else s for s in kept]
    return Trial(trial.info, moved)
