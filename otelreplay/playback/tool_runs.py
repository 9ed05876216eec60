"""Reads from a recording which tools ran, after which model call, and whether they were intercepted."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, Literal

from msgspec import Struct

from otelreplay.content.values import parse, to_text
from otelreplay.conventions.assembly.exact_calls import as_called
from otelreplay.conventions.assembly.inferred_tools import tool_results
from otelreplay.conventions.names import OWN_SCOPE
from otelreplay.model.call import Call
from otelreplay.model.step import Step, Trial

# The values of `Call.hold`. The last two are followed by a function's qualified name, and by a package.
DECLARED, FUNCTION, FRAMEWORK = "declared", "function:", "framework:"


class ToolRun(Struct, frozen=True):
    """A tool that ran.

    The evidence is an exact `call`, a step of a `trace`, or else only the tool's `span` or the `result`
    that a model was given, in a recording that has exact calls but none for this tool.
    """

    name: str
    evidence: Literal["call", "trace", "span", "result"]
    hold: str | None = None  # how the exact call was intercepted
    asked_as: str | None = None  # the model's name for the tool, if its function has another


class ToolRuns:
    """Reads the trials of one recording. A tool's call may be in another trial than its model call."""

    def __init__(self, trials: Sequence[Trial], calls: Iterable[Call]) -> None:
        tools = [call for call in calls if call.kind == "tool"]
        self._by_span = {key: call for call in tools for key in (*call.spans, *(call.bypassed or ()))}
        linked = {step.key for trial in trials for step in trial.steps if step.requested_by}
        spare = (call for call in tools if linked.isdisjoint((*call.spans, *(call.bypassed or ()))))
        self._spare = sorted(spare, key=lambda call: call.start_ns)

    def of(self, trial: Trial, is_exact: bool) -> Iterator[tuple[str, ToolRun]]:
        """Yields each run with the key of the model step that led to it."""
        spanned: Counter[tuple[str | None, str]] = Counter()
        latest, inside = None, set[str | None]()
        for step in trial.steps:
            is_nested = step.parent_key in inside
            if step.kind == "tool" or is_nested:
                inside.add(step.key)
            if step.kind == "llm" and not is_nested:
                latest = step.key
            asker = step.requested_by or (None if is_nested else latest)
            if step.kind == "tool" and asker and (run := self._of_step(step, is_exact)):
                spanned[step.requested_by, step.name] += 1
                yield asker, run
        if latest is None and not inside:
            return
        for result, until_ns in tool_results([as_called(step) for step in trial.steps]):
            if spanned[result.requested_by, result.name]:
                spanned[result.requested_by, result.name] -= 1
            elif call := self._take_spare(result, until_ns):
                yield result.requested_by or "", ToolRun(call.name, "call", call.hold, result.name)
            else:
                yield result.requested_by or "", ToolRun(result.name, "result" if is_exact else "trace")

    def _of_step(self, step: Step, is_exact: bool) -> ToolRun | None:
        if call := self._by_span.get(step.key):
            return ToolRun(call.name, "call", call.hold)
        if step.paused or is_handoff(step):  # a tool that waits for approval has not started
            return None
        if not step.requested_by and step.producer == OWN_SCOPE:  # only an intercepted call has such a span
            return ToolRun(step.name, "call")
        return ToolRun(step.name, "span" if is_exact else "trace")

    def _take_spare(self, result: Step, until_ns: int) -> Call | None:
        """Finds the call that gave a result, among those that no span ties to the model's request.

        It has the tool's name, or it is a function that the user declared and got the model's values.
        """
        first, last = (
            bisect_left(self._spare, time, key=lambda call: call.start_ns)
            for time in (result.start_ns, until_ns + 1)
        )
        asked = values_in(result.input)
        for at in sorted(range(first, last), key=lambda at: self._spare[at].name != result.name):
            call = self._spare[at]
            is_other = call.parent is not None or (call.hold or "").startswith(FUNCTION)
            if call.name == result.name or (not is_other and (not asked or asked & values_in(call.request))):
                return self._spare.pop(at)
        return None


def is_handoff(step: Step) -> bool:
    """OpenAI Agents' handoffs are traced as tools, but run none."""
    return step.kind == "tool" and not step.requested_by and step.name.startswith(("handoff to ", "handoff."))


def values_in(value: Any, depth: int = 4) -> set[str]:
    """Returns the scalars of a JSON value as text, down to a depth. JSON inside a string counts too."""
    value = parse(value)
    if not isinstance(value, dict | list):
        is_whole = isinstance(value, float) and value.is_integer()
        return set() if value is None else {to_text(int(value) if is_whole else value)}
    items = value.values() if isinstance(value, dict) else value
    return {text for item in items for text in values_in(item, depth - 1)} if depth else set()
