"""Joins a provider's stream into the body that the same answer would have had without streaming.

A field that is new to us is kept: its text is joined if it came in a delta, and else its last value holds.
"""

from typing import Any

from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire import Json

_UNFINISHED = "unfinished"
_NAMES = ("id", "type", "role", "index", "format", "signature")  # some servers repeat these in every delta


def joined(api: str, data: list[Any]) -> Json:
    chunks = [chunk for chunk in data if isinstance(chunk, dict)]
    if api == wire.RESPONSES:
        return _responses(chunks)
    if api == wire.MESSAGES:
        return _messages(chunks)
    return _gemini(chunks) if api == wire.GEMINI else _chat(chunks, has_ended="[DONE]" in data[-1:])


def _grow(whole: Json, delta: Json) -> None:
    for key, piece in delta.items():
        was = whole.get(key)
        if isinstance(piece, dict):
            whole[key] = was = was if isinstance(was, dict) else {}
            _grow(was, piece)
        elif isinstance(piece, str | list) and type(was) is type(piece) and key not in _NAMES:
            is_repeat = key == "name" and was == piece
            whole[key] = was if is_repeat else was + piece  # type: ignore[operator]
        elif piece not in (None, ""):
            whole[key] = piece


def _filled(chunk: Json, *others: str) -> Json:
    return {key: value for key, value in chunk.items() if value not in (None, "", []) and key not in others}


def _chat(chunks: list[Json], has_ended: bool) -> Json:
    whole: Json = {}
    choices: dict[int, Json] = {}
    for chunk in chunks:
        if chunk.get("model") and whole.get("model") not in (None, chunk["model"]):
            whole.setdefault("earlier_models", []).append(whole["model"])  # a gateway may fall back midway
        whole |= _filled(chunk, "choices")
        for piece in chunk.get("choices") or ():
            choice = choices.setdefault(piece.get("index") or 0, {"message": {"content": ""}})
            choice |= _filled(piece, "delta", "text", "logprobs", "message")
            _grow(choice, {"logprobs": piece.get("logprobs")})
            delta = piece.get("delta") or {"content": piece.get("text")}
            _grow(choice["message"], _filled(delta, "tool_calls"))
            for call in delta.get("tool_calls") or ():
                _grow(_call_for(call, choice["message"].setdefault("tool_calls", [])), call)
    for choice in () if has_ended else choices.values():
        choice.setdefault("finish_reason", _UNFINISHED)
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


def _responses(chunks: list[Json]) -> Json:
    whole: Json = next((chunk["response"] for chunk in reversed(chunks) if "response" in chunk), {})
    done = [chunk["item"] for chunk in chunks if chunk.get("type") == "response.output_item.done"]
    text = "".join(chunk["delta"] for chunk in chunks if chunk.get("type") == "response.output_text.delta")
    if errors := [chunk for chunk in chunks if chunk.get("type") == "error"]:
        whole = whole | {"error": errors[0], "status": "failed"}
    elif whole.get("status") in ("queued", "in_progress"):
        whole = whole | {"status": "incomplete"}
    return whole | {"output": whole.get("output") or done or [{"role": "assistant", "content": text}]}


def _messages(chunks: list[Json]) -> Json:
    whole: Json = {"usage": {}}
    blocks: dict[int, Json] = {}
    for chunk in chunks:
        whole |= chunk.get("message") or {}
        whole["usage"] = whole["usage"] | _filled(chunk.get("usage") or {})
        delta = _filled(chunk.get("delta") or {}, "type")
        if "content_block" in chunk:
            blocks[chunk["index"]] = dict(chunk["content_block"])
        elif chunk.get("type") == "content_block_delta":
            if "partial_json" in delta:
                delta["input"] = delta.pop("partial_json")
            if "citation" in delta:
                delta["citations"] = [delta.pop("citation")]
            _grow(blocks.setdefault(chunk["index"], {}), delta)
        else:
            whole |= delta | _filled(chunk, "type", "message", "usage", "delta", "index")
    if not whole.get("stop_reason") and not any(chunk.get("type") == "message_stop" for chunk in chunks):
        whole["stop_reason"] = _UNFINISHED
    return whole | {"content": list(blocks.values())}


def _gemini(chunks: list[Json]) -> Json:
    whole: Json = {}
    candidates: dict[int, Json] = {}
    for chunk in chunks:
        whole |= chunk
        for at, piece in enumerate(chunk.get("candidates") or ()):
            candidate = candidates.setdefault(piece.get("index") or at, {"content": {"parts": []}})
            candidate |= _filled(piece, "content")
            parts = candidate["content"]["parts"]
            for part in (piece.get("content") or {}).get("parts") or ():
                if parts and "text" in part and _kind(parts[-1]) == _kind(part):
                    parts[-1] = part | {"text": parts[-1]["text"] + part["text"]}
                else:
                    parts.append(part)
    for candidate in candidates.values():
        candidate.setdefault("finishReason", _UNFINISHED)
    return whole | {"candidates": list(candidates.values())}


def _kind(part: Json) -> set[str]:
    return part.keys() - {"thoughtSignature"}
