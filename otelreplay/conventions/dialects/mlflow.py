"""MLflow Tracing: `mlflow.*`, where every value is JSON text."""

import json
import re
from contextlib import suppress
from typing import Any

from otelreplay.conventions import langchain_objects, payloads
from otelreplay.conventions.attributes import content, table, text
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.dialects.partial import note_attachments
from otelreplay.conventions.tokens import TokenRule
from otelreplay.model.span import Span
from otelreplay.model.step import Kind, Step

_TYPE, _INPUTS, OUTPUTS = "mlflow.spanType", "mlflow.spanInputs", "mlflow.spanOutputs"
_NUMBERED = re.compile(r"(.+)_\d+")  # Older versions number the spans of one name: `stock_1`, `stock_2`.
_KINDS: dict[str, Kind] = {
    "LLM": "llm",
    "CHAT_MODEL": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "RERANKER": "retrieval",
    "EMBEDDING": "embedding",
    "AGENT": "agent",
}
_TOKENS = TokenRule(
    input=("input_tokens",),
    output=("output_tokens",),
    cache_read=("cache_read_input_tokens",),
    cache_write=("cache_creation_input_tokens",),
    cache_write_1h=("cache_creation_input_tokens_above_1hr",),
    total=("total_tokens",),
    is_cache_apart=False,  # It uses Anthropic's names, but adds the cached tokens to the input.
)


def claims(span: Span) -> bool:
    return _TYPE in span.attributes


def read(span: Span) -> Step:
    own = {key: _decoded(value) for key, value in span.attributes.items() if key.startswith("mlflow.")}
    kind = _KINDS.get((text(own, _TYPE) or "").upper()) or genai.kind_of(span) or "workflow"
    step = genai.blank_step(span, kind, "mlflow")
    langchain_objects.read_metadata(step, table(span.attributes.get("metadata")))
    if kind in ("llm", "embedding"):
        step.model, step.provider = text(own, "mlflow.llm.model"), text(own, "mlflow.llm.provider")
        _TOKENS.read(step, table(own.get("mlflow.chat.tokenUsage")))
        payloads.read_settings(step, table(span.attributes.get("invocation_params")))
    asked, answered = (content(own[key]) if key in own else None for key in (_INPUTS, OUTPUTS))
    if kind == "llm" and answered == "":  # MLflow 2 saves only a stream's text, and not its tool calls.
        answered = None
    payloads.read_content(step, asked, answered)
    if (numbered := _NUMBERED.fullmatch(step.name)) and numbered[1] in (
        text(own, "mlflow.spanFunctionName"),
        text(table(answered), "name") if langchain_objects.is_tool_message(answered) else None,
    ):
        step.name = numbered[1]
    note_attachments(step, "mlflow-attachment://", own.get(_INPUTS), own.get(OUTPUTS))
    payloads.read_settings(step, {"tools": own.get("mlflow.chat.tools")})
    genai.fill_missing(step, span)
    return step


def _decoded(value: Any) -> Any:
    """Decodes a JSON string. Objects and arrays are parsed where they are read."""
    if isinstance(value, str) and value.startswith('"'):
        with suppress(ValueError):
            return json.loads(value)
    return value


DIALECT = Dialect(
    name="mlflow",
    prefixes=("mlflow.",),
    namespaces=("mlflow",),
    claims=claims,
    read=read,
    content_fix="set the span's inputs and outputs, as `mlflow.trace` and `autolog` do",
    json_keys=(_INPUTS, OUTPUTS),
    bookkeeping={
        "ids": ("mlflow.traceRequestId", "mlflow.experimentId", "mlflow.gateway.linkedTraceId"),
        "times": ("mlflow.spanStartTimeNs",),
        "usage": ("mlflow.llm.cost",),
        "transport": ("mlflow.message.format", "mlflow.llm.region"),
        "labels": (_TYPE, "mlflow.spanLogLevel", "mlflow.spanFunctionName", "mlflow.traceTag.*"),
    },
    facets={_INPUTS: "input", OUTPUTS: "output", "mlflow.chat.tools": "tools", "mlflow.llm.model": "model"},
    has_bare_arguments=True,
)
