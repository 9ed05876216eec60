"""Gives a step to a tool that has no span: an answer asks for it, and a later request holds its result."""

from collections.abc import Collection
from typing import Any

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import digest
from otelreplay.conventions.messages import calls
from otelreplay.model.step import Step

INFERRED = "inferred"  # as such a step's dialect
# What frameworks answer to a call that only carries structured output, and runs nothing.
_ACKNOWLEDGED = ("Returning structured response", "Final result processed")

_Asked = tuple[Step, int, dict[str, Any]]  # a model step, and one of its calls with its place


def with_inferred_tools(steps: list[Step], shown: Collection[str]) -> list[Step]:
    """The tools in `shown` do have spans, so a call to one that has none did not run."""
    waiting: list[_Asked] = []
    after: dict[str, list[Step]] = {}
    # A span may spell a tool's name otherwise than the model does, as with its server's name in front.
    renamed = {step.call_id for step in steps if step.kind == "tool" and not step.requested_by} - {None}
    for step in steps:
        if step.kind != "llm":
            continue
        for part in _latest_results(step.input) if waiting else ():
            if (at := _asker(waiting, part, step)) is not None:
                asked = waiting.pop(at)
                if not str(part["response"])[:40].startswith(_ACKNOWLEDGED):
                    after.setdefault(asked[0].key, []).append(_tool(*asked, part["response"], step))
        if is_messages(step.output):
            own = [
                (step, at, call)
                for at, call in enumerate(calls(step.output))
                if call["name"] not in shown and call["id"] not in renamed
            ]
            waiting = [*waiting[-200:], *own]
    if not after:
        return steps
    return [each for step in steps for each in (step, *after.get(step.key, ()))]


def _latest_results(messages: Any) -> list[dict[str, Any]]:
    """Those since the assistant last spoke."""
    found: list[dict[str, Any]] = []
    listed: list[Any] = messages if type(messages) is list else []
    for message in reversed(listed):
        if not is_messages([message]) or (message["role"] == "assistant" and (found or calls([message]))):
            break
        found += [part for part in message["parts"] if part["type"] == "tool_call_response"]
    return found[::-1]


def _asker(waiting: list[_Asked], result: dict[str, Any], reader: Step) -> int | None:
    """Gemini may give a call no id; its results then come in the order of the calls."""
    same = [
        at
        for at, (step, _, call) in enumerate(waiting)
        if call["id"] == result["id"] and step.start_ns <= reader.start_ns
    ]
    return next((at for at in same if waiting[at][0] is waiting[same[-1]][0]), None)


def _tool(asker: Step, at: int, call: dict[str, Any], result: Any, reader: Step) -> Step:
    start = asker.until_ns
    return Step(
        trace_id=asker.trace_id,
        span_id=digest([asker.key, at]).hex()[:16],
        parent_span_id=asker.parent_span_id,
        kind="tool",
        name=call["name"],
        start_ns=start,
        end_ns=max(start, min(reader.start_ns, start + 1000)),
        owner=asker.owner,
        input=call["arguments"],
        output=result,
        call_id=call["id"],
        requested_by=asker.key,
        batch=asker.key,
        dialect=INFERRED,
    )
