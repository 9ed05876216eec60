"""Mozilla's any-agent: `gen_ai.*`, with its own operation name for a model call."""

from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.model.span import Span
from otelreplay.model.step import Step


def claims(span: Span) -> bool:
    return span.attributes.get("gen_ai.operation.name") == "call_llm"


def read(span: Span) -> Step | None:
    return None if genai.is_no_step(span) else genai.read_as(span, "llm", "any-agent")


DIALECT = Dialect(
    name="any-agent",
    prefixes=(),
    namespaces=(),
    claims=claims,
    read=read,
    content_fix="any-agent keeps only the first prompt, so compare with --level actions",
    json_keys=("gen_ai.output",),
)
