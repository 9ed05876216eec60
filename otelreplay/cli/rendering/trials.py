"""Renders trials and steps as JSON data or for the terminal."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Any

import msgspec
from rich.text import Text

from otelreplay.model.step import Step, Trial
from otelreplay.reports.trial import in_tree_order, tree_text
from otelreplay.store.cache.step_tables import STEPS


def trials_text(trials: list[Trial], width: int) -> Iterator[Text]:
    for at, trial in enumerate(trials):
        if at:
            yield Text()
        yield from tree_text(trial, width)


def trial_data(trial: Trial) -> dict[str, Any]:
    info = trial.info
    steps = [step_data(step, trial) | {"depth": depth} for step, depth in in_tree_order(trial.steps)]
    return {
        "trial": info.id,
        "case_name": info.case_name,
        "outcome": info.outcome,
        "totals": info.totals,
        "steps": steps,
    }


def step_data(step: Step, trial: Trial, brief: bool = False) -> dict[str, Any]:
    """Returns the columns of the `steps` view, with content as JSON rather than as text."""
    known = msgspec.structs.asdict(step) | {
        "start_time": datetime.fromtimestamp(step.start_ns / 1e9, UTC),
        "duration_ns": None if step.end_ns is None else step.end_ns - step.start_ns,
        "case_name": trial.info.case_name,
        "trial": trial.info.id,
        "tool_name": step.name if step.kind == "tool" else None,
    }
    return {name: known[name] for name in (("span_id", "kind", "name") if brief else STEPS.names)}
