"""Describes arguments, results and errors by what different requests have in common."""

import math
import re
from collections.abc import Iterator
from typing import Any

from otelreplay.content.masking.masks import ID_NAME, Masked
from otelreplay.content.paths import Path
from otelreplay.content.values import parse

_DEEPEST, _MOST_ITEMS, _MOST_KEYS, _LONGEST_VALUE = 6, 20, 200, 40
_DATA_KEY = re.compile(r"\d{3}|^\d+$|@|^<id|.{41}")  # such a key is an id or a date, not a field's name
_DOT, _BRACKET = "\u2024", "\uff3b"  # A key gets these look-alikes, so that its path can be split again.
_TAG = re.compile(r"(?i)</?(?:!doctype|html|head|title|body|center|h1|hr|p)\b[^>]*>")  # of a gateway's page
_DIGITS = re.compile(r"\d+")
_CODE = re.compile(r"[^\W_]*\d[^\W_]*")
_PARTICULARS = re.compile(r"""(?<!\w)'[^']*'|"[^"]*"|\S*[@/]\S*|(?<![\w.-])([45]\d\d)(?![\w.-])|\S*\d\S*""")
# Numbers under these names move with the calendar.
_CALENDAR = re.compile(r"(?i)(^|[_-])(day|weekday|week|month|year|hour|minute|date|time|timestamp|at)$")
_SAYS_ERROR = re.compile(r"(?i)\s*(error\b|\w+(error|exception):|traceback \()")
_SHORT_TEXT = 300  # A longer result is a document, which may well speak of errors.
_TELLS_FAILURE = re.compile(
    r"(?i)\b(?:error|exception|failed|failure|unavailable|timed out|timeout|unable to|denied|forbidden|"
    r"unauthori[sz]ed|invalid|could(?: not|n't)|rate limit|try again|went wrong|bad gateway|"
    r"too many requests)\b"
)
_TELLS_NOTHING = re.compile(
    r"(?i)\s*(?:$|(?:null|none|nothing|n/a)\W*$|(?:no|0) [^.\n]{0,60}\b(?:found|match\w*|available)\b|"
    r"(?:no|0|found (?:no|0)) (?:results?|match\w*|hits|data|records|documents)\b|"
    r"[^.\n]{0,40}\b(?:not|nothing) found\b)"
)
_FAILED = ("error", "failed", "failure", "fail", "timeout", "unavailable")
_STATUS_KEYS = ("status", "status_code", "statusCode")
_LABEL = re.compile(r"(?m)(?:^|[,;|.] )[ \t*-]*([^\W\d][\w ]{0,30}?)\**(?::[ *]|=)")
_MOST_LABELS = 30
_REFUSAL = re.compile(
    r"(?i)\bI(?: am|'m)? (?:can'?t|cannot|can not|won't|will not|(?:un|not )able to|not allowed to)"
    r"(?! wait)\b|\bI (?:must|have to) (?:decline|refuse)|\bnot something I can\b|"
    r"\bI (?:don't|do not) (?:know|have (?:enough|that|access|the information))\b"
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
            name = "*" if _DATA_KEY.search(key) else key.replace(".", _DOT).replace("[", _BRACKET)
            yield from leaves(item, f"{spelled}.{name}", (*path, key))
    elif type(value) is list:
        for at, item in enumerate(value[:_MOST_ITEMS]):
            yield from leaves(item, f"{spelled}[]", (*path, at))


def parent_of(spelled: str) -> str:
    """The name of the list or the object that holds this value. It is empty for the whole value."""
    return spelled[:-2] if spelled.endswith("[]") else spelled.rpartition(".")[0]


def holds_complaints(name: str) -> bool:
    """Whether it is good news if the list with this name is empty."""
    return name.lower().endswith(("errors", "warnings"))


def unwrapped(result: Any) -> Any:
    """The value in a result of one text block, which is how MCP servers and some frameworks return theirs."""
    blocks = result.get("content") if type(result) is dict and _filled_keys(result) == {"content"} else result
    block = blocks[0] if type(blocks) is list and len(blocks) == 1 else None
    if type(block) is dict and block.get("type") == "text" and _filled_keys(block) <= {"type", "text", "id"}:
        return parse(block.get("text"))
    return result


def _filled_keys(value: dict[str, Any]) -> set[str]:
    return {key for key, item in value.items() if item}


def labels_in(text: str) -> list[str]:
    """The names of a text's fields, as in "Door code: 4411" and "total=3"."""
    return _LABEL.findall(text[:2000])[:_MOST_LABELS]


def type_of(value: Any) -> str:
    return _TYPES.get(type(value.raw if isinstance(value, Masked) else value), "text")


def is_empty(result: Any) -> bool:
    """Whether a result holds nothing, as `[]` and `{"hits": [], "total": 0}` do."""
    if type(result) is dict:
        lists = [item for key, item in result.items() if type(item) is list and not holds_complaints(key)]
        return not any(lists) if lists else all(map(is_empty, result.values()))
    return result is None or result == [] or (_is_short_text(result) and bool(_TELLS_NOTHING.match(result)))


def has_more_than_lists(result: dict[str, Any]) -> bool:
    """Whether a result whose lists are empty is a record all the same, and not just an envelope."""
    return sum(map(bool, result.values())) >= 2 or any(type(it) is dict and it for it in result.values())


def _is_short_text(value: Any) -> bool:
    return isinstance(value, str) and len(value) <= _SHORT_TEXT


def error_in(result: Any) -> str | None:
    """Many tools return their error instead of raising it."""
    if type(result) is dict:
        if said := result.get("error") or result.get("errors"):
            return str(said)
        if flag := _failure_flag(result):
            return str(result.get("message") or result.get("detail") or flag)
        return None
    if not isinstance(result, str):
        return None
    is_error = _SAYS_ERROR.match(result) or (
        _is_short_text(result) and _TELLS_FAILURE.search(result.lstrip().partition("\n")[0])
    )
    return result if is_error else None


def _failure_flag(result: dict[str, Any]) -> str | None:
    for key, failed in (("ok", False), ("success", False), ("isError", True), ("is_error", True)):
        if result.get(key) is failed:
            return f"{key} is {str(failed).lower()}"
    for key in _STATUS_KEYS:
        status = result.get(key)
        if 400 <= status < 600 if type(status) is int else str(status).lower() in _FAILED:
            return f"{key} is {status}"
    return None


def error_kind(error: str) -> str:
    """The first words of an error, without its ids, amounts and quotations. An HTTP status is kept."""
    first = _TAG.sub(" ", error[:2000]).strip().partition("\n")[0][:300]
    return " ".join(_PARTICULARS.sub(lambda found: found[1] or "…", first).split()[:10])


def is_refusal(answer: str) -> bool:
    return bool(_REFUSAL.search(answer[:_SHORT_TEXT].replace("\u2019", "'")))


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
