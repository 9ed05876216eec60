"""Reads a provider's response, whole or streamed, into a step."""

from typing import Any

from msgspec.structs import replace

from otelreplay.content.values import parse
from otelreplay.conventions import endings, extras
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.providers import opaque, wire
from otelreplay.conventions.providers.base import Json
from otelreplay.conventions.providers.registry import FORMATS, format_of
from otelreplay.model.step import Step


def is_whole(events: list[Json]) -> bool:
    """Returns whether a stream reached its last event. SDKs stop reading there, before the body ends."""
    return bool(events) and any(each.is_last_event(events[-1]["data"]) for each in FORMATS)


def read_answer(step: Step, api: str, body: Any, events: list[Json] | None) -> None:
    """Sets the step's output, ids, token counts and finish reason."""
    read_body(step, api, body := whole_body(api, body, events))
    if step.kind == "llm":
        ended = replace(step, error=None, extras={"": {"output": unread(step, {}, body)}})
        endings.read_finish(ended)
        step.finish = ended.finish


def whole_body(api: str, body: Any, events: list[Json] | None) -> Any:
    wire_format = format_of(api)
    if events is not None:
        return wire_format.join_stream([event["data"] for event in events])
    if opaque.is_file(body) and not wire.is_opaque(api):  # a server that gives JSON a wrong content type
        body = parse(body.get("text", ""))
    return wire_format.join_stream(body) if isinstance(body, list) else opaque.shown(body)


def read_body(step: Step, api: str, body: Any) -> None:
    if not isinstance(body, dict):
        step.output = conversation(body or "", "assistant")
        return
    wire_format = format_of(api)
    wire_format.read_facts(step, body)
    if not wire.is_embedding(api):
        step.output = conversation(wire_format.response_messages(body), "assistant")


def unread(step: Step, request: Json, body: Any) -> dict[str, Any]:
    """Returns a response's values that are not in the step, except those that it repeats from the request."""
    if not isinstance(body, dict):
        return {}
    own = {key: value for key, value in body.items() if key not in request or value != request[key]}
    for key in format_of(step.name).answer_bookkeeping:
        own.pop(key, None)
    repeated = [
        request[key] for key in ("tools", "text", "reasoning", "prompt", "conversation") if key in request
    ]
    known = extras.known_in([step.output, {"model": step.response_model}, repeated])
    return extras.beyond(own, "response", known, in_answer=True)
