"""Version 7 of the Vercel AI SDK: `gen_ai.*`, with what is embedded or reranked under `ai.*`."""

from typing import Any

from otelreplay.conventions.attributes import first, structure, text
from otelreplay.conventions.dialects import genai, vercel
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.model.span import Span
from otelreplay.model.step import Step

_SCOPE = "gen_ai"
_CONTENT = ("ai.value", "ai.values", "ai.documents")


def claims(span: Span) -> bool:
    attributes = span.attributes
    operation = attributes.get("gen_ai.operation.name")
    if operation == "chat":
        return vercel.PROVIDER_METADATA in attributes
    return operation in ("embeddings", "rerank") and (
        span.scope.name == _SCOPE or first(attributes, *_CONTENT) is not None
    )


def read(span: Span) -> Step:
    attributes = span.attributes
    if attributes["gen_ai.operation.name"] == "chat":
        step = genai.read_as(span, "llm", genai.DIALECT.name)
        vercel.read_anthropic_usage(step, span)
        return step
    asked, ranking = _items(first(attributes, *_CONTENT)), _items(attributes.get("ai.ranking"))
    if attributes["gen_ai.operation.name"] == "embeddings":
        step = genai.read_as(span, "embedding", "vercel7")
        step.input = asked
        return step
    # By default a reranking has no content. Like an embedding, it then counts through its model and the
    # prompt that it leads to.
    step = genai.read_as(span, "workflow" if asked is None and ranking is None else "retrieval", "vercel7")
    step.name = f"rerank {text(attributes, 'gen_ai.request.model') or ''}".strip()
    step.input, step.output = asked, ranking
    return step


def _items(value: Any) -> list[Any] | None:
    """Each item is JSON text. The span around a single embedding has the item without a list."""
    if value is None:
        return None
    items = value if isinstance(value, list) else [value]
    return [_item(item) for item in items]


def _item(item: Any) -> Any:
    listed = structure(f"[{item}]") if isinstance(item, str) else None
    return listed[0] if isinstance(listed, list) and len(listed) == 1 else structure(item)


DIALECT = Dialect(
    name="vercel7",
    prefixes=(),
    namespaces=(),  # The dialects of older versions and of `gen_ai.*` declare them.
    claims=claims,
    read=read,
    content_fix="pass `embedding: true` and `reranking: true` to the AI SDK's OpenTelemetry integration",
    bookkeeping={"times": ("*.time_per_output_chunk",), "transport": ("ai.embedding", "ai.embeddings")},
    facets={"ai.value": "input", "ai.documents": "input", "ai.ranking": "output"},
)
