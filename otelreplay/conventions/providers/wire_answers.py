"""Reads a provider's response, whole or streamed, into a step."""

from typing import Any

from msgspec.structs import replace

from otelreplay.conventions import endings, extras
from otelreplay.conventions.attributes import count
from otelreplay.conventions.messages import conversation
from otelreplay.conventions.providers import wire, wire_streams
from otelreplay.conventions.providers.wire import Json
from otelreplay.model.step import Step

_LAST_EVENTS = ("message_stop", "response.completed", "response.incomplete", "response.failed", "error")


def is_whole(events: list[Json]) -> bool:
    """Whether a stream reached its last event. SDKs stop there, without reading to the end."""
    last = events[-1]["data"] if events else None
    if not isinstance(last, dict):
        return bool(last == "[DONE]")
    return last.get("type") in _LAST_EVENTS or any(c.get("finishReason") for c in last.get("candidates", ()))


def read_answer(step: Step, api: str, body: Any, events: list[Json] | None) -> None:
    """Fills in the output, ids and tokens, and how the answer ended."""
    read_body(step, api, body := whole_body(api, body, events))
    if step.kind == "llm":
        ended = replace(step, error=None, extras={"": {"output": unread(step, {}, body)}})
        endings.read_finish(ended)
        step.finish = ended.finish


def whole_body(api: str, body: Any, events: list[Json] | None) -> Any:
    if events is None:
        return wire_streams.joined(api, body) if isinstance(body, list) else body
    return wire_streams.joined(api, [event["data"] for event in events])


def read_body(step: Step, api: str, body: Any) -> None:
    if not isinstance(body, dict):
        step.output = conversation(body or "", "assistant")
        return
    usage = body.get("usage") or body.get("usageMetadata") or {}
    step.call_id = body.get("id") or body.get("responseId")
    step.response_model = body.get("model") or body.get("modelVersion")
    step.input_tokens = count(usage, "prompt_tokens", "input_tokens", "promptTokenCount")
    step.output_tokens = count(usage, "completion_tokens", "output_tokens", "candidatesTokenCount")
    if thoughts := count(usage, "thoughtsTokenCount"):  # Gemini counts thinking apart, and bills it as output
        step.output_tokens = (step.output_tokens or 0) + thoughts
    details = usage.get("prompt_tokens_details") or usage.get("input_tokens_details") or usage
    step.cache_read_tokens = count(
        details, "cached_tokens", "cache_read_input_tokens", "cachedContentTokenCount"
    )
    step.cache_write_tokens = count(usage, "cache_creation_input_tokens")
    if api == wire.MESSAGES and step.input_tokens is not None:  # Anthropic counts the cache apart
        step.input_tokens += (step.cache_read_tokens or 0) + (step.cache_write_tokens or 0)
    if not wire.is_embedding(api):
        step.output = conversation(_messages(api, body), "assistant")


def _messages(api: str, body: Json) -> list[Any]:
    if api == wire.RESPONSES:
        return wire.responses_messages(body.get("output") or [])
    if api == wire.MESSAGES:
        return [{"role": "assistant", "content": body.get("content")}]
    if api == wire.GEMINI:
        said = [(c.get("content") or {}, _searches(c)) for c in body.get("candidates") or ()]
        messages = [(wire.gemini_message({"role": "model", **content}), ran) for content, ran in said]
        return [message | {"parts": ran + message["parts"]} for message, ran in messages]
    return [choice.get("message") or choice.get("text") or "" for choice in body.get("choices") or ()]


def _searches(candidate: Json) -> list[Json]:
    """Gemini tells of a search that it ran only beside the answer."""
    queries = (candidate.get("groundingMetadata") or {}).get("webSearchQueries")
    return [{"type": "google_search_call", "queries": queries}] if queries else []


def unread(step: Step, request: Json, body: Any) -> dict[str, Any]:
    """What an answer says beyond the step's output. The Responses API repeats the request in it."""
    if not isinstance(body, dict):
        return {}
    own = {key: value for key, value in body.items() if key not in request or value != request[key]}
    echoed = [
        request[key] for key in ("tools", "text", "reasoning", "prompt", "conversation") if key in request
    ]
    known = extras.known_in([step.output, {"model": step.response_model}, echoed])
    return extras.beyond(own, "response", known, in_answer=True)
