"""Finds the secrets in a text, in time that is linear in its size.

A search for plain words finds the blocks that may hold a secret. RE2 reads those and stops at each name
and shape, and a second RE2 pattern tests what follows a name. Python's regular expressions, which are forty
times slower, run only where that test passes, and read a bounded distance from there.

One RE2 pattern for both jobs would have to follow every name through every link. On source code it then
spends 100 ns a byte on building states.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from typing import Any

import re2

from otelreplay.content.prefilter import latin1_options
from otelreplay.content.redaction import budget
from otelreplay.content.redaction.names import REDACTED, STRONG, WEAK
from otelreplay.content.redaction.rules import (
    cues,
    distant_values,
    logins,
    named_values,
    shapes,
    tables,
    wide_text,
)
from otelreplay.content.redaction.rules.named_values import Found

SHORTEST = 5  # as in `pwd=x`
_BLOCK = 16_384
_REACH = 4200  # No trigger that leads to a secret is longer. The longest is a URL's password.
_CURSOR_CHECKS = (4, 20, 41, 83)  # Each costs a pass over the text, so there are only a few.
_MOST_NAMES = 64  # With more, the quick test would not be quick.

_NAME = rf"(?i:-?(?:{STRONG}|{WEAK}))"
_MENTION = rf"{_NAME}(?:[^A-Za-z0-9_]|$)"
_UNNAMED = f"{named_values.REVERSED_TRIGGER}|{shapes.TRIGGER}|{logins.TRIGGER}"
# In MessagePack, the type of the next value follows a key or an item. It is a byte that no name holds.
_TYPE_BYTE = r"[\x00-\x08\x80-\xff]"
_PACKED_PROGRAM = f"(?:{shapes.PROGRAM}){_TYPE_BYTE}"
_TRIGGERS = (
    f"{_UNNAMED}|-?{named_values.TRIGGER}|-?{distant_values.TRIGGER}",
    f"-?{tables.TRIGGER}",
    wide_text.TRIGGER,
    f"{_NAME}{_TYPE_BYTE}|{_PACKED_PROGRAM}",
)
_VALUE, _TABLE, _WIDE = range(3)


@cache
def _compiled() -> tuple[Callable[..., Any], Callable[[bytes], list[int] | None]]:
    """Returns the search for a place, and the test that says which triggers begin there."""
    places = f"{_MENTION}|{_UNNAMED}|{wide_text.TRIGGER}|{_PACKED_PROGRAM}"
    triggers = re2.Set.MatchSet(latin1_options())
    for trigger in _TRIGGERS:
        triggers.Add(trigger.encode())
    triggers.Compile()
    return re2.compile(places.encode(), latin1_options()).search, triggers.Match


def has_trigger(serialised: bytes) -> bool:
    """Returns False only if no rule applies to the MessagePack or UTF-8 bytes."""
    (search, triggers_at), at = _compiled(), 0
    for _ in range(_MOST_NAMES):
        if (place := search(serialised, at)) is None:
            return False
        if triggers_at(serialised[place.start() : place.start() + _REACH]):
            return True
        at = place.start() + 1
    return True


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
        stop = block + _BLOCK + 400  # An option follows its program's name, which is its cue.
        if at >= stop or not cues.has_cue(data[block : block + _BLOCK + cues.LONGEST] + b" ", block == 0):
            continue
        budget.spend(0.25)
        at, (search, triggers_at) = max(at, block - _REACH), _compiled()
        while (place := search(data, at, stop + _REACH)) and (start := place.start()) < stop:
            if not (triggers := triggers_at(data[start : start + _REACH])):
                budget.spend(0.125)
                at = place.end() - 1
                continue
            found, at = (
                (may_be_wide and _WIDE in triggers and wide_text.secrets_in_run(text, start, _find_narrow))
                or (_TABLE in triggers and tables.column_at(text, start))
                or (_secrets_at(text, start) if _VALUE in triggers else ([], start + 1))
            )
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
    if result := logins.password_at(text, start):
        return result
    if found := named_values.value_before_name(text, start):
        return found, start + 1
    found, at = named_values.values_after(text, start)
    if not found:
        return found, at
    # A private key has spaces and lines, so it is longer than the word with which it begins.
    is_private_key = text.startswith("-----BEGIN", found[-1].start)
    return found, found[-1].start if is_private_key else found[-1].end
