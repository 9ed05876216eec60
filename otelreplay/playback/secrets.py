"""Redacts calls, the same way before they are written and before they are matched."""

import base64
import binascii
from collections import defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
from msgspec.structs import replace

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.providers import opaque
from otelreplay.model.call import Answer, Call, Miss
from otelreplay.playback.plan import Recorded

_encode = msgspec.json.Encoder().encode
_pack = msgspec.msgpack.Encoder().encode
# The keys under which a stream holds pieces of text, and the indexes that tell the texts apart.
_PIECES = {"content", "text", "delta", "arguments", "args", "partial_json", "thinking", "refusal"}
_PIECES |= {"reasoning", "reasoning_content", "input", "response", "tool_plan"}
_PLACES = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex")
_ASKED = ("input", "tools", "parameters")  # the fields of a step that come from its request


def redacted(value: Any, redactor: Redactor) -> Any:
    """Returns the same object if it holds no secret."""
    try:
        serialised = _pack(value)
    except OverflowError:  # MessagePack has no integers beyond 64 bits.
        serialised = _encode(value)
    if not redactor.may_change(serialised):
        return value
    cleaned = redactor.content(value)
    return value if cleaned == value else cleaned


def redact_older_requests(recordings: Iterable[Recorded], redactor: Redactor) -> None:
    """Redacts the requests that the first release stored, so that they match the agent's redacted ones.

    Their answers stay as they are, because the agent may pass on a secret that it reads from one.
    """
    for recorded in recordings:
        if recorded.utc_offsets:
            continue
        recorded.call = replace(recorded.call, request=redacted(recorded.call.request, redactor))
        if step := recorded.step:
            asked = {field: redacted(getattr(step, field), redactor) for field in _ASKED}
            recorded.step = replace(step, **asked)


def redacted_call(call: Call, redactor: Redactor, trial: str | None = None) -> Call:
    """With a trial's id, secrets that it named earlier are redacted too. Outside a case that id is empty."""
    if trial is None:
        return _outcome(replace(call, request=redacted(call.request, redactor)), redactor)
    request = redactor.remembering(redacted, call.request, trial, is_output=False)
    redactor.note_stored(request, trial)
    call = redactor.remembering(_outcome, replace(call, request=request), trial, is_output=True)
    redactor.note_stored(call.answer, trial)
    return call


def _outcome(call: Call, redactor: Redactor) -> Call:
    return replace(
        call,
        answer=call.answer and _answer(call.answer, redactor),
        handles=redacted(call.handles, redactor),
        miss=redacted(call.miss, redactor),
        miss_fields=call.miss_fields and _miss(call.miss_fields, redactor),
    )


def _miss(miss: Miss, redactor: Redactor) -> Miss:
    return msgspec.convert(redacted(msgspec.json.decode(_encode(miss)), redactor), Miss)


def _answer(answer: Answer, redactor: Redactor) -> Answer:
    whole = {
        "body": _file(answer.body, redactor),
        "events": answer.events and _rejoined(answer.events, redactor),
        "value": answer.value,
        "chunks": answer.chunks and _rejoined(answer.chunks, redactor),
        "error": answer.error,
    }
    cleaned = replace(answer, **redacted(whole, redactor))
    if cleaned == answer:
        return answer
    return replace(cleaned, body=_without_tokens(cleaned.body), events=_without_tokens(cleaned.events))


def _file(body: Any, redactor: Redactor) -> Any:
    """A file that is not UTF-8 is stored in base64, which would hide its secrets from the rules."""
    if not opaque.is_file(body) or not isinstance(body.get("base64"), str):
        return body
    try:
        data = base64.b64decode(body["base64"], validate=True)
    except binascii.Error:
        return body
    encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(data[:2], "latin-1")
    text = data.decode(encoding, "replace")
    if (cleaned := redactor.text(text)) == text:
        return body
    return body | {"base64": base64.b64encode(cleaned.encode(encoding, "replace")).decode()}


def _rejoined(chunks: list[Any], redactor: Redactor) -> list[Any]:
    """A stream may split a secret across pieces. Such a text is redacted whole and put in its first piece."""
    copy: list[Any] = msgspec.json.decode(_encode(chunks))
    texts: dict[Any, list[tuple[dict[str, Any], str]]] = defaultdict(list)
    _find_pieces(copy, (), texts)
    for pieces in texts.values():
        text = "".join(holder[key] for holder, key in pieces)
        if len(pieces) > 1 and (cleaned := redactor.text(text)) != text:
            for at, (holder, key) in enumerate(pieces):
                holder[key] = "" if at else cleaned
    return copy


def _find_pieces(value: Any, path: tuple[Any, ...], texts: dict[Any, list[Any]]) -> None:
    if isinstance(value, list):
        for item in value:
            _find_pieces(item, path, texts)
    elif isinstance(value, dict):
        path = (*path, *(str(value[key]) for key in ("type", *_PLACES) if value.get(key) is not None))
        for key, item in value.items():
            if key in _PIECES and isinstance(item, str) and item:
                texts[*path, key].append((value, key))
            elif isinstance(item, dict | list):
                _find_pieces(item, (*path, key), texts)


def _without_tokens(value: Any) -> Any:
    """Removes log probabilities, because they repeat the answer token by token."""
    if isinstance(value, list):
        return [_without_tokens(item) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: ([] if isinstance(item, list) else None) if key.startswith("logprobs") else _without_tokens(item)
        for key, item in value.items()
    }
