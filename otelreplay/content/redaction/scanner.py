"""Finds the secrets in a text, in time that is linear in its size.

A search for plain words finds the blocks that may hold a secret. RE2 reads those blocks, and stops at each
place that may hold one. Python's regular expressions, which are forty times slower, run only at those places,
and read a bounded distance from them.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import re2

from otelreplay.content.prefilter import latin1_options
from otelreplay.content.redaction import budget, cues, named_values, shapes
from otelreplay.content.redaction.named_values import Found
from otelreplay.content.redaction.names import STRONG, WEAK

SHORTEST = 5  # as in `pwd=x`
_BLOCK = 32_768
_REACH = 4200  # No trigger that leads to a secret is longer. The longest is a URL's password.
_CURSOR_CHECKS = (8, 20, 41, 83)  # Each costs a pass over the text, so there are only a few.
_TRIGGER = f"{named_values.TRIGGER}|{named_values.REVERSED_TRIGGER}|{shapes.TRIGGER}"
# In MessagePack, the type of the next value follows a key or an item. It is a byte that no name holds.
_PACKED_NAME = rf"(?:(?i:{STRONG}|{WEAK})|{shapes.PROGRAM})[\x00-\x08\x80-\xff]"


def has_trigger(serialised: bytes) -> bool:
    """Returns False only if no rule applies to the MessagePack or UTF-8 bytes."""
    return _packed_trigger().match(serialised) is not None


@cache
def _packed_trigger() -> Any:
    # Anchored, it stops at the first trigger and does not read backwards for that trigger's start.
    return re2.compile(f"(?s:.*?)(?:{_TRIGGER}|{_PACKED_NAME})".encode(), latin1_options())


@cache
def _trigger() -> Any:
    return re2.compile(_TRIGGER.encode(), latin1_options())


def without_secrets(text: str) -> str:
    """Returns the same object if the text holds no secret."""
    pieces: list[str] = []
    done = 0
    for start, end, replacement in sorted(find_secrets(text)):
        if start >= done:
            pieces += text[done:start], replacement
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text


def find_secrets(text: str) -> Iterator[Found]:
    # With one byte for each character, RE2's positions are those of the text.
    data, has_cue = text.encode("ascii", "replace"), cues.cue_finder()
    at = misses = 0
    for block in range(0, len(data), _BLOCK):
        stop = block + _BLOCK + _REACH  # An option follows its program's name, which is its cue.
        if at >= stop or not has_cue(data[block : block + _BLOCK + cues.LONGEST] + b" "):
            continue
        budget.spend(0.25)
        at, search = max(at, block - _REACH), _trigger().search
        while (match := search(data, at, stop + _REACH)) and (start := match.start()) < stop:
            budget.spend()
            found, at = _secrets_at(text, start)
            yield from found
            if found:
                continue
            misses += 1
            # A listing may hold thousands of cursors. RE2 has no lookbehind, so their name is hidden from it.
            if misses in _CURSOR_CHECKS and (cursor := named_values.cursor_at(text, start)):
                budget.spend(len(data) / 20_000)
                data = data.replace(cursor.encode(), b" " * len(cursor))
        at = max(at, stop)


def _secrets_at(text: str, start: int) -> tuple[list[Found], int]:
    """Returns the secrets that belong to this place, and the position from which to go on."""
    for search in shapes.searches_for(text[start]):
        if result := search(text, start):
            return result
    if found := named_values.value_before_name(text, start):
        return found, start + 1
    found, at = named_values.values_after(text, start)
    if not found:
        return found, at
    # A private key has spaces and lines, so it is longer than the word with which it begins.
    is_private_key = text.startswith("-----BEGIN", found[-1].start)
    return found, found[-1].start if is_private_key else found[-1].end
