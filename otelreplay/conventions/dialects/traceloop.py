"""Traceloop (OpenLLMetry): `gen_ai.*`, with the content of tools and tasks inside wrapper objects."""

from typing import Any

from otelreplay.conventions import langchain_objects
from otelreplay.conventions.attributes import content, literal, recorded, text, under
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.model.span import Span
from otelreplay.model.step import Kind, Step

_CONTENT_VARIABLE = "TRACELOOP_TRACE_CONTENT"
_LANGCHAIN_SCOPE = "opentelemetry.instrumentation.langchain"
_FORK = "ioa_observe."  # AGNTCY's SDK writes the same attributes under this prefix.
_KINDS: dict[str, Kind] = {"workflow": "workflow", "task": "workflow", "agent": "agent", "tool": "tool"}


def claims(span: Span) -> bool:
    attributes = span.attributes
    return (
        "traceloop.span.kind" in attributes
        or "traceloop.entity.path" in attributes
        or "ioa_observe.span.kind" in attributes
        or span.scope.name == _LANGCHAIN_SCOPE
    )


def read(span: Span) -> Step | None:
    attributes = span.attributes
    if forked := under(attributes, _FORK):
        attributes = {f"traceloop.{key}": value for key, value in forked.items()} | attributes
    kind = genai.kind_of(span) or _KINDS.get(text(attributes, "traceloop.span.kind") or "")
    if kind is None:
        return None
    if kind == "agent" and attributes.get("traceloop.span.kind") == "workflow":
        kind = "agent" if attributes.get("gen_ai.provider.name") == "langgraph" else "workflow"
    step = genai.read_as(span, kind, "traceloop")
    metadata = under(attributes, "traceloop.association.properties.")
    if kind not in ("llm", "embedding"):
        step.name = text(attributes, "traceloop.entity.name") or step.name
    langchain_objects.read_metadata(step, metadata)
    if kind in ("llm", "embedding"):
        if (step.provider or "").lower() == "langchain":
            step.provider = text(metadata, "ls_provider")
        if step.model == "unknown":
            step.model = text(metadata, "ls_model_name") or step.model
        if kind == "llm" and step.output:  # Traceloop gives a streamed answer the role "unknown".
            step.output = [m | {"role": "assistant"} if m["role"] == "unknown" else m for m in step.output]
        return step
    asked = recorded(attributes, "traceloop.entity.input", "gen_ai.task.input")
    answered = recorded(attributes, "traceloop.entity.output", "gen_ai.task.output")
    asked, answered = _or(asked, step.input), _or(answered, step.output)
    if asked is not None:
        step.input = content(langchain_objects.state(_unwrapped(asked, "inputs", "input_str", "query")))
    if answered is not None and kind == "tool":
        langchain_objects.read_tool_output(step, _unwrapped(answered, "output"))
    elif answered is not None:
        step.output = content(langchain_objects.state(_unwrapped(answered, "outputs", "documents")))
    return step


def _or(value: Any, fallback: Any) -> Any:
    return fallback if value is None else value


def _unwrapped(envelope: Any, *keys: str) -> Any:
    if isinstance(envelope, dict) and envelope.keys() == {"tool_name", "arguments"}:  # an MCP call
        return envelope["arguments"]
    if not isinstance(envelope, dict) or not envelope.keys() & {"kwargs", "count"}:
        return envelope
    if envelope.keys() == {"args", "kwargs"}:  # the @tool and @task decorators
        return envelope if envelope["args"] else envelope["kwargs"]
    present = [envelope[key] for key in keys if key in envelope]
    if not present or not envelope.keys() <= {*keys, "kwargs", "tags", "metadata", "count"}:
        return envelope
    return literal(next((value for value in present if value is not None), None))


DIALECT = Dialect(
    name="traceloop",
    prefixes=("traceloop.", _FORK),
    namespaces=("traceloop", "ioa_observe"),
    claims=claims,
    read=read,
    content_fix=f"set {_CONTENT_VARIABLE}=true",
    scope_fixes=genai.DIALECT.scope_fixes,  # Traceloop also adds its attributes to those SDKs' spans.
    content_on={_CONTENT_VARIABLE: "true"},
    bookkeeping={"labels": ("*.entity.name", "*.entity.path", "*.association.*")},
    scopes=(_LANGCHAIN_SCOPE,),
)
