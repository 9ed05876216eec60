"""Formats token counts so that a count that was not recorded never reads as 0."""

from otelreplay.model.step import Step, Trial


def trial_tokens(trials: list[Trial]) -> str:
    """Returns the total, "?" if no model call has counts, or a lower bound if only some have."""
    total = sum(trial.info.totals.tokens for trial in trials)
    answered = (step for trial in trials for step in trial.steps if step.kind == "llm" and not step.error)
    if any(step.input_tokens is None or step.output_tokens is None for step in answered):
        return f"≥ {total:,.0f}" if total else "?"
    return f"{total:,.0f}"


def step_tokens(step: Step) -> tuple[str, str]:
    """Returns the input and output counts."""
    sent, received = (
        "?" if count is None else f"{count:,}" for count in (step.input_tokens, step.output_tokens)
    )
    return sent, received
