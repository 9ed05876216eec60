"""Reads one trial's facts: the features that it has, its prompts, and what it used."""

from collections import defaultdict

import msgspec

from otelreplay.comparison.preparing import prepared
from otelreplay.content.masking.masks import Masks
from otelreplay.content.values import to_text
from otelreplay.model.step import Step, Trial
from otelreplay.unpaired.facts.features import EVERY, LOST, MIX, SOURCE_END, Feature
from otelreplay.unpaired.facts.model_calls import read_answer, read_prompt
from otelreplay.unpaired.facts.notes import Facts, Notes
from otelreplay.unpaired.facts.shapes import size_of
from otelreplay.unpaired.facts.tool_calls import ToolCalls, found_nothing

_LONGEST_INPUT = 2000
_LARGE_PARAMETER = 32  # Such a one, like a limit on tokens, may be computed anew for each request.
_USERS_PAUSE_NS = 10**9  # A person takes longer than this to reply, and a program does not.
_OUTCOME = Feature("outcome", "outcome", "graded")
_encode = msgspec.json.Encoder().encode


class Extractor:
    """Reads many trials. They repeat their tool definitions, so each set of those is read once."""

    def __init__(self, masks: Masks) -> None:
        self.masks = masks
        self.definitions: dict[tuple[bytes, int], list[tuple[str, str]]] = {}

    def facts_of(self, trial: Trial) -> Facts:
        if trial.info.losses:  # Its missing steps would look like calls that the agent did not make.
            return Facts(trial.steps, {LOST._replace(value=trial.info.losses[0]): 0})
        return _Reading(self, prepared(trial)[0]).facts


class _Reading:
    def __init__(self, extractor: Extractor, trial: Trial) -> None:
        self._extractor, self._trial = extractor, trial
        self._notes = notes = Notes(trial, extractor.masks)
        self._tool_calls = ToolCalls(notes)
        self._usage: dict[Feature, list[float]] = defaultdict(list)
        self.facts, self._has, self._plain = notes.facts, notes.has, notes.plain
        calls = [step for step in trial.steps if not step.is_container]
        for index, step in enumerate(trial.steps):
            if not step.is_container or not calls:
                self._step(step, 2 * index)
            elif step.parent_span_id is None and step.error is not None:
                self._has(Feature(step.kind, self._plain(step.name, step, "name"), "crash"), 2 * index + 1)
        self._tool_calls.finish()
        self._turns()
        self._whole()

    def _turns(self) -> None:
        """Counts the times that the user called on the agent. Anything else may be the agent's own loop."""
        steps = self._trial.steps
        if not self._trial.info.turns or not steps[0].is_container:
            return
        asked, busy_until = set(), steps[0].start_ns - _USERS_PAUSE_NS
        for step in steps:
            if step.name == steps[0].name and step.start_ns - busy_until >= _USERS_PAUSE_NS:
                said = step.trace_id if step.input is None else to_text(step.input)
                if said not in asked:  # The same input again is a retry.
                    asked.add(said)
                    self._notes.count(MIX, "turns", 0)
            busy_until = max(busy_until, step.until_ns)

    def _whole(self) -> None:
        info, facts = self._trial.info, self.facts
        self._has(EVERY, 0)
        if info.case_input:
            self._has(MIX.sibling("text"), 0)
            facts.texts[MIX.sibling("text")] = [info.case_input[:_LONGEST_INPUT]]
        if info.named:
            self._has(MIX.sibling("case", "", info.case_name), 0)
        if info.outcome:
            self._has(_OUTCOME, 1)
        if info.outcome == "fail":
            self._has(_OUTCOME.sibling("failed"), 1)
        facts.amounts = {feature: sum(own) / len(own) for feature, own in self._usage.items()}
        totals = info.totals
        used = {"latency": totals.duration_ns / 1e9, "steps": totals.steps, "cost": totals.cost_usd}
        models = [step for step in self._trial.steps if step.kind == "llm" and step.error is None]
        used["tokens"] = totals.tokens if all(step.input_tokens is not None for step in models) else None
        for aspect, amount in used.items():
            if amount is not None:
                self._has(EVERY.sibling(aspect), 0)
                facts.amounts[EVERY.sibling(aspect)] = amount

    def _step(self, step: Step, moment: int) -> None:
        # A model step outside any agent is named after its model, which may be what changed.
        name = (step.owner or "model") if step.kind == "llm" else step.name
        own = Feature(step.kind, self._plain(name, step, "name"), "called")
        self._has(own, moment)
        if found_nothing(step):
            self._has(own.sibling("unrecorded"), moment)
        elif step.gaps:
            self._has(own.sibling("unknown"), moment)
            self._has(own.sibling("why unknown", "", next(iter(step.gaps.values()))), moment)
        elif step.is_container and step.output is None and step.error is None:
            self._has(own.sibling("unknown"), moment)
        if step.kind != "tool":
            self._setup(step, own, moment)
        if step.kind == "llm":
            read_prompt(self._notes, step, own, moment)
            read_answer(self._notes, step, own, moment + 1)
        else:
            self._tool_calls.read(step, own, moment)
        tokens = None if step.input_tokens is None else step.input_tokens + (step.output_tokens or 0)
        seconds = None if step.end_ns is None else (step.end_ns - step.start_ns) / 1e9
        for aspect, amount in (("latency", seconds), ("tokens", tokens), ("cost", step.cost_usd)):
            if amount is not None:
                self._has(feature := own.sibling(aspect), moment + 1)
                self._usage[feature].append(amount)

    def _setup(self, step: Step, own: Feature, moment: int) -> None:
        if step.model:
            self._has(own.sibling("model", "", self._plain(step.model, step, "model")), moment)
        if step.response_model:
            self._has(own.sibling("answering model"), moment)
            self._has(own.sibling("served", "", self._plain(step.response_model, step, "model")), moment)
        for key, value in step.parameters.items():
            self._has(own.sibling("parameter", key, self._plain(value, step, "parameters", key)), moment)
            if type(value) is int and (size := size_of(value, (key,))) and size >= _LARGE_PARAMETER:
                self._has(own.sibling("parameter size", key, f"{size:,.0f} to {2 * size - 1:,.0f}"), moment)
        if step.tools or "input" not in step.gaps:  # Whatever hides the input may hide the definitions.
            self._has(own.sibling("known tools"), moment)
        for name, definition in self._definitions(step):
            self._has(own.sibling("definition", name, definition), moment)
            if self._notes.is_new(
                feature := own.sibling("tool text"), definition, moment
            ):  # It may have slots.
                self.facts.texts[feature].append(definition)
        for source, extras in step.extras.items():
            self._has(own.sibling("source", source), moment)
            for facet in ("parameters", "model", "prompt", "tools"):
                for key, value in extras.get(facet, {}).items():
                    text = self._plain(value, step, facet, *key.split("."))
                    self._has(own.sibling("setting", f"{source}{SOURCE_END}{key}", text), moment)

    def _definitions(self, step: Step) -> list[tuple[str, str]]:
        if not step.tools:
            return []
        # What counts as the current time depends on the trial, so an entry serves one minute.
        known, key = self._extractor.definitions, (_encode(step.tools), step.start_ns // (60 * 10**9))
        if key not in known:
            names = [str(it.get("name") or it.get("type")) if type(it) is dict else "" for it in step.tools]
            pairs = zip(names, step.tools, strict=True)
            known[key] = [(name, self._plain(tool, step, "tools", name)) for name, tool in pairs]
        return known[key]
