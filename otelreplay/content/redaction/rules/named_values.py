"""Finds the secret that stands beside a secret's name in a text.

Every syntax is read as a name, a link and a value. The link says how certain it is that the value belongs
to the name, and `ordinary_data.is_secret` then judges the value.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from otelreplay.content.redaction import budget
from otelreplay.content.redaction.names import REDACTED, STRONG, WEAK, Name, secret_name
from otelreplay.content.redaction.rules import distant_values, syntax
from otelreplay.content.redaction.rules.ordinary_data import Link, is_code, is_secret
from otelreplay.content.redaction.rules.syntax import (
    ASSIGNMENT,
    BLANK,
    ELEMENT,
    LINE_END,
    LOGIN,
    NEIGHBOUR,
    OPENING,
    QUOTE,
    RECORD,
    SIGN,
    SPACE,
    Value,
)


class Found(NamedTuple):
    start: int
    end: int
    replacement: str = REDACTED


LABELS = r"(?:name|key|header|field|type|id|variable)"  # the fields whose value may be a secret's name
_SCHEMES = r"(?:bearer|basic|token|bot|api-?key|key|ssws|ntlm|negotiate|dpop|jwt|[a-z]+-[a-z-]*(?:key|token))"
_CHARACTER = r"""[^\s"'=:<]"""
_LONG = rf"(?:{_CHARACTER}{{12}}|{_CHARACTER}{{1,11}}[=:<]{_CHARACTER}{{9}})"
_MIXED = r"""[^\s"']{0,11}(?:[0-9]|(?-i:[a-z][A-Z]))"""
_LABELLED = rf"(?:name|key){QUOTE}?{SPACE}*{SIGN}{SPACE}*{QUOTE}?"
_VALUE_FIRST = rf"value{QUOTE}?{SPACE}*{SIGN}{SPACE}*"

# RE2 finds the places where `values_after` can succeed. The closer this pattern is to that function, the
# less often Python runs, so it also checks how the value begins.
TRIGGER = (
    rf"(?i:(?:{STRONG}|{WEAK})(?:{ASSIGNMENT}|{ELEMENT}|{RECORD}|{NEIGHBOUR}){OPENING}?(?:{_LONG}|\[REDACTED)"
    rf"|{STRONG}(?:(?:{ASSIGNMENT}|{NEIGHBOUR}){OPENING}?{_MIXED}|{RECORD}|{ELEMENT}[^\s<]"
    rf"|{ASSIGNMENT}(?:{OPENING}|{_SCHEMES} |[a-z]+ (?:[a-z_]+=|{_LONG})"
    rf"|[^\s\"'{{]{{1,12}}(?:{SPACE}*(?:{LINE_END}|[\x00-\x08\x80-\xff])|=))"
    rf"|{_CHARACTER}?(?:=|%3d|\\+u003d)[^\s=]|{SPACE}+={SPACE}+[a-z]+ [a-z]+ [a-z]|{SPACE}+{QUOTE})"
    rf"|-{STRONG}(?:{SPACE}+|{QUOTE},{BLANK}*{QUOTE})[^\s-])"
)
# A record whose value comes before its name is found from the name's label.
REVERSED_TRIGGER = rf"(?i:{_LABELLED}[\w./-]*(?:{STRONG}|{WEAK})(?:[^a-z0-9_]|$))"

_ENDING = re.compile(rf"(?i)-?(?:{STRONG}|{WEAK})(?![a-z0-9_])")
_NAME_REVERSED = re.compile(r"(?:(?![nrt]\\|[0-9A-F]{2}%|[0-9a-f]{2}00u\\)[\w./-])*+")
_ASSIGNMENT, _ELEMENT, _RECORD, _NEIGHBOUR, _LOGIN = (
    re.compile(link, re.IGNORECASE) for link in (ASSIGNMENT, ELEMENT, RECORD, NEIGHBOUR, LOGIN)
)
_CURSOR = re.compile(r"""(?i)\b[\w-]+token["'\\:=]$""", re.ASCII)
_VALUE_LABEL = re.compile(rf"(?i){_VALUE_FIRST}")
_NAME_LABEL = re.compile(rf"(?i){_LABELLED}([\w./-]++)")
_BETWEEN_FIELDS = re.compile(rf"(?i)(?:{BLANK}|,)++{QUOTE}?")
_HAS_LABEL = re.compile(rf"(?i){LABELS}(?:{QUOTE}?{SPACE}*{SIGN}{SPACE}*{QUOTE}?|>)$")
_OTHER_NAME = re.compile(rf"(?i)\b(?:name|key){QUOTE}?{SPACE}*{SIGN}")
_JSON_KEY = re.compile(r"""(\\*["'])\s*:\s*$""")
_DOUBLE_QUOTE = re.compile(r'\\{0,63}+"')
_LINE_START = re.compile(rf"""(?:^|[\n"']|\\n){SPACE}*(?:- |export |[0-9]+[:\t] *)?$""")
_LINE_END = re.compile(rf"{SPACE}*{LINE_END}")
_MORE_WORDS = re.compile(rf"(?: (?!(?:if|or|and|in|is|not|for) )[a-z]+){{2,12}}(?={LINE_END})")
_NUMBER = re.compile(r"-?(?:[0-9.]+(?:[eE][+-]?[0-9]+)?|NaN|Infinity)")
_CLOSING_TAG = re.compile(r"(?:<|u003c|&lt;)\\*/(?:\w+:\w)?$")
_IS_KEY = re.compile(r"\s*:")
_SCHEME = re.compile(rf"(?i)(?:(?P<known>{_SCHEMES})|[a-z]+)(?: +|%20)")
_PARAMETER = r"""[\w.-]++=(?:\\*+"[^\s"\\]++\\*+"(?![}\]])|[^\s"'\\;,]*+)"""
_PARAMETERS = re.compile(rf"(?:[\w-]++ |\[REDACTED\] ){_PARAMETER}(?:(?:, ?|;)(?:{_PARAMETER}|[a-z-]++))*+")
_COOKIE = r"""[\w.-]++=[^\s"'\\;]*+"""
_COOKIES = re.compile(rf"(?:{_COOKIE}|\[REDACTED\])(?:; ?{_COOKIE})*+")
_IN_HEADERS = re.compile(r"""(?i)headers?\\*["']?\s*[:=]\s*\\*["']?\{[^{}]*$|-H \\*["']$""")
_HEADER_ATTRIBUTES = ("http.request.header.", "http.response.header.", "header.")
_BLOCK_MARKS = ("|", "|-", ">-")  # In YAML, the value is then on the next line.
_LONGEST_LINK = 400
_LONGEST_NAME = 60
_LONGEST_VALUE_FIRST = 16_000


def values_after(text: str, at: int) -> tuple[list[Found], int]:
    """Returns the secrets that belong to the name whose last word begins here, and the name's end."""
    if (ending := _ENDING.match(text, at)) is None:
        return [], at + 1
    before = _NAME_REVERSED.match(text[max(0, at - _LONGEST_NAME) : at][::-1])
    start, end = at - (before.end() if before else 0), ending.end()
    if (name := secret_name(text[start:end])) is None:
        return [], end
    for link, value in _links(text, start, end, name):
        if value and (found := _secrets(text, start, name, link, value)):
            return found, end
    distant = distant_values.value_after(text, start, end, name)
    return [Found(distant.start, distant.end)] if distant else [], end


def cursor_at(text: str, at: int) -> str | None:
    """Returns a name such as `next_page_token:` with the mark after it, if its last word begins here."""
    found = _CURSOR.search(text, max(0, at - _LONGEST_NAME), at + len("token:"))
    return found[0] if found and secret_name(found[0][:-1]) is None else None


def value_before_name(text: str, at: int) -> list[Found]:
    """Returns the secret of `value: VALUE, name: NAME`, where the second label begins here."""
    named = _NAME_LABEL.match(text, at, at + _LONGEST_LINK)
    if not named or not (name := secret_name(named[1])):
        return []
    # In a list of fields without brackets, the name may belong to the next value instead.
    if _RECORD.match(text, named.end(), named.end() + _LONGEST_LINK):
        return []
    first, start = max(0, at - _LONGEST_VALUE_FIRST), at
    for _ in range(3):  # The value itself may hold the word.
        if (start := max(text.rfind("alue", first, start), text.rfind("ALUE", first, start)) - 1) < 0:
            break
        label = _VALUE_LABEL.match(text, start, at)
        value = label and syntax.value_at(text, label.end(), True)
        if value and (value := syntax.whole(text, value)).end < at:
            if _BETWEEN_FIELDS.fullmatch(text, value.end + len(value.quote), at):
                return _secrets(text, start, name, Link.CERTAIN, value)
            break
    return []


def _links(text: str, start: int, end: int, name: Name) -> Iterator[tuple[Link, Value | None]]:
    """Yields each reading of what follows the name, with the value that it leads to."""
    limit, before = end + _LONGEST_LINK, text[max(0, start - 40) : start]
    if _CLOSING_TAG.search(text, max(0, start - 20), start + 1):
        return
    if (link := _ASSIGNMENT.match(text, end, limit)) and not _LOGIN.match(text, end, limit):
        key = _JSON_KEY.match(link[0])
        # A quote of another kind or depth than the key's may end the string that holds the name.
        quote = _DOUBLE_QUOTE.match(text, link.end())
        value = syntax.value_at(text, link.end(), key is not None and (not quote or quote[0] == key[1]))
        if value and text[value.start : value.end] not in _BLOCK_MARKS:
            yield _assigned(text, before, link[0], value)
            return
    if before.endswith(("<", "u003c", "&lt;", ":")) and (link := _ELEMENT.match(text, end, limit)):
        yield Link.CERTAIN, syntax.element_text(text, link.end())
    if (link := _RECORD.match(text, end, limit)) and not _OTHER_NAME.search(link[0]):
        is_certain = _HAS_LABEL.search(before) and not name.is_action
        if link[0].endswith((">", "3e", "gt;")):
            value = syntax.element_text(text, link.end())
        else:
            value = syntax.value_at(text, link.end(), _JSON_KEY.search(link[0]) is not None)
        yield Link.CERTAIN if is_certain else Link.POSSIBLE, value
    if (link := _NEIGHBOUR.match(text, end, limit)) and (value := syntax.value_at(text, link.end(), False)):
        is_pair = "," in link[0] and "(" not in link[0]
        if is_pair and not _is_pair(before, link[0], value):
            return
        if is_pair and _IS_KEY.match(text, value.end + len(value.quote)):
            return
        if text.startswith("-", start) and (is_pair or link[0].isspace()):
            yield Link.FLAG, value
        elif value.quote == "'" and text[start:end] in ("PASSWORD", "IDENTIFIED BY"):  # as SQL writes it
            yield Link.CERTAIN, value
        elif value.quote or "(" not in link[0]:
            yield Link.POSSIBLE, value._replace(is_in_list=value.is_in_list or link[0].endswith("- "))


def _is_pair(before: str, comma: str, value: Value) -> bool:
    """Whether the name is a whole item, in a list of strings or at the start of a line of CSV."""
    if comma == ",":
        return not value.quote and _LINE_START.search(before) is not None
    return bool(value.quote) and before.endswith(("'", '"')) and not comma.startswith(",")


def _assigned(text: str, before: str, sign: str, value: Value) -> tuple[Link, Value]:
    """`password: see the wiki` is prose. `password=tulip` is not, nor is a line `password: tulip`."""
    if value.quote or not sign.endswith((" ", ":", "t")) or _JSON_KEY.match(sign):
        return Link.CERTAIN, value
    if _LINE_START.search(before):
        if sign == " = " and (words := _MORE_WORDS.match(text, value.end)):
            return Link.CERTAIN, Value(value.start, words.end())
        if _LINE_END.match(text, value.end, value.end + 40):
            return Link.CERTAIN, value
    return Link.LIKELY, value


def _secrets(text: str, name_start: int, name: Name, link: Link, value: Value) -> list[Found]:
    in_headers = False
    if name.text.endswith("authorization"):
        if not value.quote and (credentials := _credentials(text, value.start, link)):
            return credentials
        before = text[max(0, name_start - 300) : name_start]
        in_headers = text.startswith(_HEADER_ATTRIBUTES, name_start) or bool(_IN_HEADERS.search(before))
    if value.quote or value.is_in_list:
        return [
            Found(item.start, item.end)
            for item in _items(text, value)
            if is_secret(name, text[item.start : item.end], link, in_headers)
        ]
    if name.text.endswith("cookie") and (cookies := _COOKIES.match(text, value.start, value.start + 8000)):
        is_hidden = REDACTED in cookies[0] or is_secret(name, cookies[0], link)
        return [Found(*cookies.span())] if is_hidden else []
    word = text[value.start : value.end]
    # An earlier release may have redacted only the start of the value.
    if not word.startswith(REDACTED) and (is_code(name, word) or not is_secret(name, word, link, in_headers)):
        return []
    is_literal = not word[0].isalpha() or word in ("NaN", "Infinity")
    if is_literal and (key := _JSON_KEY.search(text, max(0, value.start - 70), value.start)):
        if word.isdigit():  # The placeholder is quoted, so that JSON stays valid.
            return [Found(value.start, value.end, f"{key[1]}{REDACTED}{key[1]}")]
        if _NUMBER.fullmatch(word):
            return []
    return [Found(value.start, syntax.whole(text, value).end)]


def _items(text: str, first: Value) -> Iterator[Value]:
    item: Value | None = first
    while item:
        budget.spend(0.5)
        yield item
        item = syntax.next_item(text, item) if item.is_in_list else None


def _credentials(text: str, at: int, link: Link) -> list[Found]:
    """Reads an Authorization header's value: a scheme, and then a token or a list of parameters."""
    if link is Link.POSSIBLE:
        return []
    parameters = _PARAMETERS.match(text, at, at + 8000)
    if parameters and re.search(r"(?i)(?:signature|response|token|key|mac)=[^=]", parameters[0]):
        return [Found(*parameters.span())]
    if (scheme := _SCHEME.match(text, at, at + 60)) is None:
        return []
    end = syntax.word_end(text, scheme.end(), len(text))
    token = text[scheme.end() : end]
    if scheme["known"]:
        link = Link.CERTAIN if len(token) >= 16 else Link.LIKELY
        is_hidden = is_secret(Name("password", is_strong=True, is_action=False), token, link)
    else:
        is_hidden = len(token) >= 20 and is_secret(
            Name("token", is_strong=False, is_action=False), token, link
        )
    return [Found(scheme.end(), end)] if is_hidden or token.startswith(REDACTED) else []
