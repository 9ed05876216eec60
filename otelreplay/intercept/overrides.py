"""The player for a replay that is meant to leave its recording: a rerun of `confirm`, or a fork.

A recording answers wherever one can. What the policy allows goes live only where none can, or
where the plan says so.
"""

from msgspec.structs import replace

from otelreplay.intercept import rewriting
from otelreplay.intercept.exchange import Exchange
from otelreplay.intercept.player import Player
from otelreplay.model.call import Answer, Call
from otelreplay.playback.edits import Edits
from otelreplay.playback.matcher import Query
from otelreplay.playback.misses import described, explain
from otelreplay.playback.plan import Overrides, Plan, Recorded
from otelreplay.playback.shapes import Clocks


def player_for(plan: Plan, folder: str, announces: bool = False) -> Player:
    return (
        _OverridingPlayer(plan, plan.overrides, folder, announces)
        if plan.overrides
        else Player(plan, folder, announces)
    )


class _OverridingPlayer(Player):
    def __init__(self, plan: Plan, overrides: Overrides, folder: str, announces: bool) -> None:
        super().__init__(plan, folder, announces)
        self._overrides, self._live = overrides, set(overrides.live)
        self._edits = Edits(overrides.edits, self._shelf, folder)
        self._at = next((recorded for recorded in plan.recordings if recorded.call.id == overrides.at), None)
        self._clocks = sorted({clock for recorded in plan.recordings for clock in recorded.clocks})
        self._forked: set[str] = set()  # the live trial that reached the fork point in this process
        if overrides.rewrites:
            rewriting.install()

    def before(self, exchange: Exchange) -> Answer | None:
        call, trial, rewrites = exchange.call, exchange.report.trial, self._overrides.rewrites
        with self._lock:
            if self._at and trial in self._forked:  # even if another case's recording has answered it since
                self._followed[trial] = self._at
            answer = super().before(exchange)
            if self._at and call.source == self._at.call.id:
                self._forked.add(trial)
            is_live = answer is None and call.answer is None and call.kind == "llm"
            if rewrites and is_live and (why := rewriting.arrange(exchange, rewrites, self._redactor)):
                self._miss(call, f"{described(call)} cannot be changed: {why}")
        return answer

    def after(self, exchange: Exchange) -> None:
        super().after(exchange)
        if rewriting.was_passed_over(exchange) and exchange.call.miss is None:
            exchange.call.miss = (
                f"{described(exchange.call)} went live unchanged, since its client does not use "
                "httpx's own transport; make the change in the agent's code instead"
            )

    def _now(self) -> Clocks:
        """A request may quote the time in an answer from either recording."""
        return [*super()._now(), *self._clocks]

    def _take(self, wanted: Query) -> Recorded | None:
        is_offline = not self._policy.may_go_live(wanted.call.kind, wanted.call.name)
        return super()._take(wanted) or self._edits.take(wanted, last_resort=is_offline)

    def _runs_again(self, call: Call, recorded: Recorded) -> bool:
        return recorded.call.id in self._live

    def _answer(self, call: Call, recorded: Recorded) -> Answer | None:
        said, returned = self._overrides.said, self._overrides.returned
        if recorded is not self._at or not (said or returned):
            return super()._answer(call, recorded)
        given = replace(recorded.call, answer=returned, origin="reconstructed")
        if (answer := super()._answer(call, replace(recorded, step=said, call=given))) is None:
            self._miss(call, f"an answer of {call.name} cannot be built; fork at a tool step instead")
        return answer

    def _refusal(self, wanted: Query, recorded: Recorded | None) -> str | None:
        call = wanted.call
        if not self._policy.may_go_live(call.kind, call.name):
            mend = f"allow it with --live {f'tool:{call.name}' if call.kind == 'tool' else 'model'}"
        elif recorded is not None:
            return None
        elif self._at and not self._is_past(self._at, wanted):
            mend = "it comes before the fork point or in another case; run the code that was recorded"
        elif self._edits.is_carried_by(wanted):
            mend = "it holds the edit that is being undone, so a live answer would prove nothing"
        else:
            return None
        found = explain(wanted, self._shelf).rpartition("\n")[0]  # without a plain replay's mend
        return f"{found}\n  {mend}"

    def _is_past(self, at: Recorded, wanted: Query) -> bool:
        if at.named and wanted.case is not None and wanted.case != at.case:
            return False
        if at.named and wanted.case is not None and self._forked:
            return wanted.followed is at  # and not a second trial of the case
        return self._shelf.used.anywhere(at) and (wanted.followed or at).trial == at.trial
