"""Finds a password by its position in a login, where it has no name, or comes before its name."""

import re

from otelreplay.content.redaction.names import STRONG, WEAK, Name, secret_name
from otelreplay.content.redaction.rules import syntax
from otelreplay.content.redaction.rules.named_values import Found
from otelreplay.content.redaction.rules.ordinary_data import Link, is_code, is_secret
from otelreplay.content.redaction.rules.syntax import QUOTE

_WORD = r"""[^\s"'\\`]"""
# The password follows one of these.
_BEFORE = (
    rf"(?:login|auth|credentials?|authenticat(?:e|ion)|passwordtoken)\({QUOTE}[\w.@+-]+{QUOTE}, ?{QUOTE}",
    rf"securestring (?:-string )?{QUOTE}",
    r"htpasswd -(?:[a-z]*(?:nb|bn)[a-z]*|[a-mo-z]*b[a-mo-z]* [\w./~-]+) [\w.@-]+ ",
    r"-pass(?:in|out|word) pass:",
    r":5432:[\w*-]+:[\w*.-]+:",  # a line of .pgpass
)
# It precedes one of these.
_NAME = rf"[\w-]*(?:{STRONG}|{WEAK})"
_AFTER = (
    r"@(?:tcp|unix)\(",  # Go's database address
    r" \| (?:[^|\n\\]+ -+(?:password-stdin|with-token)|(?:sudo )?chpasswd|sudo -S)",
    rf" (?:is|as) (?:the|your|my|our|an?) (?:new |temporary )?{_NAME}",
    rf", ?for\w+: ?{QUOTE}{_NAME}",
)
_ORACLE = r"(?:sqlplus|expdp|impdp|sqlldr) (?:-\w+ )*\w+/"
TRIGGER = f"(?i:{'|'.join((*_BEFORE, *_AFTER, _ORACLE))})"

_LEADS = re.compile(f"(?i){'|'.join(_BEFORE)}")
_OPENING_QUOTE = re.compile(r"""\\*["'`]$""")
_ORACLE_LOGIN = re.compile(rf"(?i){_ORACLE}({_WORD}+)@")
_FOLLOWS = re.compile(f"(?i){'|'.join(_AFTER)}")
_LAST_WORD_REVERSED = re.compile(rf"""(["'`]\\*)?((?:(?![nrt]\\){_WORD})++)""")
_ECHO = re.compile(r"""(?:echo(?: -n)?|printf(?: \S+)?) \\*["']?$""")
_PASSWORD = Name("password", is_strong=True, is_action=False)
_REACH = 400


def password_at(text: str, at: int) -> tuple[list[Found], int] | None:
    if login := _ORACLE_LOGIN.match(text, at, at + _REACH):
        start, end, name, link = *login.span(1), _PASSWORD, Link.CERTAIN
    elif lead := _LEADS.match(text, at, at + _REACH):
        quote = _OPENING_QUOTE.search(text, lead.start(), lead.end())
        if (value := syntax.value_at(text, quote.start() if quote else lead.end(), False)) is None:
            return None
        value = syntax.whole(text, value)
        start, end, name, link = value.start, value.end, _PASSWORD, Link.CERTAIN
        if "(" in lead[0]:  # The second argument may be something else.
            link = Link.POSSIBLE
    elif follows := _FOLLOWS.match(text, at, at + _REACH):
        return _before(text, follows)
    else:
        return None
    return ([Found(start, end)], end) if is_secret(name, text[start:end], link) else None


def _before(text: str, follows: re.Match[str]) -> tuple[list[Found], int] | None:
    at = follows.start()
    if (word := _LAST_WORD_REVERSED.match(text[max(0, at - _REACH) : at][::-1])) is None:
        return None
    start, end = at - word.end(2), at - word.start(2)
    name, link = secret_name(follows[0]), Link.POSSIBLE
    if follows[0].startswith(("@", " |")):
        name, link = _PASSWORD, Link.CERTAIN
        if follows[0].startswith(" |") and not _ECHO.search(text, max(0, start - 40), start):
            return None
        if follows[0].startswith("@") or follows[0].endswith("chpasswd"):  # The user's name comes first.
            start = text.find(":", start, end) + 1 or end
    if name is None or not is_secret(name, text[start:end], link) or is_code(name, text[start:end]):
        return None
    return [Found(start, end)], at + 1
