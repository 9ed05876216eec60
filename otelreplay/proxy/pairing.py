"""Finds the step of the program's own telemetry that reports each call, and the answer that led to a tool."""

from bisect import bisect_left, bisect_right
from collections import defaultdict, deque
from collections.abc import Iterable
from typing import Any

from otelreplay.content.canonical import is_messages
from otelreplay.conventions.assembly.duplicates import answer_of, are_asked_alike, question_of
from otelreplay.conventions.messages import calls
from otelreplay.model.step import Step
from otelreplay.proxy.call_log import Entry

_SLACK_NS = 20_000_000  # JavaScript reads the time in whole milliseconds, and from another clock
_NEVER_NS = 1 << 60
_MOST_WAITING = 1000  # how many of the tool calls that models asked for are remembered


def reporting_steps(own: dict[Entry, Step], traced: list[Step]) -> dict[Entry, Step]:
    """Pairs calls with the traced steps during which they began, the most certain pairs first.

    A step reports one answered call, and any number of failed attempts before it.
    """
    entries = sorted(own, key=lambda entry: entry.call.start_ns)
    starts = [entry.call.start_ns for entry in entries]
    pairs = []
    for step in traced:
        first, last = (
            bisect_left(starts, step.start_ns - _SLACK_NS),
            bisect_right(starts, step.until_ns + _SLACK_NS),
        )
        for entry in entries[first:last]:
            if (score := _score(own[entry], step)) is not None:
                pairs.append((score, entry, step))
    found: dict[Entry, Step] = {}
    taken: dict[str, Entry] = {}
    for _, entry, step in sorted(pairs, key=lambda pair: pair[0]):
        later = taken.get(step.key)
        if entry not in found and (later is None or _is_retry(entry, later, own[entry], step)):
            found[entry] = step
            taken.setdefault(step.key, entry)
    return found


def _score(own: Step, traced: Step) -> tuple[int, int] | None:
    """Lower is more certain, and `None` means that the two are different calls."""
    if own.kind != traced.kind:
        return None
    apart = abs(own.start_ns - traced.start_ns) + abs(own.until_ns - traced.until_ns)
    if own.kind == "tool" and not _names_agree(traced.name, own.name):
        return None
    if own.call_id and own.call_id == traced.call_id:
        return 0, apart
    if own.kind == "tool":
        if own.call_id and traced.call_id:
            return None
        return 1 if own.input == traced.input else 3, apart
    if own.output is not None and traced.output is not None and answer_of(own) == answer_of(traced):
        return 1, apart
    if (own.call_id and traced.call_id and own.output and traced.output) or not are_asked_alike(
        question_of(own), question_of(traced)
    ):
        return None
    if (own.error is None) != (traced.error is None):
        return 4, apart
    # Of several failed attempts, the last is the one whose error the step shows.
    return (
        (2, abs(own.until_ns - traced.until_ns))
        if own.error
        else (2 if own.input == traced.input else 3, apart)
    )


def _is_retry(failed: Entry, later: Entry, own: Step, traced: Step) -> bool:
    is_earlier = traced.start_ns - _SLACK_NS <= failed.call.start_ns <= later.call.start_ns
    return own.kind != "tool" and bool(own.error) and is_earlier and failed.call.request == later.call.request


def _names_agree(shown: str, name: str) -> bool:
    """A client may put an MCP server's name before that of its tool."""
    return shown == name or (shown.endswith(name) and not shown[-len(name) - 1].isalnum())


class Requests:
    """The tool calls that models have asked for, and that have not run yet. Give it steps in start order."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self._waiting: deque[tuple[Entry, dict[str, Any], int]] = deque(maxlen=_MOST_WAITING)
        self._results: dict[str, list[int]] = defaultdict(
            list
        )  # by call id: when a model was given its result
        for step in steps:
            for message in step.input if step.kind == "llm" and is_messages(step.input) else ():
                for part in message["parts"]:
                    if part["type"] == "tool_call_response" and part["id"]:
                        self._results[part["id"]].append(step.start_ns)

    def add(self, entry: Entry, step: Step) -> None:
        for asked in calls(step.output or []):
            times = self._results.get(asked["id"], [])
            at = bisect_right(times, step.start_ns)
            self._waiting.append((entry, asked, times[at] if at < len(times) else step.start_ns + _NEVER_NS))

    def take(self, entry: Entry, tool: Step) -> tuple[Entry, dict[str, Any]] | None:
        """Returns the model call that asked for a tool, and what it asked for.

        Of equal requests in conversations that run side by side, it is the one whose result is due first.
        """
        options = []
        for at, (asker, asked, due_ns) in enumerate(self._waiting):
            is_elsewhere = entry.place.trial and asker.place.trial not in (None, entry.place.trial)
            # A function with another name may be only a part of the tool, whose rest would still run.
            if (
                is_elsewhere
                or asker.call.parent != entry.call.parent
                or not _names_agree(asked["name"], tool.name)
            ):
                continue
            has_id = bool(tool.call_id) and asked["id"] == tool.call_id
            is_in_trial = entry.is_mcp or asker.place.trial == entry.place.trial
            has_values = asked["arguments"] == tool.input
            options.append((has_id, is_in_trial, due_ns >= tool.until_ns, has_values, -due_ns, at))
        if not options:
            return None
        asker, asked, _ = self._waiting[at := max(options)[-1]]
        del self._waiting[at]
        return asker, asked
