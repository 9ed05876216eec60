"""Lists the tool calls that a step represents, whether it ran them or only asked for them."""

from collections.abc import Iterable
from typing import Any

from otelreplay.content.canonical import CanonicalStep, is_messages
from otelreplay.conventions import hosted_tools
from otelreplay.conventions.assembly.inferred_tools import INFERRED

Action = tuple[str, Any]  # a tool's name, and its arguments


def has_only_requests(views: Iterable[CanonicalStep]) -> bool:
    """Whether no tool has a span, so that the model's requests are the only record of tool calls."""
    return not any(view.step.kind == "tool" and view.step.dialect != INFERRED for view in views)


def calls_of(view: CanonicalStep | None, by_requests: bool) -> list[Action]:
    """Returns a step's tool calls. With `by_requests`, the calls that a model asked for count too."""
    if view is None:
        return []
    if view.step.kind == "tool":
        # It already counts as a request of its model step.
        is_counted = by_requests and view.step.dialect == INFERRED
        return [] if is_counted else [(view.step.name, view.facets.get("input"))]
    asked = asked_calls(view) if by_requests or is_remote(view) else []
    return [(call["name"], call["arguments"]) for call in asked] + hosted_calls(view)


def is_remote(view: CanonicalStep) -> bool:
    """Whether the step is an agent with no child steps, whose answer is the only record of its calls."""
    return view.step.kind == "agent" and not view.children


def asked_calls(view: CanonicalStep | None) -> list[dict[str, Any]]:
    """Returns the tool calls that a model step's answer asks for."""
    return [call for answer in _answers(view) for call in answer.get("calls", ())]


def hosted_calls(view: CanonicalStep) -> list[Action]:
    """Returns the tool calls that the provider ran on its own servers while it answered."""
    contents = (answer.get("content") for answer in _answers(view))
    parts = (part for content in contents for part in (content if type(content) is list else [content]))
    return [
        (str(part.get("name")), part.get("arguments"))
        for part in parts
        if type(part) is dict and part.get("type") == hosted_tools.CALL
    ]


def _answers(view: CanonicalStep | None) -> list[dict[str, Any]]:
    if view is None or not (view.step.kind == "llm" or (is_remote(view) and is_messages(view.step.output))):
        return []
    output = view.facets.get("output")
    return [
        answer for answer in (output if isinstance(output, list) else [output]) if isinstance(answer, dict)
    ]
