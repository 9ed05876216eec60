"""Finds the secrets that have no name beside them, by their shape or their place in a URL or a command."""

import re
from collections.abc import Callable

from otelreplay.content.randomness import random_length
from otelreplay.content.redaction import budget
from otelreplay.content.redaction.names import Name
from otelreplay.content.redaction.rules import ordinary_data, syntax
from otelreplay.content.redaction.rules.named_values import Found
from otelreplay.content.redaction.rules.ordinary_data import Link

# A search returns the secrets at a place, and the position from which to go on.
Search = Callable[[str, int], tuple[list[Found], int] | None]

_KEYS = (
    r"sk-[A-Za-z0-9_-]{16,}",
    r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}",
    r"(?:AKIA|ASIA)[A-Z0-9]{16}",
    r"AIza[A-Za-z0-9_-]{30,}",
    r"ya29\.[A-Za-z0-9_-]{20,}",
    r"gh[pousr]_[A-Za-z0-9]{20,}",
    r"xox[abeprs]-[A-Za-z0-9-]{10,}",
    r"(?:github_pat_|glpat-|lsv2_|tvly-|pplx-|xai-|GOCSPX-|pypi-AgE)[A-Za-z0-9_-]{20,}",
    r"(?:hf|gsk|npm|r8|whsec|shpat|dop_v1)_[A-Za-z0-9]{24,}",
    r"SG\.[A-Za-z0-9_-]{22}\.[A-Za-z0-9_-]{43}",
)
_PRIVATE_KEY = "-----BEGIN [A-Z ]*PRIVATE KEY(?: BLOCK)?-----"
_JWT_MIDDLE = r"\.eyJ[A-Za-z0-9_-]{4}"
_SCHEME = r"(?i:(bearer|basic) +)"
_URL_LOGIN = r"""(?::\\*/\\*/[^\s/:"'\\]*:)"""
_URL_TOKEN = r"(?::\\*/\\*/([A-Za-z0-9_-]{20,})@)"  # a token in the place of a user's name
_URL_KEY = r"(?i:(?:[?&]|&amp;|u0026)(?:[\w-]{0,20}-)?(?:key|sig|signature)=)"
_WEBHOOK = r"(?:hooks\.slack\.com/services/\w+/\w+/|discord(?:app)?\.com/api/webhooks/[0-9]+/)"
# The short options that take a password. One letter means nothing without its program.
_GAP = r"""(?: +|\\*["'], ?\\*["'])"""
_PROGRAMS = {
    "mysql|mysqldump|mysqladmin|mariadb": "-p",
    "sshpass|login|mongo|mongosh": rf"-p{_GAP}",
    "redis-cli": rf"-a{_GAP}",
    "ldapsearch|ldapadd|ldapmodify|ldapdelete|ldapwhoami": rf"-w{_GAP}",
    "sqlcmd|unzip|mosquitto_pub|mosquitto_sub": rf"-P{_GAP}",
    "curl": rf"""(?:-u|--user|--proxy-user)(?:{_GAP}|=)?(?:\\*["'])?[^\s:"'\\]+:""",
}
PROGRAM = "|".join(_PROGRAMS)
_OPTION = r"""[ "'](?:-p[^\s-]|-[paPw][ "\\']|(?:-u|--user|--proxy-user)[ ="'\\,]*[^\s:"'\\]+:)"""

# Each of these is matched only as far as is needed to tell it, so that RE2 never reads a long run twice.
TRIGGER = "|".join(
    (
        *(key.replace(",}", "}") for key in _KEYS),
        _PRIVATE_KEY,
        _JWT_MIDDLE,
        rf"{_SCHEME}[\w.~+/-]{{0,40}}(?:[0-9]|[a-z][A-Z])",
        rf"""{_URL_LOGIN}(?:[^\s/@"']+|[A-Za-z0-9+/=]+)@""",
        rf"{_URL_KEY}[^\s&?]{{0,40}}(?:[0-9]|[a-z][A-Z])",
        _URL_TOKEN,
        _WEBHOOK,
        _OPTION,
    )
)

# In JSON text a line break is the two characters \n, and that n is not part of the next word.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_KEY = re.compile(rf"(?:{'|'.join(_KEYS)})|{_PRIVATE_KEY}(?:[\w\s+/=:,]++|-(?!----)|\\++[nr/])*+[\w -]*")
_STARTS_WORD = re.compile(_START)
_BASE64 = re.compile(r"[A-Za-z0-9+/]{120}")
_JWT_END = re.compile(r"\.eyJ[A-Za-z0-9_-]{4,}+(\.[A-Za-z0-9_-]*)?")
_JWT_START = re.compile(rf"{_START}eyJ[A-Za-z0-9_-]{{8}}")
_BASE64_URL = re.compile(r"[A-Za-z0-9_-]*")
_AFTER_SCHEME = re.compile(rf"(?i){_START}((?:bearer|basic) +)([\w.~+/-]{{8,}}=*)")
_URL_PASSWORD = re.compile(rf"""{_URL_LOGIN}((?:[^\s/@"'\\]|\\+u[0-9a-f]{{4}})++(?:@[^\s/@"'\\,;?]*+)*)@""")
_URL_BASE64 = re.compile(rf"{_URL_LOGIN}(?![0-9]+/)([A-Za-z0-9+/=]{{16,}}+)@")  # A slash should be escaped.
_URL_USER = re.compile(_URL_TOKEN)
_URL_PARAMETER = re.compile(rf"""({_URL_KEY})([^\s"'\\&?,;<>(){{}}\[\]]+)""")
_WEBHOOK_KEY = re.compile(rf"{_WEBHOOK}([\w-]{{20,}})")
_OPTIONS = [
    (re.compile(option), re.compile(rf"""(?:\b|\\n)(?:{program})[ "'\\](?:(?!&&|\\n)[^|;\n])*$"""))
    for program, option in _PROGRAMS.items()
]
_PROGRAM_NAMES = PROGRAM.split("|")
_PASSWORD = Name("password", is_strong=True, is_action=False)


def _key(text: str, at: int) -> tuple[list[Found], int] | None:
    if (key := budget.read(_KEY, text, at)) is None:
        return None
    if key[0].startswith("-"):
        return [Found(at, key.end())], key.end()
    # Any four letters turn up by chance in a large image.
    if not _STARTS_WORD.match(text, at) or (at >= 100 and _BASE64.match(text, at - 100)):
        return [], at + 1 if len(key[0]) < 256 else key.end()
    return [] if ordinary_data.is_slug(key[0][:256]) else [Found(at, key.end())], key.end()


def _jwt(text: str, at: int) -> tuple[list[Found], int] | None:
    if (end := budget.read(_JWT_END, text, at)) is None:
        return None
    header = _BASE64_URL.match(text[max(0, at - 8000) : at][::-1])
    start = _JWT_START.search(text, at - (header.end() if header else 0), at)
    return ([Found(start.start(), end.end())], end.end()) if start and end[1] else ([], at + 1)


def _after_scheme(text: str, at: int) -> tuple[list[Found], int] | None:
    if (found := budget.read(_AFTER_SCHEME, text, at)) is None:
        return None
    is_secret = ordinary_data.looks_secret(found[2], 8) and not ordinary_data.is_prose(found)
    return ([Found(*found.span(2))], found.end()) if is_secret else None


def _in_url(text: str, at: int) -> tuple[list[Found], int] | None:
    login = _URL_PASSWORD.match(text, at, at + 4000) or _URL_BASE64.match(text, at, at + 4000)
    if found := login or budget.read(_WEBHOOK_KEY, text, at):
        return [] if ordinary_data.is_reference(found[1]) else [Found(*found.span(1))], found.end()
    if (found := _URL_USER.match(text, at, at + 4000)) and _is_token(text, at, found[1]):
        return [Found(*found.span(1))], found.end()
    found = _URL_PARAMETER.match(text, at, at + 4000)
    if found and ordinary_data.looks_secret(found[2], 8) and not ordinary_data.is_lookup_key(found):
        return [Found(*found.span(2))], found.end()
    return None


def _is_token(text: str, at: int, user: str) -> bool:
    return text.endswith(("http", "https"), 0, at) and random_length(user[:256]) >= 16


def _in_command(text: str, at: int) -> tuple[list[Found], int] | None:
    line = text[max(0, at - 300) : at + 1]
    if not any(name in line for name in _PROGRAM_NAMES):
        return None
    for option, program in _OPTIONS:
        found = option.match(text, at + 1, at + 200)
        if found and program.search(line):
            value = syntax.value_at(text, found.end(), False)
            if value and ordinary_data.is_secret(_PASSWORD, text[value.start : value.end], Link.FLAG):
                return [Found(value.start, syntax.whole(text, value).end)], value.end
    return None


def searches_for(first: str) -> tuple[Search, ...]:
    """Returns the searches that can succeed at a place, given its first character."""
    return _BY_FIRST.get(first, (_key,))


_BY_FIRST: dict[str, tuple[Search, ...]] = {
    ".": (_jwt,),
    **dict.fromkeys("bB", (_after_scheme,)),
    **dict.fromkeys(":?&uU", (_in_url,)),
    **dict.fromkeys("hd", (_key, _in_url)),
    **dict.fromkeys(" \"'", (_in_command,)),
}
