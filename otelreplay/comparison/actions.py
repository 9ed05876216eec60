"""The tool calls that a step stands for."""

from collections.abc import Iterable
from typing import Any

from otelreplay.content.canonical import CanonicalStep, is_messages
from otelreplay.conventions import hosted_tools
from otelreplay.conventions.assembly.inferred_tools import INFERRED

Action = tuple[str, Any]  # a tool's name, and its arguments


def has_only_requests(views: Iterable[CanonicalStep]) -> bool:
    """With only the model instrumented, what it asks for is all that is known of the tools."""
    return not any(view.step.kind == "tool" and view.step.dialect != INFERRED for view in views)


def calls_of(view: CanonicalStep | None, by_requests: bool) -> list[Action]:
    if view is None:
        return []
    if view.step.kind == "tool":
        is_counted = by_requests and view.step.dialect == INFERRED  # as its model step's request
        return [] if is_counted else [(view.step.name, view.facets.get("input"))]
    asked = asked_calls(view) if by_requests or is_remote(view) else []
    return [(call["name"], call["arguments"]) for call in asked] + hosted_calls(view)


def is_remote(view: CanonicalStep) -> bool:
    """An agent with no step beneath it, so that its answer is all that tells of its calls."""
    return view.step.kind == "agent" and not view.children


def asked_calls(view: CanonicalStep | None) -> list[dict[str, Any]]:
    """The tool calls in a model step's answer."""
    return [call for answer in _answers(view) for call in answer.get("calls", ())]


def hosted_calls(view: CanonicalStep) -> list[Action]:
    """The calls that the provider ran while it answered."""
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
