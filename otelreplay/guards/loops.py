"""Detects loops. A call counts as a repeat only if both its request and its answer are the same."""

import os
from collections import deque
from typing import Any, NamedTuple

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import digest, to_text
from otelreplay.guards.stop import Stop
from otelreplay.model.call import Call
from otelreplay.model.globs import matches
from otelreplay.model.step import Step
from otelreplay.settings import Limits

_OPAQUE = '"$type":"opaque"'  # Two different objects of one class have the same opaque encoding.


class Seen(NamedTuple):
    name: str
    asked: bytes
    answered: bytes


class History:
    """The latest calls of one kind that one agent or task has made."""

    def __init__(self, limits: Limits) -> None:
        self._limits = limits
        self._seen: deque[Seen] = deque(maxlen=max(limits.max_repeats, 3 * limits.max_cycles))

    def add(self, seen: Seen) -> None:
        self._seen.append(seen)

    def loop(self, asked: bytes) -> Stop | None:
        """Refuses only a call that would start the loop again, so the agent can still leave it by itself."""
        repeats, cycles = self._limits.max_repeats, self._limits.max_cycles
        for period, rounds in ((1, repeats), (2, cycles), (3, cycles)):
            if not rounds or len(self._seen) < period * rounds:
                continue
            last = list(self._seen)[-period * rounds :]
            one = last[:period]
            if one[0].asked != asked or last != one * rounds or (period > 1 and len(set(one)) == 1):
                continue
            fix = "if that is intended, name it in may_repeat"
            if period == 1:
                problem = f"{one[0].name} was called {rounds} times in a row with the same input and answer"
                return Stop("repeats", f"{problem} (max_repeats)", fix)
            cycle = " -> ".join(seen.name for seen in one)
            problem = f"{cycle} went round {rounds} times with the same inputs and answers"
            return Stop("cycles", f"{problem} (max_cycles)", fix)
        return None


def may_repeat(step: Step, limits: Limits) -> bool:
    """A call may repeat if `may_repeat` names it, or if it is a model call that requests only such tools."""

    def is_named(name: str) -> bool:
        return any(matches(name, glob) for glob in limits.may_repeat)

    tools = [str(part.get("name")) for part in _parts(step.output) if part.get("type") == "tool_call"]
    return is_named(step.name) or (step.kind == "llm" and bool(tools) and all(map(is_named, tools)))


def asked(step: Step) -> bytes:
    """Hashes a request.

    A conversation grows with every turn, so only its opening and the messages from the model's last reply
    onwards are hashed.
    """
    if step.kind != "llm" or not is_messages(step.input):
        return digest([step.name, step.input])
    roles = [message["role"] for message in step.input]
    start = max((at for at, role in enumerate(roles) if role == "assistant"), default=0)
    opening = step.input[: roles.index("assistant")] if start else []
    return digest([step.name, step.parameters, _parts(opening), _parts(step.input[start:])])


def answered(step: Step, call: Call) -> bytes:
    if step.kind != "tool":
        is_known = step.output is not None or step.kind == "embedding"
        return digest(_parts(step.output)) if is_known else os.urandom(16)
    text = to_text(call.answer and (call.answer.error or call.answer.value))
    for handle in filter(None, call.handles[:1]):  # the value may quote the id of its own call
        text = text.replace(handle, "")
    return os.urandom(16) if _OPAQUE in text else digest(text)


def _parts(messages: Any) -> list[dict[str, Any]]:
    """Returns the parts of the messages without ids and signed reasoning, which differ in every answer."""
    return [
        {key: value for key, value in part.items() if key != "id"}
        for message in (messages if is_messages(messages) else ())
        for part in message["parts"]
        if part.get("type") not in ("reasoning", "thinking", "redacted_thinking")
    ]
