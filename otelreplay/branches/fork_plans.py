"""Builds a fork's plan: which recordings answer, what is changed, and which calls go live."""

import json
from dataclasses import dataclass, field
from typing import Any

from msgspec.structs import replace

from otelreplay.content import typed
from otelreplay.content.values import parse, plain, to_json, to_text
from otelreplay.conventions.messages import calls as calls_in
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.providers import wire, wire_edits, wire_rebuild
from otelreplay.model.call import Answer
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.rewrite import Rewrite
from otelreplay.model.step import Step, Trial
from otelreplay.playback.overrides import applies_to
from otelreplay.playback.plan import Overrides, Plan, Policy, Recorded
from otelreplay.settings import Settings

NOTHING: Any = ...  # means that no answer was given, since `None` is a valid answer
_NOT_PARAMETERS = {"model", "messages", "input", "system", "instructions", "stream"}


class Argument(str):
    """An answer from the command line. It is read as JSON, unless the step returned text."""


@dataclass
class ForkChange:
    answer: Any = NOTHING
    model: str | None = None
    system: str | None = None
    parameters: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.model is not None and not (isinstance(self.model, str) and self.model.strip()):
            raise OtelreplayError(f"{self.model!r} cannot name a model; give a name such as gpt-4o")
        if self.system is not None and not (isinstance(self.system, str) and self.system.strip()):
            raise OtelreplayError("the system prompt is empty or is not text; give the whole new prompt")
        if taken := sorted(_NOT_PARAMETERS & self.parameters.keys()):
            raise OtelreplayError(f"'{taken[0]}' is not a parameter that a fork can set; try temperature=0")
        try:
            json.dumps(
                [self.model, self.system, self.parameters], allow_nan=False, ensure_ascii=False
            ).encode()
        except UnicodeError as error:
            raise OtelreplayError(
                "the model, prompt or a parameter is not valid UTF-8; convert it"
            ) from error
        except (TypeError, ValueError) as error:
            raise OtelreplayError(f"a parameter is not JSON ({error}); give plain values") from error

    @property
    def rewrites(self) -> bool:
        return bool(self.model or self.system or self.parameters)

    def in_words(self) -> str:
        parts = [] if self.answer is NOTHING else [f"answer {to_text(typed.as_json(self.answer))}"]
        if self.model:
            parts.append(f"model {self.model}")
        if self.system:
            parts.append(f"system {self.system}")
        return ", ".join(parts + [f"{name}={to_json(value)}" for name, value in self.parameters.items()])


@dataclass
class Fork:
    step: Step
    trial: Trial
    change: ForkChange
    keeps_step: bool  # true for a checkpoint, which comes after its step
    inherited: list[Rewrite]

    def plan(self, recordings: list[Recorded], policy: Policy, settings: Settings) -> Plan:
        """Other trials of the case are left out, since they would answer calls that should go live."""
        info, steps = self.trial.info, {step.key: step for step in self.trial.steps}
        own = {
            recorded: recorded.step or next((steps[k] for k in recorded.call.spans if k in steps), None)
            for recorded in recordings
            if recorded.trial == info.id
        }
        attempts = [recorded for recorded, step in own.items() if step and step.key == self.step.key]
        self._check(attempts, policy)
        is_again = self.change.answer is NOTHING and not self.keeps_step
        # Another model would not change a tool's result.
        is_again &= self.step.kind != "tool" or not self.change.rewrites
        at = attempts[0]  # a retry shares its step
        later = [recorded for recorded in own if recorded.call.start_ns >= attempts[-1].call.end_ns]
        later = [recorded for recorded in later if recorded not in attempts]
        if is_again:
            later = attempts + later
        overrides = Overrides(at=at.call.id, rewrites=list(self.inherited))
        live = [r for r in later if policy.is_live(r.call.kind, r.call.name)]
        asked = {r: step for r in later if r.call.kind == "llm" and (step := own[r])}
        if self.change.rewrites:
            overrides.rewrites.append(rewrite := self._rewrite(asked, at))
            live += [recorded for recorded, step in asked.items() if applies_to(rewrite, step)]
        elif self.change.answer is NOTHING:
            live += asked if self.keeps_step else attempts
        if self.change.answer is not NOTHING and at.call.kind == "tool":
            overrides.returned = _returned(self.change.answer, at, self.step)
        elif self.change.answer is not NOTHING:
            overrides.said = _said(self.change.answer, at, self.step)
        above = set(_keys_above(self.step, steps))
        live += [r for r, step in own.items() if r.call.kind == "tool" and step and step.key in above]
        overrides.live = [recorded.call.id for recorded in live]
        kept = [r for r in recordings if r.trial == info.id or r.case != info.case_name]
        return Plan(policy, settings, kept, overrides)

    def _check(self, attempts: list[Recorded], policy: Policy) -> None:
        step, change = self.step, self.change
        if not attempts:
            why = next(iter(step.gaps.values()), "only a model or tool call that has ended can be replayed")
            raise OtelreplayError(f"there is no recorded call for {step.kind} {step.name}: {why}")
        if not_live := [name for name in attempts[0].beneath if not policy.is_live("tool", name)]:
            raise OtelreplayError(
                f"{step.name} is inside the tool {not_live[0]}, which does not run",
                fix=f"add --live tool:{not_live[0]}",
            )
        is_unchanged = change.answer is NOTHING and not change.rewrites and not self.keeps_step
        if is_unchanged and step.kind == "tool" and not policy.is_live("tool", step.name):
            raise OtelreplayError(
                f"nothing would change at {step.name}; give --answer, or run it with --live tool:{step.name}"
            )

    def _rewrite(self, asked: dict[Recorded, Step], at: Recorded) -> Rewrite:
        """The rewrite applies only to calls like the next one, since an agent may use several models
        and prompts.
        """
        change = self.change
        rewrite = Rewrite(
            model=change.model, parameters=change.parameters, system=change.system, since_ns=at.call.start_ns
        )
        for recorded, step in list(asked.items())[:1]:
            if recorded.step is None and recorded.call.name not in wire_edits.APIS:
                raise OtelreplayError(
                    f"a request to {recorded.call.name} cannot be changed, only OpenAI's and Anthropic's; "
                    "change the agent's code, and fork with no change"
                )
            if recorded.step is None:
                asked[recorded] = step = wire.asked(recorded.call.name, recorded.call.request)
            rewrite.of_model, rewrite.of_system = step.model, wire_edits.system_prompt(step.input) or ""
        return rewrite


def _keys_above(step: Step, steps: dict[str, Step]) -> list[str]:
    keys = []
    while (parent := steps.get(step.parent_key or "")) is not None:
        keys.append((step := parent).key)
    return keys


def _said(answer: Any, at: Recorded, step: Step) -> Step:
    if at.step is None and at.call.name not in (*wire_rebuild.APIS, wire.LANGCHAIN):
        raise OtelreplayError(f"an answer of {at.call.name} cannot be built; fork at a tool step instead")
    message = parse(answer := typed.as_json(answer))
    if isinstance(message, dict) and "tool_calls" in message:
        output = conversation(plain(message) | {"role": "assistant"}, "assistant")
        if not isinstance(message["tool_calls"], list) or not all(it["name"] for it in calls_in(output)):
            shape = '{"tool_calls": [{"name": "...", "arguments": {...}}]}'
            raise OtelreplayError(f"the answer's tool_calls are not understood; write {shape}")
    else:
        output = [{"role": "assistant", "parts": [{"type": "text", "content": to_text(answer)}]}]
    return replace(step, output=output, error=None)


def _returned(answer: Any, at: Recorded, step: Step) -> Answer:
    old = at.call.answer.value if at.call.answer else step.output
    if isinstance(answer, Argument):
        try:
            answer = str(answer) if isinstance(old, str) else json.loads(answer)
        except (ValueError, RecursionError) as error:
            if old is not None:
                raise OtelreplayError(
                    f"{step.name} returned JSON, and the answer is not ({error}); "
                    f"write it as in {to_json(typed.untyped(old))[:80]}"
                ) from error
            answer = str(answer)
    try:
        typed.decode(encoded := typed.encode(answer))
    except typed.NotRebuilt as error:
        raise OtelreplayError(f"the answer cannot be given: {error}; give plain data") from error
    return Answer(value=_retyped(encoded, old))


def _retyped(new: Any, old: Any) -> Any:
    """A JSON object with exactly the fields of the recorded data class or model is given that class."""
    if isinstance(new, list) and isinstance(old, list) and old:
        return [_retyped(item, old[min(at, len(old) - 1)]) for at, item in enumerate(new)]
    if not isinstance(new, dict) or not isinstance(old, dict) or typed.TYPE in new:
        return new
    if typed.TYPE not in old:
        return {key: _retyped(item, old.get(key)) for key, item in new.items()}
    is_alike = isinstance(old["value"], dict) and old["value"].keys() == new.keys()
    return old | {"value": _retyped(new, old["value"])} if is_alike else new
