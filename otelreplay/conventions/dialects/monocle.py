"""Monocle: `span.type`, numbered entities, and content in `data.input` and `data.output` events."""

from typing import Any

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import first, indexed, literal, structure, text
from otelreplay.conventions.dialects import genai, openinference
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.tokens import read_usage
from otelreplay.model.span import Attributes, Span
from otelreplay.model.step import Kind, Step

_KINDS: dict[str, Kind] = {
    "inference": "llm",
    "inference.framework": "llm",
    "agentic.tool.invocation": "tool",
    "agentic.mcp.invocation": "tool",
    "retrieval": "retrieval",
    "embedding": "embedding",
    "agentic.invocation": "agent",
    "agent": "agent",
}
_ROLES = ("system", "developer", "instructions", "human", "user", "input", "ai", "assistant", "model", "tool")


def claims(span: Span) -> bool:
    attributes = span.attributes
    return "span.type" in attributes and any(
        key in attributes for key in ("monocle_apptrace.version", "entity.count", "entity.1.type", "entity")
    )


def read(span: Span) -> Step | None:
    events = {event.name: event.attributes for event in span.events}
    asked, answered = _data(events.get("data.input"), "input"), _data(events.get("data.output"), "response")
    span_type = text(span.attributes, "span.type") or ""
    kind = _KINDS.get(span_type)
    if kind is None and asked is None and answered is None:
        return None  # This includes the empty provider span that Monocle puts inside a framework's span.
    step = genai.blank_step(
        span, kind or ("llm" if span_type.startswith("inference") else "workflow"), "monocle"
    )
    step.session_id = text(span.attributes, "scope.agentic.session")
    if step.kind in ("llm", "embedding"):
        step.model = text(_entity(span, "model."), "name")
        step.provider = (text(_entity(span, "inference."), "type") or "").partition(".")[2] or None
        metadata = structure(events.get("metadata", {}))
        read_usage(step, metadata)
        payloads.read_settings(step, {"temperature": metadata.get("temperature")})
    else:
        owner = {"tool": ("tool.", "mcp."), "agent": ("agent.",), "retrieval": ("vectorstore.",)}.get(
            step.kind
        )
        step.name = (text(_entity(span, *owner), "name") if owner else None) or span.name
    if step.kind == "llm":
        step.input = None if asked is None else conversation(_messages(asked))
        step.output = None if answered is None else conversation(_messages(answered), "assistant")
    else:
        payloads.read_content(step, _sole(asked), _sole(answered))
    if openinference.HIDDEN not in span.attributes.values():
        genai.fill_missing(step, span)
    return step


def _data(event: Attributes | None, key: str) -> Any:
    """Older versions name the value after the kind of span, and some add a status beside it."""
    rest = {k: v for k, v in (event or {}).items() if k not in ("status", "status_code", "error_code")}
    value = structure(first(rest, key) if key in rest or not rest else rest)
    return None if value in ([], "") else value


def _sole(value: Any) -> Any:
    return structure(value[0]) if isinstance(value, list) and len(value) == 1 else value


def _entity(span: Span, *types: str) -> Attributes:
    listed = structure(span.attributes.get("entity"))
    entities = listed if isinstance(listed, list) else indexed(span.attributes, "entity")
    return next((e for e in entities if isinstance(e, dict) and str(e.get("type")).startswith(types)), {})


def _messages(value: Any) -> list[Any]:
    """Monocle writes each message as the text of an object whose only key is the role."""
    messages = []
    for item in value if isinstance(value, list) else [value]:
        item = literal(structure(item))
        if isinstance(item, dict) and len(item) == 1 and str(*item).lower() in _ROLES:
            ((role, said),) = item.items()
            role = {"instructions": "system", "input": "user"}.get(role, role)
            item = {"role": role, "content": _calls(said) or said}
        messages.append(item)
    return messages


def _calls(said: Any) -> list[Any] | None:
    parsed = structure(said)
    listed = parsed if isinstance(parsed, list) else [parsed]
    return (
        listed if all(isinstance(item, dict) and item.get("type") == "tool_call" for item in listed) else None
    )


DIALECT = Dialect(
    name="monocle",
    prefixes=("monocle_apptrace.",),
    namespaces=(),  # Its content is in events.
    claims=claims,
    read=read,
    content_fix="export Monocle's spans with their events",
    events=("data.", "metadata"),
    has_bare_arguments=True,
)
