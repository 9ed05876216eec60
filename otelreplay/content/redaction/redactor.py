"""Removes secrets from text, values and spans before they are written anywhere."""

import json
import re
from collections.abc import Sequence
from functools import cached_property
from typing import Any

import msgspec

from otelreplay.content.prefilter import WordFinder
from otelreplay.content.redaction import scanner, structures
from otelreplay.content.redaction.cues import cue_finder
from otelreplay.content.redaction.environment import own_secrets
from otelreplay.content.redaction.literals import Literals, longest_first
from otelreplay.content.redaction.names import REDACTED
from otelreplay.content.redaction.ordinary_data import is_secret
from otelreplay.content.redaction.structures import Place
from otelreplay.content.values import parse, valid_text
from otelreplay.model.span import Span

__all__ = ["REDACTED", "SECRETS_ONLY", "Redactor"]

# This attribute marks a span in which only secrets were redacted. The first release also redacted ordinary
# data.
SECRETS_ONLY = "otelreplay.secrets_only"


class Redactor:
    """Applies the built-in rules and the user's regular expressions.

    `known` adds values to those of the process's own variables, which are redacted wherever they appear.
    """

    def __init__(self, patterns: Sequence[str] = (), known: Sequence[str] = ()) -> None:
        self.patterns = list(patterns)
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._literals = own_secrets(known)
        self._own = Literals(self._literals)

    @cached_property
    def _has_cue(self) -> WordFinder:
        return cue_finder()

    def may_change(self, serialised: bytes) -> bool:
        """Returns False only if the MessagePack or UTF-8 bytes certainly hold no secret."""
        if self._patterns or (self._literals and self._own.found_in(serialised)):
            return True
        serialised += b"\0"  # A name may be the last item.
        return bool(self._has_cue(serialised)) and scanner.has_trigger(serialised)

    def text(self, text: str) -> str:
        """Redacts a text. JSON text stays valid JSON."""
        text = self._built_in(text)
        return self._by_patterns(text) if self._patterns else text

    def known_in(self, text: str) -> list[int]:
        """Returns where each of the process's own secrets and of the user's patterns first occurs."""
        starts = [text.find(literal) for literal in self._literals]
        starts += [found.start() for pattern in self._patterns if (found := pattern.search(text))]
        return [start for start in starts if start >= 0]

    def _built_in(self, text: str) -> str:
        if len(text) < scanner.SHORTEST:
            return text
        if self._literals:
            for literal in longest_first(self._own.found_in(text.encode("utf-8", "replace"))):
                text = text.replace(literal, REDACTED)
        return scanner.without_secrets(text)

    def _is_secret(self, value: str, place: Place) -> bool:
        return is_secret(place.name, value, place.link, place.in_headers)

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
        return self._value(value, None, "", True)

    def content(self, value: Any) -> Any:
        """Redacts a JSON value, and leaves its numbers as they are."""
        return self._value(value, None, "", False)

    def _value(self, value: Any, place: Place | None, key: str, converts: bool) -> Any:
        """`place` is set if the value stands beside a secret's name. `key` is the key that holds it."""
        if isinstance(value, str):
            text = valid_text(str.__str__(value))
            return REDACTED if place and self._is_secret(text, place) else self.text(text)
        if isinstance(value, dict):
            return {
                self.text(valid_text(inner)): self._value(item, own, inner, converts)
                for inner, item, own in structures.fields(value, place, key)
            }
        if isinstance(value, list | tuple):
            if structures.is_command(value):
                value = json.loads(self._built_in(json.dumps(value)))
            return [
                self._value(item, own, key, converts) for item, own in structures.items(value, place, key)
            ]
        if isinstance(value, bytes):
            text = value.decode("latin-1")
            cleaned = self._value(text, place, key, converts)
            return value if cleaned == text else cleaned.encode("latin-1", "replace")
        if isinstance(value, bool) or value is None:
            return value
        if isinstance(value, int) and place and value >= 0 and self._is_secret(str(value), place):
            return REDACTED
        if not converts:
            return value
        if isinstance(value, int):
            return int(value) if -(2**63) <= value < 2**64 else str(value)
        return float(value) if isinstance(value, float) else self._value(str(value), place, key, converts)

    def span(self, span: Span, marks: bool = True) -> tuple[Span, bytes]:
        """Returns the span made safe to store, and its MessagePack form.

        Turn `marks` off for a stored span, since the first release may have redacted its trial.
        """
        packed = b""
        try:
            packed = _pack(span)
            # This is all that most spans cost, so it calls as little as it can.
            is_plain = not (self._patterns or self._literals or self._has_cue(packed))
            if is_plain or not self.may_change(packed):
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
        if marks and _PLACEHOLDER in cleaned and _PLACEHOLDER not in packed:
            span.attributes[SECRETS_ONLY] = True
            cleaned = _pack(span)
        return span, cleaned

    def _part(self, part: Any) -> Any:
        return msgspec.structs.replace(part, attributes=self._attributes(part.attributes))

    def _attributes(self, attributes: dict[str, Any]) -> dict[str, Any]:
        # The trial id groups spans into trials. If a user's pattern redacted it, separate trials would
        # merge.
        own = {key: value for key in ("otelreplay.trial",) if isinstance(value := attributes.get(key), str)}
        # The pytest plugin has redacted a test's name already, and finds the test's cassette by it.
        if isinstance(case := attributes.get("otelreplay.case"), str) and _TEST_ID.match(case):
            own["otelreplay.case"] = case
        return {**self.value(attributes), **{key: valid_text(value) for key, value in own.items()}}


_pack = msgspec.msgpack.Encoder().encode
_PLACEHOLDER = REDACTED.encode()
_TEST_ID = re.compile(r"[^:\n]{1,300}\.py::")
