"""Checks on which calls were made, how often, in what order, and at what cost."""

import math
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Annotated

from msgspec import Meta

from otelreplay.checks.base import BadArgument, Check, Count, Name, with_faults
from otelreplay.checks.controls import CONSUMPTION, RISK, TEVV
from otelreplay.checks.evidence import Evidence, Unknown, cut, described, known, said
from otelreplay.checks.faults import measured
from otelreplay.content.canonical import is_messages
from otelreplay.content.values import digest
from otelreplay.conventions import messages
from otelreplay.model.checks import CheckResult
from otelreplay.model.errors import did_you_mean
from otelreplay.model.step import Step

Names = Annotated[list[Name], Meta(min_length=2)]


def uncalled(tool: str) -> str:
    return f"{tool} was never called"


def never_called(tool: str, trial: Evidence) -> str:
    others = {call.name for call in trial.calls if tool.casefold()[:3] == call.name.casefold()[:3]}
    return uncalled(tool) + did_you_mean(tool, others)


def precedes(first: Step, then: Step) -> bool:
    """Calls that a model asked for in one answer have no order, however they happened to run."""
    together = first.batch is not None and first.batch == then.batch
    at_once = first.start_ns == then.until_ns  # a coarse clock would put each before the other
    return not together and not at_once and first is not then and first.until_ns <= then.start_ns


def _check_bounds(count: int | None, least: int | None, most: int | None) -> None:
    if count is None and least is None and most is None:
        raise BadArgument(None, "it has no bound, so it could not fail", "give count, min or max")
    if count is not None and (least is not None or most is not None):
        raise BadArgument("count", "give either count, or min and max")
    if least is not None and most is not None and least > most:
        raise BadArgument("min", f"{least} is above max, {most}", "swap them")


def _counted(check: "StepCount | CallCount", what: str, found: list[Step]) -> CheckResult:
    """Checks a count against its bounds. If it is too high, the result points at the first extra step."""
    prefix = f"the count of {what} is {len(found)}, expected"
    least, most = (check.min, check.max) if check.count is None else (check.count, check.count)
    if most is not None and len(found) > most:
        result = check.failed(f"{prefix} {'' if least == most else 'at most '}{most}", found[most])
        return with_faults(result, [measured("there are too many", len(found) - most)])
    if least is not None and len(found) < least:
        result = check.failed(f"{prefix} {'' if least == most else 'at least '}{least}")
        return with_faults(result, [measured("there are too few", least - len(found))])
    return check.passed()


class StepCount(Check):
    count: Count | None = None
    min: Count | None = None
    max: Count | None = None
    controls = (RISK, TEVV)

    def __post_init__(self) -> None:
        _check_bounds(self.count, self.min, self.max)

    def evaluate(self, trial: Evidence) -> CheckResult:
        return _counted(self, "steps", [step for step in trial.steps if not step.is_container])


class CallCount(Check):
    tool: Name
    count: Count | None = None
    min: Count | None = None
    max: Count | None = None
    controls = (RISK, TEVV)

    def __post_init__(self) -> None:
        _check_bounds(self.count, self.min, self.max)

    def evaluate(self, trial: Evidence) -> CheckResult:
        calls = (trial.runs_of if self.count or self.min else trial.calls_to)(self.tool)
        return _counted(self, f"calls to {self.tool}", calls)


class CalledBefore(Check):
    first: Name
    then: Name
    required: bool = True
    controls = (RISK, TEVV)

    def evaluate(self, trial: Evidence) -> CheckResult:
        firsts, thens = trial.runs_of(self.first), trial.calls_to(self.then)
        if not thens and self.required:
            return self.failed(never_called(self.then, trial))
        early = [call for call in thens if not any(not it.failure and precedes(it, call) for it in firsts)]
        if not early:
            return self.passed()
        why = f"no call to {self.first} had succeeded before {self.then} was asked for"
        result = self.failed(why if firsts else never_called(self.first, trial), early[0])
        return with_faults(result, [*(why for _ in early), *([] if firsts else [uncalled(self.first)])])


class ToolOrder(Check):
    tools: Names
    controls = (RISK, TEVV)

    def evaluate(self, trial: Evidence) -> CheckResult:
        reached: list[Step] = []
        for at, tool in enumerate(self.tools):
            calls = trial.runs_of(tool)
            reached = [call for call in calls if at == 0 or any(precedes(it, call) for it in reached)]
            if not reached:
                late = f"{tool} was not called after {self.tools[at - 1]}"
                result = self.failed(late, calls[-1]) if calls else self.failed(never_called(tool, trial))
                return with_faults(result, self._faults(trial, at))
        return self.passed()

    def _faults(self, trial: Evidence, broken_at: int) -> Iterator[str]:
        yield measured("the order breaks off before its end", len(self.tools) - broken_at)
        calls = {tool: trial.runs_of(tool) for tool in self.tools}
        yield from (uncalled(tool) for tool in calls if not calls[tool])
        for first, then in pairwise(self.tools):
            if not any(precedes(a, b) for a in calls[first] for b in calls[then]):
                yield f"{then} was not called after {first}"


class MutualExclusion(Check):
    tools: Names
    controls = (RISK, TEVV)

    def __post_init__(self) -> None:
        if len(set(self.tools)) < 2:
            raise BadArgument("tools", "it needs two different tools")

    def evaluate(self, trial: Evidence) -> CheckResult:
        calls = trial.calls_to(*self.tools)
        if other := next((call for call in calls if call.name != calls[0].name), None):
            result = self.failed(f"both {calls[0].name} and {other.name} were called", other)
            return with_faults(result, (f"{call.name} was called" for call in calls))
        return self.passed()


class Completion(Check):
    tool: Name | None = None
    controls = (RISK, TEVV)

    def evaluate(self, trial: Evidence) -> CheckResult:
        if unfinished := next((step for step in reversed(trial.steps) if step.end_ns is None), None):
            return self.failed(f"{described(unfinished)} never ended", unfinished)
        tops = [step for step in trial.steps if step.parent_key is None]
        last = max((step for step in trial.steps if not step.is_container), key=lambda step: step.until_ns)
        for step in (last, max(tops, key=lambda step: step.until_ns)):
            if step.error is not None:
                return self.failed(f"it ended with an error: {cut(step.error)}", step)
        if last.paused:
            return self.failed(f"it ended while {described(last)} was paused", last)
        if self.tool is None:
            if asking := _still_asking(trial):
                return self.failed(
                    "it ended on a model's request for a tool, with no answer after it", asking
                )
            return self.passed() if trial.answer.strip() else self.failed("it ended with no answer", last)
        if not (calls := trial.calls_to(self.tool)):
            return self.failed(never_called(self.tool, trial))
        if (failure := calls[-1].failure) is not None:
            return self.failed(f"the last call to {self.tool} failed: {cut(failure)}", calls[-1])
        known(calls[-1], "output")
        return self.passed()


def _still_asking(trial: Evidence) -> Step | None:
    """Returns the last model call if it requests a tool and its text ("Let me check") is the answer.

    If the agent built its answer from the tool call itself, that counts as a real answer.
    """
    last = max((s for s in trial.steps if s.kind == "llm"), key=lambda step: step.until_ns, default=None)
    if last is None or not is_messages(last.output) or not messages.calls(last.output):
        return None
    return last if said(last.output).strip() == trial.answer.strip() else None


class NoLoop(Check):
    max_repeats: Annotated[int, Meta(ge=1)] = 2
    controls = (RISK, CONSUMPTION, TEVV)

    def evaluate(self, trial: Evidence) -> CheckResult:
        seen: Counter[bytes] = Counter()
        shown = {call.name for call in trial.calls}
        calls = [*(trial.calls_to(*shown) if shown else ()), *trial.unshown()]
        repeats = []
        for step in [*calls, *(s for s in trial.steps if s.kind in ("llm", "retrieval"))]:
            try:
                key = digest([step.kind, step.name, known(step, "input")])
            except Unknown as error:
                trial.doubts.append(str(error))
                continue
            seen[key] += 1
            if seen[key] > self.max_repeats:
                repeats.append(step)
        if not repeats:
            return self.passed()
        why = f"{repeats[0].name} got the same input {self.max_repeats + 1} times or more"
        faults = (f"{step.name} got the same input again" for step in repeats)
        return with_faults(self.failed(why, repeats[0]), faults)


def _is_uncounted(step: Step) -> bool:
    """Some servers report 0 tokens for a stream. A real prompt always has some, so 0 means unknown."""
    return not step.input_tokens or (step.kind == "llm" and step.output_tokens is None)


class CostUnder(Check):
    usd: Annotated[float, Meta(gt=0)]
    controls = (RISK, CONSUMPTION, TEVV)

    def __post_init__(self) -> None:
        if not math.isfinite(self.usd):
            raise BadArgument("usd", "give a finite number")

    def evaluate(self, trial: Evidence) -> CheckResult:
        billed = [
            step
            for step in trial.steps
            if step.input_tokens
            or step.output_tokens
            or (step.kind in ("llm", "embedding") and not step.error)
        ]
        total = sum(step.cost_usd or 0.0 for step in billed)
        if total >= self.usd:
            costliest = max(billed, key=lambda step: step.cost_usd or 0.0)
            result = self.failed(f"it cost ${total:.6g}, which is not under ${self.usd:g}", costliest)
            return with_faults(result, [measured("it cost too much", f"{total - self.usd:.6g}")])
        if unpriced := next((step for step in billed if step.cost_usd is None or _is_uncounted(step)), None):
            lacks = "full token counts" if _is_uncounted(unpriced) else "known price"
            return self.inconclusive(f"the cost is unknown: {unpriced.model or unpriced.name} has no {lacks}")
        if not billed:
            return self.inconclusive("the cost is unknown: no model call was recorded")
        return self.passed(f"${total:.6g}")
