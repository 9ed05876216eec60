"""Logfire's own instrumentation of model clients: `request_data` and `response_data`."""

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import recorded, table
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.model.span import Span
from otelreplay.model.step import Step

_REQUEST, _RESPONSE = "request_data", "response_data"


def _is_pending(span: Span) -> bool:
    """Logfire announces each span with a copy, so that its live view can show the span before it ends."""
    return span.attributes.get("logfire.span_type") == "pending_span"


def claims(span: Span) -> bool:
    return _is_pending(span) or (_REQUEST in span.attributes and "async" in span.attributes)


def read_over(span: Span, step: Step | None) -> Step | None:
    if _is_pending(span):
        return None
    asked, answered = recorded(span.attributes, _REQUEST), recorded(span.attributes, _RESPONSE)
    if step is None:
        if "model" not in table(asked):
            return None
        step = genai.read_as(span, "embedding" if span.name.startswith("Embedding") else "llm", "logfire")
    if isinstance(asked, dict) and asked.keys() <= {"model"}:  # The content is in `gen_ai.*`, or is off.
        payloads.read_settings(step, asked)
        asked = None
    payloads.read_facts(step, answered)
    if isinstance(answered, dict) and "combined_chunk_content" in answered:
        answered = answered["combined_chunk_content"] or None  # A stream's tool calls are not in it.
    elif isinstance(answered, dict) and answered.keys() <= {"usage"}:
        answered = None
    payloads.read_content(step, asked, answered)
    return step


DIALECT = Dialect(
    name="logfire",
    prefixes=(),  # `request_data` alone is too common a name, and current versions add `gen_ai.*`.
    namespaces=(_REQUEST, _RESPONSE),
    claims=claims,
    read_over=read_over,
    content_fix="export the records with their attributes column",
    json_keys=(_REQUEST, _RESPONSE),
    facets={_REQUEST: "input", _RESPONSE: "output"},
)
