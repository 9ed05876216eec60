"""Finds the secrets in a text, in time that is linear in its size.

RE2 reads the text once and stops at each place that may hold a secret. Python's regular expressions, which
are forty times slower, run only at those places, and read a bounded distance from them.
"""

from collections.abc import Callable, Iterator
from functools import cache, lru_cache
from typing import Any

import re2

from otelreplay.content.prefilter import screen
from otelreplay.content.redaction import named_values, shapes
from otelreplay.content.redaction.named_values import Found
from otelreplay.content.redaction.names import STRONG, WEAK

SHORTEST = 5  # as in `pwd=x`
_CURSOR_CHECKS = (20, 41, 83, 167)  # Each costs a pass over the text, so there are only a few.
_TRIGGER = f"{named_values.TRIGGER}|{named_values.REVERSED_TRIGGER}|{shapes.TRIGGER}"
# In MessagePack, the type of the next value follows a key or an item. It is a byte that no name holds.
_PACKED_NAME = rf"(?:(?i:{STRONG}|{WEAK})|{shapes.PROGRAM})(?:[\x00-\x08\x80-\xff]|$)"


@lru_cache(maxsize=16)
def screen_with(literals: tuple[str, ...]) -> Callable[[bytes], bool]:
    """Returns a test for whether serialised data may hold a secret, or one of these values."""
    return screen("|".join([_TRIGGER, _PACKED_NAME, *map(_start_of, literals)]))


@lru_cache(maxsize=16)
def literal_screen(literals: tuple[str, ...]) -> Callable[[bytes], bool]:
    return screen("|".join(map(_start_of, literals)))


def _start_of(literal: str) -> str:
    """The start of a key is enough to find it, and a very long key would exceed RE2's memory limit."""
    return "".join(f"\\x{byte:02x}" for byte in literal.encode("utf-8", "replace")[:32])


@cache
def _trigger() -> Any:
    options = re2.Options()
    options.encoding = re2.Options.Encoding.LATIN1
    options.never_capture = True
    options.max_mem = 32 << 20  # If its states do not fit, RE2 falls back to a far slower engine.
    return re2.compile(_TRIGGER.encode(), options)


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
    data, search, at = text.encode("ascii", "replace"), _trigger().search, 0
    misses = 0
    while match := search(data, at):
        start = match.start()
        found, at = _secrets_at(text, start)
        yield from found
        if not found:
            misses += 1
        # A listing may hold thousands of cursors. RE2 has no lookbehind, so their name is hidden from it.
        if not found and misses in _CURSOR_CHECKS and (cursor := named_values.cursor_at(text, start)):
            data = data.replace(cursor.encode(), b" " * len(cursor))


def _secrets_at(text: str, start: int) -> tuple[list[Found], int]:
    """Returns the secrets that belong to this place, and the position from which to go on."""
    for search in shapes.searches_for(text[start]):
        if result := search(text, start):
            return result
    if text[start] in "vV":
        found, at = named_values.value_before_name(text, start), start + 1
    else:
        found, at = named_values.values_after(text, start)
    if not found:
        return found, at
    # A private key has spaces and lines, so it is longer than the word with which it begins.
    is_private_key = text.startswith("-----BEGIN", found[-1].start)
    return found, found[-1].start if is_private_key else found[-1].end
