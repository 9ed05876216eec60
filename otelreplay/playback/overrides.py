"""Decides the calls of a replay that is meant to leave its recording: a rerun of `confirm`, or a fork.

A recording answers every call that it can. A call that the policy allows goes live only if no recording
answers it, or if the plan lists it.
"""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from otelreplay.content.masking.volatile import VOLATILE
from otelreplay.conventions.messages import calls
from otelreplay.conventions.providers import wire, wire_edits
from otelreplay.model.call import Answer, Call, Miss, live_option
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.step import Step
from otelreplay.playback.edits import Edits
from otelreplay.playback.holds import Holds
from otelreplay.playback.matching.matcher import Query
from otelreplay.playback.matching.shapes import Clocks
from otelreplay.playback.misses import described, explain
from otelreplay.playback.plan import Overrides, Plan, Recorded
from otelreplay.playback.replayer import Live, Replayer
from otelreplay.playback.tool_runs import ToolRun


class OverridingReplayer(Replayer):
    def __init__(self, plan: Plan, overrides: Overrides, folder: str, holds: Holds) -> None:
        super().__init__(plan, folder, holds)
        self._overrides, self._live = overrides, set(overrides.live)
        self._edits = Edits(overrides.edits, self._matcher, folder)
        self._at = next((recorded for recorded in plan.recordings if recorded.call.id == overrides.at), None)
        self._clocks = sorted({clock for recorded in plan.recordings for clock in recorded.clocks})
        self._forked: set[str] = set()  # the live trials that reached the fork point in this process

    def decide(
        self, call: Call, trial: str, case: str | None, defaults: Callable[[], Any]
    ) -> Answer | Miss | Live:
        if self._at and trial in self._forked:  # even if another case's recording has answered it since
            self._followed[trial] = self._at
        result = super().decide(call, trial, case, defaults)
        if self._at and call.source == self._at.call.id and not isinstance(result, Miss):
            self._forked.add(trial)
        if isinstance(result, Live) and call.kind == "llm" and self._overrides.rewrites:
            return self._rewritten(call)
        return result

    def _rewritten(self, call: Call) -> Miss | Live:
        asked, body = wire.asked(call.name, call.request), call.request
        prompt = _stable_text(self._redactor.text(wire_edits.system_prompt(asked.input) or ""))
        for rewrite in self._overrides.rewrites:
            sets_model = _changes_settings(rewrite, asked.model)
            sets_prompt = rewrite.system is not None and (
                rewrite.of_system is None or _stable_text(rewrite.of_system) == prompt
            )
            if (sets_model or sets_prompt) and call.name not in wire_edits.APIS:
                return Miss(
                    f"{described(call)} cannot be changed: only OpenAI's and Anthropic's APIs can be, "
                    f"not {call.name}; change the agent's code"
                )
            if sets_model:
                body = wire_edits.with_settings(body, rewrite.model, rewrite.parameters)
            if sets_prompt:
                body = wire_edits.with_system_prompt(call.name, body, rewrite.system or "")
        return Live(body if body != call.request else None)

    def _now(self) -> Clocks:
        """Includes the clocks of both recordings, since a request may quote a time from either."""
        return [*super()._now(), *self._clocks]

    def _take(self, query: Query) -> Recorded | None:
        is_offline = not self._policy.may_go_live(query.call.kind, query.call.name)
        return super()._take(query) or self._edits.take(query, last_resort=is_offline)

    def _runs_again(self, call: Call, recorded: Recorded) -> bool:
        return recorded.call.id in self._live

    def _leads_to(self, recorded: Recorded) -> list[ToolRun]:
        if recorded is self._at and (said := self._overrides.said):
            return self._runs_of(call["name"] for call in calls(said.output or []))
        return super()._leads_to(recorded)

    def _answer(self, call: Call, recorded: Recorded) -> Answer | Miss | None:
        said, returned = self._overrides.said, self._overrides.returned
        if recorded is not self._at or not (said or returned):
            return super()._answer(call, recorded)
        given = replace(recorded.call, answer=returned, origin="reconstructed")
        if (answer := super()._answer(call, replace(recorded, step=said, call=given))) is None:
            return Miss(f"an answer of {call.name} cannot be built; fork at a tool step instead")
        return answer

    def _refusal(self, query: Query, recorded: Recorded | None) -> Miss | None:
        call, option = query.call, None
        if not self._policy.may_go_live(call.kind, call.name):
            fix, option = "allow it with", live_option(call.kind, call.name)
        elif recorded is not None:
            return None
        elif self._at and not self._is_past(self._at, query):
            fix = "it comes before the fork point or in another case; run the code that was recorded"
        elif self._edits.occur_in(query):
            fix = "it holds the edit that is being undone, so a live answer would prove nothing"
        else:
            return None
        return replace(explain(query, self._matcher), fix=fix, option=option, may_be_intended=False)

    def _is_past(self, at: Recorded, query: Query) -> bool:
        if at.named and query.case is not None and query.case != at.case:
            return False
        if at.named and query.case is not None and self._forked:
            return query.followed is at  # a second trial of the case is not past the fork point
        return self._matcher.used.anywhere(at) and (query.followed or at).trial == at.trial


def applies_to(rewrite: Rewrite, step: Step) -> bool:
    """Tells whether a rewrite would change the request of a recorded step."""
    if _changes_settings(rewrite, step.model):
        return True
    prompt = wire_edits.system_prompt(step.input) or ""
    return rewrite.system is not None and _stable_text(rewrite.of_system or "") == _stable_text(prompt)


def _changes_settings(rewrite: Rewrite, model: str | None) -> bool:
    """Only the last part of a model's name counts, because litellm puts the provider first."""
    only = rewrite.of_model
    is_target = only is None or only.rpartition("/")[2] == (model or "").rpartition("/")[2]
    return bool(rewrite.model or rewrite.parameters) and is_target


def _stable_text(prompt: str) -> str:
    """Removes white space, times and generated ids, which differ between two runs of one prompt."""
    return "".join(VOLATILE.sub("", prompt).split())
