"""The format of a request to a model's API that no other format reads. It is matched and compared whole."""

import base64
import hashlib
import re
from typing import Any

from msgspec.structs import replace

from otelreplay.conventions import bookkeeping
from otelreplay.conventions.providers import openai_responses
from otelreplay.conventions.providers.base import Json, WireFormat, model_in_path, read_facts
from otelreplay.model.step import Step

_FILE = "$file"
_WORD = re.compile(r"v\d\w{0,6}|[A-Za-z_-]{1,24}|")
_LETTERS = str.maketrans("0123456789", "ghijklmnop")


def request(method: str, path: str, parts: Json) -> tuple[str, Json]:
    """Returns the API's name and the call's request. Without a model, the step is named after its route."""
    body = parts["body"]
    model = model_in_path(path, body if isinstance(body, dict) else {}).get("model")
    if not isinstance(model, str) or not model:
        model = f"{method} " + "/".join(word if _WORD.fullmatch(word) else "*" for word in path.split("/"))
    whole = {"method": method, "path": path} | {key: part for key, part in parts.items() if part}
    is_embedding = method == "POST" and "embed" in path.lower()
    return (_EMBEDDINGS if is_embedding else OPAQUE).name, {"model": model, "request": whole}


def fingerprint(data: bytes) -> Json:
    """Stands for binary content. The hash is in short groups of letters, so no mask takes it for an id."""
    letters = hashlib.sha256(data).hexdigest()[:32].translate(_LETTERS)
    return {"bytes": len(data), "fingerprint": " ".join(letters[at : at + 4] for at in range(0, 32, 4))}


def file(content_type: str, data: bytes) -> Json:
    """Returns an answer's body for a file. Text is kept as text, so that its secrets can be found."""
    try:
        return {_FILE: True, "content_type": content_type, "text": data.decode()}
    except UnicodeDecodeError:
        return {_FILE: True, "content_type": content_type, "base64": base64.b64encode(data).decode()}


def is_file(body: Any) -> bool:
    return isinstance(body, dict) and _FILE in body


def shown(body: Any) -> Any:
    """Returns an answer's body as a step holds it, where a binary file is only a fingerprint."""
    if not is_file(body):
        return body
    content = {"text": body["text"]} if "text" in body else fingerprint(body["base64"].encode())
    if "base64" in body:
        content["bytes"] = len(body["base64"].rstrip("=")) * 3 // 4
    return {"content_type": body["content_type"], **content}


def _as_message(role: str, content: Any) -> list[Any]:
    return [{"role": role, "parts": [{"type": "object", "content": content}]}]


def _response_messages(body: Json) -> list[Any]:
    if body.get("object") == "response":  # a background response that is fetched by its id
        return openai_responses.RESPONSES.response_messages(body)
    kept = {key: value for key, value in body.items() if key != "id" and not bookkeeping.is_field(key)}
    return _as_message("assistant", kept)


def _read_facts(step: Step, body: Json) -> None:
    """Any key may hold anything here, so only values of the usual types are read.

    The id is left out. It may name an earlier call's answer, and the two would then be taken for duplicates.
    """
    types = {"model": str, "usage": dict, "usageMetadata": dict}
    read_facts(step, {key: body[key] for key, kind in types.items() if isinstance(body.get(key), kind)})


def _join_stream(data: list[Any]) -> Json:
    if any(isinstance(item, dict) and str(item.get("type")).startswith("response.") for item in data[:1]):
        return openai_responses.RESPONSES.join_stream(data)
    return {"events": data}


OPAQUE = WireFormat(
    name="http.opaque",
    provider="unknown",
    endpoints={},
    content_keys=("request",),
    request_messages=lambda content, system: (_as_message("user", content), None),
    response_messages=_response_messages,
    read_facts=_read_facts,
    join_stream=_join_stream,
    is_last_event=lambda data: False,
)
_EMBEDDINGS = replace(OPAQUE, name="http.embeddings")
FORMATS = (OPAQUE, _EMBEDDINGS)
