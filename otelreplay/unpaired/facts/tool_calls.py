"""Reads the facts of a trial's tool calls and retrievals: their arguments, errors and results."""

from collections import Counter, defaultdict
from typing import Any

from otelreplay.content.paths import Path, any_match
from otelreplay.content.values import parse, to_text
from otelreplay.conventions.content_flags import not_recorded
from otelreplay.model.step import Step
from otelreplay.unpaired.facts import shapes
from otelreplay.unpaired.facts.features import Feature
from otelreplay.unpaired.facts.notes import Notes

_REPEATS = (2, 3, 5)
_MANY_CALLS = 4  # With so many, a trial has most values at least once, so its usual value is noted too.


def found_nothing(step: Step) -> bool:
    """Conventions that give each document its own attributes write nothing at all for an empty list."""
    is_silent = step.kind == "retrieval" and step.output is None and step.input is not None
    return is_silent and step.gaps == {"output": not_recorded(step)}


class ToolCalls:
    def __init__(self, notes: Notes) -> None:
        self._notes = notes
        self._sizes: dict[Feature, tuple[float, int]] = {}
        self._values: dict[tuple[Feature, str], Counter[str]] = defaultdict(Counter)  # by step and path
        self._objects: Counter[tuple[Feature, str]] = Counter()  # how many objects were seen at a path
        self._fields: Counter[tuple[Feature, str, str]] = Counter()  # and how many of them had each field
        self._inner_lists: dict[tuple[Feature, str], int] = {}  # when an item's list was first empty

    def read(self, step: Step, own: Feature, moment: int) -> None:
        self._notes.count(own, "calls", moment)
        self._arguments(step, own, moment)
        self._result(step, own, moment + 1)

    def finish(self) -> None:
        """Notes what only all of the trial's calls together show."""
        has, moments = self._notes.has, self._notes.facts.moments
        for feature, (size, moment) in self._sizes.items():
            has(feature._replace(value=repr(size)), moment)
        for (own, path), values in self._values.items():
            if (calls := values.total()) >= _MANY_CALLS:
                has(own.sibling("many", path), moments[own])
                ((value, count),) = values.most_common(1)
                if 2 * count > calls:
                    has(own.sibling("usual", path, value), moments[own.sibling("value", path, value)])
        for (own, path), moment in self._inner_lists.items():
            if own.sibling("filled", path) not in moments:  # That a few items have an empty list is usual.
                has(own.sibling("empty list", path), moment)
        for (own, parent, path), count in self._fields.items():
            if count < self._objects[own, parent]:
                has(own.sibling("patchy", path), moments[own.sibling("filled", parent)])

    def _arguments(self, step: Step, own: Feature, moment: int) -> None:
        notes = self._notes
        if step.input is None or "input" in step.gaps:
            return
        notes.has(own.sibling("arguments"), moment)
        notes.count(own, "repeats", moment, to_text(step.input), _REPEATS)
        if step.kind != "tool":  # A query or a text to embed is the user's words.
            return
        for spelled, path, value in shapes.leaves(notes.masked(step.input, step, "input"), "input", ()):
            notes.has(own.sibling("argument", spelled, shapes.type_of(value)), moment)
            if (category := shapes.category_of(value, path)) is not None:
                notes.has(own.sibling("value", spelled, category), moment)
                self._values[own, spelled][category] += 1
            if (size := shapes.size_of(value, path)) is not None:
                key = own.sibling("size", spelled)
                self._sizes[key] = max(self._sizes.get(key, (size, moment)), (size, moment))

    def _result(self, step: Step, own: Feature, moment: int) -> None:
        notes, result = self._notes, shapes.unwrapped(parse(step.output))
        if (error := step.error if step.error is not None else shapes.error_in(result)) is not None:
            return notes.error(error, step, own, moment)
        if ("output" in step.gaps and not found_nothing(step)) or step.paused or step.kind == "embedding":
            return
        notes.has(own.sibling("result"), moment)
        if shapes.is_empty(result):
            notes.has(own.sibling("empty"), moment)
            notes.count(own, "empties", moment)
            if type(result) is not dict or not shapes.has_more_than_lists(result):
                return
        notes.has(own.sibling("filled"), moment)
        if isinstance(result, str) and step.kind == "tool" and not self._is_masked(step, ("output",)):
            notes.has(own.sibling("text result"), moment)
            for label in shapes.labels_in(result):
                notes.has(own.sibling("label", "", notes.plain(label, step, "output")), moment)
        for spelled, path, value in shapes.leaves(result, "output", ("output",)):
            if not self._is_masked(step, path):
                self._field(own, spelled, value, moment)

    def _is_masked(self, step: Step, path: Path) -> bool:
        masks = self._notes.masks.paths
        return bool(masks) and any(any_match(masks, step.name, path[: end + 1]) for end in range(len(path)))

    def _field(self, own: Feature, spelled: str, value: Any, moment: int) -> None:
        has = self._notes.has
        has(own.sibling("field", spelled, "empty text" if value == "" else shapes.type_of(value)), moment)
        if type(value) is dict:
            has(own.sibling("filled", spelled), moment)
            self._objects[own, spelled] += 1
        elif type(value) is list:
            self._list(own, spelled, value, moment)
        if not spelled.endswith(("[]", ".*")) and (parent := shapes.parent_of(spelled)):
            self._fields[own, parent, spelled] += 1

    def _list(self, own: Feature, spelled: str, items: list[Any], moment: int) -> None:
        has = self._notes.has
        if items or shapes.holds_complaints(spelled):
            has(own.sibling("filled", spelled), moment)
        if spelled == "output" or shapes.holds_complaints(spelled):
            return
        has(own.sibling("list", spelled), moment)
        if not items and "[]" in spelled:
            self._inner_lists.setdefault((own, spelled), moment)
        elif not items:
            has(own.sibling("empty list", spelled), moment)
