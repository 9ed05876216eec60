"""Says how a candidate trial departs from the baseline's trials.

A profile holds only hashes, and leaves some fields out. So each statement is read from the trials again,
and names the step, the field and the value.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from otelreplay.comparison.actions import calls_of, has_only_requests
from otelreplay.comparison.statistics.profiles import EXTRAS, SHAPE, Trait, fields_of
from otelreplay.content.canonical import CanonicalStep, TrialView
from otelreplay.content.masking.masks import unmasked
from otelreplay.content.values import digest, to_json

_LONGEST_VALUE = 60
_Held = dict[bytes, tuple[Any, str]]  # each value by its hash, with the span id of a step that has it


@dataclass
class Departure:
    reason: str
    baseline: int  # the index of a baseline trial that shows the difference
    candidate: int
    trait: Trait
    span_id: str | None = None  # the step that has the value, on either side


def departure(traits: list[Trait], olds: list[TrialView], news: list[TrialView]) -> Departure | None:
    """Returns the plainest difference in the traits: a count, else a new value, else a missing value."""
    counts = [trait for trait in traits if trait.measure in ("calls", "errors")]
    values = [t for t in traits if t.measure not in ("calls", "errors", "order") and t.part != EXTRAS]
    # A tool's action says more than a model's words, and one field says more than a whole value.
    counts.sort(key=lambda trait: trait.kind != "tool")
    values.sort(key=lambda t: (t.kind != "tool", t.measure == "answer", t.part in ("", SHAPE)))
    for find, own in ((_other_count, counts), (_new_value, values), (_missing_value, values)):
        for trait in own:
            if found := next(find(trait, olds, news), None):
                return found
    return None


def _other_count(trait: Trait, olds: list[TrialView], news: list[TrialView]) -> Iterator[Departure]:
    usual = [_count(trial, trait) for trial in olds]
    verb = "is called" if trait.measure == "calls" else "fails or is cut short"
    for at, trial in enumerate(news):
        if (count := _count(trial, trait)) not in usual and len(set(usual)) == 1:
            reason = (
                f"{trait.kind} {trait.name} {verb} {_times(count)} in a candidate trial, "
                f"and {_times(usual[0])} in every baseline trial"
            )
            yield Departure(reason, 0, at, trait)


def _new_value(trait: Trait, olds: list[TrialView], news: list[TrialView]) -> Iterator[Departure]:
    usual = [_held(trial, trait) for trial in olds]
    first = next((at for at, held in enumerate(usual) if held), 0)
    for at, trial in enumerate(news):
        for key, (value, span_id) in _held(trial, trait).items():
            if not any(key in held for held in usual):
                reason = f"{_has(trait, value)} in a candidate trial, and in no baseline trial"
                yield Departure(reason, first, at, trait, span_id)


def _missing_value(trait: Trait, olds: list[TrialView], news: list[TrialView]) -> Iterator[Departure]:
    usual = [_held(trial, trait) for trial in olds]
    first = next((at for at, held in enumerate(usual) if held), 0)
    calls = trait._replace(measure="calls")
    for at, trial in enumerate(news):
        held = _held(trial, trait)
        for key, (value, span_id) in usual[first].items():
            if key in held:
                continue
            having = sum(key in other for other in usual)
            where = "every baseline trial" if having == len(olds) else f"{having} of the baseline's trials"
            reason = f"{_has(trait, value)} in {where}, but not in a candidate trial"
            old, new = _count(olds[first], calls), _count(trial, calls)
            if new < old:
                reason = (
                    f"{trait.kind} {trait.name} is called {_times(new)} in a candidate trial, and "
                    f"{_times(old)} in a baseline trial; a call that is in {where} is missing"
                )
            yield Departure(reason, first, at, trait, span_id)


def _count(trial: TrialView, trait: Trait) -> int:
    if trait.measure == "errors":
        return sum("error" in view.facets or view.step.finish is not None for view in _steps(trial, trait))
    return len(_tool_calls(trial, trait.name) if trait.kind == "tool" else _steps(trial, trait))


def _steps(trial: TrialView, trait: Trait) -> list[CanonicalStep]:
    return [view for view in trial.views if (view.step.kind, view.step.name) == trait[:2]]


def _tool_calls(trial: TrialView, tool: str) -> list[tuple[Any, CanonicalStep]]:
    by_requests = has_only_requests(trial.views)
    calls = ((call, view) for view in trial.views for call in calls_of(view, by_requests))
    return [(arguments, view) for (name, arguments), view in calls if name == tool]


def _held(trial: TrialView, trait: Trait) -> _Held:
    facet, part = _place(trait)
    if (trait.kind, facet) == ("tool", "input"):
        wholes = _tool_calls(trial, trait.name)
    else:
        wholes = [(view.facets[facet], view) for view in _steps(trial, trait) if facet in view.facets]
    held: _Held = {}
    for whole, view in wholes:
        if part == SHAPE:
            values = [path for path, _ in fields_of(whole, "")]
        else:
            values = [leaf for path, leaf in fields_of(whole, "") if path == part] if part else [whole]
        for value in values:
            held.setdefault(digest(value), (value, view.step.span_id))
    return held


def _place(trait: Trait) -> tuple[str, str]:
    """Returns a trait's facet and field. The words of an answer are reported as the whole output."""
    return ("output", "") if trait.measure == "answer" else (trait.measure, trait.part)


def _has(trait: Trait, value: Any) -> str:
    facet, part = _place(trait)
    if part == SHAPE:
        return f"{trait.kind} {trait.name} has the field {facet}{value}"
    text = to_json(unmasked(value))
    cut = text[:_LONGEST_VALUE] + "…" if len(text) > _LONGEST_VALUE else text
    return f"{trait.kind} {trait.name} has {facet}{part} = {cut}"


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count} times"
