"""Tells a secret from ordinary data that stands in a secret's place or begins like one.

All redacted values compare as equal, so redacting ordinary data would hide a change.
"""

import base64
import re
from enum import Enum, auto
from urllib.parse import unquote

from otelreplay.content.randomness import random_length, random_pieces
from otelreplay.content.redaction.names import REDACTED, Name, secret_name

# No word or slug begins like these, so the prefix alone identifies a secret.
_UNMISTAKABLE = ("AKIA", "AIza", "ya29.", "eyJ", "xox", "glpat-", "-----")
_KEY_PREFIX = re.compile(r"ASIA|[sr]k_(?:live|test)_|[a-z0-9]+[_-]")
_LEAST_RANDOM = 8  # characters; an approval code such as A1B2C3 has fewer
_STATES = re.compile(
    r"(?i)true|false|yes|no|none|null|ok|(?:not[ _-])?(?:set|required|provided)|optional|missing|unset"
    r"|(?:in)?valid|(?:in)?correct|(?:en|dis)abled|expired|revoked|rotated|(?:un)?changed|reset|sent|pending"
    r"|on|off|nil|undefined|empty|wrong|weak|strong|accepted|rejected|denied|failed|updated|locked|unknown|n/a"
    r"|(?:must|should|cannot|can't|does not|is|too|this field|the user's|your) [\w ,.'-]+"
)
_QUANTITY_NAME = re.compile(r"(?i)(?:^|[_-])(?:has|is|needs|requires?|max|min|num|per|since|until)[_-]")
_WALLET = re.compile(r"0x[0-9a-fA-F]{40}")
_FILE = re.compile(r"[a-z][a-z_-]{3,}/[^+=]*|.*\.[a-z]{2,4}\d?")
_AFTER_HEADER = re.compile(r"(?i)authorization\W{1,8}$")
_QUOTES = ("", '"', "'", "\\")
_LONGEST = 2048  # characters of a value that are read to judge it
_DIGIT, _LETTER, _CASE_CHANGE = re.compile(r"\d"), re.compile(r"[^\W\d_]"), re.compile("[a-z][A-Z]")
_ESCAPE = re.compile(r"(?<!\\)\\++u([0-9a-fA-F]{4})")
_SYMBOL = re.compile(r"[!#$%^&*]\w")
_PATH = re.compile(r"/[\w.-]*(?:/|$)|~/|\.{1,2}(?:/|$)|[a-z_-]+(?:/[a-z_.-]+)+/?$|[A-Za-z]:[\\/]")
_SESSION = re.compile(r"(?i)sess|sid$|auth|token|jwt|login|remember|csrf")
_REFERENCE = re.compile(
    r"\$[A-Z_]+[0-9]?|\$[a-z_]+|\$\{[\w.]+\}|\$\([a-zA-Z_ ./-]*\)?|\$?\{\{.*|\{[a-zA-Z_.]*\}"
    r"|%[A-Z_]+%|%s|\$[0-9]"
    r"|<[a-zA-Z_ -]+>?|\*+|[a-z_-]*\.{3}|\?|!(?:Ref|Sub|vault|secret)|[|>]-?|[(\[{]+"
)
_CODE = re.compile(
    r"str|string|String|bytes|bool|boolean|int|any|text|TEXT|SecretStr|await|new|lambda"
    r"|https?://.*|pw|pwd|key|(?:self|this|args|opts|options|settings|config|cfg|env|process|os|request|req|var)\.[\w.]+"
    r"|(?P<call>(?:[a-z_]\w*(?:\.\w+)*|[A-Z][A-Za-z]+(?:\.\w+)*(?![(\[]\d))[(\[][\w.,=()\[\]]*)"
    r"|(?P<variable>(?:[a-z_]\w*\.)*[A-Za-z_]+)"
)
# What follows a flag in a manual, or in a command that asks for the password.
_AFTER_FLAG = re.compile(
    r"--?[a-zA-Z][a-z-]*(?:=.*)?|[|&<>]+|[A-Z_]*(?:PASSWORD|KEY|TOKEN|TEXT)|string"
    r"|(?:flag|option|argument|parameter|switch|to|is|and|or|for|if|in|on|with|when|the|instead|was|can)[.,]?"
)
_LOCATION = re.compile(
    r"(?:\w+://|arn:|\.{0,2}/[a-z]+/|~/|projects/).*|[\w.+-]+@[\w-]+\.[a-z.]+|[\w/-]+\.[a-z]{2,4}"
)
# A word that merely follows "password": a place, a time, a slug, a number with its unit, or an algorithm.
_NOT_A_PASSWORD = re.compile(
    rf"(?:{_LOCATION.pattern}|[\d:.+TZ/-]+|[A-Za-z0-9]+(?:[_./-][A-Za-z0-9]+)+|[\d.]+(?:e[+-]?\d+|[a-z]+)|#\w+|[A-Z]+\d+|.*\]\(.*"
    r"|(?i:n?(?:var)?(?:char|binary)2?)\(\d+\)"
    r"|(?i:sha|md|argon|pbkdf|base|utf|aes|rsa|oauth|rfc|ed|hs|rs|v|address|line|field|step)\d+[a-z]{0,2})[.:?!]?"
)


class Link(Enum):
    """How certain it is that a value belongs to the name beside it."""

    CERTAIN = auto()  # `"password": "x"`
    FLAG = auto()  # `--password x`
    LIKELY = auto()  # `password: x`, within a line
    POSSIBLE = auto()  # `password x`


def is_slug(key: str) -> bool:
    """Whether a key's prefix is followed by words and numbers, as in `sk-blue-running-shoe-42`."""
    prefix = _KEY_PREFIX.match(key)
    if prefix is None or key.startswith(_UNMISTAKABLE):
        return False
    rest = key[prefix.end() :]
    pieces = random_pieces(rest)
    mixes_cases = any(piece not in (piece.lower(), piece.upper()) for piece in pieces)
    return not mixes_cases and sum(map(len, pieces)) < min(12, len(rest) / 2)


def is_secret(name: Name, value: str, link: Link, in_headers: bool = False) -> bool:
    """Whether the value beside a secret's name is a secret."""
    value = value[:_LONGEST]
    if "\\u" in value:  # The digits of an escape would make any word in another script look generated.
        value = _ESCAPE.sub(lambda escape: chr(int(escape[1], 16)), value)
    if not value or value == REDACTED or _REFERENCE.fullmatch(value) or _STATES.fullmatch(value):
        return False
    if link is Link.FLAG and _AFTER_FLAG.fullmatch(value):
        return False
    if link is Link.POSSIBLE and (name.is_action or "](" in value or _is_other_word(value)):
        return False
    if name.is_action and " " in value:  # the label of a button
        return False
    if name.text.endswith("cookie"):
        return _is_session(value) if "=" in value else _is_generated(value)
    if name.text.endswith("authorization"):
        if link is Link.POSSIBLE and len(value) < 16 and " " not in value:  # an approval's number
            return False
        return _is_credential(name.text, value, in_headers and link is Link.CERTAIN)
    if name.text.endswith("pwd") and _PATH.match(value):  # the working directory
        return False
    if not name.is_strong:
        is_phrase = name.text.endswith(("secret", "password")) and link is not Link.POSSIBLE
        is_phrase = is_phrase and not value.startswith(("arn:", "projects/"))  # where the secret is kept
        return looks_secret(value) and " " not in value if is_phrase else _is_generated(value)
    if link in (Link.CERTAIN, Link.FLAG):
        return not (value.isdigit() and _QUANTITY_NAME.search(name.text))
    return looks_secret(value, 6) and " " not in value


def looks_secret(value: str, shortest: int = 12) -> bool:
    """Whether a value mixes letters with digits, or changes case as no word does."""
    if len(value) < shortest:
        return False
    value = value[:_LONGEST]
    return bool(_DIGIT.search(value) and _LETTER.search(value)) or len(_CASE_CHANGE.findall(value)) > 2


def is_reference(value: str) -> bool:
    """Whether a value only says where the secret is, as `${DB_PASSWORD}` and `<your key>` do."""
    return _REFERENCE.fullmatch(value) is not None


def is_code(name: Name, word: str) -> bool:
    """Whether a word without quotes is a link, or a type, a variable or a call in source code."""
    if (code := _CODE.fullmatch(word)) is None:
        return False
    if code["variable"]:
        is_compound = "_" in word or "." in word
        return name.text.endswith(word.lower()) or (is_compound and secret_name(word) is not None)
    return not _is_random(code["call"] or "")


def is_password_with_symbols(value: str) -> bool:
    """Whether a value mixes letters, digits and symbols as no id, address or amount does."""
    is_mixed = looks_secret(value, 8) and re.search(r"[!#$%^&*@?]", value) is not None
    return is_mixed and not _NOT_A_PASSWORD.fullmatch(value) and value not in (value.lower(), value.upper())


def is_password(value: str) -> bool:
    """Whether a value is random, or mixes cases and digits as a chosen password does."""
    is_mixed = looks_secret(value, 8) and value.isalnum() and value not in (value.lower(), value.upper())
    return is_mixed or _is_generated(value)


def _is_generated(value: str) -> bool:
    if " " in value or not looks_secret(value) or _WALLET.fullmatch(value) or _LOCATION.fullmatch(value):
        return False
    return _is_random(value) or _has_symbol(value)


def _is_other_word(value: str) -> bool:
    return _NOT_A_PASSWORD.fullmatch(value) is not None and not _is_generated(value)


def _has_symbol(value: str) -> bool:
    return _SYMBOL.search(value) is not None


def _is_session(cookies: str) -> bool:
    """Whether any of the cookies may log its holder in. `theme=dark` does not."""
    pairs = (cookie.partition("=") for cookie in cookies.split(";"))
    return any(_is_random(value) or (value and _SESSION.search(key)) for key, _, value in pairs)


def _is_credential(name: str, value: str, in_headers: bool) -> bool:
    """Outside HTTP, an authorization is an approval, its number or its amount."""
    if value.isdigit() and _QUANTITY_NAME.search(name):
        return False
    scheme, _, rest = unquote(value).lower().partition(" ")
    if scheme in ("bearer", "basic", "token") and (not rest or is_reference(value[len(scheme) + 1 :])):
        return False
    if scheme == "bearer" or REDACTED in value or (scheme == "basic" and _is_login(value.split()[-1])):
        return True
    if (
        scheme in ("basic", "token")
        and " " not in rest
        and looks_secret(rest, 6)
        and not _is_other_word(rest)
    ):
        return True
    return in_headers or name.startswith(("proxy", "http", "x-")) or _is_random(value)


def is_prose(scheme: re.Match[str]) -> bool:
    """Whether "basic" or "bearer" and the next word are prose, and not a header's value."""
    text, (start, end) = scheme.string, scheme.span()
    if _AFTER_HEADER.search(text, max(0, start - 24), start) and scheme[1].lower().startswith("bearer"):
        return False
    if scheme[1].lower().startswith("basic"):
        return not _is_login(scheme[2]) and random_length(scheme[2][:_LONGEST]) < 16
    stands_alone = text[max(0, start - 1) : start] in _QUOTES and text[end : end + 1] in _QUOTES
    return not (stands_alone and scheme[1].startswith("B")) and not _is_random(scheme[2])


def is_lookup_key(parameter: re.Match[str]) -> bool:
    """Whether a URL's `key` names a file or a record."""
    value = unquote(parameter[2])
    return not _is_random(value) or (parameter[1].lower().endswith("key=") and bool(_FILE.fullmatch(value)))


def _is_random(value: str) -> bool:
    return random_length(value[:256]) >= _LEAST_RANDOM


def _is_login(text: str) -> bool:
    """Whether the text is `user:password` in base64."""
    try:
        login = base64.b64decode(text.rstrip("=") + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()
