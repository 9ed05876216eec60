"""Langfuse's observations. If another instrumentation made the span, its dialect reads it first."""

import json
from contextlib import suppress
from typing import Any

from otelreplay.conventions import langchain_objects, payloads
from otelreplay.conventions.attributes import count, recorded, structure, table, text, under
from otelreplay.conventions.dialects import baggage, genai, langsmith
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.names import LANGFUSE
from otelreplay.conventions.tokens import TokenRule, fill_counts, has_counts, read_usage
from otelreplay.model.span import Attributes, Span
from otelreplay.model.step import Kind, Step

_KINDS: dict[str, Kind] = {
    "generation": "llm",
    "tool": "tool",
    "retriever": "retrieval",
    "embedding": "embedding",
    "agent": "agent",
}
_KEYS = tuple(LANGFUSE + key for key in ("type", "input", "output"))
_TRUNCATED = ("<truncated due to size exceeding limit>", "...[truncated]")
_CACHE_READS = (
    *("input_cache_read", "input_cached_tokens", "cache_read_input_tokens", "input_cache_read_tokens"),
    *("input_cached", "cached_tokens", "cache_read_tokens"),
)
_CACHE_WRITES = (
    *("input_cache_creation", "cache_creation_input_tokens", "input_cache_write", "input_cache_write_tokens"),
    *("cache_write_tokens", "cache_creation_tokens"),
)
_WRITES_5M, _WRITES_1H = (
    (
        f"input_ephemeral_{ttl}_input_tokens",
        f"cache_creation_ephemeral_{ttl}_input_tokens",
        f"input_cache_creation_{ttl}",
    )
    for ttl in ("5m", "1h")
)
_CACHED = {*_CACHE_READS, *_CACHE_WRITES, *_WRITES_5M, *_WRITES_1H}
_TOKENS = TokenRule(
    input=("input",),
    output=("output",),
    cache_read=_CACHE_READS,
    cache_write=_CACHE_WRITES,
    cache_write_5m=_WRITES_5M,
    cache_write_1h=_WRITES_1H,
    total=("total",),
    is_cache_apart=True,
)


def claims(span: Span) -> bool:
    return not span.attributes.keys().isdisjoint(_KEYS)


def read_over(span: Span, step: Step | None) -> Step | None:
    """Adds Langfuse's fields to `step`, which another dialect read, or makes a step if there is none."""
    own = under(span.attributes, LANGFUSE)
    asked, answered = (_content(span.attributes, facet) for facet in ("input", "output"))
    metadata = {key: structure(_unquoted(value)) for key, value in under(own, "metadata.").items()}
    metadata |= table(own.get("metadata"))
    if step is None:
        if (kind := _kind(span, own, metadata, asked, answered)) is None:
            return None
        step = genai.read_as(span, kind, "langfuse")
        step.name = span.name
    langchain_objects.read_metadata(step, metadata)
    step.user_id = step.user_id or text(span.attributes, "langfuse.user.id")
    step.session_id = step.session_id or text(span.attributes, "langfuse.session.id")
    if (text(own, "level") or "").upper() == "ERROR":
        step.error = step.error or text(own, "status_message") or "error"
    if step.kind in ("llm", "embedding"):
        _read_model_call(step, own, metadata)
    if step.dialect == "langsmith":
        langsmith.read_content(step, asked, answered)
    else:
        payloads.read_content(step, asked, answered)
    if step.kind == "llm" and step.input and step.input[0]["role"] != "system":
        # Langfuse moves the messages to `input`, and may leave the system prompt among the attributes.
        step.input = conversation(step.input, "user", structure(span.attributes.get(genai.SYSTEM)))
    for facet, value in (("input", asked), ("output", answered)):
        if isinstance(value, str) and value.endswith(_TRUNCATED):
            step.gaps[facet] = payloads.CUT
    return step


def _kind(span: Span, own: Attributes, metadata: Attributes, asked: Any, answered: Any) -> Kind | None:
    if genai.is_no_step(span) or (asked is None and answered is None and baggage.only_names_a_model(span)):
        return None
    if kind := _KINDS.get((text(own, "type") or "").lower()):
        return kind
    if "model.name" in own:
        return "llm"
    # Older SDKs have no type for a tool, so its output identifies it. A graph node may have such output too.
    if langchain_objects.is_tool_message(answered) and metadata.get("langgraph_node") != span.name:
        return "tool"
    is_bare = asked is None and answered is None and (text(own, "level") or "").upper() != "ERROR"
    return None if is_bare and "langgraph_node" not in metadata else "workflow"


def _content(attributes: Attributes, facet: str) -> Any:
    """A download from the UI encodes some values as JSON twice."""
    value = recorded(attributes, LANGFUSE + facet, f"langfuse.trace.{facet}")
    return value if (inner := _unquoted(value)) is value else recorded({facet: inner}, facet)


def _unquoted(value: Any) -> Any:
    """Decodes a JSON string. The SDK writes each value of the metadata as JSON."""
    if isinstance(value, str) and value.startswith('"') and value.endswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value


def _read_model_call(step: Step, own: Attributes, metadata: Attributes) -> None:
    step.response_model = step.response_model or text(own, "model.name", "model")
    step.model = step.model or text(metadata, "ls_model_name") or step.response_model
    step.provider = step.provider or text(metadata, "ls_provider")
    # For other dialects, Langfuse derives the parameters itself and mixes results into them.
    if step.dialect in ("langfuse", "langsmith"):
        payloads.read_settings(step, table(own.get("model.parameters")) | {"tools": metadata.get("tools")})
    usage = table(own.get("usage_details")) or table(own.get("usage"))
    counted = genai.blank_step(Span("", "", None, "", 0, None), step.kind, step.dialect)
    if not usage.keys() & {"input", "output"}:
        read_usage(counted, usage or own)
    elif usage.get("unit") in (None, "TOKENS"):
        _TOKENS.read(counted, _summed(usage))
    # Langfuse may have added the cached tokens to a count that held them, so the span's own counts win.
    if not has_counts(step) or step.input_tokens == counted.input_tokens:
        fill_counts(step, counted)


def _summed(usage: Attributes) -> Attributes:
    """Langfuse splits each count into parts, such as `output` and `output_reasoning`, which this adds up."""
    plain = [count(usage, side) or 0 for side in ("input", "output")]
    if count(usage, "total") == sum(plain):  # The row's own total shows that the parts are inside.
        return usage
    sums = {}
    for side in ("input", "output"):
        keys = [key for key in usage if side in key and "cost" not in key.lower()]
        parts = [count(usage, key) for key in keys if key not in _CACHED]
        if known := [part for part in parts if part is not None]:
            sums[side] = sum(known)
    return usage | sums


DIALECT = Dialect(
    name="langfuse",
    prefixes=("langfuse.",),
    namespaces=("langfuse.observation",),
    claims=claims,
    read_over=read_over,
    content_fix="export the observations with their input and output",
    bookkeeping={
        "ids": ("*.observation.id", "*.observation.*_id"),
        "usage": ("*cost_details",),
        "labels": ("*.observation.type", "*.observation.level", "*.observation.version"),
    },
    has_bare_arguments=True,
)
