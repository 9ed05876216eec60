"""Bedrock AgentCore, whose AWS Distro for OpenTelemetry moves a span's content into one log record.

The record is named after the span's scope. It lists each moved value as a message under `input` or
`output`, and no longer says which attribute or event the value came from.
"""

from typing import Any

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import content, structure, table
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.dialects.partial import note_partial
from otelreplay.conventions.messages import Message, conversation
from otelreplay.model.span import Event, Span
from otelreplay.model.step import Step

_IN_PART = (
    "AgentCore's log record does not keep a prompt's messages whole and in order; set "
    "AWS_GENAI_CONTENT_EXTRACTION_OPT_OUT=true, or compare with --level actions"
)


def is_content(event: Event, span: Span) -> bool:
    return event.name == span.scope.name and bool(_messages(event, "input") or _messages(event, "output"))


def _messages(event: Event, side: str) -> list[Message]:
    listed = table(event.attributes.get(side)).get("messages")
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def claims(span: Span) -> bool:
    return bool(span.events) and any(is_content(event, span) for event in span.events)


def read_over(span: Span, step: Step | None) -> Step | None:
    # The record of a Strands cycle has only the last of its events, all of which its children repeat.
    if step is None or span.attributes.get("gen_ai.operation.name") == "execute_event_loop_cycle":
        return step
    event = next(event for event in span.events if is_content(event, span))
    asked, answered = _messages(event, "input"), _messages(event, "output")
    # A span event's attributes arrive as an object. Only that of an answer has the key `message`.
    choices = [item for item in answered if "message" in _event_fields(item)]
    if choices:
        asked, answered = asked + [item for item in answered if item not in choices], choices
    if step.kind == "llm":
        _read_prompt(step, asked)
        _read_answer(step, answered)
        return step
    if step.is_container and (system := [item for item in asked if item.get("role") == "system"]):
        # As a parameter, it is compared without becoming a part of the case's name.
        step.parameters = step.parameters | {"system": _sole(system)}
        asked = [item for item in asked if item not in system]
    payloads.read_content(step, _sole(asked), _sole(answered))
    return step


def _event_fields(message: Message) -> dict[str, Any]:
    return said if isinstance(said := message.get("content"), dict) else {}


def _value(message: Message) -> Any:
    if "parts" in message:
        return [message]
    fields = _event_fields(message)
    return structure(fields.get("message", fields.get("content", message.get("content"))))


def _sole(messages: list[Message]) -> Any:
    values = [_value(message) for message in messages]
    return content(values[0]) if len(values) == 1 else values or None


def _is_conversation(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all("role" in table(item) for item in value)


def _has_text(messages: list[Message] | None) -> bool:
    return any(part["type"] == "text" for message in messages or () for part in message["parts"])


def _read_prompt(step: Step, messages: list[Message]) -> None:
    if not messages or _has_text(step.input):
        return
    values = [_value(message) for message in messages]
    if body := next((value for value in values if table(value).keys() & {"messages", "input"}), None):
        payloads.read_request(step, body)
        return
    system = [
        value for message, value in zip(messages, values, strict=True) if message.get("role") == "system"
    ]
    rest = [value for message, value in zip(messages, values, strict=True) if message.get("role") != "system"]
    if rest and len(system) < 2 and all(map(_is_conversation, rest)):
        step.input = conversation([item for value in rest for item in value], "user", *system)
        return
    step.input = conversation(
        [{"role": message.get("role"), "content": _value(message)} for message in messages]
    )
    note_partial(step, "input", _IN_PART)


def _read_answer(step: Step, messages: list[Message]) -> None:
    if not messages or _has_text(step.output):
        return
    values = [_value(message) for message in messages]
    if whole := next((value for value in values if isinstance(value, dict) or _is_conversation(value)), None):
        payloads.read_response(step, whole)
    else:
        step.output = conversation([{"content": value} for value in values], "assistant")


DIALECT = Dialect(
    name="agentcore",
    prefixes=(),
    namespaces=(),
    claims=claims,
    read_over=read_over,
    is_content=is_content,
    content_fix="also ingest the records of the agent's runtime log group",
)
