"""Finds a secret that stands a little way from its name, as in `NAME: Optional[str] = wrap("VALUE")`.

Languages put too many things between a name and its value to list them. So the words and marks after the name
are walked until one shows that the statement has ended or has turned to something else. The link is weak, so
the value must look like a password or a key.
"""

import re

from otelreplay.content.redaction.names import REDACTED, STRONG, WEAK, Name
from otelreplay.content.redaction.rules import syntax
from otelreplay.content.redaction.rules.ordinary_data import (
    Link,
    is_code,
    is_password,
    is_password_with_symbols,
    is_secret,
)
from otelreplay.content.redaction.rules.syntax import BLANK, QUOTE, SPACE, Value

_COLOUR = r"(?:\x1b|\\+(?:u001b|x1b|033|e))\[[0-9;]*m"
_BREAK = r"(?:[\r\n]|\\+[rn])"
# The words of a sentence, a declaration or a command that do not turn to another subject.
_LINKING = (
    r"(?:is|was|are|be|been|has|will|now|set|to|as|or|else|new|mut|provided|given|supplied|used|found|sent"
    r"|generated|created|received|issued|reset|changed|updated|here|below|follows|successfully|default|value"
    r"|body|plaintext|[a-z-]*string|str|char|text|byte|content|data)"
)
_UNSPACED = (
    rf"(?:[^ ,;\r\n\\}}]|\\+[\"'tu]|{_COLOUR}|\{{[a-z; ]*\}}|(?:[(>=:]|```[a-z]*){BLANK}+|{QUOTE}\]?,)"
)
_GAP = rf"(?:{_UNSPACED}* +){{0,7}}{_UNSPACED}"  # A few words; the walk would stop early in prose.
_LEAD = rf"(?:{QUOTE}|[\[>]|{_COLOUR}|(?:[:=|?>.-]|\b[0-9]|[&!][a-z]+|\b{_LINKING}) +|```[a-z]*{BLANK}+)"
_PLAIN = r"""[^\s"'\\(\[]"""
TRIGGER = (
    rf"(?i:(?:{STRONG}|{WEAK})(?:(?:[^a-z0-9_,;.\r\n\\]|\\+[\"']|{_COLOUR}|[:=]{BLANK}+){_GAP}*?{_LEAD}"
    rf"|(?:\{{|, ){QUOTE}|{_BREAK}{BLANK}*(?:- )?)"
    rf"(?:{_PLAIN}{{3}}{_PLAIN}*?[0-9]|(?:{_PLAIN}*?(?-i:[a-z][A-Z])){{3}}|{_PLAIN}*?[0-9]{_PLAIN}{{3}}))"
)

_SKIPPED = rf"{SPACE}++|{_COLOUR}|\{{[a-z; ]*\}}|\[[0-9]*\]|\([0-9]+\)|[&!]!?[a-z]\w* |<(?:value|string)>"
_LINK = rf"\|\||\?\?|[-=]>|::|!=|[:=>(\[]|\.{{3,}}|[-0-9] |```[a-z]*|\{{(?= ?{QUOTE})"
_PART = re.compile(
    rf"(?P<skipped>{_SKIPPED})|(?P<break>{_BREAK})|(?P<link>{_LINK})|(?P<quote>{QUOTE})"
    r"|(?P<mark>[)\]?*@$<.]|\|(?= ?(?:None|null|undefined)))|(?P<word>-{0,2}\w[\w-]*+)",
    re.ASCII | re.IGNORECASE,
)
_ATTRIBUTES = re.compile(rf"""(?:{QUOTE})?(?: [\w:.-]++=(?:\\*"[^"<>]*+"|'[^'"<>]*+'))*+ ?(?=>)""")
_ARGUMENT = re.compile(rf"(?:{QUOTE}|\])*+, ?(?={QUOTE})")
_IN_CALL = re.compile(r"""(?:\(\\*["'][^(),]*|[\[,] ?\{)$""")
_OPTIONS = re.compile(rf"{QUOTE}?(?: --(?!value)[\w-]+(?:[ =](?!-)\S+)?)++(?= --value)")
_LINE_START = re.compile(rf"""(?:^|[\n"]|\\n){SPACE}*(?:- )?$""")
_NEXT_LINE = re.compile(rf"{_BREAK}{{1,2}}{SPACE}*(?:- )?(?=[^\s\\\"']++(?:{_BREAK}|\\*\"|$))")
_OPEN_TAG = re.compile(r"<(?:\w[^<>]*)?$")
_IS_LINKING = re.compile(rf"(?i)-*{_LINKING}")
_OWNER = re.compile(r"(?: (?:for|of|on) (?:[\w.@'-]+ ){0,3}?[\w.@'-]+)(?=: | is | was )")
_IS_LABEL = re.compile(rf"{QUOTE}?(?:=|:(?!:))")
_IS_KEY = re.compile(rf"{QUOTE}:(?!{_BREAK}|$|\\*\"[,}}\]])|:")
_IS_TYPE = re.compile(r"[\w.\[\]<>?|&' ]{0,40} = ")
_LOOKS_UP = re.compile(
    r"(?i)get|load|read|fetch|find|look|env|create|open|query|select|request|gen|rand|ask|input"
)
_TRIPLE = re.compile(r"""(\\*["'])\1(?=\1)""")
_CONTINUES = re.compile(rf"{QUOTE}(?:[)\]]*+ (?:[-=]>|or|\|\||\?\?) )")
_NUMBER = re.compile(r"[0-9.eE+-]+")
_PATTERN = re.compile(r"^\^|\\[^u]|\[[^\]]+-|\]\(")  # a regular expression, or a link
_BEFORE_BREAK = ("(", ">", "=", ":", "```", "break")
_REACH = 160
_MOST_PARTS = 24


def value_after(text: str, start: int, end: int, name: Name) -> Value | None:
    """Returns the secret that belongs to the name between these positions."""
    if name.is_action or name.text.endswith(("cookie", "authorization")):
        return None
    before = text[max(0, start - 80) : start]
    at, limit = _after_name(text, before, end), end + _REACH
    # `last` is the kind of the part before, or the link itself. A quote at first closes the name.
    last, is_linked = ("name", False) if at == end else ("link", True)
    for _ in range(_MOST_PARTS):
        part = _PART.match(text, at, limit)
        kind = part.lastgroup if part else None
        opens = kind == "quote" and last not in ("name", "closed")
        if opens or (is_linked and last not in ("closed", "(", "mark") and kind in ("word", None)):
            value = _value_at(text, at)
            if value and is_linked and _is_secret(text, value, name):
                return syntax.whole(text, value)
            if opens:  # Another string, such as an old value or a variable's name, may come first.
                if not value or not _CONTINUES.match(text, value.end):
                    return None
                at, last = value.end + len(value.quote), "closed"
                continue
        if part is None or (kind == "break" and not last.startswith(_BEFORE_BREAK)):
            return None
        at = part.end()
        if kind == "word":
            if not _may_pass(text, part, last):
                return None
            is_linked, last = is_linked or _IS_LINKING.fullmatch(part[0]) is not None, "word"
        elif kind == "link":
            is_linked, last = True, part[0]
        elif kind == "mark" and part[0] == "." and not text[at : at + 1].isalpha():
            return None
        elif kind != "skipped":
            last = "closed" if kind == "quote" or part[0] in ")]" else str(kind)
    return None


def _after_name(text: str, before: str, end: int) -> int:
    """Passes the rest of the tag, argument, phrase or line that holds the name."""
    found = _OWNER.match(text, end, end + _REACH) or _OPTIONS.match(text, end, end + _REACH)
    if not found and _LINE_START.search(before):  # The name and the value each have a line.
        found = _NEXT_LINE.match(text, end, end + _REACH)
    if not found and _OPEN_TAG.search(before):
        found = _ATTRIBUTES.match(text, end, end + _REACH)
    if not found and _IN_CALL.search(before):
        found = _ARGUMENT.match(text, end, end + _REACH)
    return found.end() if found else end


def _may_pass(text: str, word: re.Match[str], last: str) -> bool:
    """A word may be a type, a wrapper or a linking word. Any other begins another field or subject."""
    following = text[word.end() : word.end() + 2]
    if _IS_LINKING.fullmatch(word[0]) or (last in (":", "[", "mark") and _IS_TYPE.match(text, word.start())):
        return True
    if _IS_LABEL.match(text, word.end(), word.end() + 20) or not following:
        return False
    if following[0] in "([":
        return not _LOOKS_UP.search(word[0])
    is_prefix = len(word[0]) == 1 and following[0] in "\"'\\"
    return is_prefix or following == "::" or (following[0] == "." and following[1:].isalpha())


def _value_at(text: str, at: int) -> Value | None:
    triple = _TRIPLE.match(text, at, at + 40)
    return syntax.value_at(text, triple.end() if triple else at, False)


def _is_secret(text: str, value: Value, name: Name) -> bool:
    if _IS_KEY.match(text, value.end if value.quote else value.end - 1, value.end + 20):
        return False
    word = text[value.start : value.end]
    if (
        REDACTED in word
        or _PATTERN.search(word)
        or (not value.quote and (is_code(name, word) or _NUMBER.fullmatch(word)))
    ):
        return False
    return is_secret(name, word, Link.POSSIBLE) and (is_password(word) or is_password_with_symbols(word))
