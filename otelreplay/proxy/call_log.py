"""Decides each call that reaches the proxy, and keeps it until the command has ended."""

import os
import sys
import time
from dataclasses import dataclass, field

from msgspec.structs import replace

from otelreplay.model.call import Answer, Call, Miss
from otelreplay.playback.answering import Context, answer, replayer_for
from otelreplay.playback.holds import refusal
from otelreplay.playback.plan import Plan
from otelreplay.playback.replayer import Live
from otelreplay.playback.steps import offered_tools
from otelreplay.playback.tool_runs import ToolRun
from otelreplay.proxy.holds import DeclaredTools, with_every_asked_tool


@dataclass(frozen=True, slots=True)
class Place:
    """Where in the program a call was made, as far as its request's headers say."""

    case: str | None = None
    trial: str | None = None
    tool_call: str | None = None  # the id of the call in whose body it was made
    span: str | None = None  # the key of the span that `traceparent` names


@dataclass(eq=False, slots=True)
class Entry:
    call: Call
    place: Place
    attributes: dict[str, str] = field(default_factory=dict)  # for the call's span
    is_mcp: bool = False
    is_step: bool = True  # false for an MCP server's handshake and lists


class CallLog:
    """Any thread may use it. Without a plan, every call goes live."""

    def __init__(self, plan: Plan | None = None, folder: str = "") -> None:
        self.plan, self.tools = plan, DeclaredTools()
        self.entries: list[Entry] = []
        self.losses: set[str] = set()
        self._replayer = replayer_for(with_every_asked_tool(plan), folder, self.tools) if plan else None
        self._durations = (
            {r.call.id: r.call.end_ns - r.call.start_ns for r in plan.recordings} if plan else {}
        )
        self._has_missed = False

    def begin(self, call: Call, place: Place) -> Entry:
        call.id, call.start_ns, call.parent = os.urandom(8).hex(), time.time_ns(), place.tool_call
        self.entries.append(entry := Entry(call, place))
        return entry

    def decide(self, entry: Entry, asker: Entry | None = None) -> Answer | Miss | Live:
        """`asker` is the model call that asked for a tool. The tool follows the same recorded trial."""
        call, place = entry.call, entry.place
        if self.plan is None or self._replayer is None:
            return Live()
        leader = asker or entry
        trial = place.trial or leader.place.trial or (leader.place.span or leader.call.id)[:32]
        result = answer(call, Context(self._replayer, trial, place.case))
        if isinstance(result, Live):  # a live model may ask for a tool that no recording shows
            offered = [ToolRun(name, "result") for name in offered_tools(call)]
            if miss := refusal(offered, self.plan.policy, self.tools):
                result = replace(miss, details=("the call would go to a live model that is offered it",))
        if isinstance(result, Miss):
            self.refuse(entry, result)
        return result

    def refuse(self, entry: Entry, miss: Miss) -> None:
        """Ends a call as a miss. The first is printed at once, since the program may swallow its error."""
        entry.call.set_miss(miss)
        entry.call.origin = "replayed"
        self.finish(entry, error_answer("TrajectoryDivergenceError", miss.text()))
        if not self._has_missed and self.plan and not self.plan.overrides:
            self._has_missed = True
            shown = "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in miss.text())
            print(f"otelreplay: {shown}", file=sys.stderr, flush=True)

    def finish(self, entry: Entry, given: Answer, end_ns: int | None = None) -> None:
        entry.call.answer, entry.call.end_ns = given, max(end_ns or time.time_ns(), entry.call.start_ns + 1)
        if self._replayer:
            self._replayer.observe(entry.call)

    def recorded_seconds(self, entry: Entry) -> float:
        """Returns how long the recorded call that answered this one took."""
        return self._durations.get(entry.call.source or "", 0) / 1e9


def error_answer(kind: str, message: str) -> Answer:
    """Builds an error in the form of `content.typed`, so that a replay in Python can raise it too."""
    return Answer(error={"$type": "error", "value": message, "classes": [f"builtins:{kind}"]})


def error_of(given: Answer) -> tuple[str, str]:
    """Returns the kind and the message of an answer's error."""
    error = given.error or {}
    return error["classes"][0].rpartition(":")[2], error["value"]
