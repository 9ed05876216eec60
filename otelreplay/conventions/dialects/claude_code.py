"""Claude Code and the Claude Agent SDK: spans named `claude_code.*`, whose attributes have no namespace."""

import re
from typing import Any

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import content, count, recorded, setting, table, text
from otelreplay.conventions.dialects import claude_code_bodies as bodies
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.dialects.partial import note_partial
from otelreplay.conventions.messages import conversation, tool_result
from otelreplay.conventions.tokens import TokenRule
from otelreplay.model.span import Attributes, Span
from otelreplay.model.step import Step

_NAME = "claude_code"
_TOKENS = TokenRule(
    input=("input_tokens",),
    output=("output_tokens",),
    cache_read=("cache_read_tokens",),
    cache_write=("cache_creation_tokens",),
    is_cache_apart=True,  # These are the Messages API's own figures.
)
_DETAILS = ("file_path", "full_command", "skill_name", "subagent_type")
_HEADING = re.compile(r"\A\[TOOL (?:INPUT|RESULT): [^\]\n]*\]\n")
_RESULT_ID = re.compile(r"(?m)^\[TOOL RESULT: [^\]\n]*\]$")
_FIX = (
    "set OTEL_LOGS_EXPORTER=otlp, OTEL_LOG_RAW_API_BODIES=1 and "
    "CLAUDE_CODE_OTEL_CONTENT_MAX_LENGTH=10000000, and keep Claude Code's log records with its spans"
)
_IN_PART = f"only a part of it was recorded; {_FIX}"
_CUT = "Claude Code cut it at its size limit"


def claims(span: Span) -> bool:
    return span.name.startswith("claude_code.")


def read(span: Span) -> Step | None:
    operation = span.name.removeprefix("claude_code.")
    if operation == "interaction":
        step = genai.blank_step(span, "agent", _NAME)
        step.name = "Claude Code"
        if (prompt := _said(span.attributes, "user_prompt")) is not None:
            step.input = conversation(prompt)
        return step
    if operation == "llm_request":
        return _model_call(span)
    if operation == "tool":
        return _tool_call(span)
    if operation.startswith("tool."):
        return _failed_phase(span)
    return genai.read(span)


def _said(attributes: Attributes, key: str) -> str | None:
    said = text(attributes, key)
    return None if said == "<REDACTED>" else said


def _failure(attributes: Attributes) -> str | None:
    if attributes.get("decision") == "reject":
        return "its permission was refused"
    return text(attributes, "error") or "error" if setting(attributes.get("success")) is False else None


def _model_call(span: Span) -> Step:
    attributes = span.attributes
    step = genai.read_as(span, "llm", _NAME)
    step.model = step.model or text(attributes, "model")
    step.call_id = step.call_id or text(attributes, "request_id")
    step.error = _failure(attributes)
    payloads.read_content(step, recorded(attributes, bodies.REQUEST), recorded(attributes, bodies.RESPONSE))
    _read_counts(step, attributes)
    payloads.read_settings(step, {key: attributes.get(key) for key in ("speed", "effort")})
    # `new_context` holds only what was added since the last request, and an answer holds only its text.
    if step.input is None and (added := _said(attributes, "new_context")) is not None:
        system = _said(attributes, "user_system_prompt")
        step.input = conversation(_RESULT_ID.sub("[TOOL RESULT]", added), "user", system)
        note_partial(step, "input", _IN_PART)
    if step.output is None and (answer := _said(attributes, "response.model_output")) is not None:
        step.output = conversation(answer, "assistant")
        if setting(attributes.get("response.model_output_truncated")) is True:
            note_partial(step, "output", _CUT)
    return step


def _read_counts(step: Step, attributes: Attributes) -> None:
    """`cache_ttl` is `5m` also if only a part was written for five minutes. The response has both parts."""
    _TOKENS.read(step, attributes)
    usage = table(table(attributes.get(bodies.RESPONSE)).get("usage"))
    step.cache_write_1h_tokens = count(table(usage.get("cache_creation")), "ephemeral_1h_input_tokens")
    if attributes.get("cache_ttl") == "1h":
        step.cache_write_1h_tokens = step.cache_write_tokens


def _tool_call(span: Span) -> Step:
    attributes = span.attributes
    step = genai.read_as(span, "tool", _NAME)
    step.name = text(attributes, "tool_name") or step.name
    step.call_id = step.call_id or text(attributes, "tool_use_id")
    step.error = _failure(attributes)
    if bodies.ARGUMENTS in attributes and bodies.RESULT in attributes:  # The bodies hold both whole.
        step.input = recorded(attributes, bodies.ARGUMENTS)
        step.output = tool_result(attributes[bodies.RESULT])
        return step
    if (asked := _said(attributes, bodies.ARGUMENTS) or _said(attributes, "tool_input")) is not None:
        step.input = content(_HEADING.sub("", asked))
    elif step.input is None and (details := {key: attributes[key] for key in _DETAILS if key in attributes}):
        step.input = details
        note_partial(step, "input", _IN_PART)
    shown: dict[str, Any] = next((e.attributes for e in span.events if e.name == "tool.output"), {})
    if (answer := _said(attributes, "new_context")) is not None:
        step.output = tool_result(_HEADING.sub("", answer))
    elif step.output is None and shown.keys() - {*_DETAILS, "bash_command"}:
        step.output = content(shown)
    for key, value in (attributes | shown).items():
        if key.endswith("_truncated") and setting(value) is True:
            note_partial(step, "input" if key.startswith("tool_input") else "output", _CUT)
    return step


def _failed_phase(span: Span) -> Step | None:
    """A tool's failure shows only on the span of its permission or execution.

    The step has no name, so it is merged into the tool call around it.
    """
    if (error := _failure(span.attributes)) is None:
        return None
    step = genai.blank_step(span, "tool", _NAME)
    step.name, step.error = "", error
    return step


DIALECT = Dialect(
    name=_NAME,
    prefixes=(),  # It runs in a process of its own, so capture never sees its spans.
    namespaces=(bodies.REQUEST, bodies.RESPONSE),
    claims=claims,
    read=read,
    join=bodies.join_bodies,
    is_content=bodies.is_body,
    content_fix=_FIX,
    facets={bodies.REQUEST: "input", bodies.RESPONSE: "output"},
    events=("tool.output",),
)
