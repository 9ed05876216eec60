"""Finds the earlier tool calls that may have changed what a tool answers to the same request.

Traces do not record state. So this needs a call that differs between the sides, whose name says that it
writes, and a sign that it touched what the later tool reads. Without those, the tool is a root cause.
"""

import re
from typing import Any

from otelreplay.comparison.alignment.pairs import Alignment, Pair
from otelreplay.comparison.attribution.upstream import Upstream, by_end
from otelreplay.comparison.attribution.variations import is_reordered
from otelreplay.comparison.diff.deltas import Delta, leaves
from otelreplay.comparison.diff.words import as_text, reword, words_in
from otelreplay.content.canonical import CanonicalStep
from otelreplay.content.values import to_text

_WRITING = """
add append apply approve archive assign book buy cancel charge clear close commit copy create delete deposit
disable edit enable exchange insert install invite issue mark merge modify move patch pay place post publish
put refund register reject remove rename replace reschedule reserve reset save schedule sell send set share
store submit transfer update upload upsert withdraw write
"""
_READING = "check count describe fetch find get list load lookup query read retrieve search show view"
_WRITES, _READS = frozenset(_WRITING.split()), frozenset(_READING.split())
# An error of this kind says nothing about the data that a tool holds.
_OUTAGE = re.compile(r"time[d ]*out|connect|unavailable|rate.?limit|\b(429|50[0234])\b", re.IGNORECASE)
_NAME_WORDS = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")


class ToolState:
    def __init__(self, alignment: Alignment, upstream: Upstream) -> None:
        self._of, self._upstream = alignment.of, upstream
        writes = [pair for pair in alignment.pairs if _is_changed_write(pair)]
        self._writes = [by_end([v for pair in writes if (v := pair.sides[side])]) for side in (0, 1)]

    def changed_by(self, pair: Pair) -> list[Pair]:
        """Returns the changed writes that explain why a tool answered the same request differently."""
        if pair.view.step.kind != "tool":
            return []
        earlier = dict.fromkeys(
            self._of[view]
            for side in (0, 1)
            for view in self._upstream.on_path(pair, side, self._writes[side])
        )
        if not earlier or is_reordered(pair):
            return []
        return [write for write in earlier if _explains(write, pair)]


def _is_changed_write(pair: Pair) -> bool:
    if pair.view.step.kind != "tool" or not pair.diverges:
        return False
    if pair.only_side is None and not pair.changed("input", "error"):
        return False
    verb = next((word for word in _name_words(pair) if word in _WRITES or word in _READS), None)
    return verb in _WRITES and any(view and "error" not in view.facets for view in pair.sides)


def _explains(write: Pair, reader: Pair) -> bool:
    written = _changed_words(write)
    deltas = reader.changed("output", "error")
    changed = [word for delta in deltas for word in _words_of(delta)]
    if written.intersection(changed) and _is_mostly_written(changed, write, reader):
        return True
    if not any(view and view.requester for view in write.sides):
        return False  # With no value to trace, only a model's other decision is taken as enough.
    has_same_target = bool(_arguments(write) & _arguments(reader))
    if errors := reader.changed("error"):
        return has_same_target and not any(_OUTAGE.search(as_text([it.old, it.new])) for it in errors)
    is_related = has_same_target or bool(_subjects(write) & _subjects(reader))
    if changed and all(word[0].isdigit() for word in changed):  # a balance, a count or the next id
        return is_related or any(word[0].isdigit() for word in written)
    return is_related and _keeps_form(deltas)


def _is_mostly_written(changed: list[str], write: Pair, reader: Pair) -> bool:
    """Whether the changed words of a result are mostly the write's, apart from numbers and field names."""
    old, new = (_words_in_facet(view, "output") for view in reader.sides)
    names = {word for key, _ in _arguments(write) for word in words_in(key)}
    telling = [word for word in changed if word.isalpha() and word not in names and word not in old & new]
    written = _changed_words(write)
    return 2 * sum(word in written for word in telling) >= len(telling)


def _keeps_form(deltas: list[Delta]) -> bool:
    """Whether only fields, items or short labels changed, as opposed to a whole text."""
    return all(len(delta.path) > 1 or len(_words_of(delta)) <= 4 for delta in deltas)


def _words_of(delta: Delta) -> list[str]:
    change = reword(delta.old, delta.new)
    return [change.words[side][at] for side in (0, 1) for at in change.changed(side)]


def _changed_words(write: Pair) -> set[str]:
    """Returns the words of a write's arguments that only one side wrote."""
    old, new = (_words_in_facet(view, "input") for view in write.sides)
    return old ^ new


def _words_in_facet(view: CanonicalStep | None, facet: str) -> set[str]:
    """A call that failed wrote and read nothing."""
    return set(words_in(as_text(view.facets.get(facet)))) if view and "error" not in view.facets else set()


def _arguments(pair: Pair) -> set[tuple[str, str]]:
    values: list[Any] = [view.facets.get("input") for view in pair.sides if view]
    return {
        (key, to_text(value))
        for key, value in leaves(values, "")
        if value not in (None, "") and not isinstance(value, bool)
    }


def _name_words(pair: Pair) -> list[str]:
    return [word.lower() for word in _NAME_WORDS.findall(pair.view.step.name)]


def _subjects(pair: Pair) -> set[str]:
    """Returns what a tool's name says that it acts on, such as "cart" for `add_to_cart`."""
    words = (word for word in _name_words(pair) if word not in _WRITES and word not in _READS)
    return {word.removesuffix("s") for word in words if len(word) > 3}
