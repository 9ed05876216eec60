"""The Vercel AI SDK: `ai.*`."""

from otelreplay.conventions import payloads
from otelreplay.conventions.attributes import first, recorded, structure, table, text, under
from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.tokens import TokenRule, fill_counts, read_usage
from otelreplay.model.span import Attributes, Span
from otelreplay.model.step import Kind, Step

PROVIDER_METADATA = "ai.response.providerMetadata"
_KINDS: dict[str, Kind] = {
    "doGenerate": "llm",
    "doStream": "llm",
    "doEmbed": "embedding",
    "doRerank": "retrieval",
    "toolCall": "tool",
}
_TOKENS = TokenRule(
    input=("usage.inputTokens", "usage.promptTokens", "usage.tokens", "gen_ai.usage.input_tokens"),
    output=("usage.outputTokens", "usage.completionTokens", "gen_ai.usage.output_tokens"),
    cache_read=("usage.cachedInputTokens", "usage.inputTokenDetails.cacheReadTokens"),
    cache_write=("usage.inputTokenDetails.cacheWriteTokens",),
    total=("usage.totalTokens",),
    is_cache_apart=False,
)


def claims(span: Span) -> bool:
    attributes = span.attributes
    return "ai.operationId" in attributes or "ai.model.id" in attributes or "ai.toolCall.name" in attributes


def read(span: Span) -> Step:
    own = under(span.attributes, "ai.")
    operation = (text(own, "operationId") or span.name).partition(" ")[0]
    function = text(own, "telemetry.functionId")
    kind = _KINDS.get(operation.rpartition(".")[2], "agent" if function else "workflow")
    step = genai.read_as(span, kind, "vercel")
    step.user_id = text(own, "telemetry.metadata.userId")
    step.session_id = text(own, "telemetry.metadata.sessionId")
    if kind == "tool":
        step.name = text(own, "toolCall.name") or step.name
        step.call_id = text(own, "toolCall.id")
        asked = recorded(own, "toolCall.args", "toolCall.input")
        payloads.read_content(step, asked, recorded(own, "toolCall.result", "toolCall.output"))
        return step
    if step.is_container:
        step.name = function or operation
        step.input = _prompt(own)
    else:
        _read_model_call(step, own)
        if any(key.startswith("usage.") for key in own):
            _TOKENS.read(step, own | span.attributes)
        read_anthropic_usage(step, span)
        payloads.read_content(
            step, recorded(own, "prompt.messages", "values", "documents"), recorded(own, "ranking")
        )
    _read_answer(step, own)
    return step


def read_anthropic_usage(step: Step, span: Span) -> None:
    """Anthropic's own figures say what was cached, and for how long. The SDK's differ by version.

    The output count stays the SDK's, since for a stream this one may be from its first event.
    """
    usage = table(table(table(span.attributes.get(PROVIDER_METADATA)).get("anthropic")).get("usage"))
    counted = genai.blank_step(span, step.kind, step.dialect)
    read_usage(counted, usage)
    if counted.input_tokens:
        step.input_tokens = step.cache_read_tokens = step.cache_write_tokens = None
        fill_counts(step, counted)


def _prompt(own: Attributes) -> object:
    """Leaves out the system prompt, so that a change in it is reported on the model steps."""
    prompt = recorded(own, "prompt", "value", "values")
    if isinstance(prompt, dict) and (asked := first(prompt, "messages", "prompt")) is not None:
        return conversation(asked)
    return prompt


def _read_model_call(step: Step, own: Attributes) -> None:
    step.model = text(own, "model.id") or step.model
    step.response_model = text(own, "response.model") or step.response_model
    step.provider = (text(own, "model.provider") or step.provider or "").partition(".")[0] or None
    step.call_id = text(own, "response.id") or step.call_id
    settings = {key: value for key, value in under(own, "settings.").items() if key != "maxRetries"}
    step.parameters = {} if settings else step.parameters  # `gen_ai.request.*` repeats some settings.
    rest = {
        "tools": own.get("prompt.tools"),
        "toolChoice": own.get("prompt.toolChoice"),
        "schema": own.get("schema"),
    }
    payloads.read_settings(step, settings | structure(rest))


def _read_answer(step: Step, own: Attributes) -> None:
    said = first(own, "response.object", "response.text", "result.object", "result.text")
    calls = structure(first(own, "response.toolCalls", "result.toolCalls"))
    if said is None and calls is None:
        return
    thought = [{"type": "reasoning", "content": words}] if (words := text(own, "response.reasoning")) else []
    parts = [*thought, {"type": "text", "content": text({"said": said}, "said")}]
    step.output = conversation({"content": parts, "tool_calls": calls}, "assistant")


DIALECT = Dialect(
    name="vercel",
    prefixes=("ai.operationId",),
    namespaces=("ai",),
    claims=claims,
    read=read,
    content_fix="leave recordInputs and recordOutputs on in the AI SDK's telemetry settings",
    json_keys=("ai.prompt.messages", "ai.response.toolCalls", "ai.response.object"),
    bookkeeping={
        "ids": ("*.toolCall.id",),
        "times": ("*.msTo*", "*PerSecond"),
        "labels": ("*.operationId", "*.telemetry.*"),
    },
)
