"""Finds the root causes that, as far as two trials can show, may be chance."""

from collections.abc import Iterator
from typing import Any

from otelreplay.comparison.actions import asked_calls, hosted_calls
from otelreplay.comparison.alignment.pairs import Pair
from otelreplay.comparison.diff.deltas import leaves
from otelreplay.comparison.diff.reordering import is_reordering
from otelreplay.content.canonical import CanonicalStep
from otelreplay.conventions import hosted_tools


def variations_among(roots: list[Pair], causes: dict[Pair, list[Pair]]) -> set[Pair]:
    """`causes` holds the root causes behind each divergence."""
    answers, reorderings, echoes = set(), set(), set()
    for pair in roots:
        old, new = pair.sides
        if not (old and new) or pair.change != "output" or pair.unknown or new.step.origin != "live":
            continue  # The requests may differ, or the answer came from a recording, which cannot vary.
        if new.step.kind == "llm" and not _hosted_tool_changed(old, new):
            answers.add(pair)
        elif new.step.kind == "tool" and _echoes_spelling(pair, old, new):
            echoes.add(pair)
        elif new.step.kind == "tool" and is_reordered(pair):
            reorderings.add(pair)
    rewordings = {pair for pair in answers if not _is_other_action(pair)}
    harmless = reorderings | rewordings | echoes
    for pair, behind in causes.items():
        if _is_other_action(pair) and harmless.issuperset(behind):
            reorderings.difference_update(behind)  # Nothing but the order explains this action.
    return answers | reorderings | echoes


def is_reordered(pair: Pair) -> bool:
    """Whether a step's output holds the same items as before, in another order."""
    old, new = pair.sides
    if not (old and new) or old.response == new.response or pair.changed("error"):
        return False
    return is_reordering(old.facets.get("output"), new.facets.get("output"))


def _is_other_action(pair: Pair) -> bool:
    if pair.view.step.kind == "tool":
        return pair.only_side is not None or pair.reordered or bool(pair.changed("input"))
    return bool(pair.only_side is not None or pair.changed("output")) and (
        asked_calls(pair.sides[0]) != asked_calls(pair.sides[1])
    )


def _echoes_spelling(pair: Pair, old: CanonicalStep, new: CanonicalStep) -> bool:
    """Whether the model wrote an argument as 10.0 once and as 10 once, and the tool only repeats that."""
    if not (old.requester and new.requester):
        return False
    before, after = (dict(_numbers(view.step.input)) for view in (old, new))
    spellings = [(was, after[key]) for key, was in before.items() if after.get(key, was) != was]
    return all(
        isinstance(delta.old, str) and any(delta.old.replace(*change) == delta.new for change in spellings)
        for delta in pair.deltas
    )


def _numbers(arguments: Any) -> Iterator[tuple[tuple[str, float], str]]:
    for key, value in leaves(arguments, ""):
        if type(value) in (int, float):
            yield (key, value), str(value)


def _hosted_tool_changed(old: CanonicalStep, new: CanonicalStep) -> bool:
    """Whether a tool that the provider runs gave another result for the same call."""
    calls = hosted_calls(old)
    return bool(calls) and calls == hosted_calls(new) and _hosted_results(old) != _hosted_results(new)


def _hosted_results(view: CanonicalStep) -> list[Any]:
    output = view.facets.get("output")
    answers = [it for it in (output if isinstance(output, list) else [output]) if isinstance(it, dict)]
    contents = (answer.get("content") for answer in answers)
    parts = (part for content in contents for part in (content if isinstance(content, list) else [content]))
    return [part for part in parts if isinstance(part, dict) and part.get("type") == hosted_tools.RESPONSE]
