"""Logfire's own instrumentation of model clients: `request_data` and `response_data`, beside `gen_ai.*`."""

from collections import defaultdict
from typing import Any

from msgspec.structs import replace

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import recorded, structure, table
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.dialects.partial import note_partial
from otelreplay.conventions.tokens import fill_counts, read_usage
from otelreplay.model.span import STATUS_ERROR, Span
from otelreplay.model.step import Step

_REQUEST, _RESPONSE = "request_data", "response_data"
_STREAM_END = "streaming response from "
_ASKED = (_REQUEST, "gen_ai.input.messages", genai.SYSTEM, "gen_ai.tool.definitions")
_ANSWERED = (_RESPONSE, "gen_ai.output.messages", "gen_ai.response.id", "gen_ai.usage.output_tokens")


def _is_pending(span: Span) -> bool:
    """Logfire announces each span with a copy, so that its live view can show the span before it ends."""
    return span.attributes.get("logfire.span_type") == "pending_span"


def claims(span: Span) -> bool:
    return _is_pending(span) or (_REQUEST in span.attributes and "async" in span.attributes)


def _is_answered(span: Span) -> bool:
    return not span.attributes.keys().isdisjoint(_ANSWERED)


def join_streams(spans: list[Span]) -> list[Span]:
    """A streamed call's span ends when the stream opens. A log beside it repeats it, with the answer.

    A span with no such log stays as it is, so its answer is unknown.
    """
    if not any(span.name.startswith(_STREAM_END) for span in spans):
        return spans
    waiting: dict[str | None, list[Span]] = defaultdict(list)
    joined: dict[str, Span | None] = {}
    for span in sorted(spans, key=lambda span: span.start_ns):
        if not claims(span) or _is_pending(span) or span.parent_key is None:
            continue
        opened = waiting[span.parent_key]
        if not span.name.startswith(_STREAM_END):
            if not _is_answered(span) and span.status_code != STATUS_ERROR:
                opened.append(span)
        elif request := next((other for other in reversed(opened) if _is_end_of(span, other)), None):
            opened.remove(request)
            joined[request.key], joined[span.key] = _with_answer(request, span), None
    return [kept for span in spans if (kept := joined.get(span.key, span))]


def _is_end_of(log: Span, request: Span) -> bool:
    asked = _events(request)
    is_same = all(log.attributes.get(key) == request.attributes.get(key) for key in _ASKED)
    return is_same and _events(log)[: len(asked)] == asked


def _events(span: Span) -> list[Any]:
    return listed if isinstance(listed := structure(span.attributes.get("events")), list) else []


def _with_answer(request: Span, log: Span) -> Span:
    """The request's span is the one that stays, since an exact call and child spans refer to it."""
    return replace(
        request,
        end_ns=max(request.end_ns or 0, log.start_ns),
        attributes=request.attributes | log.attributes,
        events=request.events + log.events,
        status_code=log.status_code,
        status_message=log.status_message,
        dropped_attributes=request.dropped_attributes + log.dropped_attributes,
    )


def read_over(span: Span, step: Step | None) -> Step | None:
    if _is_pending(span):
        return None
    asked, answered = recorded(span.attributes, _REQUEST), recorded(span.attributes, _RESPONSE)
    if step is None:
        if "model" not in table(asked):
            return None
        step = genai.read_as(span, "embedding" if span.name.startswith("Embedding") else "llm", "logfire")
    # The content is in `gen_ai.*` or in `events`, or is off.
    if isinstance(asked, dict) and asked.keys() <= {"model", "stream"}:
        payloads.read_settings(step, asked)
        asked = None
    counted = genai.blank_step(span, step.kind, step.dialect)
    read_usage(counted, table(span.attributes.get("gen_ai.usage.raw")) or table(table(answered).get("usage")))
    fill_counts(step, counted)
    payloads.read_facts(step, answered)
    if isinstance(answered, dict) and "combined_chunk_content" in answered:
        answered = answered["combined_chunk_content"] or None  # A stream's tool calls are not in it.
        if step.output is None and "tool" in str(span.attributes.get("gen_ai.response.finish_reasons")):
            note_partial(
                step, "output", "Logfire left out its tool calls; instrument the client with version=2"
            )
    elif isinstance(answered, dict) and answered.keys() <= {"usage"}:
        answered = None
    payloads.read_content(step, asked, answered)
    if step.kind == "llm" and step.output is None and "events" in span.attributes and _is_answered(span):
        _split_answer(step)
    return step


def _split_answer(step: Step) -> None:
    """For the Responses API, `events` lists the answer's items after those of the prompt."""
    asked = list(step.input or ())
    parts: list[Any] = []
    while asked and asked[-1]["role"] == "assistant":
        parts[:0] = asked.pop()["parts"]
    if asked and parts:
        step.input, step.output = asked, [{"role": "assistant", "parts": parts}]


DIALECT = Dialect(
    name="logfire",
    prefixes=(),  # `request_data` alone is too common a name, and current versions add `gen_ai.*`.
    namespaces=(_REQUEST, _RESPONSE),
    claims=claims,
    read_over=read_over,
    join=join_streams,
    content_fix="export the records with their attributes column",
    json_keys=(_REQUEST, _RESPONSE),
    facets={_REQUEST: "input", _RESPONSE: "output"},
)
