"""Recognises ordinary data that only resembles a secret, by its field name or its prefix.

These functions are called only on values that a rule in `redactor` has already matched.
"""

import base64
import re
from urllib.parse import unquote

from otelreplay.content.randomness import random_length, random_pieces

# No word or slug begins like these, so the prefix alone identifies a secret.
_UNMISTAKABLE = ("AKIA", "AIza", "ya29.", "eyJ", "xox", "glpat-", "-----")
_KEY_PREFIX = re.compile(r"ASIA|[sr]k_(?:live|test)_|[a-z0-9]+[_-]")
_LEAST_RANDOM = 8  # characters; an approval code such as A1B2C3 has fewer
_STATES = re.compile(
    r"(?i)true|false|yes|no|none|null|ok|(?:not[ _-])?(?:set|required|provided)|optional|missing|unset"
    r"|(?:in)?valid|(?:in)?correct|(?:en|dis)abled|expired|revoked|rotated|(?:un)?changed|reset|sent|pending"
)
_QUANTITY_NAME = re.compile(r"(?i)(?:^|[_-])(?:has|is|needs|requires?|max|min|num|per|since|until)[_-]")
_WALLET = re.compile(r"0x[0-9a-fA-F]{40}")
_FILE = re.compile(r"[a-z][a-z_-]{3,}/[^+=]*|.*\.[a-z]{2,4}\d?")
_AFTER_HEADER = re.compile(r"(?i)authorization\W{1,8}$")
_QUOTES = ("", '"', "'", "\\")


def is_slug(key: str) -> bool:
    """Whether a key's prefix is followed by words and numbers, as in `sk-blue-running-shoe-42`."""
    prefix = _KEY_PREFIX.match(key)
    if prefix is None or key.startswith(_UNMISTAKABLE):
        return False
    rest = key[prefix.end() :]
    pieces = random_pieces(rest)
    mixes_cases = any(piece not in (piece.lower(), piece.upper()) for piece in pieces)
    return not mixes_cases and sum(map(len, pieces)) < min(12, len(rest) / 2)


def is_field_data(name: str, value: str, in_headers: bool) -> bool:
    """Whether the value under a secret's name is a state, an amount or a name."""
    if _STATES.fullmatch(value) or (value.isdigit() and _QUANTITY_NAME.search(name)):
        return True
    name = name.lower()
    if name.endswith("authorization"):
        scheme, _, rest = unquote(value).partition(" ")
        has_scheme = scheme.lower() == "bearer" or (scheme.lower() == "basic" and _is_login(rest))
        return not (in_headers or has_scheme or name.startswith(("proxy", "http", "x-")) or _is_random(value))
    return False


def is_named_thing(name: str, value: str) -> bool:
    """Whether "token", "cookie" or "credential" means a coin, a biscuit or a licence here."""
    name = name.lower()
    if name.endswith("secret") or (name.endswith("cookie") and "=" in value):
        return False
    return _WALLET.fullmatch(value) is not None or not _is_random(value)


def is_prose(scheme: re.Match[str]) -> bool:
    """Whether "basic" or "bearer" and the next word are prose, and not a header's value."""
    text, (start, end) = scheme.string, scheme.span()
    if _AFTER_HEADER.search(text, max(0, start - 24), start) and scheme[1].lower().startswith("bearer"):
        return False
    if scheme[1].lower().startswith("basic"):
        return not _is_login(scheme[2]) and random_length(scheme[2]) < 16
    stands_alone = text[max(0, start - 1) : start] in _QUOTES and text[end : end + 1] in _QUOTES
    return not (stands_alone and scheme[1].startswith("B")) and not _is_random(scheme[2])


def is_lookup_key(parameter: re.Match[str]) -> bool:
    """Whether a URL's `key` names a file or a record."""
    value = unquote(parameter[2])
    return not _is_random(value) or (parameter[1].lower().endswith("key=") and bool(_FILE.fullmatch(value)))


def _is_random(value: str) -> bool:
    return random_length(value) >= _LEAST_RANDOM


def _is_login(text: str) -> bool:
    """Whether the text is `user:password` in base64."""
    try:
        login = base64.b64decode(text.rstrip("=") + "==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable()
