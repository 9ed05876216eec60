"""Converts the trials of a comparison to the most detailed form that all of them have."""

from otelreplay.conventions.assembly.exact_calls import as_called
from otelreplay.conventions.assembly.inferred_tools import with_inferred_tools
from otelreplay.conventions.assembly.retries import without_retried
from otelreplay.model.step import Trial


def prepared(*trials: Trial) -> list[Trial]:
    """Uses recorded calls if all trials have them, drops SDK retries, and adds tools with no span."""
    is_exact = all(any(step.exact for step in trial.steps) for trial in trials)
    shown = {step.name for trial in trials for step in trial.steps if step.kind == "tool"}
    found = []
    for trial in trials:
        steps = list(map(as_called, trial.steps)) if is_exact else trial.steps
        found.append(Trial(trial.info, with_inferred_tools(without_retried(steps), shown)))
    return found
