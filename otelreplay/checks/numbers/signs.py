"""Tells whether a number in a text is negative. Most dashes belong to ranges, dates, ids and lists."""

import re

PLUS, MINUS, EITHER = frozenset([1]), frozenset([-1]), frozenset([1, -1])

_REACH = 48  # characters on each side that are read
_DASHES = "-\u2212\u2013\u2012\uff0d"
# A dash is a sign at the start of a word, and as the second of two in a range such as "-9--3".
_SIGN = re.compile(rf"(?:(?:^|(?<=[\s(\[{{:=,;~<>\u2248\"'*_`|/])|(?<=\d[{_DASHES}]))[{_DASHES}]|\u2212 ?)\Z")
_SPOKEN = re.compile(r"(?i)\b(?:minus|negative) \Z")
_AFTER_NUMBER = re.compile(r"[\d%] +\Z")
_BULLET = re.compile(r"^[ \t]*-(?!-)\S", re.MULTILINE)
_WORD = re.compile(r" ?[^\W\d]")
# Words can carry the sign: a change of -5 is said as "fell by 5", though not as "fell to 5".
_FALL_BEFORE = re.compile(
    r"(?i)\b(?:fell|fall(?:s|en)?|drop(?:s|ped)?|down|decreased?|declined?|reduced|reduction|shr[au]nk"
    r"|loss|lost|deficit|shortfall|owes?|owed|overdrawn)(?: (?:by|of|about|around|nearly|us))* \Z"
)
_FALL_AFTER = re.compile(
    r"(?i)(?: \w+)? (?:below|lower|less|fewer|down|drop|decrease|decline|reduction|loss|deficit|behind"
    r"|overdrawn|in debt|south|west)\b|(?-i: ?[SW])\b"
)
_BELOW_ZERO = re.compile(r"(?i)(?: \w+)? below (?:zero|freezing)\b")


def signs_of(text: str, start: int, digits_at: int, end: int) -> tuple[int, frozenset[int]]:
    """Returns where the number starts, including its sign, and the signs that it may have.

    `text[start:end]` holds its digits and its unit, which may come first, as in "$-5".
    """
    reach = max(0, start - _REACH)
    if any(dash in text[start:digits_at] for dash in _DASHES) or _BELOW_ZERO.match(text, end):
        return start, MINUS
    if sign := _SIGN.search(text, reach, start) or _SPOKEN.search(text, reach, start):
        is_range = _AFTER_NUMBER.search(text, reach, sign.start())  # or a subtraction
        return sign.start(), EITHER if is_range or _is_bullet(text, sign.start(), end) else MINUS
    is_bracketed = text[start - 1 : start] == "(" and text[end : end + 1] == ")"  # accountants bracket a loss
    is_fall = _FALL_BEFORE.search(text, reach, start) or _FALL_AFTER.match(text, end)
    return start, EITHER if is_bracketed or is_fall else PLUS


def _is_bullet(text: str, dash_at: int, end: int) -> bool:
    """A dash is a bullet if several lines begin with one and no space, and words follow the number."""
    if text[text.rfind("\n", max(0, dash_at - _REACH), dash_at) + 1 : dash_at].strip():
        return False
    nearby = text[max(0, dash_at - 10 * _REACH) : end + 10 * _REACH]
    return bool(_WORD.match(text, end)) and len(_BULLET.findall(nearby)) > 1
