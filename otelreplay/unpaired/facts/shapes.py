"""Describes arguments, results and errors by what different requests have in common."""

import math
import re
from collections.abc import Iterator
from typing import Any

from otelreplay.content.masking.masks import ID_NAME, Masked
from otelreplay.content.paths import Path

_DEEPEST, _MOST_ITEMS, _MOST_KEYS, _LONGEST_VALUE = 6, 20, 200, 40
_DATA_KEY = re.compile(r"\d{3}|^\d+$|@|^<id|.{41}")  # such a key is an id or a date, not a field's name
_DIGITS = re.compile(r"\d+")
_CODE = re.compile(r"[^\W_]*\d[^\W_]*")
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\S*[@/]\S*|(?<![\w.-])([45]\d\d)(?![\w.-])|\S*\d\S*""")
# Numbers under these names move with the calendar.
_CALENDAR = re.compile(r"(?i)(^|[_-])(day|weekday|week|month|year|hour|minute|date|time|timestamp|at)$")
_SAYS_ERROR = re.compile(r"(?i)\s*(error\b|\w+(error|exception):|traceback \()")
_REFUSAL = re.compile(
    r"(?i)\bI(?: am|['\u2019]m)? (?:can['\u2019]?t|cannot|can not|won['\u2019]t|will not|(?:un|not )able to) "
    r"(?:help|assist|comply|fulfil|provide|do th|answer|support)|\bI (?:must|have to) (?:decline|refuse)"
)
_TYPES = {str: "text", bool: "true or false", int: "a number", float: "a number", type(None): "null"}
_TYPES |= {dict: "an object", list: "a list"}


def leaves(value: Any, spelled: str, path: Path) -> Iterator[tuple[str, Path, Any]]:
    """Yields a value and all that it holds, each with a name that has no index or id in it, and its path."""
    yield spelled, path, value
    if len(path) > _DEEPEST:
        return
    if type(value) is dict:
        for key, item in list(value.items())[:_MOST_KEYS]:
            name = "*" if _DATA_KEY.search(key) else key
            yield from leaves(item, f"{spelled}.{name}", (*path, key))
    elif type(value) is list:
        for at, item in enumerate(value[:_MOST_ITEMS]):
            yield from leaves(item, f"{spelled}[]", (*path, at))


def type_of(value: Any) -> str:
    return _TYPES.get(type(value.raw if isinstance(value, Masked) else value), "text")


def is_empty(result: Any) -> bool:
    """Whether a result holds nothing, as `[]` and `{"hits": [], "total": 0}` do."""
    if type(result) is dict:
        lists = [item for item in result.values() if type(item) is list]
        return not any(lists) if lists else all(map(is_empty, result.values()))
    return result is None or result == [] or (isinstance(result, str) and result.strip() in _NOTHING)


_NOTHING = ("", "null", "None")


def error_in(result: Any) -> str | None:
    """Many tools return their error instead of raising it."""
    if type(result) is dict and (said := result.get("error") or result.get("errors")):
        return str(said)
    return result if isinstance(result, str) and _SAYS_ERROR.match(result) else None


def error_kind(error: str) -> str:
    """The first words of an error, without its ids, amounts and quotations. An HTTP status is kept."""
    first = error.strip().partition("\n")[0][:300]
    return " ".join(_PARTICULARS.sub(lambda found: found[1] or "…", first).split()[:10])


def is_refusal(answer: str) -> bool:
    return bool(_REFUSAL.search(answer[:300]))


def category_of(value: Any, path: Path) -> str | None:
    """An argument's value if it may be one of a few, or else its pattern, as `A-#` is that of `A-1042`."""
    if isinstance(value, Masked) or _is_calendar(path):
        return None
    if type(value) is bool:
        return str(value).lower()
    if type(value) in (int, float):
        return repr(value) if abs(value) <= 1000 and not _is_id(path) else None
    if type(value) is not str or len(value) > _LONGEST_VALUE:
        return None
    if len("".join(_DIGITS.findall(value))) <= 2 and not _is_id(path):  # such as "v2"
        return f'"{value}"'
    return f'"{_CODE.sub("#", value)}"'


def size_of(value: Any, path: Path) -> float | None:
    """Rounds an amount down to a power of two. Ids and times are not amounts."""
    if type(value) not in (int, float) or abs(value) >= 1e9 or _is_id(path) or _is_calendar(path):
        return None
    return 2.0 ** math.floor(math.log2(value)) if value > 0 else 0.0 if value == 0 else -1e9


def _name(path: Path) -> str:
    return next((part for part in reversed(path) if isinstance(part, str)), "")


def _is_id(path: Path) -> bool:
    return bool(ID_NAME.search(_name(path)))


def _is_calendar(path: Path) -> bool:
    return bool(_CALENDAR.search(_name(path)))
