"""Writes a step as `gen_ai.*` attributes, and identifies the call that an open span reports."""

from typing import Any

from otelreplay.content.values import to_json, to_text
from otelreplay.conventions.attributes import text
from otelreplay.conventions.dialects.registry import DIALECTS
from otelreplay.model.span import Attributes
from otelreplay.model.step import Step

MCP_ERROR = "tool_error"  # the `error.type` of an MCP result that reports a failure
_OPERATIONS = {"llm": "chat", "embedding": "embeddings", "tool": "execute_tool", "agent": "invoke_agent"}
_KIND_READERS = [dialect.kind_while_open for dialect in DIALECTS if dialect.kind_while_open]
_TOOL_KEYS = [key for dialect in DIALECTS for key in dialect.tool_keys]


def span_name(step: Step) -> str:
    return f"{_OPERATIONS[step.kind]} {step.model or step.name}"


def attributes_for(step: Step) -> Attributes:
    attributes: dict[str, Any] = {"gen_ai.operation.name": _OPERATIONS[step.kind]}
    if step.kind == "tool":
        attributes |= {
            "gen_ai.tool.name": step.name,
            "gen_ai.tool.call.id": step.call_id,
            "gen_ai.tool.call.arguments": None if step.input is None else to_json(step.input),
            "gen_ai.tool.call.result": None if step.output is None else to_text(step.output),
        }
    else:
        attributes |= {
            f"gen_ai.request.{key}": value if isinstance(value, str | int | float) else to_json(value)
            for key, value in step.parameters.items()
            if value is not None
        }
        attributes |= {
            "gen_ai.agent.name": step.name if step.kind == "agent" else None,
            "gen_ai.provider.name": step.provider,
            "gen_ai.request.model": step.model,
            "gen_ai.tool.definitions": to_json(step.tools) if step.tools else None,
            "gen_ai.input.messages": None if step.input is None else to_json(step.input),
            "gen_ai.output.messages": None if step.output is None else to_json(step.output),
            "gen_ai.response.finish_reasons": [step.finish] if step.finish else None,
            "gen_ai.response.id": step.call_id,
            "gen_ai.response.model": step.response_model,
            "gen_ai.usage.input_tokens": step.input_tokens,
            "gen_ai.usage.output_tokens": step.output_tokens,
            "gen_ai.usage.cache_read.input_tokens": step.cache_read_tokens or None,
            "gen_ai.usage.cache_write.input_tokens": step.cache_write_tokens or None,
            "anthropic.usage.cache_creation.ephemeral_1h_input_tokens": step.cache_write_1h_tokens or None,
        }
    return {key: value for key, value in attributes.items() if value is not None}


def reported(attributes: Attributes) -> tuple[str | None, set[str | None]]:
    """Returns an open span's kind of step and, for a tool, its name and call id."""
    names = {text(attributes, key) for key in _TOOL_KEYS} - {None}
    for kind_of in _KIND_READERS:
        if kind := kind_of(attributes):
            return kind, names
    return None, names
