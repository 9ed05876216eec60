"""Restores the flat OpenInference names of the attributes that Phoenix nests when it stores a span.

The file readers call this before any dialect sees the span, so Phoenix is not in the list of dialects.
"""

from typing import Any

from otelreplay.model.span import Attributes

_KIND = "openinference.span.kind"
_KINDS = (
    "LLM",
    "TOOL",
    "CHAIN",
    "AGENT",
    "RETRIEVER",
    "RERANKER",
    "EMBEDDING",
    "GUARDRAIL",
    "EVALUATOR",
    "PROMPT",
)
_FAMILIES = ("openinference", "gen_ai", "llm", "traceloop")
# These attributes hold JSON values, which Phoenix may have parsed. They must not be flattened.
_WHOLE = (
    "metadata",
    ".value",
    "parameters",
    ".json_schema",
    ".arguments",
    ".variables",
    ".result",
    "put.messages",
    ".definitions",
    "_instructions",
    "message.content",
)


def restored(attributes: Attributes, span_kind: str, is_table: bool) -> Attributes:
    """Flattens nested attributes. Attributes that Phoenix did not nest are returned unchanged."""
    kind = span_kind.upper()
    if not (is_table or kind in _KINDS or any(isinstance(attributes.get(key), dict) for key in _FAMILIES)):
        return attributes
    flat: Attributes = {}
    for key, value in attributes.items():
        _flatten(key, value, flat)
    return {_KIND: kind} | flat if kind in _KINDS else flat


def _flatten(key: str, value: Any, flat: Attributes) -> None:
    if isinstance(value, dict) and not key.endswith(_WHOLE):
        for name, item in value.items():
            _flatten(f"{key}.{name}", item, flat)
    elif (
        isinstance(value, list)
        and value
        and not key.endswith(_WHOLE)
        and all(isinstance(v, dict) for v in value)
    ):
        for at, item in enumerate(value):
            _flatten(f"{key}.{at}", item, flat)
    elif value is not None:
        flat[key] = value
