"""OpenTelemetry's `gen_ai.*` conventions, current and older, and pydantic-ai's additions."""

from typing import Any

from otelreplay.conventions import memory, message_cache, payloads
from otelreplay.conventions.attributes import (
    content,
    count,
    first,
    indexed,
    recorded,
    setting,
    structure,
    table,
    text,
)
from otelreplay.conventions.dialects.baggage import only_names_a_model
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.messages import Message, conversation, definitions, tool_result
from otelreplay.conventions.tokens import TokenRule, fill_counts, has_counts
from otelreplay.model.span import KIND_CLIENT, Attributes, Event, Span
from otelreplay.model.step import Kind, Step

CONTENT_VARIABLE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
_ANTHROPIC_VARIABLE = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"
_ANTHROPIC_CUT = "the SDK cut it; raise ANTHROPIC_OPEN_TELEMETRY_TRACES_MAX_CONTENT_BYTES"

_KINDS: dict[str, Kind] = {
    "chat": "llm",
    "call_llm": "llm",
    "text_completion": "llm",
    "completion": "llm",
    "generate_content": "llm",
    "embeddings": "embedding",
    "embedding": "embedding",
    "execute_tool": "tool",
    "retrieval": "retrieval",
    "vector_db_retrieve": "retrieval",
    "invoke_agent": "agent",
    "invoke_workflow": "workflow",
    "execute_task": "workflow",
    "agent_handoff": "workflow",
    "rerank": "retrieval",
    "search_memory": "retrieval",
}
_ARGUMENTS = (
    "gen_ai.tool.call.arguments",
    "tool_arguments",
    "gen_ai.tool.args",
    "gen_ai.tool.input",
    "input.value",
)
_RESULTS = ("gen_ai.tool.call.result", "tool_response", "gen_ai.output", "gen_ai.tool.output", "output.value")
SYSTEM = "gen_ai.system_instructions"
_DEFAULT_AGENT = "OpenAI Agent"  # what that instrumentation calls every agent on a model span
_NOT_PARAMETERS = ("model", "stream", "stream_cursor", "type", "previous_response.id", "previous_response_id")
_FILLED = {"tool": ("input", "output"), "llm": ("input", "output", "model", "input_tokens", "output_tokens")}
_TOKENS = TokenRule(
    input=("gen_ai.usage.input_tokens", "gen_ai.usage.prompt_tokens"),
    output=("gen_ai.usage.output_tokens", "gen_ai.usage.completion_tokens"),
    cache_read=tuple(
        f"gen_ai.usage.{key}"
        for key in (
            *("cache_read.input_tokens", "cache_read_input_tokens", "cache_read_tokens", "cached_tokens"),
            *("input_tokens.cached", "details.cache_read_tokens", "details.cache_read_input_tokens"),
        )
    ),
    cache_write=tuple(
        f"gen_ai.usage.{key}"
        for key in (
            *("cache_write.input_tokens", "cache_write_input_tokens", "cache_write_tokens"),
            *("cache_creation.input_tokens", "cache_creation_input_tokens", "cache_creation_tokens"),
            *(
                "input_tokens.cache_write",
                "details.cache_write_tokens",
                "details.cache_creation_input_tokens",
            ),
        )
    ),
    cache_write_1h=(
        "anthropic.usage.cache_creation.ephemeral_1h_input_tokens",
        "gen_ai.usage.details.ephemeral_1h_input_tokens",  # pydantic-ai
    ),
    total=("gen_ai.usage.total_tokens", "llm.usage.total_tokens"),
    is_cache_apart=False,
)
_PREVIOUS = ("gen_ai.request.previous_response.id", "gen_ai.request.previous_response_id")


def is_no_step(span: Span) -> bool:
    """Recognises the spans that are not steps: a local agent's setup, and ADK's summary of parallel calls."""
    attributes = span.attributes
    is_setup = attributes.get("gen_ai.operation.name") == "create_agent" and not _is_remote_setup(span)
    return is_setup or attributes.get("gen_ai.tool.name") == "(merged tools)"


def _is_remote_setup(span: Span) -> bool:
    """A remote service stores the agent's instructions, so no later span shows them."""
    return (
        span.kind == KIND_CLIENT and SYSTEM in span.attributes and "gen_ai.request.model" in span.attributes
    )


def kind_of(span: Span) -> Kind | None:
    attributes = span.attributes
    if is_no_step(span):
        return None
    operation = text(attributes, "gen_ai.operation.name", "llm.request.type")
    if operation in _KINDS:
        return None if _KINDS[operation] == "llm" and only_names_a_model(span) else _KINDS[operation]
    if "gen_ai.tool.name" in attributes or memory.is_operation(operation):
        return "tool"
    if operation == "create_agent":
        return "workflow"
    if "gen_ai.agent.name" in attributes and "gen_ai.request.model" not in attributes:
        return None if operation == "unknown" else "agent"
    asks = (
        "gen_ai.request.model",
        "gen_ai.response.model",
        "gen_ai.input.messages",
        "gen_ai.prompt.0.content",
        "gen_ai.prompt",
    )
    if any(key in attributes for key in asks):
        return None if only_names_a_model(span) else "llm"
    # An unknown operation still becomes a step, so that its attributes are compared.
    return "workflow" if "gen_ai.operation.name" in attributes and operation != "unknown" else None


def blank_step(span: Span, kind: Kind, dialect: str) -> Step:
    return Step(
        trace_id=span.trace_id,
        span_id=span.span_id,
        kind=kind,
        name=span.name,
        start_ns=span.start_ns,
        end_ns=span.end_ns,
        producer=span.scope.name or dialect,  # Console output has no scope.
        dialect=dialect,
    )


def read(span: Span) -> Step | None:
    kind = kind_of(span)
    return read_as(span, kind, "gen_ai") if kind else None


def fill_missing(step: Step, span: Span) -> None:
    """A span may have its kind in another dialect, and its content or usage in `gen_ai.*`."""
    if step.kind not in _FILLED:
        return
    if missing := [name for name in _FILLED[step.kind] if getattr(step, name) is None]:
        other = read_as(span, step.kind, step.dialect)
        if not has_counts(step):
            fill_counts(step, other)
        for name in missing:
            setattr(step, name, getattr(other, name))


def read_as(span: Span, kind: Kind, dialect: str) -> Step:
    attributes = span.attributes
    step = blank_step(span, kind, dialect)
    if memory.is_operation(operation := text(attributes, "gen_ai.operation.name")):
        memory.read(step, attributes, str(operation))
        return step
    if kind == "tool":
        _read_tool(step, span)
        return step
    _read_usage(step, attributes)
    if kind == "retrieval":
        step.name = text(attributes, "gen_ai.data_source.id") or span.name.removeprefix("retrieval ")
        step.input = recorded(attributes, "gen_ai.retrieval.query.text")
        step.output = recorded(attributes, "gen_ai.retrieval.documents")
        if top_k := count(attributes, "gen_ai.retrieval.top_k", "gen_ai.request.top_k"):
            step.parameters = {"top_k": top_k}
    elif step.is_container:
        keys = ("gen_ai.agent.name",) if kind == "agent" else ("gen_ai.task.name", "gen_ai.workflow.name")
        step.name = text(attributes, *keys) or _after_operation(span.name)
        _read_messages(step, span, system=None)
        _read_pydantic_ai(step, attributes)
        if operation == "create_agent":
            step.name, step.output = span.name, "created"
        if target := text(attributes, "gen_ai.handoff.to_agent"):
            step.name, step.input, step.output = (
                "handoff",
                text(attributes, "gen_ai.handoff.from_agent"),
                target,
            )
    else:
        owner = text(attributes, "gen_ai.agent.name")
        step.owner = None if owner == _DEFAULT_AGENT else owner
        step.call_id = text(attributes, "gen_ai.response.id")
        step.continues = text(attributes, *_PREVIOUS)
        step.parameters = {
            key[15:]: setting(value)
            for key, value in attributes.items()
            if key.startswith("gen_ai.request.") and key[15:] not in _NOT_PARAMETERS
        }
        shared = message_cache.shared()
        step.tools = shared.once(_definitions, attributes.get("gen_ai.tool.definitions"))
        if not step.tools:
            step.tools = definitions(structure(indexed(attributes, "llm.request.functions")))
        _read_messages(step, span, system=shared.once(structure, attributes.get(SYSTEM)))
    return step


def _definitions(value: Any) -> list[Any]:
    return definitions(structure(value) or [])


def _after_operation(name: str) -> str:
    operation, _, rest = name.partition(" ")
    return rest if rest and (operation in _KINDS or operation == "workflow") else name


def _read_tool(step: Step, span: Span) -> None:
    attributes = span.attributes
    step.name = text(attributes, "gen_ai.tool.name") or span.name.removeprefix("execute_tool ")
    step.call_id = text(attributes, "gen_ai.tool.call.id")
    step.input, result = _shared(first(attributes, *_ARGUMENTS)), _shared(first(attributes, *_RESULTS))
    for event in span.events:  # Strands reports arguments and results as message events.
        said = event.attributes
        if step.input is None and event.name == "gen_ai.tool.message":
            step.input = recorded(said, "content")
        if result is None and event.name == "gen_ai.choice":
            result = recorded(said, "message")
        if step.input is None:
            step.input = _sole_part(said.get("gen_ai.input.messages"), "arguments")
        if result is None:
            result = _sole_part(said.get("gen_ai.output.messages"), "response")
    step.output = None if result is None else tool_result(result)


def _shared(value: Any) -> Any:
    """Works like `recorded`, but its result is shared with the prompts that quote it."""
    if value is None:
        return None
    return content(message_cache.parsed(value) if isinstance(value, str) else structure(value))


def _sole_part(messages: Any, key: str) -> Any:
    parts = [part for message in conversation(structure(messages) or []) for part in message["parts"]]
    return parts[0].get(key) if len(parts) == 1 else parts or None


def _read_usage(step: Step, attributes: Attributes) -> None:
    step.model = text(attributes, "gen_ai.request.model", "gen_ai.response.model")
    if (served := text(attributes, "gen_ai.response.model")) != "unknown":  # Traceloop's value for "none"
        step.response_model = served
    step.provider = text(attributes, "gen_ai.provider.name", "gen_ai.system")
    _TOKENS.read(step, attributes)


def _read_messages(step: Step, span: Span, system: Any) -> None:
    asked = _messages(span, "gen_ai.input.messages", "gen_ai.prompt")
    answered = _messages(span, "gen_ai.output.messages", "gen_ai.completion")
    if asked is None or answered is None:
        told = _from_events(span.events or _listed_events(span))
        asked, answered = told[0] if asked is None else asked, told[1] if answered is None else answered
    if system is None and step.kind == "llm":
        system = structure(next(filter(None, (e.attributes.get(SYSTEM) for e in span.events)), None))
    if isinstance(asked, dict) and step.kind == "llm" and not system:  # This is the request's whole body.
        payloads.read_request(step, asked)
    elif asked is not None:
        step.input = conversation(asked, "user", system)
    if isinstance(answered, dict) and step.kind == "llm":
        payloads.read_response(step, answered)
    elif answered is not None:
        step.output = conversation(answered, "assistant")
    elif (written := text(span.attributes, "gen_ai.output")) is not None:  # any-agent writes calls or text.
        listed = conversation(structure(written), "assistant")
        calls = [part for message in listed for part in message["parts"] if part["type"] == "tool_call"]
        step.output = conversation({"parts": calls or [written]}, "assistant")


def _listed_events(span: Span) -> list[Event]:
    """Older pydantic-ai keeps its events in an attribute."""
    listed = structure(span.attributes.get("events"))
    return (
        [Event(str(table(e).get("event.name")), 0, table(e)) for e in listed]
        if isinstance(listed, list)
        else []
    )


def _messages(span: Span, key: str, older: str) -> Any:
    for attributes in (span.attributes, *(event.attributes for event in span.events)):
        if (value := first(attributes, key, older)) is not None:
            if not isinstance(value, str):
                return structure(value)
            is_history = older == "gen_ai.prompt"
            return message_cache.shared().parse(value) if is_history else message_cache.parsed(value)
    flattened = [
        {**item, "tool_calls": indexed(item, "tool_calls")} for item in indexed(span.attributes, older)
    ]
    for item in flattened:
        if item["tool_calls"] and item.get("content") in ('""', "null"):  # Older Traceloop means "no text".
            del item["content"]
    has_content = any("content" in item or item["tool_calls"] for item in flattened)
    return structure(flattened) if has_content else None


def _from_events(events: list[Event]) -> tuple[list[Message] | None, list[Message] | None]:
    asked, answered = [], []
    for event in events:
        # Semantic Kernel and Azure nest the body in this attribute.
        said = event.attributes | table(event.attributes.get("gen_ai.event.content"))
        body = {key: structure(value) for key, value in said.items() if not key.startswith("gen_ai.")}
        if "content" in body and not isinstance(body["content"], list):
            body["content"] = said["content"] if isinstance(said["content"], str) else body["content"]
        if event.name == "gen_ai.choice" and body.get("message"):
            message = body["message"]
            answered.append(message if isinstance(message, dict) else {"content": message})
        elif (
            event.name.startswith("gen_ai.")
            and event.name.endswith(".message")
            and body.keys() & {"content", "tool_calls"}
        ):
            asked.append({"role": event.name.split(".")[1]} | body)
    return asked or None, answered or None


def _read_pydantic_ai(step: Step, attributes: Attributes) -> None:
    if step.output is None:
        step.output = recorded(attributes, "final_result")
    history = structure(attributes.get("pydantic_ai.all_messages"))
    if step.input is None and isinstance(history, list):
        start = count(attributes, "pydantic_ai.new_message_index") or 0
        earlier, new = conversation(history[:start]), conversation(history[start:])
        asked = next((at for at, message in enumerate(new) if message["role"] == "assistant"), len(new))
        step.input = [message for message in earlier + new[:asked] if message["role"] != "system"] or None


DIALECT = Dialect(
    name="gen_ai",
    prefixes=("gen_ai.",),
    namespaces=(
        *("gen_ai", "openai", "anthropic", "aws.bedrock", "azure.ai", "gcp.gemini", "gcp.gen_ai"),
        *("model_request_parameters", "final_result"),  # pydantic-ai
    ),
    claims=lambda _: True,
    read=read,
    content_fix=f"set {CONTENT_VARIABLE}=SPAN_ONLY",
    scope_fixes={
        "pydantic": "set include_content=True in pydantic-ai's InstrumentationSettings",
        "agent_framework": "set ENABLE_SENSITIVE_DATA=true",
        "com.anthropic": f"set {_ANTHROPIC_VARIABLE}=content",
    },
    content_on={CONTENT_VARIABLE: "SPAN_ONLY", _ANTHROPIC_VARIABLE: "content"},
    json_keys=("gen_ai.prompt", "gen_ai.completion"),
    json_array_keys=("gen_ai.input.messages", "gen_ai.output.messages", SYSTEM, "gen_ai.tool.definitions"),
    truncation_flags={"anthropic.content.truncated": _ANTHROPIC_CUT},
    bookkeeping={"labels": ("gen_ai.evaluation.*",)},
    events=("gen_ai.",),
    scopes=("opentelemetry.instrumentation.genai",),
    kind_while_open=lambda attributes: kind_of(Span("", "", None, "", 0, None, attributes)),
    tool_keys=("gen_ai.tool.name", "gen_ai.tool.call.id"),
)
