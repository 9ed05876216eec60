"""Masks the values of one trial that change on every run, without hiding a real change.

Each id is replaced by a label derived from the place where it first appeared, so a step that passes on the
wrong id still differs. Numbering ids in order of appearance was rejected, because one added or concurrent
step would renumber all later ids.
"""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from otelreplay.content.decimals import is_long_decimal
from otelreplay.content.masking.clock import NOW, Clock, are_same_moment
from otelreplay.content.masking.ids import is_checksum
from otelreplay.content.masking.temporary import lasting_name
from otelreplay.content.masking.volatile import VOLATILE, Found, find_volatile, may_be_volatile
from otelreplay.content.paths import Path, PathRule, any_match
from otelreplay.content.randomness import is_pronounceable
from otelreplay.content.redaction.redactor import REDACTED
from otelreplay.content.values import digest, parse, with_sorted_keys
from otelreplay.settings import Settings

MASKED = "<masked>"
_encode = msgspec.json.Encoder().encode
ID_NAME = re.compile(r"(?i:(^|[_-])(id|uuid|guid|nonce|etag))$|[a-z]I[dD]$")
_QUANTITY = re.compile(r"[\d.,]+ [^\W\d]{1,7}|\d+[.,][\d.,]+[^\W\d]{0,7}|\d+(?i:[mnuµ]?s|sec|min|[kmg]i?b)")
_WHOLE = "(?<![A-Za-z0-9]){}(?![A-Za-z0-9])"
_CONTEXT = 40  # A value's name is looked for in this many characters before it.
_REMEMBERED_SIZE, _ENTRY_SIZE = 2 << 20, 100  # in characters

Slot = tuple[str, str]  # a literal and its placeholder


class Masked(str):
    """Masked text that remembers the original.

    `slots` has a (literal, placeholder) pair for each value that may be volatile, whether or not it was
    masked. `frame` is the text around those values.
    """

    raw: Any
    frame: tuple[str, ...]
    slots: tuple[Slot, ...]


class UserLabel(str):
    """The label of an id that one of the user's own masks found."""


def are_alike(old: Slot, new: Slot) -> bool:
    """Whether the literals or the placeholders match.

    Equal literals count because a date may be today on one side only.
    """
    if old[0] == new[0] or old[1] == new[1]:
        return True
    # One of two generated values may by chance look too ordinary to get a label.
    if MASKED in (old[1], new[1]):
        return UserLabel in (type(old[1]), type(new[1]))
    return are_same_moment(old[1], new[1])


def _masked(text: str, raw: Any, frame: list[str], slots: list[Slot]) -> Masked:
    result = Masked(text)
    result.raw, result.frame, result.slots = raw, tuple(frame), tuple(slots)
    return result


def unmasked(value: Any) -> Any:
    """Restores the original literals in a canonical value, for reports."""
    if isinstance(value, Masked):
        return value.raw
    if isinstance(value, dict):
        return {unmasked(key): unmasked(item) for key, item in value.items()}
    return [unmasked(item) for item in value] if isinstance(value, list) else value


class Masks:
    """The user's masks, compiled once."""

    def __init__(self, settings: Settings) -> None:
        self.paths = [PathRule(rule) for rule in settings.mask_paths]
        self.patterns = [re.compile(pattern) for pattern in settings.mask_patterns]
        self.key = digest([settings.mask_paths, settings.mask_patterns]).hex()[:16]


@dataclass(slots=True)
class Place:
    """The step whose content is being masked.

    `origin` goes into the label of each id that first appears here.
    """

    step: str
    origin: bytes
    is_output: bool


class _OrdinaryTexts:
    """Recent texts in which the built-in masks found nothing.

    Trials repeat each other's prompts and tools, and the two sides of a pair share most of their texts.
    """

    def __init__(self) -> None:
        self.texts: dict[str, str] = {}
        self._size = 0

    def add(self, text: str) -> bool:
        """Refuses a text that each trial must count, or that is the current time in some trials."""
        if REDACTED in text or is_long_decimal(text):
            return False
        self._size += len(text) + _ENTRY_SIZE
        if self._size > _REMEMBERED_SIZE:
            self.texts, self._size = {}, len(text)
        self.texts[text] = text
        return True


_ordinary = _OrdinaryTexts()


class Masker:
    """Masks one trial's content, which must be given to it in time order.

    `labels` presets the placeholders of some ids. The ids in `given` are data, unless a user's mask matches
    them.
    """

    def __init__(
        self, masks: Masks, clock: Clock, labels: Mapping[str, str], given: Iterable[str] = ()
    ) -> None:
        self._masks, self._clock = masks, clock
        self._has_no_masks = not masks.paths and not masks.patterns
        self.labels = dict(labels)
        self._given = {literal for literal in given if literal not in self.labels}
        self.labels |= {literal: literal for literal in self._given}
        self.born_in_output: set[str] = set()
        self.hidden: set[str] = set()
        self.redacted = 0
        self._taken = dict(Counter(self.labels.values()))
        self._texts: dict[str, Any] = {}
        self._wholes: dict[bytes, Any] = {}
        self._followed: set[str] = set()  # values masked by path, which are then masked everywhere

    def whole(self, value: Any, place: Place, facet: str) -> Any:
        """Works like `value` for a whole input or output, with a cache, since prompts repeat them.

        Path masks turn the cache off, because they depend on the step. Callers must not modify the shared
        result.
        """
        try:
            key = _encode(value) if type(value) is dict and not self._masks.paths else None
        except TypeError:
            key = None
        if key is None:
            return self.value(value, place, (facet,))
        if (masked := self._wholes.get(key)) is None:
            redacted, masked = self.redacted, self.value(value, place, (facet,))
            if redacted == self.redacted:  # A redacted value is not cached, so that it is counted each time.
                self._wholes[key] = masked
        return masked

    def value(self, value: Any, place: Place, path: Path, holder: Any = None) -> Any:
        """Returns the canonical form: masked, with JSON text parsed and whole floats as integers."""
        if self._masks.paths and any_match(self._masks.paths, place.step, path):
            return self._by_path(value, place, path)
        kind = type(value)
        if kind is str:
            if (known := self._texts.get(value)) is not None:
                return known
            if self._has_no_masks and (known := _ordinary.texts.get(value)) is not None:
                return known
            if is_long_decimal(value) and self._clock.is_now_number(float(value)):
                return self.value(float(value), place, path)
            if len(path) < 200 and (parsed := parse(value)) is not value:
                return self.value(parsed, place, path)
            masked = self._text(value, place, path, holder)
            if masked is value and self._has_no_masks and len(path) < 200 and _ordinary.add(value):
                return value
            if type(masked) is str or not _may_depend_on_name(value):
                self._texts[value] = masked
            return masked
        if kind is dict:
            return self._items(value, place, path)
        if kind is list:
            return self._elements(value, place, path, holder)
        if kind is int or kind is float:
            if value >= 1e9 and self._clock.is_now_number(value):
                self.hidden.add(str(value))
                return _masked(NOW, value, ["", ""], [(str(value), NOW)])
            return int(value) if kind is float and value.is_integer() else value
        return value

    # These two are apart from `value`, because a comprehension there would slow down every call of it.
    def _items(self, value: dict[str, Any], place: Place, path: Path) -> dict[str, Any]:
        return {
            key if len(key) < 20 else self._text(key, place, path, value[key]): self.value(
                value[key], place, (*path, key), value
            )
            for key in sorted(value)
        }

    def _elements(self, value: list[Any], place: Place, path: Path, holder: Any) -> list[Any]:
        return [self.value(item, place, (*path, at), holder) for at, item in enumerate(value)]

    def _by_path(self, value: Any, place: Place, path: Path) -> Masked:
        literal = str(value)
        self.hidden.add(literal)
        stand_in = MASKED
        is_named_id = len(literal) >= 4 and " " not in literal and ID_NAME.search(_name_of(place, path))
        if type(value) in (str, int) and len(literal) <= 200 and (is_named_id or _is_id_like(literal)):
            self._followed.add(literal)
            stand_in = UserLabel(self._label(literal, place, path, None, ""))
        return _masked(stand_in, value, ["", ""], [(literal, stand_in)])

    def _text(self, text: str, place: Place, path: Path, holder: Any) -> str:
        self.redacted += text.count(REDACTED)
        if '{"' in text:
            text = with_sorted_keys(text)
        is_volatile = may_be_volatile(text)
        found = (is_volatile or self._masks.patterns or self._followed) and self._find(text, is_volatile)
        if not found:
            return text
        frame, slots, at = [], [], 0
        for start, end, kind in found:
            if start < at:
                continue
            literal = text[start:end]
            stand_in = self._stand_in(text, (start, end, kind), place, path, holder)
            if stand_in != literal:
                self.hidden.add(literal)
            frame.append(text[at:start] + (lasting_name(literal) if kind == "temporary" else ""))
            slots.append((literal, stand_in))
            at = end
        frame.append(text[at:])
        shown = "".join(piece + slot[1] for piece, slot in zip(frame, slots, strict=False)) + frame[-1]
        return _masked(shown, text, frame, slots)

    def _stand_in(self, text: str, found: Found, place: Place, path: Path, holder: Any) -> str:
        start, end, kind = found
        literal = text[start:end]
        if kind == "address" or (
            kind == "user" and literal not in self._followed and not _is_id_like(literal)
        ):
            return MASKED
        is_named = not start and _may_depend_on_name(text)
        before = _name_of(place, path) if is_named else text[max(0, start - _CONTEXT) : start]
        if kind not in ("id", "temporary", "user"):
            return self._clock.stand_in(kind, literal, before, text[end : end + _CONTEXT])
        if kind == "id" and is_checksum(literal, before):
            return literal
        label = self.labels.get(literal)
        if label is None or (kind == "user" and literal in self._given):
            head, tail = text[max(0, start - 200) : start], text[end : end + 200]
            label = self._label(
                literal, place, path, holder, head.rpartition("\n")[2] + tail.partition("\n")[0]
            )
        return UserLabel(label) if kind == "user" else label

    def _find(self, text: str, is_volatile: bool) -> list[Found]:
        found = [(*m.span(), "user") for p in self._masks.patterns for m in p.finditer(text) if m[0]]
        for literal in self._followed:
            if literal in text:
                found += [(*m.span(), "user") for m in re.finditer(_WHOLE.format(re.escape(literal)), text)]
        if is_volatile:
            found += find_volatile(text)
        return sorted(found, key=lambda it: (it[0], it[2] != "user", -it[1])) if len(found) > 1 else found

    def _label(self, literal: str, place: Place, path: Path, holder: Any, line: str) -> str:
        if literal not in self.labels or literal in self._given:
            self._given.discard(literal)
            # The text next to an id tells it from other ids, even in a reordered list.
            items = sorted(holder.items()) if isinstance(holder, dict) else ()
            beside = [item for _, item in items if isinstance(item, str) and len(item) < 200]
            around = VOLATILE.sub("", "\n".join([line, *beside]))
            for pattern in self._masks.patterns:
                around = pattern.sub("", around)
            keys = [part for part in path if isinstance(part, str) and len(part) < 20]
            base = digest([place.origin, keys, around]).hex()[:10]
            taken = self._taken
            while (label := f"<id{base}x{taken.get(base, 0)}>") in taken:
                taken[base] = taken.get(base, 0) + 1
            taken[base], taken[label] = taken.get(base, 0) + 1, 1
            self.labels[literal] = label
            if place.is_output:
                self.born_in_output.add(literal)
        return self.labels[literal]


def _is_id_like(text: str) -> bool:
    """Whether a user-masked value is distinctive enough to mask elsewhere too.

    `ORD-4471` is, but `12ms` and `approved` are not.
    """
    if not 6 <= len(text) <= 200:
        return False
    if any(c.isdigit() for c in text):
        return not _QUANTITY.fullmatch(text)
    return " " not in text and not all(map(is_pronounceable, re.findall("[A-Za-z]+", text)))


def _may_depend_on_name(text: str) -> bool:
    """A field's name can show that a time is a duration, or that 32 hex digits are a checksum."""
    return len(text) == 32 or (len(text) < 24 and ":" in text)


def _name_of(place: Place, path: Path) -> str:
    """Returns the nearest key above a value, or else the name of its step."""
    return next((part for part in reversed(path[1:]) if isinstance(part, str)), place.step)
