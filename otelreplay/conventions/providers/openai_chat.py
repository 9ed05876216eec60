"""OpenAI's chat, completions and embeddings APIs, which many other servers also offer."""

from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from otelreplay.conventions.providers.base import Json, Rebuilder, WireFormat
from otelreplay.conventions.providers.rebuilding import arguments_text, text_and_calls, token_counts
from otelreplay.conventions.providers.streams import UNFINISHED, merge_delta, non_empty, objects_in
from otelreplay.model.step import Step


def _response_messages(body: Json) -> list[Any]:
    return [choice.get("message") or choice.get("text") or "" for choice in body.get("choices") or ()]


def _join_stream(data: list[Any]) -> Json:
    chunks = objects_in(data)
    whole: Json = {}
    choices: dict[int, Json] = {}
    for chunk in chunks:
        if chunk.get("model") and whole.get("model") not in (None, chunk["model"]):
            # A gateway may switch models mid-stream.
            whole.setdefault("earlier_models", []).append(whole["model"])
        whole |= non_empty(chunk, "choices")
        for piece in chunk.get("choices") or ():
            choice = choices.setdefault(piece.get("index") or 0, {"message": {"content": ""}})
            choice |= non_empty(piece, "delta", "text", "logprobs", "message")
            merge_delta(choice, {"logprobs": piece.get("logprobs")})
            delta = piece.get("delta") or {"content": piece.get("text")}
            merge_delta(choice["message"], non_empty(delta, "tool_calls"))
            for call in delta.get("tool_calls") or ():
                merge_delta(_call_for(call, choice["message"].setdefault("tool_calls", [])), call)
    if "[DONE]" not in data[-1:]:
        for choice in choices.values():
            choice.setdefault("finish_reason", UNFINISHED)
    return whole | {"choices": list(choices.values())}


def _call_for(piece: Json, calls: list[Json]) -> Json:
    """Some servers give every call the index 0, so a new id with a name of its own starts a new call."""
    given, name = piece.get("id"), (piece.get("function") or {}).get("name")
    same = [call for call in calls if (call.get("index") or 0) == (piece.get("index") or 0)]
    if own := [call for call in same if given and call.get("id") == given]:
        return own[-1]
    if not same or (given and name and same[-1].get("id")):
        calls.append({})
        return calls[-1]
    return same[-1]


def _body(step: Step) -> Json:
    text, asked = text_and_calls(step)
    message: Json = {"role": "assistant", "content": text or (None if asked else "")}
    if asked:
        message["tool_calls"] = [
            {
                "id": c["id"],
                "type": "function",
                "function": {"name": c["name"], "arguments": arguments_text(c)},
            }
            for c in asked
        ]
    finish = step.finish or ("tool_calls" if asked else "stop")
    cached = {"prompt_tokens_details": {"cached_tokens": step.cache_read_tokens or 0}}
    return {
        "object": "chat.completion",
        "created": step.start_ns // 10**9,
        "choices": [{"index": 0, "message": message, "finish_reason": finish}],
        "usage": token_counts(step, "prompt_tokens", "completion_tokens") | cached,
    }


def _chunks(body: Json) -> Iterator[Json]:
    choice = body["choices"][0]
    delta = dict(choice["message"])
    if "tool_calls" in delta:
        delta["tool_calls"] = [{"index": at} | call for at, call in enumerate(delta["tool_calls"])]
    head = body | {"object": "chat.completion.chunk"}
    yield head | {"choices": [{"index": 0, "delta": delta, "finish_reason": None}], "usage": None}
    yield head | {"choices": [{"index": 0, "delta": {}, "finish_reason": choice["finish_reason"]}]}


def _events(body: Json) -> list[Json]:
    return [{"data": chunk} for chunk in (*_chunks(body), "[DONE]")]


def starts_with_system(messages: Any) -> bool:
    first = messages[0] if isinstance(messages, list) and messages else None
    return isinstance(first, dict) and first.get("role") in ("system", "developer")


def with_system_message(messages: list[Any], text: str) -> list[Any]:
    if starts_with_system(messages):
        return [{"role": messages[0]["role"], "content": text}, *messages[1:]]
    return [{"role": "system", "content": text}, *messages]


def _with_system_prompt(body: Json, text: str) -> Json:
    return body | {"messages": with_system_message(body["messages"], text)}


_COMPLETIONS = WireFormat(
    name="openai.completions",
    provider="openai",
    endpoints={"/completions": "prompt"},
    response_messages=_response_messages,
    join_stream=_join_stream,
    is_last_event=lambda data: data == "[DONE]",
)
_EMBEDDINGS = replace(_COMPLETIONS, name="openai.embeddings", endpoints={"/embeddings": "input"})
CHAT = replace(
    _COMPLETIONS,
    name="openai.chat",
    endpoints={"/chat/completions": "messages"},
    names_model=lambda body: True,  # a server with one model needs no name
    rebuilder=Rebuilder(_body, _events),
    with_system_prompt=_with_system_prompt,
)
FORMATS = (CHAT, _COMPLETIONS, _EMBEDDINGS)
