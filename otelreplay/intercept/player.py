"""The hook that answers calls from a recording."""

import sys
import threading
import time
from collections import Counter, defaultdict, deque
from typing import NoReturn

from msgspec.structs import replace

from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.content.values import to_json
from otelreplay.intercept.exchange import Exchange
from otelreplay.intercept.hooks import Hook
from otelreplay.model.call import Answer, Call
from otelreplay.playback.errors import Stuck, TrajectoryDivergenceError
from otelreplay.playback.matcher import Matcher, Query
from otelreplay.playback.misses import described, explain
from otelreplay.playback.plan import Plan, Recorded, Used
from otelreplay.playback.reconstruction import reconstructed
from otelreplay.playback.secrets import redacted, redacted_call
from otelreplay.playback.shapes import Clocks
from otelreplay.playback.swaps import swapped

_MOST_REPEATS = 25  # of one miss; more than any retry policy, and reached at once by an endless loop


class Player(Hook):
    """With `announces`, a miss is printed as it happens, since the agent may swallow it."""

    role = "player"

    def __init__(self, plan: Plan, folder: str, announces: bool = False) -> None:
        self._policy, self._announces = plan.policy, announces
        self._redactor = Redactor(plan.settings.redact)
        self._shelf = Matcher(plan, Used(folder))
        self._lock = threading.RLock()
        self._followed: dict[str, Recorded] = {}  # by live trial
        self._twins: dict[str, Recorded] = {}  # of the tools that are running live
        self._started = time.time_ns()
        self._misses: Counter[str] = Counter()
        self._secret_from: Call | None = None  # the first answer that was given with a placeholder in it
        self._due: dict[str, deque[Recorded]] = defaultdict(deque)
        for recorded in plan.recordings if plan.policy.strict_order else ():
            if plan.policy.reaches(recorded) and not plan.policy.may_go_live(
                recorded.call.kind, recorded.call.name
            ):
                self._due[_line(recorded)].append(recorded)

    def before(self, exchange: Exchange) -> Answer | None:
        call, policy = exchange.call, self._policy
        if policy.mode == "full" or call.answer is not None:
            return None
        with self._lock:
            wanted = Query(
                replace(call, request=redacted(call.request, self._redactor)),
                self._now(),
                exchange.report.case,
                self._followed.get(exchange.report.trial),
                exchange.defaults,
            )
            if recorded := self._take(wanted):
                self._followed[exchange.report.trial], call.source = recorded, recorded.call.id
                call.clock = recorded.call.clock or next(iter(recorded.clocks), None)
            if recorded and not self._runs_again(call, recorded):
                self._check_order(call, recorded)
                if (answer := self._answer(call, recorded)) is not None:
                    return answer
                if policy.mode == "locked":
                    self._miss(
                        call, f"{call.name} answers cannot be rebuilt from a trace; use `otelreplay record`"
                    )
            if (refusal := self._refusal(wanted, recorded)) is not None:
                self._miss(call, refusal)
            self._check_placeholders(call, wanted.call)
            if recorded and call.kind == "tool":
                self._twins[call.id] = recorded
            return None

    def after(self, exchange: Exchange) -> None:
        if recorded := self._twins.pop(exchange.call.id, None):
            with self._lock:
                live = redacted_call(exchange.call, self._redactor)
                self._shelf.identities.learn(recorded, live, [(self._started, time.time_ns())])

    def _now(self) -> Clocks:
        return [(self._started, time.time_ns())]

    def _take(self, wanted: Query) -> Recorded | None:
        return self._shelf.take(wanted)

    def _runs_again(self, call: Call, recorded: Recorded) -> bool:
        return self._policy.is_live(call.kind, call.name)

    def _refusal(self, wanted: Query, recorded: Recorded | None) -> str | None:
        """Why a call may not go live."""
        may = self._policy.may_go_live(wanted.call.kind, wanted.call.name)
        return None if may else explain(wanted, self._shelf)

    def _answer(self, call: Call, recorded: Recorded) -> Answer | None:
        answer = reconstructed(recorded.step, call) if recorded.step else recorded.call.answer
        if answer is None:
            return None
        call.origin = "reconstructed" if recorded.call.origin == "reconstructed" else "replayed"
        handles = {
            old: new for old, new in zip(recorded.call.handles, call.handles, strict=False) if old and new
        }
        answer = swapped(answer, self._shelf.identities.for_answer(recorded) | handles, Answer)
        may_leak = self._secret_from is None and (self._policy.live or self._policy.mode != "locked")
        if may_leak and REDACTED in to_json(answer):
            self._secret_from = call
        return answer

    def _check_order(self, call: Call, recorded: Recorded) -> None:
        due, used = self._due[_line(recorded)], self._shelf.used
        while due and used.anywhere(due[0]):
            due.popleft()
        for earlier in due:
            if earlier.call.start_ns >= recorded.call.start_ns:
                return
            apart = any(
                earlier.lanes.get(batch, member) != member for batch, member in recorded.lanes.items()
            )
            if earlier.call.end_ns <= recorded.call.start_ns and not apart and not used.anywhere(earlier):
                self._miss(
                    call,
                    f"{described(recorded.call)} came out of order: "
                    f"the recording has {described(earlier.call)} before it\n"
                    "  if the change is intended, record this case again, or leave out --strict-order",
                )

    def _check_placeholders(self, call: Call, shown: Call) -> None:
        if (giver := self._secret_from) is not None and REDACTED in to_json(call.request):
            live = f"tool:{giver.name}" if giver.kind == "tool" else "model"
            self._miss(
                call,
                f"{described(shown)} would go live with {REDACTED} in place of a secret\n"
                f"  the secret was removed from a recorded answer; add --live {live}",
            )

    def _miss(self, call: Call, message: str) -> NoReturn:
        call.miss, call.origin = message, "replayed"  # nothing went live
        self._misses[message] += 1
        if self._announces and len(self._misses) == self._misses[message] == 1:
            lines = (
                "".join(c if c.isprintable() else ascii(c)[1:-1] for c in line)
                for line in message.split("\n")
            )
            print("otelreplay: " + "\n".join(lines), file=sys.stderr, flush=True)
        raise (Stuck if self._misses[message] > _MOST_REPEATS else TrajectoryDivergenceError)(message)


def _line(recorded: Recorded) -> str:
    """Order holds within a named trial, and among all calls outside one."""
    return recorded.trial if recorded.named else ""
