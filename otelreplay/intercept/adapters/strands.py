"""Intercepts the tools of Strands Agents, inside the framework's own span."""

import functools
import inspect
import sys
from collections.abc import AsyncIterator
from contextlib import aclosing
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import to_text
from otelreplay.conventions.writing import MCP_ERROR
from otelreplay.intercept.exchange import Exchange, answered, is_wanted, returned
from otelreplay.intercept.frameworks import functions
from otelreplay.intercept.frameworks.framework import Framework
from otelreplay.intercept.frameworks.patching import patch_subclasses

_END = object()


class _Outcome(functions.ValuesWithChanges):
    """Converts the event that ends a tool's stream: its result, or the interrupts that it raised."""

    def __init__(self, tool: Any, use: Any, invocation: Any) -> None:
        self._events, self._use = sys.modules["strands.types._events"], use
        # Only a tool that is given the state can change it. The others may run beside such a tool.
        self._invocation = invocation if _is_given_state(tool) else {}
        self._before = {name: functions.snapshot(state) for name, state in self._states().items()}

    def _states(self) -> dict[str, Any]:
        state = getattr(self._invocation.get("agent"), "state", None)
        return {"agent": state.get() if state else {}, "request": self._invocation.get("request_state", {})}

    def changes(self) -> Any:
        found = {
            name: functions.changes_since(self._before[name], now) for name, now in self._states().items()
        }
        return {name: changes for name, changes in found.items() if changes}

    def repeat(self, changes: Any) -> None:
        for key, value in changes.get("agent", {}).get("set", {}).items():
            self._invocation["agent"].state.set(key, value)
        for key in changes.get("agent", {}).get("removed", ()):
            self._invocation["agent"].state.delete(key)
        if "request" in changes:
            state = self._invocation.setdefault("request_state", {})
            functions.ValuesWithState(state).repeat(changes["request"])

    def stored(self, value: Any) -> Any:
        if isinstance(value, self._events.ToolInterruptEvent):
            return super().stored({"interrupts": value.interrupts})
        result = {key: item for key, item in value.tool_result.items() if key != "toolUseId"}
        return super().stored(result | ({"exception": value.exception} if value.exception else {}))

    def given(self, value: Any) -> Any:
        value = super().given(value)
        if isinstance(value, dict) and value.keys() == {"interrupts"}:
            return self._events.ToolInterruptEvent(self._use, value["interrupts"])
        if not (isinstance(value, dict) and {"status", "content"} <= value.keys()):  # it is from a trace
            value = {"status": "success", "content": [{"text": to_text(value)}]}
        exception = value.pop("exception", None)
        return self._events.ToolResultEvent(
            {"toolUseId": self._use.get("toolUseId")} | value, exception=exception
        )

    def shown(self, value: Any) -> Any:
        content = getattr(value, "tool_result", {}).get("content", [])
        is_text = len(content) == 1 and content[0].keys() == {"text"}
        return content[0]["text"] if is_text else typed.as_json(content)

    def failure(self, value: Any) -> str | None:
        return MCP_ERROR if getattr(value, "tool_result", {}).get("status") == "error" else None


def _is_given_state(tool: Any) -> bool:
    if (metadata := getattr(tool, "_metadata", None)) is None:
        return True
    return bool(getattr(metadata, "_context_param", True)) or "agent" in metadata.signature.parameters


def _only_steers(tool: Any) -> bool:
    """These tools run a local agent, hand over to one, or carry structured output."""
    home = type(tool).__module__
    if home == "strands.agent._agent_as_tool":
        return type(tool.agent).__module__ == "strands.agent.agent"
    if home == "strands.tools.structured_output._structured_output_tool":
        return True
    return functions.is_from(getattr(tool, "_tool_func", None), "strands.multiagent.swarm")


def _wrapped(usual: Any, name: str) -> Any:
    @functools.wraps(usual)
    async def stream(tool: Any, tool_use: Any, invocation_state: Any, **kwargs: Any) -> AsyncIterator[Any]:
        source = usual(tool, tool_use, invocation_state, **kwargs)  # a generator, so nothing has run yet
        if is_wanted(tool):
            outcome = _Outcome(tool, tool_use, invocation_state)
            given, call_id = tool_use.get("input", {}), tool_use.get("toolUseId")
            exchange = functions.begin(tool.tool_name, given, tool, call_id, only_steers=_only_steers(tool))
            source = _events(exchange, source, outcome)
        async with aclosing(source):
            async for event in source:
                yield event

    @functools.wraps(usual)
    async def lazily(tool: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async for event in usual(tool, *args, **kwargs):
            yield event

    return stream if inspect.isasyncgenfunction(usual) else _wrapped(lazily, name)


async def _events(exchange: Exchange, source: Any, outcome: _Outcome) -> AsyncIterator[Any]:
    """Only the last event reaches the model, so only that one is recorded."""
    if (answer := exchange.ask()) is not None:
        yield answered(exchange, answer, outcome)
        return
    events, last = sys.modules["strands.types._events"], None
    try:
        while True:
            with exchange.running():
                event = await anext(source, _END)
            if isinstance(event, events.ToolResultEvent | events.ToolInterruptEvent):
                yield returned(exchange, event, outcome)
                return
            if event is _END:
                break
            yield (last := event)
        if isinstance(last, dict):  # a tool's own class may end with a plain result
            returned(exchange, events.ToolResultEvent(last), outcome)
    finally:
        exchange.finish(None)
        await source.aclose()


def patch_tools(module: Any) -> None:
    patch_subclasses(module.AgentTool, ("stream",), _wrapped)


PATCHES = {"strands.types.tools": patch_tools}
FRAMEWORK = Framework("Strands", "strands", ("strands.types.tools",))
