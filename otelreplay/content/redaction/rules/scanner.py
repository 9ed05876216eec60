"""Finds the secrets in a text, in time that is linear in its size.

A search for plain words finds the blocks that may hold a secret. RE2 reads those blocks, and stops at each
place that may hold one. Python's regular expressions, which are forty times slower, run only at those places,
and read a bounded distance from them.
"""

from collections.abc import Iterable, Iterator
from functools import cache, partial
from typing import Any

import re2

from otelreplay.content.prefilter import latin1_options
from otelreplay.content.redaction import budget
from otelreplay.content.redaction.names import REDACTED, STRONG, WEAK
from otelreplay.content.redaction.rules import cues, named_values, shapes, tables, wide_text
from otelreplay.content.redaction.rules.named_values import Found

SHORTEST = 5  # as in `pwd=x`
_BLOCK = 32_768
_REACH = 4200  # No trigger that leads to a secret is longer. The longest is a URL's password.
_CURSOR_CHECKS = (8, 20, 41, 83)  # Each costs a pass over the text, so there are only a few.
_TRIGGER = "|".join(
    (named_values.TRIGGER, named_values.REVERSED_TRIGGER, shapes.TRIGGER, tables.TRIGGER, wide_text.TRIGGER)
)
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


def replaced(text: str, secrets: Iterable[Found]) -> str:
    pieces: list[str] = []
    done = 0
    for start, end, replacement in sorted(secrets):
        if start >= done:
            pieces += text[done:start], replacement
        if text.startswith(
            REDACTED, max(0, end - len(REDACTED) + 1)
        ):  # A value must not end inside a placeholder.
            end += 1
        done = max(done, end)
    return "".join([*pieces, text[done:]]) if pieces else text


def find_secrets(text: str, may_be_wide: bool = True) -> Iterator[Found]:
    # With one byte for each character, RE2's positions are those of the text.
    data = text.encode("ascii", "replace")
    at = misses = 0
    for block in range(0, len(data), _BLOCK):
        stop = block + _BLOCK + _REACH  # An option follows its program's name, which is its cue.
        if at >= stop or not cues.has_cue(data[block : block + _BLOCK + cues.LONGEST] + b" "):
            continue
        budget.spend(0.25)
        at, search = max(at, block - _REACH), _trigger().search
        while (match := search(data, at, stop + _REACH)) and (start := match.start()) < stop:
            wide = may_be_wide and wide_text.secrets_in_run(text, start, _find_narrow)
            found, at = wide or tables.column_at(text, start) or _secrets_at(text, start)
            budget.spend(1 if found else 0.5)
            yield from found
            if found:
                continue
            misses += 1
            # A listing may hold thousands of cursors. RE2 has no lookbehind, so their name is hidden from it.
            if misses in _CURSOR_CHECKS and (cursor := named_values.cursor_at(text, start)):
                budget.spend(len(data) / 20_000)
                data = data.replace(cursor.encode(), b" " * len(cursor))
        at = max(at, stop)


_find_narrow = partial(find_secrets, may_be_wide=False)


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
