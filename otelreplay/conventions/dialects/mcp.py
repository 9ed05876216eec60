"""The Model Context Protocol: a client's and a server's span of one `tools/call` are one tool step."""

import re

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import recorded, setting, text, under
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.model.span import Span
from otelreplay.model.step import Step

# These methods only maintain the connection, or list things that the model's request shows anyway.
_HOUSEKEEPING = re.compile(
    r"initialize|ping|server/discover|.*/list|(notifications|logging|subscriptions|tasks)/.*"
)


def claims(span: Span) -> bool:
    return "mcp.method.name" in span.attributes


def read(span: Span) -> Step | None:
    attributes = span.attributes
    method = str(attributes["mcp.method.name"])
    if method != "tools/call":
        return None if _HOUSEKEEPING.fullmatch(method) else _read_other(span, method)
    step = genai.read_as(span, "tool", "mcp")
    step.name = (
        text(attributes, "gen_ai.tool.name", "mcp.tool.name") or span.name.rpartition("tools/call ")[2]
    )
    listed = {key: setting(value) for key, value in under(attributes, "mcp.request.argument.").items()}
    payloads.read_content(step, listed or None, recorded(attributes, "mcp.tool.result.content"))
    return step


def _read_other(span: Span, method: str) -> Step:
    """Reads any other method, such as `resources/read`. The conventions record its target but no content."""
    step = genai.blank_step(span, "retrieval", "mcp")
    step.name = method
    step.input = text(span.attributes, "mcp.resource.uri", "gen_ai.prompt.name") or method
    step.output = ""
    return step


DIALECT = Dialect(
    name="mcp",
    prefixes=("mcp.",),
    namespaces=("mcp",),
    claims=claims,
    read=read,
    content_fix="instrument the framework that calls the MCP tool, or use `otelreplay record`",
    bookkeeping={"transport": ("*.protocol.version",)},
    is_protocol=True,
)
