"""Parses, writes and hashes JSON values, whatever they contain."""

import base64
import json
import math
import re
from contextlib import suppress
from operator import is_
from typing import Any

import msgspec
import xxhash

from otelreplay.content.decimals import as_numbers, read_decimal

# Deeper values are kept as text, so that no later walk can overflow the stack.
MAX_DEPTH = 100

_decode = msgspec.json.Decoder(float_hook=read_decimal).decode
_raw_decode = json.JSONDecoder(parse_float=read_decimal).raw_decode
_CUT_TOKEN = re.compile(r"(?<=[\[:,\s])(?:t|tr|tru|f|fa|fal|fals|n|nu|nul|-)|(?<=\d)(?:\.|[eE][-+]?)")
_ASCII_SPACES = bytes(code for code in range(128) if chr(code).isspace())
_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="sorted", enc_hook=str).encode


def valid_text(text: str) -> str:
    """Replaces each lone surrogate with its escape, because UTF-8 cannot encode it."""
    return text if text.isascii() else text.encode("utf-8", "backslashreplace").decode()


def plain(value: Any, depth: int = 0) -> Any:
    """Converts a value to one that JSON can hold. Bytes become base64, and NaN and infinity become text."""
    if isinstance(value, str):
        return valid_text(value)
    if isinstance(value, float) and not math.isfinite(value):
        return json.dumps(value)
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dict | list | tuple):
        if depth >= MAX_DEPTH:
            return json.dumps(value, default=repr)
        if isinstance(value, dict):
            return {valid_text(str(key)): plain(item, depth + 1) for key, item in value.items()}
        return [plain(item, depth + 1) for item in value]
    return value


def parse(value: Any) -> Any:
    """Parses text that holds a JSON object or array, and returns any other value unchanged.

    Scalars stay text, because "1.10" and "1.1" can be two versions. A number with more digits than a float
    holds keeps them; see `decimals`.
    """
    if not isinstance(value, str):
        return value
    if (first := value[:1]) not in "{[" and not (first.isspace() and value[:64].lstrip()[:1] in "{["):
        return value
    try:
        try:
            parsed = _decode(value)
        except (msgspec.DecodeError, UnicodeError):
            if not _may_need_python_parser(value):
                return value
            return plain(json.loads(value, parse_float=read_decimal))
        may_be_deep = len(value) > 2 * MAX_DEPTH and value.count("{") + value.count("[") > MAX_DEPTH
        return plain(parsed) if may_be_deep and _is_deep(parsed) else parsed
    except (ValueError, RecursionError):
        return value


def _may_need_python_parser(text: str) -> bool:
    """Python's `json.dumps` writes NaN and Infinity, and JavaScript can cut a surrogate pair in two.

    msgspec refuses both, and a conversation that holds one would then be compared as a single text.
    """
    return any(mark in text for mark in ("NaN", "Infinity", "\\ud", "\\uD"))


def _is_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        level = [
            child
            for item in level
            for child in (item.values() if type(item) is dict else item)
            if type(child) in (dict, list)
        ]
        if not level:
            return False
    return True


def is_cut_json(value: Any) -> bool:
    """Whether a text is a JSON object or array whose end was cut off."""
    if not isinstance(value, str) or not value.startswith(('{"', "[{", '["')):
        return False
    with suppress(ValueError, RecursionError):
        _decode(value)  # Most text is complete, and msgspec confirms that fastest.
        return False
    try:
        # This ending closes a string wherever it was cut, even after a backslash or inside a \u escape.
        _raw_decode(value + 'bbbb"')
    except json.JSONDecodeError as error:
        return error.pos >= len(value) or _CUT_TOKEN.fullmatch(value, error.pos) is not None
    except (ValueError, RecursionError):
        pass
    return False


def with_sorted_keys(text: str) -> str:
    """Sorts the keys of each JSON object that is quoted inside a text."""
    pieces: list[str] = []
    done = failures = 0
    at = text.find('{"')
    while at >= 0 and failures < 20:  # The limit avoids quadratic time, since a failure may read to the end.
        try:
            quoted, end = _raw_decode(text, at)
            ordered = as_numbers(json.dumps(quoted, sort_keys=True, ensure_ascii=False))
            pieces += text[done:at], valid_text(ordered)
            done = end
        except (ValueError, RecursionError):
            end, failures = at + 1, failures + 1
        at = text.find('{"', end)
    return "".join(pieces) + text[done:]


def without_spaces(text: str) -> str:
    """Removes all white space. Doing it on bytes is several times faster than splitting into words."""
    return text.encode().translate(None, _ASCII_SPACES).decode() if text.isascii() else "".join(text.split())


def extends(items: list[Any], earlier: list[Any]) -> bool:
    """Whether a list begins with the items of another.

    Items are compared by identity, because `1 == True`.
    """
    return len(earlier) <= len(items) and all(map(is_, earlier, items))


def to_json(value: Any) -> str:
    return as_numbers(_encode(value).decode())


def to_text(value: Any) -> str:
    """Returns text unchanged, and anything else as JSON with sorted keys."""
    return value if isinstance(value, str) else as_numbers(_encode_sorted(value).decode())


def digest(value: Any) -> bytes:
    """Hashes a value, ignoring key order. The hash is not cryptographic."""
    return xxhash.xxh3_128_digest(_encode_sorted(value))
