"""Finds the step that a user means, by its name or the start of its id."""

from collections.abc import Sequence

from otelreplay.branches.branch_records import Point
from otelreplay.content.values import valid_text
from otelreplay.model.errors import OtelreplayError, suggestion
from otelreplay.model.globs import matches
from otelreplay.model.step import Step, Trial
from otelreplay.runner.sources import Source
from otelreplay.store.root import StoreRoot

_MOST_IDS = 5


def chosen_trials(trials: Sequence[Trial], glob: str | None, source: str) -> list[Trial]:
    """Returns the trials whose case matches the glob, in start order. Finding none is an error."""
    if not trials:
        fix = "run `otelreplay doctor` to check the recording setup"
        raise OtelreplayError(f"'{source}' has no steps", fix=fix)
    if not (chosen := [trial for trial in trials if matches(trial.info.case_name, glob)]):
        hint = suggestion(glob or "", {trial.info.case_name for trial in trials})
        fix = hint or f"`otelreplay show {source}` lists them"
        raise OtelreplayError(f"no case in '{source}' matches '{glob}'", fix=fix)
    return sorted(chosen, key=lambda trial: trial.info.start_ns)


def find_call(trials: Sequence[Trial], given: str, source: str) -> tuple[Step, Trial]:
    """Finds a model, tool or retrieval step. A container step is refused, because it covers many calls."""
    steps = [(step, trial) for trial in trials for step in trial.steps]
    calls = [it for it in steps if not it[0].is_container]
    found = [it for it in calls if it[0].name == given]
    found = found or [it for it in steps if given and it[0].span_id.startswith(given.lower())]
    found = found or [it for it in steps if it[0].name == given][:1]
    listing = f"`otelreplay show {source}` gives the ids"
    if not found:
        fix = suggestion(given, {step.name for step, _ in calls}) or listing
        raise OtelreplayError(f"no step '{given}' in '{source}'", fix=fix)
    if len(found) > 1:
        ids = ", ".join(step.span_id[:8] for step, _ in found[:_MOST_IDS])
        if len(found) > _MOST_IDS:
            ids += ", ..."
        raise OtelreplayError(
            f"'{given}' could be {len(found)} steps in '{source}' ({ids})", fix="give one's id"
        )
    if found[0][0].is_container:
        raise OtelreplayError(
            f"'{given}' only holds other steps", fix=f"name a model or tool call: {listing}"
        )
    return found[0]


def point_at(step: Step, trial: Trial, source: str, is_run: bool) -> Point:
    alike = [other.key for other in trial.steps if (other.kind, other.name) == (step.kind, step.name)]
    return Point(
        source=valid_text(source),
        is_run=is_run,
        case_name=trial.info.case_name,
        trace_id=step.trace_id,
        span_id=step.span_id,
        kind=step.kind,
        name=step.name,
        trial=trial.info.id,
        call=(alike.index(step.key) + 1, len(alike)),
    )


def is_run(source: Source, store_root: StoreRoot) -> bool:
    return source.run.store_root == store_root
