"""Removes secrets from text, values and spans before they are written to disk.

All redacted values compare as equal, so redacting ordinary data would hide a change. The patterns here
therefore only find possible secrets, and `ordinary_data` then exempts words, amounts and paths.
"""

import json
import os
import re
from collections.abc import Callable, Sequence
from functools import cached_property
from itertools import pairwise
from typing import Any

import msgspec

from otelreplay.content.prefilter import screen
from otelreplay.content.redaction import ordinary_data
from otelreplay.content.values import parse, valid_text
from otelreplay.model.span import Span

REDACTED = "[REDACTED]"
# This attribute marks a span in which only secrets were redacted. The first release also redacted ordinary
# data.
SECRETS_ONLY = "otelreplay.secrets_only"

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
_KEY = re.compile(rf"(?i){_ANY_NAME}$")
_IN_HEADERS = re.compile(r"""(?i)headers?\\*["']?\s*[:=]\s*\\*["']?\{[^{}]*$|(?:header\.|-H ["'])$""")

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


def _is_in_headers(name: re.Match[str]) -> bool:
    return _IN_HEADERS.search(name.string, max(0, name.start() - 300), name.start()) is not None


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


class Redactor:
    """Applies the built-in rules and the user's regular expressions."""

    _keeps_data = True

    def __init__(self, patterns: Sequence[str] = ()) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._literals = _keys_in_environment()

    @cached_property
    def _screen(self) -> Callable[[bytes], bool]:
        # The start of a key is enough to find it, and a very long key would exceed RE2's memory limit.
        return screen("|".join([_SCREEN, *(re.escape(literal[:64]) for literal in self._literals)]))

    def may_change(self, serialised: bytes) -> bool:
        """Returns False only if the MessagePack or UTF-8 bytes certainly hold no secret."""
        return bool(self._patterns) or self._screen(serialised)

    def text(self, text: str) -> str:
        """Redacts a text. JSON text stays valid JSON."""
        if len(text) > 8 and self._screen(text.encode("utf-8", "replace")):
            for literal in self._literals:
                text = text.replace(literal, REDACTED)
            text = _TOKENS.sub(self._token, text)
            text = _SCHEMES.sub(lambda match: self._second_group(match, ordinary_data.is_prose), text)
            text = _URL_PASSWORDS.sub(rf"\1{REDACTED}", text)
            text = _URL_KEYS.sub(lambda match: self._second_group(match, ordinary_data.is_lookup_key), text)
            text = _QUOTED.sub(self._quoted, text)
            text = _NUMBERS.sub(self._number, text)
            text = _UNQUOTED.sub(self._unquoted, text)
        return self._by_patterns(text) if self._patterns else text

    def _hides(self, name: re.Match[str], value: str, above: str = "") -> bool:
        """Whether the value under a name is a secret. `above` is the name of the object that holds it."""
        if not _is_secret(name, value):
            return False
        if not self._keeps_data:
            return True
        if not name["strong"]:
            return not ordinary_data.is_named_thing(name["name"], value)
        in_headers = above.lower().endswith(("header", "headers")) or _is_in_headers(name)
        return not ordinary_data.is_field_data(name["name"], value, in_headers)

    def _token(self, match: re.Match[str]) -> str:
        return match[0] if self._keeps_data and ordinary_data.is_slug(match[0]) else REDACTED

    def _second_group(self, match: re.Match[str], is_data: Callable[[re.Match[str]], bool]) -> str:
        is_secret = _looks_secret(match[2], 8) and not (self._keeps_data and is_data(match))
        return match[1] + REDACTED if is_secret else match[0]

    def _quoted(self, match: re.Match[str]) -> str:
        value = match["value"]
        is_empty = value.startswith(match["quote"]) and _EMPTY.match(value)
        return _without_value(match) if not is_empty and self._hides(match, value) else match[0]

    def _number(self, match: re.Match[str]) -> str:
        name = _KEY.search(match.string, max(0, match.start() - 40), match.start(2))
        if name and not self._hides(name, match[3]):
            return match[0]
        return f"{match[1]}{match[2]}{REDACTED}{match[2]}"

    def _unquoted(self, match: re.Match[str]) -> str:
        """`password: see the wiki` is prose; `password=hunter` is not."""
        value = match["value"]
        assigned = match["sign"] == "=" and value not in ("None", "null")
        secret = (assigned or _looks_secret(value, 6)) and self._hides(match, value)
        return _without_value(match) if secret else match[0]

    def _by_patterns(self, value: Any) -> Any:
        """Applies the user's patterns to parsed values too, since they do not expect JSON escapes."""
        if isinstance(value, dict):
            return {self._by_patterns(key): self._by_patterns(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self._by_patterns(item) for item in value]
        if type(value) is not int and not isinstance(value, str):
            return value
        text = replaced = str(value)
        for pattern in self._patterns:
            replaced = pattern.sub(REDACTED, replaced)
        parsed = parse(text)
        if isinstance(parsed, str):
            return value if replaced == text else replaced
        if replaced != text and not isinstance(reparsed := parse(replaced), str):
            text, parsed = replaced, reparsed
        cleaned = self._by_patterns(parsed)
        return text if cleaned == parsed else json.dumps(cleaned, ensure_ascii=False)

    def value(self, value: Any) -> Any:
        """Makes an attribute value safe to store: no secrets, valid Unicode and 64-bit integers."""
        return self._value(value, "", None, "")

    def _value(self, value: Any, key: str, name: re.Match[str] | None, above: str) -> Any:
        """`name` is the match if `key` ends in a secret's name. `above` is the parent's key."""
        if isinstance(value, str):
            is_secret = name and self._hides(name, value, above)
            return REDACTED if is_secret else self.text(valid_text(str.__str__(value)))
        if isinstance(value, dict):
            return {
                self.value(str(inner)): self._value(item, str(inner), _KEY.search(str(inner)), key)
                for inner, item in value.items()
            }
        if isinstance(value, list | tuple):
            return [self._value(item, key, name, above) for item in value]
        if isinstance(value, bytes):
            text = value.decode("latin-1")
            cleaned = self._value(text, key, name, above)
            return value if cleaned == text else cleaned.encode("latin-1", "replace")
        if isinstance(value, bool) or value is None:
            return value
        if isinstance(value, int):
            if name and name["strong"] and self._hides(name, str(value), above):
                return REDACTED
            return int(value) if -(2**63) <= value < 2**64 else str(value)
        return float(value) if isinstance(value, float) else self._value(str(value), key, name, above)

    def span(self, span: Span) -> tuple[Span, bytes]:
        """Returns the span made safe to store, and its MessagePack form."""
        packed = b""
        try:
            packed = _pack(span)
            if not self.may_change(packed):
                return span, packed
        except (TypeError, ValueError, OverflowError):
            pass  # The span has a value that must be converted below before it can be packed.
        replace = msgspec.structs.replace
        span = replace(
            span,
            name=self.value(span.name),
            attributes=self._attributes(span.attributes),
            status_message=self.value(span.status_message),
            trace_state=self.value(span.trace_state),
            events=[replace(self._part(event), name=self.value(event.name)) for event in span.events],
            links=[self._part(link) for link in span.links],
            resource=self._part(span.resource),
            scope=replace(self._part(span.scope), name=valid_text(span.scope.name)),
        )
        cleaned = _pack(span)
        if _PLACEHOLDER in cleaned and _PLACEHOLDER not in packed:
            span.attributes[SECRETS_ONLY] = True
            cleaned = _pack(span)
        return span, cleaned

    def _part(self, part: Any) -> Any:
        return msgspec.structs.replace(part, attributes=self._attributes(part.attributes))

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        # The trial id groups spans into trials. If a user's pattern redacted it, separate trials would
        # merge.
        own = {key: value for key in ("otelreplay.trial",) if isinstance(value := attributes.get(key), str)}
        return {**self.value(attributes), **{key: valid_text(value) for key, value in own.items()}}


class FirstReleaseRedactor(Redactor):
    """Also redacts the ordinary data that the first release mistook for secrets, to match its recordings."""

    _keeps_data = False


_pack = msgspec.msgpack.Encoder().encode
_PLACEHOLDER = REDACTED.encode()
