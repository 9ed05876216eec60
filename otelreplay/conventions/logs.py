"""Adds GenAI content that arrived as log records to its span."""

from collections.abc import Sequence

from msgspec.structs import replace

from otelreplay.conventions.attributes import table, text
from otelreplay.conventions.dialects.registry import DIALECTS
from otelreplay.model.span import Attributes, Event, LogRecord, Span

_NAME = "event.name"  # held the event's name before OTLP had a field for it
_CONTENT = (
    "gen_ai.input.messages",
    "gen_ai.output.messages",
    "gen_ai.system_instructions",
    "gen_ai.tool.definitions",
)
_PROMPTS = ("gen_ai.system.message", "gen_ai.user.message")
_MESSAGES = (*_PROMPTS, "gen_ai.assistant.message", "gen_ai.tool.message", "gen_ai.choice")
_WITHHELD = (None, "<elided>")
_CONTENT_TESTS = [dialect.is_content for dialect in DIALECTS if dialect.is_content]


def join(span: Span, records: Sequence[LogRecord]) -> tuple[Span, list[LogRecord]]:
    """Returns the span with its records' content added, and the records that have no content."""
    ordered = sorted(records, key=lambda record: (_time(record), record.observed_ns))
    events = [Event(_name(record), _time(record), _fields(record)) for record in ordered]
    # With content off, producers still log each message without its text. That is not an empty message.
    has_text = not any(e.name in _PROMPTS and e.attributes.get("content") in _WITHHELD for e in events)
    joined, rest = replace(span, attributes=dict(span.attributes), events=list(span.events)), []
    for record, event in zip(ordered, events, strict=True):
        has_content = any(key in event.attributes for key in _CONTENT) or any(
            is_content(event, span) for is_content in _CONTENT_TESTS
        )
        if not (has_text if event.name in _MESSAGES else has_content):
            rest.append(record)
        elif event not in span.events:
            for key in _CONTENT:
                if key in event.attributes and key not in joined.attributes:
                    joined.attributes[key] = event.attributes.pop(key)
            joined.events.append(event)
            joined.dropped_attributes += record.dropped_attributes
    return joined, rest


def _time(record: LogRecord) -> int:
    return record.time_ns or record.observed_ns


def _name(record: LogRecord) -> str:
    return record.name or text(record.attributes, _NAME) or ""


def _fields(record: LogRecord) -> Attributes:
    attributes = {key: value for key, value in record.attributes.items() if key != _NAME}
    if body := table(record.body):
        return attributes | body
    is_plain_text = isinstance(record.body, str) and record.body.strip() not in ("", "{}")
    return {"content": record.body} | attributes if is_plain_text else attributes
