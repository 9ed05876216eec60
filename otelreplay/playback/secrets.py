"""Redacts calls, the same way before they are written and before they are matched."""

from collections import defaultdict
from typing import Any

import msgspec
from msgspec.structs import replace

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.call import Answer, Call, Miss

_encode = msgspec.json.Encoder().encode
# The keys under which a stream holds pieces of text, and the indexes that tell the texts apart.
_PIECES = {"content", "text", "delta", "arguments", "args", "partial_json", "thinking", "refusal"}
_PIECES |= {"reasoning", "reasoning_content", "input", "response", "tool_plan"}
_PLACES = ("index", "output_index", "content_index", "summary_index", "contentBlockIndex")


def redacted(value: Any, redactor: Redactor) -> Any:
    """Returns the same object if it holds no secret."""
    if not redactor.may_change(_encode(value)):
        return value
    cleaned = redactor.value(value)
    return value if cleaned == value else cleaned


def redacted_call(call: Call, redactor: Redactor) -> Call:
    return replace(
        call,
        request=redacted(call.request, redactor),
        answer=call.answer and _answer(call.answer, redactor),
        handles=redacted(call.handles, redactor),
        miss=redacted(call.miss, redactor),
        miss_fields=call.miss_fields and _miss(call.miss_fields, redactor),
    )


def _miss(miss: Miss, redactor: Redactor) -> Miss:
    return msgspec.convert(redacted(msgspec.json.decode(_encode(miss)), redactor), Miss)


def _answer(answer: Answer, redactor: Redactor) -> Answer:
    whole = {
        "body": answer.body,
        "events": answer.events and _rejoined(answer.events, redactor),
        "value": answer.value,
        "chunks": answer.chunks and _rejoined(answer.chunks, redactor),
        "error": answer.error,
    }
    cleaned = replace(answer, **redacted(whole, redactor))
    if cleaned == answer:
        return answer
    return replace(cleaned, body=_without_tokens(cleaned.body), events=_without_tokens(cleaned.events))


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
