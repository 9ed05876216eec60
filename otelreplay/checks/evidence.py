"""The evidence that a check examines, which is one trial or a plain text."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from otelreplay.comparison.judge_cases import JUDGE
from otelreplay.content.canonical import answer_in, is_messages
from otelreplay.content.values import to_json, to_text
from otelreplay.conventions import messages
from otelreplay.model.step import Step, Trial
from otelreplay.settings import Settings

_LONGEST = 200


class Unknown(Exception):
    """Content that a check needs was not recorded. The check is then inconclusive."""


@dataclass
class Evidence:
    """Custom checks may rely on `answer`, `input`, `steps`, `calls` and `calls_to`."""

    trial: Trial | None = None
    text: str | None = None  # the answer, if it does not come from the steps
    given: str | None = None  # the input, if it does not come from the steps
    losses: list[str] = field(default_factory=list)  # what the trial's run failed to record
    settings: Settings = field(default_factory=Settings)
    folder: Path | None = None  # where the code and the files that a case names are looked for
    doubts: list[str] = field(default_factory=list)  # reasons why the current check cannot pass

    def __post_init__(self) -> None:
        self.trial = self.trial and without_judges(self.trial)

    @property
    def steps(self) -> list[Step]:
        if self.trial is None:
            raise Unknown("a plain text has no steps; run this check on a trial")
        return self.trial.steps

    @property
    def input(self) -> str:
        return self.given if self.given is not None else self.trial.info.case_input if self.trial else ""

    def doubt_input(self) -> None:
        """Adds a doubt if the input is unknown or incomplete. Checks that need all of it call this."""
        if self.given is None and self.trial is not None:
            first = next((step for step in self.steps if step.input is not None), None)
            if first is None or "input" in first.gaps:
                why = first.gaps["input"] if first else "it was not recorded; use `otelreplay record`"
                self.doubts.append(f"the input is unknown: {why}")

    @property
    def answer(self) -> str:
        """The output of the outermost step, or else the text of the last model call."""
        if self.text is not None:
            return self.text
        last = max((s for s in self.steps if s.parent_key is None), key=lambda s: s.until_ns, default=None)
        if last is not None and last.is_container and last.error is not None and last.finish is None:
            return ""
        if last is None or not last.is_container or (last.output is None and "output" not in last.gaps):
            last = max((s for s in self.steps if s.kind == "llm"), key=lambda s: s.until_ns, default=None)
        if last is None:
            raise Unknown("no answer was recorded: no model was called, and no agent span has an output")
        return (
            "" if last.error is not None and last.finish is None else self._answer_from(known(last, "output"))
        )

    def _answer_from(self, output: Any) -> str:
        """Picks the answer out of a graph's state, which also holds the question and retrieved documents."""
        models = [step for step in self.steps if step.kind == "llm"]
        last = max(models, key=lambda step: step.until_ns, default=None)
        if isinstance(output, dict) and len(output) > 1 and last is not None and is_messages(last.output):
            words = said(last.output).strip()
            if words and any(isinstance(it, str) and it.strip() == words for it in output.values()):
                return words
        return said(output)

    @cached_property
    def calls(self) -> list[Step]:
        """The tool steps in start order. If the trial has none, these are the calls that models requested."""
        if ran := [step for step in self.steps if step.kind == "tool"]:
            return ran
        for step in self.steps:
            if step.kind == "llm" and (step.error is None or step.finish):
                known(step, "output")
        return list(self._requests())

    def calls_to(self, *tools: str) -> list[Step]:
        """Returns the calls to the named tools, or to every tool if none is named."""
        shown = Counter(call.name for call in self.calls)
        answered = Counter(call.name for call in self._requests() if call.output is not None)
        self.doubts += [
            f"a model asked for {name} and was answered, but no step shows the call; "
            "put @otelreplay.tool on its function"
            for name in answered - shown
            if not tools or name in tools
        ]
        defined = [it.get("name") for step in self.steps for it in step.tools if isinstance(it, dict)]
        names = {name for name in (*shown, *defined) if isinstance(name, str)}
        self.doubts += [
            f"there is no tool '{tool}'; did you mean '{name}'?"
            for tool in tools
            for name in sorted(names)
            if tool not in names and _letters(name) == _letters(tool)
        ]
        return [call for call in self.calls if not tools or call.name in tools]

    def unshown(self) -> list[Step]:
        """Returns the calls that models requested but that have no step, such as handoffs."""
        shown = {call.name for call in self.calls}
        return [call for call in self._requests() if call.name not in shown]

    def runs_of(self, *tools: str) -> list[Step]:
        """Works like `calls_to`, but adds a doubt for each call that was requested and may not have run."""
        calls = self.calls_to(*tools)
        if not any(step.kind == "tool" for step in self.steps):
            self.doubts += [
                f"a model asked for {call.name}, but nothing shows that it ran; "
                "put @otelreplay.tool on its function"
                for call in calls
                if call.output is None
            ]
        return calls

    def _requests(self) -> Iterator[Step]:
        models = [step for step in self.steps if step.kind == "llm"]
        results = {
            part.get("id") or part.get("name"): "null" if part.get("response") is None else part["response"]
            for step in models
            for message in (step.input if is_messages(step.input) else ())
            for part in message["parts"]
            if part["type"] == "tool_call_response" and (part.get("id") or part.get("name"))
        }
        for step in models:
            for call in messages.calls(step.output if is_messages(step.output) else []):
                yield Step(
                    trace_id=step.trace_id,
                    span_id=step.span_id,
                    kind="tool",
                    name=call["name"],
                    start_ns=step.until_ns,
                    end_ns=step.until_ns,
                    input=call["arguments"],
                    output=results.get(call["id"] or call["name"]),
                    batch=step.key,
                )


def _letters(name: str) -> str:
    return "".join(filter(str.isalnum, name)).casefold()


def without_judges(trial: Trial) -> Trial:
    inside: set[str | None] = set()
    for step in trial.steps:
        if (step.is_container and step.name == JUDGE) or step.parent_key in inside:
            inside.add(step.key)
    return replace(trial, steps=[step for step in trial.steps if step.key not in inside]) if inside else trial


def known(step: Step, facet: str) -> Any:
    """Returns a step's `input` or `output`, and raises `Unknown` if it is missing or incomplete."""
    value = getattr(step, facet)
    if value is None or facet in step.gaps:
        why = step.gaps.get(facet, "it was not recorded; use `otelreplay record`")
        raise Unknown(f"the {facet} of {step.kind} {step.name} is unknown: {why}")
    return value


def said(output: Any) -> str:
    """Returns an output as text. A conversation gives its last assistant message, without reasoning."""
    for value in (output, *(output.values() if isinstance(output, dict) else ())):
        if is_messages(value):
            parts: list[Any] = next((m["parts"] for m in reversed(value) if m["role"] == "assistant"), [])
            if parts or value is output:
                return "\n".join(to_text(part["content"]) for part in parts if part["type"] == "text")
    return to_text(answer_in(output))


def cut(text: str, size: int = _LONGEST) -> str:
    return text if len(text) <= size else f"{text[: size - 3]}..."


def shown(value: Any) -> str:
    return cut(to_json(value))


def described(step: Step) -> str:
    if step.kind != "tool":
        return f"{step.kind} {step.name}"
    if not isinstance(step.input, dict):
        return f"{step.name}({'?' if step.input is None else shown(step.input)})"
    return f"{step.name}({cut(', '.join(f'{key}={to_json(value)}' for key, value in step.input.items()))})"
