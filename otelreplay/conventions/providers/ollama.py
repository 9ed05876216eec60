"""Ollama's own API, for chat, generation and embeddings."""

from typing import Any

from msgspec.structs import replace

from otelreplay.conventions.attributes import count
from otelreplay.conventions.providers.base import Json, WireFormat
from otelreplay.conventions.providers.streams import UNFINISHED, merge_delta, objects_in
from otelreplay.model.step import Step

_TEXTS = ("message", "response", "thinking", "logprobs")


def _message(message: Any) -> Any:
    """Ollama lists a message's images beside its text."""
    if not isinstance(message, dict) or not isinstance(message.get("images"), list):
        return message
    images = [{"type": "image", "content": image} for image in message["images"]]
    return message | {"content": [message.get("content") or "", *images]}


def _request_messages(content: Any, system: Any) -> tuple[Any, Any]:
    return [_message(item) for item in content] if isinstance(content, list) else content, system


def _read_facts(step: Step, body: Json) -> None:
    step.response_model = body.get("model")
    step.input_tokens, step.output_tokens = count(body, "prompt_eval_count"), count(body, "eval_count")


def _join_stream(data: list[Any]) -> Json:
    whole: Json = {}
    for chunk in objects_in(data):
        merge_delta(whole, {key: chunk[key] for key in _TEXTS if key in chunk})
        whole |= {key: value for key, value in chunk.items() if key not in _TEXTS}
    return whole if whole.get("done") else whole | {"done_reason": UNFINISHED}


CHAT = WireFormat(
    name="ollama.chat",
    provider="ollama",
    endpoints={"/api/chat": "messages"},
    request_messages=_request_messages,
    response_messages=lambda body: [body.get("message") or body.get("response") or ""],
    read_facts=_read_facts,
    answer_bookkeeping=(
        *("total_duration", "load_duration", "prompt_eval_duration", "eval_duration"),
        *("prompt_eval_count", "eval_count", "created_at", "context"),
    ),
    join_stream=_join_stream,
    is_last_event=lambda data: isinstance(data, dict) and data.get("done") is True,
)
_GENERATE = replace(CHAT, name="ollama.generate", endpoints={"/api/generate": "prompt"})
_EMBEDDINGS = replace(CHAT, name="ollama.embeddings", endpoints={"/api/embed": "input"})
FORMATS = (CHAT, _GENERATE, _EMBEDDINGS)
