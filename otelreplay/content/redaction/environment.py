"""The secrets in this process's environment variables, which are redacted wherever they appear."""

import os
import re
from collections.abc import Iterator, Sequence
from urllib.parse import unquote

from otelreplay.content.randomness import random_length
from otelreplay.content.redaction.literals import longest_first, spellings
from otelreplay.content.redaction.names import secret_name
from otelreplay.content.redaction.rules import wide_text
from otelreplay.content.redaction.rules.ordinary_data import Link, is_secret, looks_secret

_URL_PASSWORD = re.compile(r"[\w+]+://[^\s/:]*:([^\s/]+)@")
_PATH = re.compile(r"(?:~|\.{0,2})/[\w.-]+(?:/[\w.-]+)*/?|[A-Za-z]:\\.*")
_SYMBOL = re.compile(r"[^\w\s./-]")


def own_secrets(known: Sequence[str] = ()) -> list[str]:
    """Returns each secret in every spelling that it has once it is escaped, longest first."""
    values = {*known, *(value for name, text in os.environ.items() for value in _secrets_in(name, text))}
    return longest_first({spelling for value in values for spelling in (*spellings(value), *_wide(value))})


def _wide(value: str) -> list[str]:
    is_plain = value.isascii() and len(value) <= 256 and not {'"', "'", "\\"} & set(value)
    return wide_text.spellings(value) if is_plain else []


def is_distinctive(value: str) -> bool:
    """Whether a value is unlikely to be ordinary text too. A password such as `postgres` is not."""
    if _PATH.fullmatch(value) and random_length(value) < 0.8 * len(value):
        return False
    if looks_secret(value):
        return True
    has_letter = any(character.isalpha() for character in value)
    return len(value) >= 8 and has_letter and (bool(_SYMBOL.search(value)) or random_length(value) >= 8)


def _secrets_in(variable: str, text: str) -> Iterator[str]:
    if (name := secret_name(variable)) and is_secret(name, text, Link.CERTAIN) and is_distinctive(text):
        yield text
    elif (url := _URL_PASSWORD.match(text)) and is_distinctive(password := unquote(url[1])):
        yield password
