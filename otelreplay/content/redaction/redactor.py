"""Removes secrets from text, values and spans before they are written anywhere."""

import json
import re
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any, TypeVar

import msgspec

from otelreplay.content.redaction import budget
from otelreplay.content.redaction.budget import LARGE
from otelreplay.content.redaction.environment import own_secrets
from otelreplay.content.redaction.literals import Literals, longest_first
from otelreplay.content.redaction.memory import MOST_VALUES, RECENT_BYTES, Memory
from otelreplay.content.redaction.names import REDACTED
from otelreplay.content.redaction.rules import scanner, structures
from otelreplay.content.redaction.rules.cues import LONGEST, has_cue
from otelreplay.content.redaction.rules.ordinary_data import is_secret
from otelreplay.content.redaction.rules.structures import Place
from otelreplay.content.redaction.rules.tables import is_secret_cell
from otelreplay.content.redaction.rules.wide_text import placeholder_for
from otelreplay.content.redaction.user_patterns import by_patterns
from otelreplay.content.values import valid_text
from otelreplay.model.span import Span

__all__ = ["REDACTED", "SECRETS_ONLY", "Redactor"]

# This attribute marks a span in which only secrets were redacted. The first release also redacted ordinary
# data.
SECRETS_ONLY = "otelreplay.secrets_only"


_MOST_PASSES = 6
_OUTPUT = re.compile(r"(?i)output|result|completion|response|choice|answer|exception|error")
_T = TypeVar("_T")


class Redactor:
    """Applies the built-in rules and the user's regular expressions.

    `known` adds values to those of the process's own variables, which are redacted wherever they appear.
    Spans and calls also lose the secrets that earlier ones named, which `memory` holds. If `is_hurried`,
    `span` raises `OverBudget` rather than stall its caller.
    """

    def __init__(
        self,
        patterns: Sequence[str] = (),
        known: Sequence[str] = (),
        memory: Memory | None = None,
        is_hurried: bool = False,
    ) -> None:
        self.patterns = list(patterns)
        self._patterns = [re.compile(pattern) for pattern in patterns]
        self._literals = own_secrets(known)
        self._own = Literals(self._literals)
        self._memory, self._is_hurried = memory or Memory(), is_hurried
        # These are set on the copy that redacts one span or call: its trial, and the secrets in it so far.
        self._trial: str | None = None
        self._found: list[str] = []
        if is_hurried:  # so that the first span does not wait for the patterns to be compiled
            self.text("token=a")

    def may_change(self, serialised: bytes) -> bool:
        """Returns False only if the MessagePack or UTF-8 bytes certainly hold no secret."""
        # This is all that most spans cost, so it calls as little as it can.
        if len(serialised) <= LARGE:
            ended = serialised if serialised[-1:] == b"\0" else serialised + b"\0"  # as a span is
            is_suspect = has_cue(ended) and scanner.has_trigger(ended)
        elif has_cue(serialised) or has_cue(serialised[-LONGEST:] + b"\0"):
            # The rules' pattern can be slow on much text, and only the search of a text can be interrupted.
            is_suspect = self._is_hurried or scanner.has_trigger(serialised + b"\0")
        else:
            is_suspect = False
        if is_suspect or self._patterns or (self._literals and self._own.found_in(serialised)):
            return True
        memory = self._memory
        if memory.literals.starts and memory.literals.found_in(serialised):
            return True
        if self._trial is None:
            memory.recent.append(serialised[:RECENT_BYTES])
        return False

    def remembering(
        self, clean: Callable[[_T, "Redactor"], _T], value: _T, trial: str, is_output: bool
    ) -> _T:
        """Returns `clean(value, redactor)`, without the trial's secrets even where they have no name.

        `is_output` is true for what the agent read, and false for what it wrote.
        """
        redactor = self._in_trial(trial)
        with budget.Unlimited():  # A finaliser may get here in the midst of a span's redaction.
            value = clean(value, redactor)
            if redactor._found and self._memory.learn(redactor._found, trial, is_output):
                value = clean(value, redactor)
        return value

    def note_stored(self, value: Any, trial: str) -> None:
        """A secret that stands in a stored value without its name is not remembered later."""
        with suppress(*_UNPACKABLE):
            self._memory.recent.append(_pack((trial, value))[:RECENT_BYTES])

    def _in_trial(self, trial: str) -> "Redactor":
        redactor = object.__new__(type(self))
        vars(redactor).update(vars(self), _trial=trial, _found=[])
        return redactor

    def text(self, text: str) -> str:
        """Redacts a text. JSON text stays valid JSON."""
        text = self._built_in(text)
        return by_patterns(text, self._patterns) if self._patterns else text

    def known_in(self, text: str) -> list[int]:
        """Returns where each of the process's own secrets and of the user's patterns first occurs."""
        starts = [text.find(literal) for literal in self._literals]
        starts += [found.start() for pattern in self._patterns if (found := pattern.search(text))]
        return [start for start in starts if start >= 0]

    def _built_in(self, text: str) -> str:
        """A placeholder can change how the text beside it reads, so the rules run until nothing changes.

        Otherwise a replay, which redacts the recorded text again, would not match the recording.
        """
        if len(text) < scanner.SHORTEST:
            return text
        for _ in range(_MOST_PASSES):
            if (cleaned := self._one_pass(text)) == text:
                break
            text = cleaned
        return text

    def _one_pass(self, text: str) -> str:
        if self._literals:
            text = _without(longest_first(self._own.found_in(text.encode("utf-8", "replace"))), text)
        if found := list(scanner.find_secrets(text)):
            if self._trial is not None:
                self._found += [text[it.start : it.end] for it in found[:MOST_VALUES]]
            text = scanner.replaced(text, found)
        if self._trial is not None and self._memory.literals.starts:
            text = _without(self._memory.found_in(text, self._trial), text)
        return text

    def _is_secret(self, value: str, place: Place) -> bool:
        budget.spend(0.5)
        if place.is_cell:
            is_hidden = not place.cells and is_secret_cell(place.name, value, place.link)
        else:
            is_hidden = is_secret(place.name, value, place.link, place.in_headers)
        if is_hidden and self._trial is not None:
            self._found.append(value)
        return is_hidden

    def value(self, value: Any) -> Any:
        """Makes an attribute value safe to store: no secrets, valid Unicode and 64-bit integers."""
        return self._value(value, None, "", True)

    def content(self, value: Any) -> Any:
        """Redacts a JSON value, and leaves its numbers as they are."""
        return self._value(value, None, "", False)

    def _value(self, value: Any, place: Place | None, key: str, converts: bool) -> Any:
        """`place` is set if the value stands beside a secret's name. `key` is the key that holds it."""
        budget.spend(0.04)
        if isinstance(value, str):
            text = valid_text(str.__str__(value))
            if place and self._is_secret(text, place):
                return REDACTED
            cleaned = self.text(text)  # A second pass would judge this, so the first does too.
            return REDACTED if place and cleaned != text and self._is_secret(cleaned, place) else cleaned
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
        if (
            isinstance(value, int)
            and place
            and not place.is_cell
            and value >= 0
            and self._is_secret(str(value), place)
        ):
            return REDACTED
        if not converts:
            return value
        if isinstance(value, int):
            return int(value) if -(2**63) <= value < 2**64 else str(value)
        return float(value) if isinstance(value, float) else self._value(str(value), place, key, converts)

    def span(self, span: Span, marks: bool = True) -> tuple[Span, bytes]:
        """Returns the span made safe to store, and its MessagePack form.

        Turn `marks` off for a stored span, since the first release may have redacted its trial. No secret is
        then remembered, as none is for the trial's stored calls.
        """
        packed = b""
        try:
            packed = _pack(span)
            if not self.may_change(packed):
                return span, packed
        except _UNPACKABLE:
            pass  # The span has a value that must be converted below before it can be packed.
        with budget.Budget(len(packed)) if self._is_hurried else budget.Unlimited():
            span = self._with_memory(span) if marks else self._span(span, [])
        cleaned = _pack(span)
        if marks and cleaned != packed and _has_placeholder(cleaned) and not _has_placeholder(packed):
            span.attributes[SECRETS_ONLY] = True
            cleaned = _pack(span)
        self._memory.recent.append(cleaned[:RECENT_BYTES])
        return span, cleaned

    def _with_memory(self, span: Span) -> Span:
        memory, label = self._memory, span.attributes.get(_TRIAL)
        if memory.is_one_process:
            trial = str(label or "") if _CASE in span.attributes else ""
        else:
            trial = str(label or span.trace_id)
        redactor, read = self._in_trial(trial), list[str]()
        span = redactor._span(span, read)
        is_new = bool(redactor._found) and memory.learn(redactor._found, trial, is_output=False)
        if read:
            if is_new and memory.literals.found_in(_pack(span)):
                span = redactor._span(span, [])
            self.note_stored([it for key, it in span.attributes.items() if not _OUTPUT.search(key)], trial)
            is_new = memory.learn(read, trial, is_output=True)
        return redactor._span(span, []) if is_new and memory.literals.found_in(_pack(span)) else span

    def _span(self, span: Span, read: list[str]) -> Span:
        """The secrets in the span's output go to `read`."""
        replace = msgspec.structs.replace
        return replace(
            span,
            name=self.value(span.name),
            attributes=self._attributes(span.attributes, read),
            status_message=self.value(span.status_message),
            trace_state=self.value(span.trace_state),
            events=[replace(self._part(event), name=self.value(event.name)) for event in span.events],
            links=[
                replace(self._part(link), trace_state=self.value(link.trace_state)) for link in span.links
            ],
            resource=self._part(span.resource),
            scope=self._part(span.scope),
        )

    def _part(self, part: Any) -> Any:
        texts = {
            name: valid_text(own) for name, own in msgspec.structs.asdict(part).items() if type(own) is str
        }
        return msgspec.structs.replace(
            part, attributes=self._attributes(part.attributes, self._found), **texts
        )

    def _attributes(self, attributes: dict[str, Any], read: list[str]) -> dict[str, Any]:
        cleaned = {}
        for key, item, place in structures.fields(attributes, None, ""):
            count = len(self._found)
            if key in (_TRIAL, _CASE) and isinstance(item, str):
                cleaned[key] = self._label(key, item)
            else:
                cleaned[self.text(valid_text(key))] = self._value(item, place, key, True)
            if len(self._found) > count and read is not self._found and _OUTPUT.search(key):
                read += self._found[count:]
                del self._found[count:]
        return cleaned

    def _label(self, key: str, text: str) -> str:
        # The trial id groups spans into trials. If a user's pattern redacted it, separate trials would merge.
        # The pytest plugin has redacted a test's name already, and finds the test's cassette by it.
        if key == _TRIAL or _TEST_ID.match(text):
            return valid_text(text)
        # All the spans of a trial must name its case alike, whatever is remembered in between.
        trial, self._trial = self._trial, None
        try:
            return self.text(valid_text(text))
        finally:
            self._trial = trial


def _without(literals: list[str], text: str) -> str:
    for literal in literals:
        budget.spend(0.1 + len(text) / 100_000)
        text = text.replace(literal, placeholder_for(literal))
    return text


_UNPACKABLE = (TypeError, ValueError, OverflowError)
_TRIAL, _CASE = "otelreplay.trial", "otelreplay.case"
_pack = msgspec.msgpack.Encoder().encode
_has_placeholder = Literals([REDACTED]).found_in
_TEST_ID = re.compile(r"[^:\n]{1,300}\.py::")
