"""Reads a call as a step, and the tools that a model call offers and asks for."""

from typing import Any

from otelreplay.content import typed
from otelreplay.conventions.messages import calls, definitions
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.registry import format_of
from otelreplay.conventions.providers.wire_answers import read_answer
from otelreplay.model.call import Call
from otelreplay.model.step import Step


def step_of(call: Call) -> Step:
    """The step has the call's input and no output."""
    if call.kind != "tool":
        return wire.asked(call.name, call.request)
    return Step(
        trace_id="", span_id="", kind="tool", name=call.name, start_ns=0, end_ns=0, input=call.request
    )


def offered_tools(call: Call) -> dict[str, set[str]]:
    """Returns the names of the tools that a model call offers, each with the names of its parameters."""
    if call.kind != "llm" or not isinstance(call.request, dict):
        return {}
    found = {}
    for tool in definitions(format_of(call.name).tools(call.request)):
        if isinstance(tool, dict) and isinstance(tool.get("name"), str):
            schema = tool.get("parameters")
            properties = schema.get("properties") if isinstance(schema, dict) else None
            found[tool["name"]] = set(properties) if isinstance(properties, dict) else set()
    return found


def asked_tools(call: Call) -> list[dict[str, Any]]:
    """Returns the `name` and `arguments` of each tool call in a model's answer, if that can be read."""
    if (answer := call.answer) is None:
        return []
    try:
        if answer.status is None:  # a LangChain model
            listed = _under("tool_calls", typed.untyped(answer.chunks or answer.value))
            return [{"name": each["name"], "arguments": each["args"]} for each in listed]
        read_answer(step := step_of(call), call.name, answer.body, answer.events)
        return calls(step.output or [])
    except (AttributeError, TypeError, KeyError, ValueError):
        return []


def _under(key: str, value: Any) -> list[Any]:
    if isinstance(value, dict) and isinstance(value.get(key), list):
        return list(value[key])
    items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    return [found for item in items for found in _under(key, item)]
