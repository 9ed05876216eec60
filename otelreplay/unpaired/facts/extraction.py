"""Reads one trial's facts: the features that it has, its prompts, and what it used."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from otelreplay.comparison.preparing import prepared
from otelreplay.content.canonical import is_messages
from otelreplay.content.masking.masks import Masked, Masker, Masks, Place
from otelreplay.content.masking.volatile import Clock
from otelreplay.content.paths import any_match
from otelreplay.content.values import parse, to_text
from otelreplay.model.step import Step, Trial
from otelreplay.unpaired.facts import shapes
from otelreplay.unpaired.facts.features import EVERY, LOST, MIX, SOURCE_END, Feature

SLOT = "…"  # stands for an id, a time or the user's input
_LABEL = re.compile(r"<id[0-9a-f]{10}x\d+>")
_YEAR = re.compile(r"(?<!\w)(19|20)\d\d(?!\w)")
_WEEKDAY_NOW = re.compile(
    r"(?i)(\b(?:today|now|it is|date|day|time)\b[^.\n]{0,40}?)\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
)
_SERIAL = re.compile(r"\d+(?:[-/:_ ]\d+)+")  # such as a date, or an id whose first part is a batch's
_COUNTS = {str(count) for count in (2, 3, 4, 5, 7, 10, 15, 20, 30, 50, 100)}
_REPEATS = ("2", "3", "5")
_LONGEST_INPUT = 2000
_OUTCOME = Feature("outcome", "outcome", "graded")
_encode = msgspec.json.Encoder().encode


@dataclass
class Facts:
    """A feature's moment is twice the index of the first step that shows it, plus one for a step's end."""

    steps: list[Step]
    moments: dict[Feature, int] = field(default_factory=dict)
    amounts: dict[Feature, float] = field(default_factory=dict)
    texts: dict[Feature, list[str]] = field(default_factory=dict)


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
        self._extractor, self._masks, self._trial = extractor, extractor.masks, trial
        self._masker = Masker(self._masks, Clock(trial.info.stretches, trial.info.utc_offsets), {})
        self._counts: Counter[Any] = Counter()
        self._usage: dict[Feature, list[float]] = defaultdict(list)
        self._sizes: dict[Feature, tuple[float, int]] = {}
        self._read: set[tuple[Feature, str]] = set()
        self.facts = Facts(trial.steps)
        self._has = self.facts.moments.setdefault
        calls = [step for step in trial.steps if not step.is_container]
        for index, step in enumerate(trial.steps):
            if not step.is_container or not calls:
                self._step(step, 2 * index)
            elif step.parent_span_id is None and step.error is not None:
                self._has(Feature(step.kind, self._plain(step.name, step, "name"), "crash"), 2 * index + 1)
        self._whole()

    def _whole(self) -> None:
        info, facts = self._trial.info, self.facts
        self._has(EVERY, 0)
        self._has(MIX.sibling("text"), 0)
        facts.texts[MIX.sibling("text")] = [info.case_input[:_LONGEST_INPUT]]
        if info.named:
            self._has(MIX.sibling("case", "", info.case_name), 0)
        if info.outcome:
            self._has(_OUTCOME, 1)
        if info.outcome == "fail":
            self._has(_OUTCOME.sibling("failed"), 1)
        for feature, (size, moment) in self._sizes.items():
            self._has(feature._replace(value=repr(size)), moment)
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
        if step.gaps:
            self._has(own.sibling("unknown"), moment)
            self._has(own.sibling("why unknown", "", next(iter(step.gaps.values()))), moment)
        elif step.is_container and step.output is None and step.error is None:
            self._has(own.sibling("unknown"), moment)
        if step.kind != "tool":
            self._setup(step, own, moment)
        if step.kind == "llm":
            self._prompt(step, own, moment)
            self._answer(step, own, moment + 1)
        else:
            self._count(own, "calls", own, _COUNTS, moment)
            self._arguments(step, own, moment)
            self._result(step, own, moment + 1)
        tokens = None if step.input_tokens is None else step.input_tokens + (step.output_tokens or 0)
        seconds = None if step.end_ns is None else (step.end_ns - step.start_ns) / 1e9
        for aspect, amount in (("latency", seconds), ("tokens", tokens), ("cost", step.cost_usd)):
            if amount is not None:
                self._has(feature := own.sibling(aspect), moment + 1)
                self._usage[feature].append(amount)

    def _count(self, own: Feature, aspect: str, key: Any, noted: Any, moment: int) -> None:
        self._counts[key] += 1
        if (count := str(self._counts[key])) in noted:
            self._has(own.sibling(aspect, "", count), moment)

    def _masked(self, value: Any, step: Step, *path: str) -> Any:
        return self._masker.value(value, Place(step.name, b"", is_output=False), path)

    def _plain(self, value: Any, step: Step, *path: str) -> str:
        """The value as text, in which every masked id is alike."""
        return _LABEL.sub(SLOT, to_text(_as_builtin(self._masked(value, step, *path))))

    def _setup(self, step: Step, own: Feature, moment: int) -> None:
        if step.model:
            self._has(own.sibling("model", "", self._plain(step.model, step, "model")), moment)
        if step.response_model:
            self._has(own.sibling("answering model"), moment)
            self._has(own.sibling("served", "", self._plain(step.response_model, step, "model")), moment)
        for key, value in step.parameters.items():
            self._has(own.sibling("parameter", key, self._plain(value, step, "parameters", key)), moment)
        for name, definition in self._definitions(step):
            self._has(own.sibling("definition", name, definition), moment)
            if self._is_new(feature := own.sibling("tool text"), definition, moment):  # It may have slots.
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

    def _prompt(self, step: Step, own: Feature, moment: int) -> None:
        """Keeps the system messages and the first user message, which may hold a template too."""
        if "input" in step.gaps and "input" not in step.partial:
            return
        if type(step.input) is not list or not is_messages(step.input[:1]):
            return
        info, root, has_user = self._trial.info, self._trial.steps[0], False
        for message in step.input:
            is_user = message["role"] == "user" and not has_user
            if not is_user and message["role"] not in ("system", "developer"):
                continue
            has_user |= is_user
            text = "\n".join(
                to_text(part.get("content")) for part in message["parts"] if part["type"] == "text"
            )
            feature = own.sibling("prompt")
            if is_user and root.is_container and root.input is not None and info.case_input in text:
                text = text.replace(info.case_input, SLOT) if info.case_input else text
            elif is_user:
                feature, text = own.sibling("request"), _SERIAL.sub(SLOT, text)
            if self._is_new(feature, text, moment) and text != SLOT:
                self.facts.texts[feature].append(self._template(text, step, own, moment, is_user))

    def _is_new(self, feature: Feature, text: str, moment: int) -> bool:
        """Whether the trial has not had this text yet. Every call of a model repeats its prompt."""
        self._has(feature, moment)
        self.facts.texts.setdefault(feature, [])
        is_new = (feature, text) not in self._read
        self._read.add((feature, text))
        return is_new

    def _template(self, text: str, step: Step, own: Feature, moment: int, is_user: bool) -> str:
        # The prompt may say which day of the week it is, which no mask covers.
        text = _WEEKDAY_NOW.sub(rf"\1{SLOT}", text)
        masked = self._masked(text, step, "input" if is_user else "prompt")
        if not isinstance(masked, Masked):
            return _LABEL.sub(SLOT, to_text(_as_builtin(masked)))
        # A date in the fixed part is masked on the day itself, so dates are counted apart from the text.
        for literal, stand_in in masked.slots:
            if _YEAR.search(literal) and not is_user:
                self._has(own.sibling("date" if literal == stand_in else "today", "", literal[:10]), moment)
        return SLOT.join(masked.frame)

    def _answer(self, step: Step, own: Feature, moment: int) -> None:
        ending = (step.finish or "").lower()
        if re.search("refus|filter|safety|block|prohibited|guardrail", ending):
            self._has(own.sibling("refusal"), moment)
        elif re.search("length|max_?(output_?)?tokens|context_?window|incomplete", ending):
            self._has(own.sibling("cut"), moment)
        elif step.error is not None:
            self._error(step.error, step, own, moment)
        elif ending:
            self._has(own.sibling("finish", "", ending), moment)
        if step.error is not None or "output" in step.gaps or type(step.output) is not list:
            return
        self._has(own.sibling("result"), moment)
        parts = [part for message in step.output for part in message["parts"]]
        if any(part["type"] == "tool_call" for part in parts):
            return  # The tool's own step counts this call.
        self._count(own, "answers", own, _COUNTS, moment)
        said = "".join(to_text(part.get("content") or "") for part in parts if part["type"] == "text")
        if shapes.is_refusal(said):
            self._has(own.sibling("refusal"), moment)
        elif not said.strip() and all(part["type"] in ("text", "reasoning") for part in parts):
            self._has(own.sibling("silent"), moment)

    def _error(self, error: str, step: Step, own: Feature, moment: int) -> None:
        self._has(own.sibling("error"), moment)
        self._has(own.sibling("error kind", "", shapes.error_kind(self._plain(error, step, "error"))), moment)

    def _arguments(self, step: Step, own: Feature, moment: int) -> None:
        if step.input is None or "input" in step.gaps:
            return
        self._has(own.sibling("arguments"), moment)
        self._count(own, "repeats", (own, to_text(step.input)), _REPEATS, moment)
        if step.kind != "tool":  # A query or a text to embed is the user's words.
            return
        for spelled, path, value in shapes.leaves(self._masked(step.input, step, "input"), "input", ()):
            self._has(own.sibling("argument", spelled, shapes.type_of(value)), moment)
            if (category := shapes.category_of(value, path)) is not None:
                self._has(own.sibling("value", spelled, category), moment)
            if (size := shapes.size_of(value, path)) is not None:
                key = own.sibling("size", spelled)
                self._sizes[key] = max(self._sizes.get(key, (size, moment)), (size, moment))

    def _result(self, step: Step, own: Feature, moment: int) -> None:
        result = parse(step.output)
        if (error := step.error if step.error is not None else shapes.error_in(result)) is not None:
            return self._error(error, step, own, moment)
        if "output" in step.gaps or step.paused or step.kind == "embedding":
            return
        self._has(own.sibling("result"), moment)
        if shapes.is_empty(result):
            self._has(own.sibling("empty"), moment)
            if type(result) is not dict or sum(map(bool, result.values())) < 2:
                return
        self._has(own.sibling("filled"), moment)
        for spelled, path, value in shapes.leaves(result, "output", ("output",)):
            prefixes = (path[:end] for end in range(1, len(path) + 1)) if self._masks.paths else ()
            if not any(any_match(self._masks.paths, step.name, prefix) for prefix in prefixes):
                self._has(own.sibling("field", spelled, shapes.type_of(value)), moment)


def _as_builtin(value: Any) -> Any:
    """Turns masked text back into `str`, which the JSON encoder needs."""
    if isinstance(value, dict):
        return {str(key): _as_builtin(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_as_builtin, value))
    return str(value) if isinstance(value, str) else value
