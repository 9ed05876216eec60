"""Google's Gemini API, for generation and embeddings."""

from typing import Any

from msgspec.structs import replace

from otelreplay.conventions.messages import Message
from otelreplay.conventions.providers.base import Json, WireFormat, model_in_path
from otelreplay.conventions.providers.streams import UNFINISHED, non_empty, objects_in


def _with_path(path: str, body: Json) -> Json:
    body = model_in_path(path, body)
    return {**body, "stream": True} if ":streamGenerateContent" in path else body


def _request_messages(content: Any, system: Any) -> tuple[Any, Any]:
    messages = [_message(item) for item in (content if isinstance(content, list) else [content])]
    return messages, system and _message(system)["parts"]


def _response_messages(body: Json) -> list[Any]:
    messages = []
    for candidate in body.get("candidates") or ():
        message = _message({"role": "model", **(candidate.get("content") or {})})
        messages.append(message | {"parts": _searches(candidate) + message["parts"]})
    return messages


def _message(content: Any) -> Message:
    if not isinstance(content, dict):
        return {"role": "user", "parts": [content]}
    parts = content.get("parts") or []
    return {"role": content.get("role") or "user", "parts": parts if isinstance(parts, list) else [parts]}


def _searches(candidate: Json) -> list[Json]:
    """Makes a call part for a search, which Gemini reports only in the grounding metadata."""
    queries = (candidate.get("groundingMetadata") or {}).get("webSearchQueries")
    return [{"type": "google_search_call", "queries": queries}] if queries else []


def _join_stream(data: list[Any]) -> Json:
    chunks = objects_in(data)
    whole: Json = {}
    candidates: dict[int, Json] = {}
    for chunk in chunks:
        whole |= chunk
        for at, piece in enumerate(chunk.get("candidates") or ()):
            candidate = candidates.setdefault(piece.get("index") or at, {"content": {"parts": []}})
            candidate |= non_empty(piece, "content")
            parts = candidate["content"]["parts"]
            for part in (piece.get("content") or {}).get("parts") or ():
                if parts and "text" in part and _kind(parts[-1]) == _kind(part):
                    parts[-1] = part | {"text": parts[-1]["text"] + part["text"]}
                else:
                    parts.append(part)
    for candidate in candidates.values():
        candidate.setdefault("finishReason", UNFINISHED)
    return whole | {"candidates": list(candidates.values())}


def _kind(part: Json) -> set[str]:
    return part.keys() - {"thoughtSignature"}


def _is_last_event(data: Any) -> bool:
    return isinstance(data, dict) and any(each.get("finishReason") for each in data.get("candidates", ()))


GENERATE = WireFormat(
    name="gemini.generate",
    provider="gcp.gemini",
    endpoints={r":(?:streamG|g)enerateContent": "contents"},
    with_path=_with_path,
    request_messages=_request_messages,
    response_messages=_response_messages,
    join_stream=_join_stream,
    is_last_event=_is_last_event,
)
_EMBEDDINGS = replace(
    GENERATE,
    name="gemini.embeddings",
    endpoints={":embedContent": "content", ":batchEmbedContents": "requests"},
)
FORMATS = (GENERATE, _EMBEDDINGS)
