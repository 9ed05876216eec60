"""Google's Agent Development Kit: `gen_ai.*`, with content under `gcp.vertex.agent.*`."""

import re
from typing import Any

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import recorded
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.model.span import Span
from otelreplay.model.step import Step

_PREFIX = "gcp.vertex.agent."
_KEYS = tuple(_PREFIX + key for key in ("llm_request", "tool_call_args", "tool_response"))
_OLDER_NAME = re.compile(r"(agent_run|tool_call|tool_response) \[(.+)\]")
_PLACEHOLDERS = ("<not serializable>", "<not specified>", "N/A")


def claims(span: Span) -> bool:
    attributes = span.attributes
    if _KEYS[0] in attributes or _KEYS[1] in attributes or _KEYS[2] in attributes:
        return True
    return span.name.startswith("agent_run [") and "openinference.span.kind" not in attributes


def read(span: Span) -> Step | None:
    older = _OLDER_NAME.fullmatch(span.name)
    if genai.is_no_step(span) or (older and older[1] == "tool_response"):
        return None
    if older and older[1] == "agent_run":
        step = genai.read_as(span, "agent", "adk")
    elif _KEYS[1] in span.attributes or _KEYS[2] in span.attributes:
        step = genai.read_as(span, "tool", "adk")
        asked, answered = _content(span, "tool_call_args"), _content(span, "tool_response")
        if answered == {}:  # With content off, ADK writes `{}` for both. A real result is never empty.
            asked, answered = asked or None, None
        step.input, step.output = (
            (step.input if asked is None else None),
            (step.output if answered is None else None),
        )
        payloads.read_content(step, asked, answered)
    else:
        step = genai.read_as(span, "llm", "adk")
        step.provider = None  # ADK reports itself or Gemini as the provider, whichever model it calls.
        payloads.read_content(step, _content(span, "llm_request"), _content(span, "llm_response"))
    if older:
        step.name = older[2]
    return step


def _content(span: Span, key: str) -> Any:
    value = recorded(span.attributes, _PREFIX + key)
    inner = value.get("result") if isinstance(value, dict) and len(value) == 1 else None
    return None if value in _PLACEHOLDERS or inner in _PLACEHOLDERS[:2] else value


DIALECT = Dialect(
    name="adk",
    prefixes=(_PREFIX,),
    namespaces=("gcp.vertex",),
    claims=claims,
    read=read,
    content_fix="set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true",
    content_on={"ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS": "true"},
)
