"""Finds values that may change on every run: generated ids, temporary paths, times and addresses."""

import re
from collections.abc import Iterator

from otelreplay.content.masking.clock import Clock
from otelreplay.content.masking.dates import DATE, ENGLISH_MONTH, WEEKDAY
from otelreplay.content.masking.ids import ADDRESS, ID, is_generated, is_in_repr
from otelreplay.content.masking.temporary import TEMPORARY, temporary_start
from otelreplay.content.prefilter import screen

__all__ = ["VOLATILE", "Clock", "Found", "find_volatile", "id_shapes_in", "ids_in", "may_be_volatile"]

Found = tuple[int, int, str]  # a start, an end and a kind

_ZONE = r"(?:UTC|GMT|[A-Z]{1,2}[SDE]T)\b"
_KINDS = {
    "id": ID,
    "temporary": TEMPORARY,
    "stamp": r"\d{4}-\d\d-\d\d[T _]\d\d:\d\d(?::\d\d(?:[.,]\d+)?)?(?:Z|[+-]\d\d:?\d\d| UTC)?"
    r"|20\d{6}[T_-]\d{6}Z?",
    "mail": rf"[A-Z][a-z]{{2}}, \d\d? {ENGLISH_MONTH} \d{{4}} \d\d:\d\d:\d\d (?:GMT|[+-]\d{{4}})",
    "ctime": rf"{ENGLISH_MONTH}  ?\d\d? \d\d:\d\d:\d\d(?: [A-Z]{{2,5}}| [+-]\d{{2,4}})? \d{{4}}",
    "date": DATE,
    "clock": rf"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\s?[AaPp](?:[Mm]\b|\.[Mm]\.))?(?: {_ZONE})?",
    "epoch": r"[12]\d{9}(?:\d{9}|\d{6}|\d{3}|\.\d+)?",
    "address": ADDRESS,
}
_TO_DATE = r"\.?,? (?:the |den |le )?"
_WEEKDAY = rf"{WEEKDAY}(?={_TO_DATE}(?:\d|{ENGLISH_MONTH}))|(?<=[Tt]oday is ){WEEKDAY}\b"
# Python would try every pattern at every word, so a cheap check of the first characters comes first.
_START = (
    r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?= at 0x))"
    r"(?=[0-9A-FJMNOSTW ]|[a-f][0-9a-f]{7}|[a-z]{2,9}[_-]|tmp|(?:lun|mar|m[ie]|jeu|jue|ven|vie|s[aá]|d[io]m))"
)
VOLATILE = re.compile(
    _START
    + "(?:"
    + "|".join(f"(?P<{kind}>{pattern})" for kind, pattern in (*_KINDS.items(), ("weekday", _WEEKDAY)))
    + r")(?!\d)"
)
_screen = screen("|".join([*_KINDS.values(), f"oday is {WEEKDAY}"]))
_HINT = re.compile(r"[\d_-]|tmp|oday is ")
_DATED = ("stamp", "ctime", "date")
_DATE_TO_TIME = re.compile(r"[,:]? {1,2}(?:at |um |à |- )?|[T_]")
_WEEKDAY_AFTER = re.compile(rf",? \(?({WEEKDAY})\b")
_WEEKDAY_TO_DATE = re.compile(_TO_DATE)


def may_be_volatile(text: str) -> bool:
    """Rules out most texts quickly, because Python's regex engine is too slow to run on all of them."""
    if len(text) < 200 and (len(text) < 4 or _HINT.search(text) is None):
        return False
    return _screen(text.encode("utf-8", "replace"))


def find_volatile(text: str) -> list[Found]:
    """Returns the matches in order.

    It ignores the current time, so that both sides are split into the same pieces.
    """
    found: list[Found] = []
    reached, dated_until = 0, -1
    for match in VOLATILE.finditer(text):
        start, kind = _start_of(match), match.lastgroup or ""
        if start is None or match.start() < reached:
            continue
        if kind == "clock" and dated_until >= 0 and _DATE_TO_TIME.fullmatch(text, dated_until, start):
            kind = "dated clock"
        found.append((max(start, reached), match.end(), kind))
        if kind in (*_DATED, "dated clock") and (weekday := _WEEKDAY_AFTER.match(text, match.end())):
            found.append((*weekday.span(1), "weekday"))
        reached = found[-1][1]
        dated_until = reached if kind == "date" else -1
    return found


def ids_in(text: str) -> Iterator[str]:
    """Yields the generated ids and temporary paths in a text."""
    return (text[start:end] for start, end, kind in find_volatile(text) if kind in ("id", "temporary"))


def id_shapes_in(text: str) -> list[str]:
    """Returns whatever has the shape of an id, wherever it stands."""
    matches = VOLATILE.finditer(text) if _screen(text.encode("utf-8", "replace")) else ()
    return [match[0] for match in matches if match.lastgroup == "id"]


def _start_of(match: re.Match[str]) -> int | None:
    """Returns where a volatile value starts, or `None` if its context shows that it is ordinary data."""
    text, kind, (start, end) = match.string, match.lastgroup, match.span()
    if kind == "temporary":
        return temporary_start(match)
    if kind == "id":
        is_placed = is_generated(match)
    elif kind == "address":
        is_placed = is_in_repr(match)
    elif kind == "clock":  # It must not be part of a longer chain, such as a MAC address.
        is_placed = not any(re.fullmatch(r"\d:|:\d", text[at : at + 2]) for at in (max(0, start - 2), end))
    elif kind == "weekday":
        gap = _WEEKDAY_TO_DATE.match(text, end)
        following = gap and VOLATILE.match(text, gap.end())
        is_placed = text.endswith("oday is ", 0, start) or bool(following and following.lastgroup in _DATED)
    else:
        is_placed = True
    return start if is_placed else None
