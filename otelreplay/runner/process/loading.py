"""Finds out whether otelreplay loaded in a replay's processes. They leave marks in the plan's folder."""

from pathlib import Path

from otelreplay.conventions.providers.transport.endpoints import PATH_PATTERN
from otelreplay.intercept.connections import bare_call
from otelreplay.model.call import Miss
from otelreplay.playback.plan import Plan
from otelreplay.store.calls import add_calls
from otelreplay.store.root import Run

NOT_LOADED = (
    "otelreplay did not load in the command, so nothing was replayed and its calls were not held back; "
    "install otelreplay in the Python that it runs, keep the environment's variables, and leave out -S"
)


def prepare(plan: Plan, folder: str) -> None:
    """Tells `bootstrap/_otelreplay_unloaded.py` which requests it must not let out."""
    if not plan.policy.may_go_live("llm", ""):
        Path(folder, "model-requests").write_text(f"{PATH_PATTERN}|/v1/(?:responses|messages)$")


def mark_loaded(folder: str) -> None:
    Path(folder, "loaded").touch()


def has_loaded(folder: str) -> bool:
    return Path(folder, "loaded").exists()


def note_ended_process(folder: str, run: Run) -> None:
    """Adds a miss to the run if a Python that lacks otelreplay was ended at a model call."""
    if (mark := Path(folder, "unloaded")).exists():
        problem = f"otelreplay is not installed in {mark.read_text('utf-8')}, so its model call was refused"
        add_calls(run, [bare_call("", Miss(problem, fix="install otelreplay there"))])
        mark.unlink()
