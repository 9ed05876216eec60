"""Reads UTF-16 that was decoded as UTF-8 or Latin-1, where a NUL stands beside each ASCII character."""

import re
from bisect import bisect_right
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import accumulate

from otelreplay.content.redaction import budget
from otelreplay.content.redaction.names import REDACTED
from otelreplay.content.redaction.rules.named_values import Found

_NUL = r"(?:\x00|\\+u0000|\\+x00)"  # as it is, in JSON, and in a Python repr
TRIGGER = rf"(?:[ !#-\[\]-~]{_NUL}+){{3}}"
_SPELLINGS = ("\0", r"\u0000", r"\\u0000", r"\x00", r"\\x00")

_NULS = re.compile(r"((?:\x00|\\++(?:u0000|x00))++)")
# An escape, or a few characters beyond Latin-1, may stand between two NULs. Big-endian text ends without one.
_RUN = re.compile(rf"""(?=.{_NUL})(?:(?:(?!{_NUL}).){{1,24}}+{_NULS.pattern})++[^"'\\]?""", re.DOTALL)


def secrets_in_run(
    text: str, at: int, find: Callable[[str], Iterator[Found]]
) -> tuple[list[Found], int] | None:
    """Returns what `find` finds once the NULs are left out, and the end of the UTF-16 that begins here."""
    if (run := budget.read(_RUN, text, at, most=2048)) is None:
        return None
    budget.spend(len(run[0]) / 200)
    parts = _NULS.split(run[0])
    pieces = parts[::2]
    narrow = list(accumulate(map(len, pieces), initial=0))
    wide = list(accumulate(map(len, parts), initial=at))[::2]

    def place(position: int) -> int:
        piece = bisect_right(narrow, position) - 1
        return wide[piece] + position - narrow[piece]

    nul = Counter(parts[1::2]).most_common(1)[0][0]
    narrowed = "".join(pieces)
    # The placeholder gets NULs too, so that the text can still be decoded.
    return [
        Found(place(it.start), place(it.end - 1) + 1, nul.join(REDACTED))
        for it in find(narrowed)
        if it.end > it.start and narrowed[it.start : it.end] != REDACTED
    ], run.end()


def spellings(value: str) -> list[str]:
    return [nul.join(value) for nul in _SPELLINGS]


def placeholder_for(spelling: str) -> str:
    nul = _NULS.match(spelling, 1)
    return nul[0].join(REDACTED) if nul else REDACTED


def narrowed(spelling: str) -> str:
    return _NULS.sub("", spelling)
