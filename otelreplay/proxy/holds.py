"""Knows which tools a replay through the proxy can stop: those that the program or a wrapper has declared."""

import threading
from collections import defaultdict
from collections.abc import Iterable

from msgspec.structs import replace

from otelreplay.conventions.messages import calls
from otelreplay.playback.holds import Holds
from otelreplay.playback.plan import Plan, Recorded
from otelreplay.playback.steps import asked_tools
from otelreplay.playback.tool_runs import ToolRun

HOW_TO_HOLD = "wrap it with otelreplay's ES module or MCP wrapper (docs/proxy.md)"
_GRACE_SECONDS = 1  # a declaration travels on its own connection, so a model call may overtake it


class DeclaredTools(Holds):
    lack = "the program has not wrapped a tool of that name"
    fix = f"a proxy cannot stop a tool inside the program, so {HOW_TO_HOLD}"

    def __init__(self) -> None:
        self._names: set[str] = set()
        self._changed = threading.Condition()
        self._awaited: set[str] = set()

    def declare(self, names: Iterable[str]) -> None:
        with self._changed:
            self._names.update(names)
            self._changed.notify_all()

    def can_intercept(self) -> bool:
        return True

    def is_declared(self, name: str) -> bool:
        # Coding agents offer a server's tool to the model as mcp__SERVER__TOOL.
        return name in self._names or (name.startswith("mcp__") and name.split("__", 2)[-1] in self._names)

    def is_broken(self, package: str | None) -> bool:
        """Whatever intercepted a tool in a Python recording is absent here."""
        return package is None

    def take_function(self, name: str, qualified_name: str | None) -> bool:
        with self._changed:
            seconds = 0 if name in self._awaited else _GRACE_SECONDS
            self._awaited.add(name)
            return self._changed.wait_for(lambda: self.is_declared(name), seconds)


def with_every_asked_tool(plan: Plan) -> Plan:
    """Makes each recorded answer lead to all the tools that it asks for.

    From outside, a tool whose result was never sent to a model cannot be told from one that did not run. For
    the same reason, the tools of a first release's recording get no exception here.
    """
    answered_by: dict[tuple[str, str], set[str]] = defaultdict(set)
    for recorded in plan.recordings:
        for handle in recorded.call.handles[:1]:
            answered_by[recorded.trial, handle].add(recorded.call.name)

    def completed(recorded: Recorded) -> Recorded:
        if recorded.call.kind != "llm":
            return recorded
        asked = calls(recorded.step.output or []) if recorded.step else asked_tools(recorded.call)
        known = {run.asked_as or run.name for run in recorded.leads_to}
        more = [
            ToolRun(each["name"], "trace")
            for each in asked
            if known.isdisjoint({each["name"], *answered_by.get((recorded.trial, each.get("id", "")), ())})
        ]
        return replace(recorded, leads_to=[*recorded.leads_to, *more], is_first_release=False)

    return replace(plan, recordings=[completed(recorded) for recorded in plan.recordings])
