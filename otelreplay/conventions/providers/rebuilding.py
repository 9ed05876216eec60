"""Helpers that build a provider's response from a step."""

import json
from collections.abc import Iterable

from otelreplay.content.values import digest, to_text
from otelreplay.conventions.messages import calls
from otelreplay.conventions.providers.base import Json
from otelreplay.model.step import Step


def text_and_calls(step: Step) -> tuple[str, list[Json]]:
    """Returns the text of a step's answer and its tool calls. A call with no id is given one."""
    parts = [part for message in step.output for part in message["parts"]]
    text = "".join(to_text(part["content"]) for part in parts if part["type"] == "text")
    asked = calls(step.output)
    return text, [call | {"id": call["id"] or made_up_id(step, "call", at)} for at, call in enumerate(asked)]


def made_up_id(step: Step, prefix: str, at: int = 0) -> str:
    return f"{prefix}_0{digest([step.key, at]).hex()[:23]}"


def arguments_text(call: Json) -> str:
    return call["arguments"] if isinstance(call["arguments"], str) else json.dumps(call["arguments"])


def token_counts(step: Step, asked: str, answered: str) -> Json:
    counts = step.input_tokens or 0, step.output_tokens or 0
    return {asked: counts[0], answered: counts[1], "total_tokens": sum(counts)}


def named_events(chunks: Iterable[Json]) -> list[Json]:
    return [{"event": chunk["type"], "data": chunk} for chunk in chunks]
