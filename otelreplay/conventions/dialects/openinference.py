"""OpenInference: flattened `llm.*` keys, and `input.value` and `output.value`."""

import re

from otelreplay.conventions import langchain_objects, payloads
from otelreplay.conventions.attributes import indexed, recorded, structure, table, text
from otelreplay.conventions.dialects import openinference_frameworks as frameworks
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.dialects.genai import blank_step, fill_missing
from otelreplay.conventions.messages import Message, conversation, definitions
from otelreplay.conventions.tokens import TokenRule
from otelreplay.model.span import Attributes, Span
from otelreplay.model.step import Kind, Step

_KINDS: dict[str, Kind] = {
    "LLM": "llm",
    "TOOL": "tool",
    "RETRIEVER": "retrieval",
    "RERANKER": "retrieval",
    "EMBEDDING": "embedding",
    "AGENT": "agent",
}
_TOKENS = TokenRule(
    input=("llm.token_count.prompt",),
    output=("llm.token_count.completion",),
    cache_read=("llm.token_count.prompt_details.cache_read",),
    cache_write=("llm.token_count.prompt_details.cache_write",),
    total=("llm.token_count.total",),
    is_cache_apart=False,
)
HIDDEN = "__REDACTED__"
_OPEN_KINDS: dict[str, Kind] = {"LLM": "llm", "EMBEDDING": "embedding", "TOOL": "tool"}
_HIDE = "OPENINFERENCE_HIDE_"
_UNSET = f"its content was hidden; unset {_HIDE}*"


def claims(span: Span) -> bool:
    return "openinference.span.kind" in span.attributes


def read(span: Span) -> Step | None:
    if frameworks.is_no_step(span):
        return None
    attributes = span.attributes
    kind = _KINDS.get((text(attributes, "openinference.span.kind") or "").upper(), "workflow")
    step = blank_step(span, kind, "openinference")
    metadata = table(attributes.get("metadata"))
    if kind == "agent":
        step.name = text(attributes, "agent.name") or re.sub(r"^agent_run \[(.+)\]$", r"\1", span.name)
    langchain_objects.read_metadata(step, metadata)
    step.input, step.output = recorded(attributes, "input.value"), recorded(attributes, "output.value")
    if kind in ("llm", "embedding"):
        _read_model_call(step, attributes)
    elif kind == "tool":
        step.name = text(attributes, "tool.name") or span.name
        step.call_id = text(attributes, "tool.id", "tool_call.id") or text(metadata, "lc_tool_call_id")
        step.input = payloads.arguments(step.input)
        if step.output is not None:
            langchain_objects.read_tool_output(step, step.output)
    elif kind == "retrieval" and (documents := _documents(attributes, "retrieval.documents")):
        step.output = documents
    elif kind == "retrieval" and (given := _documents(attributes, "reranker.input_documents")):
        step.input = {"query": text(attributes, "reranker.query"), "documents": given}
        step.output = _documents(attributes, "reranker.output_documents") or step.output
    else:
        step.input, step.output = payloads.state(step.input), payloads.state(step.output)
    frameworks.correct(step)
    if HIDDEN in attributes.values():
        _drop_hidden(step, attributes)
    else:
        fill_missing(step, span)
    return step


def _documents(attributes: Attributes, prefix: str) -> list[Attributes]:
    return [
        {key.removeprefix("document."): structure(value) for key, value in document.items()}
        for document in indexed(attributes, prefix)
    ]


def _drop_hidden(step: Step, attributes: Attributes) -> None:
    hidden = [key for key, value in attributes.items() if value == HIDDEN]
    if any("output" in key or "document" in key or "choices" in key for key in hidden):
        step.output = None
        if step.is_container:
            step.gaps["output"] = _UNSET
    if any("input" in key or "prompts" in key or key.endswith("embedding.text") for key in hidden):
        step.input = None
        if step.is_container:
            step.gaps["input"] = _UNSET


def _read_model_call(step: Step, attributes: Attributes) -> None:
    parameters = table(
        attributes.get("llm.invocation_parameters") or attributes.get("embedding.invocation_parameters")
    )
    step.response_model = text(
        attributes, "llm.response.model_name", "llm.model_name", "embedding.model_name"
    )
    asked_for = text(attributes, "llm.request.model_name") or text(parameters, "model", "model_name")
    step.model = asked_for or step.response_model
    step.provider = text(attributes, "llm.provider", "llm.system")
    schemas = [structure(tool.get("tool.json_schema")) for tool in indexed(attributes, "llm.tools")]
    step.tools = definitions(schemas)
    payloads.read_settings(step, parameters)
    _TOKENS.read(step, attributes)
    answer = step.output if isinstance(step.output, dict) else {}
    step.call_id = text(answer, "id") or text(table(answer.get("llm_output")), "id")
    if step.kind == "embedding":
        texts = [item.get("embedding.text") for item in indexed(attributes, "embedding.embeddings")]
        step.input, step.output = structure(texts) if any(texts) else step.input, None
        return
    prompts = attributes.get("llm.prompts") or _listed(attributes, "llm.prompts", "prompt.text")
    asked = structure(prompts) if step.input is None else step.input
    answered = _listed(attributes, "llm.choices", "completion.text") if step.output is None else step.output
    step.input = _conversation(attributes, "llm.input_messages", "user")
    step.output = _conversation(attributes, "llm.output_messages", "assistant")
    payloads.read_content(step, asked, answered)


def _listed(attributes: Attributes, prefix: str, key: str) -> list[str] | None:
    return [said for item in indexed(attributes, prefix) if (said := text(item, key))] or None


def _conversation(attributes: Attributes, prefix: str, role: str) -> list[Message] | None:
    flattened = indexed(attributes, prefix)
    return conversation(structure([_message(item) for item in flattened]), role) if flattened else None


def _message(item: Attributes) -> Message:
    blocks = [
        {key.removeprefix("message_content."): value for key, value in block.items()}
        for block in indexed(item, "message.contents")
    ]
    said = item.get("message.content")
    if blocks and said is not None and not any(block.get("type", "text") == "text" for block in blocks):
        blocks.append({"type": "text", "text": said})
    calls = [
        {
            "id": call.get("tool_call.id"),
            "name": call.get("tool_call.function.name"),
            "arguments": call.get("tool_call.function.arguments"),
        }
        for call in indexed(item, "message.tool_calls")
    ]
    if "message.function_call_name" in item:
        calls.append(
            {
                "name": item["message.function_call_name"],
                "arguments": item.get("message.function_call_arguments_json"),
            }
        )
    return {
        "role": item.get("message.role"),
        "content": blocks or said,
        "tool_calls": calls,
        "tool_call_id": item.get("message.tool_call_id"),
    }


DIALECT = Dialect(
    name="openinference",
    prefixes=("openinference.", "llm."),
    namespaces=(
        *("llm", "embedding", "retrieval", "reranker", "tool", "tool_call", "agent"),
        *("input", "output", "prompt", "smolagents"),
    ),
    claims=claims,
    read=read,
    content_fix=f"unset {_HIDE}*",
    hide_prefixes=(_HIDE,),
    bookkeeping={
        "ids": ("tool.id", "tool_call.id"),
        "usage": ("*.token_count.*",),
        "transport": ("*.mime_type",),
    },
    facets={"llm.invocation": "parameters", "llm.input_messages.": "input"},
    has_read=frameworks.has_read,
    kinds_by_name={frameworks.LLAMA_INDEX: frameworks.llama_index_kind},
    scopes=("openinference.",),
    kind_while_open=lambda attributes: _OPEN_KINDS.get(text(attributes, "openinference.span.kind") or ""),
    tool_keys=("tool.name", "tool.id"),
    has_bare_arguments=True,
)
