"""Infers a step for a tool with no span, from the answer that calls it and the request with its result."""

from collections.abc import Collection, Iterator
from typing import Any

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import digest, to_text
from otelreplay.conventions.messages import calls
from otelreplay.model.step import Step

INFERRED = "inferred"  # the `dialect` of an inferred step
# Frameworks give these results to a call that only carries structured output and runs no tool.
_ACKNOWLEDGED = ("Returning structured response", "Final result processed")
_INVALID_OUTPUT = "Validation Error found"  # how Instructor begins its request for another attempt

_RequestedCall = tuple[
    Step, int, dict[str, Any]
]  # a model step, the index of one of its tool calls, and that call


def with_inferred_tools(steps: list[Step], shown: Collection[str]) -> list[Step]:
    """Adds the inferred steps. The tools in `shown` are traced, so a call to one with no span did not run."""
    after: dict[str | None, list[Step]] = {}
    for asked, result, reader in _answered_calls(steps, shown):
        after.setdefault(asked[0].key, []).append(_tool(*asked, result, reader))
    if not after:
        return steps
    return [each for step in steps for each in (step, *after.get(step.key, ()))]


def tool_results(steps: list[Step]) -> Iterator[tuple[Step, int]]:
    """Yields a step for each tool whose result a model was given, and the time at which it was given."""
    for (requester, at, call), result, reader in _answered_calls(steps, ()):
        offered = {tool.get("name") for tool in requester.tools if isinstance(tool, dict)}
        said = to_text(result)
        # The model made the tool up and was told so, or its structured output was sent back as invalid.
        is_unknown = bool(offered) and call["name"] not in offered and call["name"] in said
        if not is_unknown and not said.startswith(_INVALID_OUTPUT):
            yield _tool(requester, at, call, result, reader), reader.start_ns


def _answered_calls(steps: list[Step], shown: Collection[str]) -> Iterator[tuple[_RequestedCall, Any, Step]]:
    """Yields each tool call with its result, and the model step that was given the result."""
    waiting: list[_RequestedCall] = []
    # A span may name a tool differently from the model, for example with its server's name as a prefix.
    renamed = {step.call_id for step in steps if step.kind == "tool" and not step.requested_by} - {None}
    for step in steps:
        if step.kind != "llm":
            continue
        for part in _latest_results(step.input) if waiting else ():
            if (at := _matching_call(waiting, part, step)) is not None:
                asked = waiting.pop(at)
                if not str(part["response"])[:40].startswith(_ACKNOWLEDGED):
                    yield asked, part["response"], step
        if is_messages(step.output):
            own = [
                (step, at, call)
                for at, call in enumerate(calls(step.output))
                if call["name"] not in shown and call["id"] not in renamed
            ]
            waiting = [*waiting[-200:], *own]


def _latest_results(messages: Any) -> list[dict[str, Any]]:
    """Returns the tool results that follow the assistant's last message."""
    found: list[dict[str, Any]] = []
    listed: list[Any] = messages if type(messages) is list else []
    for message in reversed(listed):
        if not is_messages([message]) or (message["role"] == "assistant" and (found or calls([message]))):
            break
        found += [part for part in message["parts"] if part["type"] == "tool_call_response"]
    return found[::-1]


def _matching_call(waiting: list[_RequestedCall], result: dict[str, Any], reader: Step) -> int | None:
    """Finds the call that a result answers.

    Gemini's calls may have no id; their results then come in order.
    """
    same = [
        at
        for at, (step, _, call) in enumerate(waiting)
        if call["id"] == result["id"] and step.start_ns <= reader.start_ns
    ]
    return next((at for at in same if waiting[at][0] is waiting[same[-1]][0]), None)


def _tool(requester: Step, at: int, call: dict[str, Any], result: Any, reader: Step) -> Step:
    start = requester.until_ns
    return Step(
        trace_id=requester.trace_id,
        span_id=digest([requester.key, at]).hex()[:16],
        parent_span_id=requester.parent_span_id,
        kind="tool",
        name=call["name"],
        start_ns=start,
        end_ns=max(start, min(reader.start_ns, start + 1000)),
        owner=requester.owner,
        input=call["arguments"],
        output=result,
        call_id=call["id"],
        requested_by=requester.key,
        batch=requester.key,
        dialect=INFERRED,
    )
