"""Reads one span as a step with its dialect, and notes which of its content is unknown."""

import re
from operator import itemgetter
from typing import Any

from otelreplay.content.values import is_cut_json, to_text
from otelreplay.conventions import endings, extras, message_cache, names, payloads, stand_ins
from otelreplay.conventions.assembly import exact_calls
from otelreplay.conventions.attributes import text
from otelreplay.conventions.content_flags import not_recorded
from otelreplay.conventions.dialects import baggage, genai, registry
from otelreplay.conventions.messages import tool_result
from otelreplay.model.call import Call
from otelreplay.model.span import STATUS_ERROR, Span
from otelreplay.model.step import Step

_RUN_ID = re.compile(r"[ ._:-]?[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")

_parts_of = itemgetter("parts")

_UNFINISHED = "it never ended; let the agent finish, and record again"
_DROPPED = "attributes were dropped; raise OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT, or use `otelreplay record`"
_JSON_KEYS = [key for dialect in registry.DIALECTS for key in dialect.json_keys]
_JSON_ARRAY_KEYS = [key for dialect in registry.DIALECTS for key in dialect.json_array_keys]
_TRUNCATION_FLAGS = [flag for dialect in registry.DIALECTS for flag in dialect.truncation_flags.items()]
_OUTPUT_WORDS = ("output", "result", "completion", "documents", "response")


def read_step(span: Span, call: Call | None = None, longest: int = 0) -> Step | None:
    """Returns `None` for a span that only connects others.

    `call` is the exact call that the span reports. `longest` is the length of the longest value in its
    trace.
    """
    attributes = span.attributes
    step = registry.read(span)
    if step is None and call is not None and call.kind == "llm" and baggage.only_names_a_model(span):
        step = genai.read_as(span, "llm", genai.DIALECT.name)  # The exact call shows that it is one.
    if step is None:
        return None
    if step.kind == "llm":
        payloads.drop_repeated_prompt(step)
    elif step.is_container:
        step.name = _RUN_ID.sub("", step.name) or step.kind
    elif step.kind == "tool" and isinstance(step.output, dict) and step.output.get("isError") is True:
        step.error = step.error or to_text(tool_result(step.output.get("content")))  # an MCP result
    step.error = _error(span, is_unanswered=step.output is None and step.kind == "tool") or step.error
    step.origin = text(attributes, names.ORIGIN) or "live"
    step.user_id = text(attributes, names.USER, "enduser.id") or step.user_id
    step.session_id = text(attributes, names.SESSION, "gen_ai.conversation.id") or step.session_id
    step.thread_id = text(attributes, "gen_ai.conversation.id") or step.thread_id
    endings.read_control_flow(step)
    if found := extras.of_span(span, step):
        step.extras = {step.producer: found}
    if (deployment := attributes.get(names.DEPLOYMENT)) is not None:
        step.extras["the URL"] = {"model": {"deployment": deployment}}
    if step.kind == "llm":
        endings.read_finish(step)
    step.gaps |= _gaps(span, step)
    if call is None:  # An exact call has the real content, so stand-ins matter only without one.
        _note_stand_ins(span, step, longest)
    else:
        exact_calls.add_call(step, span, call)
    return step


def _note_stand_ins(span: Span, step: Step, longest: int) -> None:
    for facet, why in (stand_ins.find(span, step) | stand_ins.cut_at_limit(span, longest)).items():
        if facet not in step.gaps:
            step.gaps[facet] = why
            step.partial.append(facet)


def _error(span: Span, is_unanswered: bool) -> str | None:
    """Returns the span's error.

    A tool with an exception and no result has one even if its status is OK, because OpenInference reports a
    LangGraph interrupt in that way.
    """
    kind = text(span.attributes, "error.type")
    if span.status_code != STATUS_ERROR and kind is None and not span.events:
        return None
    raised = next((event.attributes for event in reversed(span.events) if event.name == "exception"), {})
    if span.status_code != STATUS_ERROR and kind is None and not (raised and is_unanswered):
        return None
    kind = (kind or text(raised, "exception.type") or "").rpartition(".")[2]
    message = text(raised, "exception.message") or span.status_message
    return (
        message if kind and message.startswith(kind) else ": ".join(filter(None, (kind, message))) or "error"
    )


def _gaps(span: Span, step: Step) -> dict[str, str]:
    attributes = span.attributes
    gaps = {}
    if not step.is_container and step.kind != "embedding":
        if _is_withheld(step, step.input):
            step.input, gaps["input"] = None, not_recorded(step)
        if _is_withheld(step, step.output) and step.error is None:
            step.output, gaps["output"] = None, not_recorded(step)
    cut = attributes.get(names.TRUNCATED)
    cut = [str(key) for key in cut] if isinstance(cut, list) else []
    cut += [key for key in _JSON_ARRAY_KEYS if key in attributes and _is_broken(attributes[key])]
    cut += [key for key in _JSON_KEYS if key in attributes and is_cut_json(attributes[key])]
    if is_cut_json(step.input):
        cut.append("input")
    if is_cut_json(step.output):
        cut.append("output")
    if step.tools and any(map(is_cut_json, step.tools)):
        gaps["input"] = "its tool definitions were cut; export them whole, as with Langfuse's expandMetadata"
    for key in cut:
        is_output = extras.declared_facet(key) == "output" or any(word in key for word in _OUTPUT_WORDS)
        gaps["output" if is_output else "input"] = payloads.CUT
    for key, why in _TRUNCATION_FLAGS:
        if attributes.get(key) is True:
            gaps["input"] = gaps["output"] = why
    if span.dropped_attributes or span.dropped_events:
        gaps["input"] = gaps["output"] = _DROPPED
    if span.end_ns is None:
        gaps = dict.fromkeys({*gaps, "output"}, _UNFINISHED)
    return gaps


def _is_withheld(step: Step, value: Any) -> bool:
    """With content off, some producers still write each message's role and each part's type."""
    if value is None or step.kind != "llm":
        return value is None
    if value is step.input and not any(map(_parts_of, value)):
        return True
    return message_cache.shared().has_withheld(value)


def _is_broken(value: Any) -> bool:
    if not isinstance(value, str) or not value.startswith("["):
        return False
    if message_cache.shared().is_whole(value):
        return False
    # Truncated text seldom ends with a bracket. If it does, it is parsed only when its brackets do not
    # balance.
    return not value.rstrip().endswith("]") or (value.count("[") != value.count("]") and is_cut_json(value))
