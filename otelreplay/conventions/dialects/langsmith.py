"""LangSmith: its runs, and the spans that its SDK sends over OTLP."""

from typing import Any

from otelreplay.conventions import langchain_objects, payloads
from otelreplay.conventions.attributes import count, literal, recorded, table, text, under
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.names import LANGSMITH_RUN
from otelreplay.conventions.tokens import read_usage
from otelreplay.model.span import Span
from otelreplay.model.step import Kind, Step

_TYPE_KEYS = (LANGSMITH_RUN + "run_type", "langsmith.span.kind")
_KINDS: dict[str, Kind] = {
    "llm": "llm",
    "chat_model": "llm",
    "tool": "tool",
    "retriever": "retrieval",
    "embedding": "embedding",
}


def claims(span: Span) -> bool:
    return _TYPE_KEYS[0] in span.attributes or _TYPE_KEYS[1] in span.attributes


def read(span: Span) -> Step:
    attributes, run = span.attributes, under(span.attributes, LANGSMITH_RUN)
    step = genai.read_as(
        span, _KINDS.get((text(attributes, *_TYPE_KEYS) or "").lower(), "workflow"), "langsmith"
    )
    if step.kind != "llm" and "gen_ai.tool.name" not in attributes:
        step.name = span.name
    extra = table(run.get("extra"))
    metadata = under(attributes, "langsmith.metadata.") | table(extra.get("metadata") or run.get("metadata"))
    langchain_objects.read_metadata(step, metadata)
    asked = recorded(attributes, LANGSMITH_RUN + "inputs", "gen_ai.prompt")
    answered = recorded(attributes, LANGSMITH_RUN + "outputs", "gen_ai.completion")
    if asked is not None or answered is not None:
        step.input = step.output = None
    if step.kind in ("llm", "embedding"):
        payloads.read_settings(step, table(extra.get("invocation_params")))
        step.model = step.model or text(metadata, "ls_model_name")
        step.provider = text(metadata, "ls_provider") or step.provider
    elif step.kind == "tool":
        step.call_id = step.call_id or text(extra, "tool_call_id")
    read_content(step, asked, answered)
    if step.kind in ("llm", "embedding"):
        read_usage(step, table(metadata.get("usage_metadata")))
        if count(run, "prompt_tokens") or count(run, "completion_tokens"):
            read_usage(step, run)
    return step


def read_content(step: Step, asked: Any, answered: Any) -> None:
    """LangSmith wraps a value that is not an object in one, and writes hidden content as `{}`."""
    asked, answered = (None if value == {} else value for value in (asked, answered))
    if step.kind != "llm":
        asked = (
            _unwrapped(asked, "input", "query") if step.kind == "retrieval" else _unwrapped(asked, "input")
        )
        answered = (
            _unwrapped(answered, "output", "documents")
            if step.kind == "retrieval"
            else _unwrapped(answered, "output")
        )
    payloads.read_content(step, literal(asked) if step.kind == "tool" else asked, answered)


def _unwrapped(value: Any, *keys: str) -> Any:
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= set(keys):
        (inner,) = value.values()
        return "null" if inner is None else inner
    return value


DIALECT = Dialect(
    name="langsmith",
    prefixes=("langsmith.",),
    namespaces=("langsmith",),
    claims=claims,
    read=read,
    content_fix="unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS, and export whole runs",
    bookkeeping={
        "ids": ("*.run.id", "*.run.*_id", "*.run.*_ids", "*.dotted_order"),
        "labels": (
            *("*.run_type", "*.session_name", "*.serialized*", "*.run.events", "*.feedback_stats"),
            *("*.app_path", "*.trace.name", "*.span.tags", "*.trace.session_id"),
        ),
    },
    has_bare_arguments=True,
)
