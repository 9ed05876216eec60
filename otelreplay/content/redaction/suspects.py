"""Finds what may be a secret although it was kept, so that the user can be warned.

A warning hides no change, so this takes more for a secret than redaction does.
"""

import re
from collections.abc import Iterator

import re2

from otelreplay.content.randomness import random_length
from otelreplay.content.redaction.names import REDACTED
from otelreplay.content.redaction.rules.ordinary_data import looks_secret
from otelreplay.content.redaction.rules.scanner import find_secrets

_WORD = re2.compile(rb"[A-Za-z0-9][A-Za-z0-9_+/!#$%^&*@~-]{11,}")
_SPEAKS_OF_SECRET = re.compile(r"(?i)(?:passw|passphrase|secret|credential|token\b|api.?key|log.?in\b)")
_IS_ID = re.compile(
    r"(?i:(?:id|ids|signature|encrypted\w*|cursor|page.?token|fingerprint|hash|etag|ray|base64)\W{0,12}|://\S*)$"
)
# The ids that providers generate begin with a word, as `call_` and `chatcmpl-` do.
_ID_PREFIX = re.compile(
    r"(?:call|chatcmpl|cmpl|msg|toolu|tooluse|srvtoolu|resp|req|run|file|fc|rs|asst|thread|sha\d+)[_-]"
)
_UUID = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-")
_LONGEST = 200  # A longer run is a file's content or a signature.
_NEAR = 60


def suspects(text: str, key: str = "") -> Iterator[tuple[int, str]]:
    """Yields the position and the text of each possible secret. `key` is the key that holds the text."""
    for found in find_secrets(text):
        if not (value := text[found.start : found.end]).startswith(REDACTED):
            yield found.start, value
    if len(text) < 12:
        return
    for match in _WORD.finditer(text.encode("ascii", "replace")):
        start, end = match.span()
        if text[start - 1 : start] == "\\":  # The n of an escaped line break is not part of the word.
            start += 1
        before = (key + " " + text[max(0, start - _NEAR) : start])[-_NEAR:]
        if end - start <= _LONGEST and _is_suspect(text[start:end], before):
            yield start, text[start:end]


def _is_suspect(word: str, before: str) -> bool:
    if not looks_secret(word) or _ID_PREFIX.match(word) or _UUID.search(word):
        return False
    is_key_like = len(word) >= 20 and word not in (word.lower(), word.upper())
    if not is_key_like and not _SPEAKS_OF_SECRET.search(before):
        return False
    return random_length(word) >= 0.7 * len(word) and not _IS_ID.search(before)
