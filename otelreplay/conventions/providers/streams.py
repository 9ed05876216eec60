"""Helpers that join a stream into the body that the response would have had without streaming.

An unknown field is kept. Its text is concatenated if it came in deltas, and otherwise its last value is used.
"""

from typing import Any

from otelreplay.conventions.providers.base import Json

UNFINISHED = "unfinished"  # the finish reason of a stream that stopped before its last event
_NAMES = ("id", "type", "role", "index", "format", "signature")  # Some servers repeat these in every delta.


def objects_in(data: list[Any]) -> list[Json]:
    return [chunk for chunk in data if isinstance(chunk, dict)]


def merge_delta(whole: Json, delta: Json) -> None:
    for key, piece in delta.items():
        was = whole.get(key)
        if isinstance(piece, dict):
            whole[key] = was = was if isinstance(was, dict) else {}
            merge_delta(was, piece)
        elif isinstance(piece, str | list) and type(was) is type(piece) and key not in _NAMES:
            is_repeat = key == "name" and was == piece
            whole[key] = was if is_repeat else was + piece  # type: ignore[operator]
        elif piece not in (None, ""):
            whole[key] = piece


def non_empty(chunk: Json, *others: str) -> Json:
    return {key: value for key, value in chunk.items() if value not in (None, "", []) and key not in others}
