"""Links each tool step to the model step that requested it."""

from collections import defaultdict
from typing import Any

from otelreplay.conventions.attributes import content
from otelreplay.conventions.dialects.registry import dialect_of
from otelreplay.conventions.messages import calls
from otelreplay.model.step import Step

_RECENT = 200  # how many open requests for one tool are searched when there is no call id


def link_tool_calls(steps: list[Step]) -> None:
    waiting: dict[str, list[tuple[Step, dict[str, Any]]]] = defaultdict(list)
    last_asked: dict[str | None, Step] = {}
    for step in steps:
        if step.kind == "llm":
            last_asked[step.parent_key] = step
            for call in calls(step.output or []):
                waiting[call["name"]].append((step, call))
        elif step.kind == "tool":
            requests = waiting[step.name]
            if (at := _find(step, requests, last_asked.get(step.parent_key))) is not None:
                asker, call = requests.pop(at)
                step.requested_by = step.batch = asker.key
                step.call_id = step.call_id or call["id"]
                _restore_arguments(step, call["arguments"])
    if any(step.kind == "tool" and step.output is None and step.input is not None for step in steps):
        _restore_empty_results(steps)


def _find(tool: Step, requests: list[tuple[Step, dict[str, Any]]], last_asked: Step | None) -> int | None:
    """Finds a tool's request by call id, then by arguments, then among the latest model step's open
    requests.
    """
    recent = range(len(requests) - 1, max(-1, len(requests) - 1 - _RECENT), -1)
    if tool.call_id:
        same = [at for at in range(len(requests)) if requests[at][1]["id"] == tool.call_id]
        if same:
            return max(same, key=lambda at: (requests[at][1]["arguments"] == tool.input, at))
    free = [at for at in recent if not (tool.call_id and requests[at][1]["id"])]
    for at in free:
        if (
            requests[at][1]["arguments"] == tool.input
            or _sole_value(requests[at][1]["arguments"]) == tool.input
        ):
            return at
    return next((at for at in reversed(free) if last_asked is None or last_asked is requests[at][0]), None)


def _sole_value(arguments: Any) -> Any:
    return content(*arguments.values()) if isinstance(arguments, dict) and len(arguments) == 1 else arguments


def _restore_arguments(tool: Step, asked: Any) -> None:
    """Some producers write `{"city": "Paris"}` as `Paris`, and some leave `{}` out."""
    if tool.input is not None and dialect_of(tool).has_bare_arguments and _sole_value(asked) == tool.input:
        tool.input = asked
    elif tool.input in (None, "") and asked == {} and (tool.output is not None or tool.error):
        tool.input = {}
        tool.gaps.pop("input", None)


def _restore_empty_results(steps: list[Step]) -> None:
    """Some producers leave an empty result out; the next prompt shows that it was empty."""
    empty = {
        part["id"]: part["response"]
        for step in steps
        if step.kind == "llm"
        for message in step.input or ()
        for part in message["parts"]
        if part["type"] == "tool_call_response"
        and part["id"]
        and part["response"] in ("", "null", "None", [], {})
    }
    for step in steps:
        if step.kind == "tool" and step.output is None and step.end_ns is not None and step.call_id in empty:
            step.output = empty[step.call_id]
            step.gaps.pop("output", None)
