"""The rules of the first release, which are needed to match what it recorded. They must never change.

They take some ordinary data for secrets, miss many secrets, and are slow. Nothing new is stored under them.
"""

import os
import re
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from otelreplay.content.prefilter import screen
from otelreplay.content.redaction.names import REDACTED
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.redaction.rules.structures import Place

_SHAPES = "|".join(
    (
        r"sk-[A-Za-z0-9_-]{16,}",
        r"[sr]k_(?:live|test)_[A-Za-z0-9]{10,}",
        r"(?:AKIA|ASIA)[A-Z0-9]{16}",
        r"AIza[A-Za-z0-9_-]{30,}",
        r"ya29\.[A-Za-z0-9_-]{20,}",
        r"gh[pousr]_[A-Za-z0-9]{20,}",
        r"xox[abeprs]-[A-Za-z0-9-]{10,}",
        r"(?:github_pat_|glpat-|lsv2_|tvly-|pplx-|xai-)[A-Za-z0-9_-]{20,}",
        r"(?:hf|gsk|npm|r8|whsec)_[A-Za-z0-9]{24,}",
        r"eyJ[A-Za-z0-9_-]{8,}\.eyJ[A-Za-z0-9_-]{4,}\.[A-Za-z0-9_-]*",
    )
)
# A field whose name ends in one of these holds a secret, even if the value does not look random.
_NAMES = (
    r"api[_-]?key|(?:secret|access|private|subscription)[_-]?key|(?:client|api|app|webhook)[_-]?secret"
    r"|password|passwd|passphrase|authorization|set-cookie"
    r"|(?:access|refresh|auth|api|bearer|security|session|bot|github|slack)[_-]?token"
)
_WEAK_NAMES = r"token|secret|cookie|credentials?"
_URL_NAMES = r"key|sig|signature"
_CURSORS = r"(?i)page|next|prev|continu|cursor|sync|resume|idempot|progress|stop|eos|bos|pad"
_PRIVATE_KEY = "-----BEGIN [A-Z ]*PRIVATE KEY-----"

# In JSON text a line break is the two characters \n, and that n is not part of the next word.
_START = r"(?:(?<![A-Za-z0-9])|(?<=\\[nrt])|(?<=%[0-9A-F]{2}))"
_ANY_NAME = rf"(?<![\w-])(?P<name>[\w-]{{0,40}}?(?:(?P<strong>{_NAMES})|{_WEAK_NAMES}))"
_BARE = r"[^\s\"'\\&,;<>(){}\[\]]+"

_TOKENS = re.compile(rf"{_START}(?:{_SHAPES})|{_PRIVATE_KEY}(?:[\w\s+/=:,]|-(?!----)|\\+[nr/])*[\w -]*")
_SCHEMES = re.compile(rf"(?i){_START}((?:bearer|basic) +)([\w.~+/-]{{8,}}=*)")
_URL_PASSWORDS = re.compile(r"(://[^\s/:@\"'\\]{0,200}:)[^\s/@\"'\\]+(?=@)")
_URL_KEYS = re.compile(rf"(?i)([?&](?:[\w-]{{0,20}}-)?(?:{_URL_NAMES})=)({_BARE})")
_QUOTED = re.compile(
    rf"(?i){_ANY_NAME}(?:\\*[\"'])?\s*[:=]\s*\[?b?(?P<quote>\\*[\"'])"
    r"(?P<value>[^\n]{1,8000}?)(?<!\\)(?P=quote)"
)
_EMPTY = re.compile(r"\\*[\"']")
_NUMBERS = re.compile(rf"(?i)((?:{_NAMES})(\\*\")\s*:\s*)(\d+)(?=\s*[,}}])")
_UNQUOTED = re.compile(rf"(?i){_ANY_NAME}(?P<sign>=|: *)(?P<value>{_BARE})")
_PART_OF_VALUE = re.compile(rf"(?i)(?P<lead>{_ANY_NAME}(?:=|: *))`?{re.escape(REDACTED)}{_BARE}")
_KEY = re.compile(rf"(?i){_ANY_NAME}$")

# This matches a superset of the rules above. RE2 runs it over a whole serialised span, forty times faster
# than the rules. In MessagePack, a byte of 0x80 or more follows a map's key.
_SCREEN = (
    rf"{_SHAPES}|{_PRIVATE_KEY}|://[^\s/:@]*:[^\s/@]+@"
    rf"|(?i:(?:bearer|basic) +[\w.~+/-]{{8}}|[?&-](?:{_URL_NAMES})="
    rf"|(?:{_NAMES}|{_WEAK_NAMES})(?:\\*[\"']?\s*[:=]|[\x80-\xff]))"
)


def _looks_secret(value: str, shortest: int = 12) -> bool:
    if len(value) < shortest:
        return False
    has_digit = any(character.isdigit() for character in value)
    mixed_case = sum(a.islower() and b.isupper() for a, b in pairwise(value)) > 2
    return mixed_case or (has_digit and any(character.isalpha() for character in value))


def _is_secret(name: re.Match[str], value: str) -> bool:
    if name["strong"]:
        return bool(value)
    if re.search(_CURSORS, name["name"]):
        return False
    return _looks_secret(value) and (" " not in value or "cookie" in name["name"].lower())


def _without_value(match: re.Match[str]) -> str:
    start, end = (at - match.start() for at in match.span("value"))
    return match[0][:start] + REDACTED + match[0][end:]


def _keys_in_environment() -> list[str]:
    """Returns the keys in this process's environment variables, which are redacted wherever they appear."""
    found = {
        value
        for name, value in os.environ.items()
        if (key := _KEY.search(name))
        and _is_secret(key, value)
        and _looks_secret(value)
        and re.fullmatch(r"[\w.~+=-][\w.~+/=-]*", value, re.ASCII)
    }
    return sorted(found, key=len, reverse=True)


class FirstReleaseRedactor(Redactor):
    """Redacts as the first release did."""

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        super().__init__(patterns)
        self._literals = _keys_in_environment()
        self._screen = screen("|".join([_SCREEN, *(re.escape(key[:64]) for key in self._literals)]))

    def may_change(self, serialised: bytes) -> bool:
        return bool(self._patterns) or self._screen(serialised)

    def _built_in(self, text: str) -> str:
        if len(text) <= 8 or not self._screen(text.encode("utf-8", "replace")):
            return text
        for literal in self._literals:
            text = text.replace(literal, REDACTED)
        text = _TOKENS.sub(REDACTED, text)
        text = _SCHEMES.sub(_second_group, text)
        text = _URL_PASSWORDS.sub(rf"\1{REDACTED}", text)
        text = _URL_KEYS.sub(_second_group, text)
        text = _QUOTED.sub(_quoted, text)
        text = _NUMBERS.sub(rf"\1\2{REDACTED}\2", text)
        return _UNQUOTED.sub(_unquoted, text)

    def content(self, value: Any, name: re.Match[str] | None = None) -> Any:
        """`name` is the match if the value's key ends in a secret's name."""
        if isinstance(value, dict):
            return {
                self.content(key): self.content(item, _KEY.search(str(key))) for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self.content(item, name) for item in value]
        if isinstance(value, str):
            return REDACTED if name and _is_secret(name, value) else self.text(value)
        return REDACTED if type(value) is int and name and name["strong"] else value


class MatchingRedactor(FirstReleaseRedactor):
    """Brings a value that was redacted by today's rules to what the first release would have stored."""

    def _built_in(self, text: str) -> str:
        text = super()._built_in(text)
        # That release took marks such as a backtick for part of an unquoted value.
        return _PART_OF_VALUE.sub(rf"\g<lead>{REDACTED}", text) if REDACTED in text else text


class BaselineRedactor(Redactor):
    """Applies only the user's patterns and keys, to a baseline that is being opened.

    A replay must give the agent each answer as it was saved, even one that today's rules would redact.
    """

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        super().__init__(patterns)
        self._literals = _keys_in_environment()

    def may_change(self, serialised: bytes) -> bool:
        return bool(self._patterns) or any(key.encode() in serialised for key in self._literals)

    def _built_in(self, text: str) -> str:
        for literal in self._literals:
            text = text.replace(literal, REDACTED)
        return text

    def _is_secret(self, value: str, place: Place) -> bool:
        return False


def _second_group(match: re.Match[str]) -> str:
    return match[1] + REDACTED if _looks_secret(match[2], 8) else match[0]


def _quoted(match: re.Match[str]) -> str:
    value = match["value"]
    is_empty = value.startswith(match["quote"]) and _EMPTY.match(value)
    return _without_value(match) if not is_empty and _is_secret(match, value) else match[0]


def _unquoted(match: re.Match[str]) -> str:
    value = match["value"]
    assigned = match["sign"] == "=" and value not in ("None", "null")
    secret = (assigned or _looks_secret(value, 6)) and _is_secret(match, value)
    return _without_value(match) if secret else match[0]
