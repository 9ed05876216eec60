"""Reads the facts of a model's call: the texts that may hold a template, and how the answer ended."""

import re
from typing import Any

from otelreplay.content.canonical import is_messages
from otelreplay.content.masking.masks import Masked
from otelreplay.content.values import to_text
from otelreplay.model.step import Step
from otelreplay.unpaired.facts import shapes
from otelreplay.unpaired.facts.features import ROUTE_END, Feature
from otelreplay.unpaired.facts.notes import SLOT, Notes, as_text

_YEAR = re.compile(r"(?<!\w)(19|20)\d\d(?!\w)")
# A prompt may say which day of the week or which part of the day it is, and no mask covers those.
_WEEKDAY_NOW = re.compile(
    r"(?i)(\b(?:today|now|it is|date|day|time)\b[^.\n]{0,40}?)\b(?:mon|tues|wednes|thurs|fri|satur|sun)day\b"
)
_DAYTIME_NOW = re.compile(
    r"(?i)(\b(?:it is|it's|now|currently|good|time of day)[: ]+)(?:morning|afternoon|evening|night)\b"
)
_OPENING = re.compile(r"^\s*\S{0,20}\s*\S{0,20}")
_SERIAL = re.compile(r"\d+(?:[-/:_ ]\d+)+")  # such as a date, or an id whose first part is a batch's
_REFUSED = re.compile("refus|filter|safety|block|prohibited|guardrail")
_CUT = re.compile("length|max_?(output_?)?tokens|context_?window|incomplete")
_MOST_MESSAGES = 16  # after the first user message; this bounds what a long conversation keeps


def read_prompt(notes: Notes, step: Step, own: Feature, moment: int) -> None:
    if "input" in step.gaps and "input" not in step.partial:
        return
    if type(step.input) is not list or not is_messages(step.input[:1]):
        return
    # In the first call, the assistant's messages are examples. Later ones repeat what the model said.
    has_examples = notes.facts.moments[own] == moment and any(it["role"] == "assistant" for it in step.input)
    roles = ("user", "assistant") if has_examples else ("user",)
    later, has_user = own.sibling("messages"), False
    notes.is_new(own.sibling("prompt"), "", moment)  # Without this, a prompt that went would go unseen.
    if later not in notes.facts.texts:  # The request's first words tell its route from the step's others.
        _keep(
            notes, step, later, _OPENING.findall(_text_of(step.input[0]))[0] + ROUTE_END, moment, is_user=True
        )
    for message in step.input:
        if (role := message["role"]) in ("system", "developer"):
            _keep(notes, step, own.sibling("prompt"), _text_of(message), moment, is_user=False)
            continue
        if role == "user" and not has_user:
            has_user = True
            _keep_request(notes, step, own, _text_of(message), moment)
            if not has_examples:
                continue
        if role in roles and len(notes.facts.texts[later]) < _MOST_MESSAGES and (text := _text_of(message)):
            _keep(notes, step, later, text, moment, is_user=True)


def _text_of(message: dict[str, Any]) -> str:
    return "\n".join(to_text(part.get("content")) for part in message["parts"] if part["type"] == "text")


def _keep_request(notes: Notes, step: Step, own: Feature, text: str, moment: int) -> None:
    """What surrounds the input that the agent's span recorded is a template for certain."""
    asked, root = notes.trial.info.case_input, notes.trial.steps[0]
    if root.is_container and root.input is not None and asked in text:
        text = text.replace(asked, SLOT) if asked else text
        _keep(notes, step, own.sibling("prompt"), text, moment, is_user=True)
    else:
        _keep(notes, step, own.sibling("request"), text, moment, is_user=True)


def _keep(notes: Notes, step: Step, feature: Feature, text: str, moment: int, is_user: bool) -> None:
    if not notes.is_new(feature, text, moment) or text == SLOT:
        return
    if feature.aspect != "prompt":
        text = _SERIAL.sub(SLOT, text)
    text = _DAYTIME_NOW.sub(rf"\1{SLOT}", _WEEKDAY_NOW.sub(rf"\1{SLOT}", text))
    masked = notes.masked(text, step, "input" if is_user else "prompt")
    notes.facts.texts[feature].append(
        SLOT.join(masked.frame) if isinstance(masked, Masked) else as_text(masked)
    )
    # A date in the fixed part is masked on the day itself, so dates are counted apart from the text.
    for literal, stand_in in masked.slots if isinstance(masked, Masked) and not is_user else ():
        if _YEAR.search(literal):
            notes.has(feature.sibling("date" if literal == stand_in else "today", "", literal[:10]), moment)


def read_answer(notes: Notes, step: Step, own: Feature, moment: int) -> None:
    ending = (step.finish or "").lower()
    if _REFUSED.search(ending):
        notes.has(own.sibling("refusal"), moment)
    elif _CUT.search(ending):
        notes.has(own.sibling("cut"), moment)
    elif step.error is not None:
        notes.error(step.error, step, own, moment)
    elif ending:
        notes.has(own.sibling("finish", "", ending), moment)
    if step.error is not None or "output" in step.gaps or type(step.output) is not list:
        return
    notes.has(own.sibling("result"), moment)
    parts = [part for message in step.output for part in message["parts"]]
    if any(part["type"] == "tool_call" for part in parts):
        return  # The tool's own step counts this call.
    notes.count(own, "answers", moment)
    said = "".join(to_text(part.get("content") or "") for part in parts if part["type"] == "text")
    if shapes.is_refusal(said):
        notes.has(own.sibling("refusal"), moment)
    elif not said.strip() and all(part["type"] in ("text", "reasoning") for part in parts):
        notes.has(own.sibling("silent"), moment)
