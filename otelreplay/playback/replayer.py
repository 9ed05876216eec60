"""The state of one replay: which recordings are used, and which recorded trial each live one follows."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from otelreplay.content.redaction.memory import PROCESS
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.content.values import to_json
from otelreplay.model.call import Answer, Call, Miss, live_option
from otelreplay.playback.first_release import FirstRelease
from otelreplay.playback.holds import Holds, refusal
from otelreplay.playback.matching.matcher import Matcher, Query
from otelreplay.playback.matching.shapes import Clocks
from otelreplay.playback.matching.swaps import swapped
from otelreplay.playback.misses import described, explain
from otelreplay.playback.plan import Plan, Recorded, Used
from otelreplay.playback.reconstruction import reconstructed
from otelreplay.playback.secrets import redacted, redacted_call
from otelreplay.playback.steps import offered_tools
from otelreplay.playback.tool_runs import ToolRun


@dataclass(frozen=True, slots=True)
class Live:
    """The call may run for real."""

    request: Any = None  # the body to send in place of the agent's own, if a fork rewrites it


class Replayer:
    """Decides each call of a plain replay. Use it through `answering.answer`, which holds its lock."""

    def __init__(self, plan: Plan, folder: str, holds: Holds) -> None:
        self._holds, self._runs = holds, _runs_by_name(plan.recordings)
        self._policy = plan.policy
        self._redactor = Redactor(plan.settings.redact, memory=PROCESS)
        self._matcher = Matcher(plan, Used(folder))
        self.lock = threading.RLock()
        self._followed: dict[str, Recorded] = {}  # the last match of each live trial
        self._latest: Recorded | None = None  # the last match of any trial
        self._first_release = FirstRelease(plan.recordings)
        self._live_tools: dict[str, Recorded] = {}  # the recording of each tool call that is running live
        self._started = time.time_ns()
        self._secret_from: Call | None = None  # the first call whose answer held a redaction placeholder
        self._due: dict[str, deque[Recorded]] = defaultdict(deque)
        for recorded in plan.recordings if plan.policy.strict_order else ():
            if plan.policy.reaches(recorded) and not plan.policy.may_go_live(
                recorded.call.kind, recorded.call.name
            ):
                self._due[_order_scope(recorded)].append(recorded)

    def decide(
        self, call: Call, trial: str, case: str | None, defaults: Callable[[], Any]
    ) -> Answer | Miss | Live:
        if self._policy.mode == "full":
            return Live()
        request = self._redactor.remembering(redacted, call.request, trial if case else "", is_output=False)
        asked = replace(call, request=request)
        query = Query(asked, self._now(), case, self._followed.get(trial), defaults)
        if request is not call.request and PROCESS.literals.starts:
            query.unremembered = redacted(call.request, self._redactor)
        if recorded := self._take(query):
            self._followed[trial], call.source = recorded, recorded.call.id
            self._latest = recorded
            call.clock = recorded.call.clock or next(iter(recorded.clocks), None)
        if recorded and not self._runs_again(call, recorded):
            if miss := refusal(self._leads_to(recorded), self._policy, self._holds):
                return miss
            if (result := self._out_of_order(recorded) or self._answer(call, recorded)) is not None:
                return result
            if self._policy.mode == "locked":
                return Miss(f"{call.name} answers cannot be rebuilt from a trace; use `otelreplay record`")
        if miss := self._refusal(query, recorded) or self._placeholder_leak(call, asked):
            return miss
        # A live model may ask for any tool that it is offered, and its stream cannot be taken back.
        if self._runs and (miss := refusal(self._runs_of(offered_tools(call)), self._policy, self._holds)):
            return miss
        if recorded and call.kind == "tool":
            self._live_tools[call.id] = recorded
        return Live()

    def bypasses(self, call: Call, case: str | None, is_wrapper: bool = False) -> bool:
        """Tells whether a call is to run as if it were not intercepted, as it did in the first release."""
        if case is None and self._latest is not None:
            case = self._latest.case
        return self._policy.mode != "full" and self._first_release.lacks(call, case, is_wrapper)

    def observe(self, call: Call) -> None:
        """Takes a call that has ended. If a tool ran live, the ids that it returned are learned."""
        if recorded := self._live_tools.pop(call.id, None):
            with self.lock:
                live = redacted_call(call, self._redactor)
                self._matcher.identities.learn(recorded, live, [(self._started, time.time_ns())])

    def _leads_to(self, recorded: Recorded) -> list[ToolRun]:
        return _checked_runs(recorded)

    def _runs_of(self, names: Iterable[str]) -> list[ToolRun]:
        return [run for name in names for run in self._runs.get(name, ())]

    def _now(self) -> Clocks:
        return [(self._started, time.time_ns())]

    def _take(self, query: Query) -> Recorded | None:
        return self._matcher.take(query)

    def _runs_again(self, call: Call, recorded: Recorded) -> bool:
        return self._policy.is_live(call.kind, call.name)

    def _refusal(self, query: Query, recorded: Recorded | None) -> Miss | None:
        """Returns why a call may not go live, or `None` if it may."""
        may = self._policy.may_go_live(query.call.kind, query.call.name)
        return None if may else explain(query, self._matcher)

    def _answer(self, call: Call, recorded: Recorded) -> Answer | Miss | None:
        answer = reconstructed(recorded.step, call) if recorded.step else recorded.call.answer
        if answer is None:
            return None
        call.origin = "reconstructed" if recorded.call.origin == "reconstructed" else "replayed"
        handles = {
            old: new for old, new in zip(recorded.call.handles, call.handles, strict=False) if old and new
        }
        answer = swapped(answer, self._matcher.identities.for_answer(recorded) | handles, Answer)
        may_leak = self._secret_from is None and (self._policy.live or self._policy.mode != "locked")
        if may_leak and REDACTED in to_json(answer):
            self._secret_from = call
        return answer

    def _out_of_order(self, recorded: Recorded) -> Miss | None:
        due, used = self._due[_order_scope(recorded)], self._matcher.used
        while due and used.anywhere(due[0]):
            due.popleft()
        for earlier in due:
            if earlier.call.start_ns >= recorded.call.start_ns:
                break
            apart = any(
                earlier.lanes.get(batch, member) != member for batch, member in recorded.lanes.items()
            )
            if earlier.call.end_ns <= recorded.call.start_ns and not apart and not used.anywhere(earlier):
                return Miss(
                    f"{described(recorded.call)} came out of order: "
                    f"the recording has {described(earlier.call)} before it",
                    fix="leave out",
                    option=("strict_order", ""),
                    may_be_intended=True,
                )
        return None

    def _placeholder_leak(self, call: Call, shown: Call) -> Miss | None:
        if (origin := self._secret_from) is None or REDACTED not in to_json(call.request):
            return None
        return Miss(
            f"{described(shown)} would go live with {REDACTED} in place of a secret",
            fix="the secret was removed from a recorded answer; add",
            option=live_option(origin.kind, origin.name),
        )


def _checked_runs(recorded: Recorded) -> list[ToolRun]:
    """A tool that the first release did not intercept runs, as it did then."""
    return [run for run in recorded.leads_to if run.evidence == "call" or not recorded.is_first_release]


def _runs_by_name(recordings: list[Recorded]) -> dict[str, dict[ToolRun, None]]:
    runs: dict[str, dict[ToolRun, None]] = defaultdict(dict)
    for recorded in recordings:
        for run in _checked_runs(recorded):
            runs[run.asked_as or run.name][run] = None
        if recorded.step and recorded.call.kind == "tool":  # a YAML case has tools but no model calls
            runs[recorded.call.name][ToolRun(recorded.call.name, "trace")] = None
    return runs


def _order_scope(recorded: Recorded) -> str:
    """Order is checked within each named trial, and among all calls that are outside one."""
    return recorded.trial if recorded.named else ""
