"""Traces a changed value back to the earlier steps whose changed output it came from.

Traces do not record data flow, so it is inferred from content. Three kinds of evidence are tried, strongest
first:

1. A message is the whole answer of an earlier step.
2. An earlier step changed from the same old value to the same new value.
3. The changed words occur in an earlier step's change, even if they were cut or their case differs.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from otelreplay.comparison.alignment.pairs import Pair
from otelreplay.comparison.diff.deltas import ABSENT, Delta, leaves
from otelreplay.comparison.diff.words import Rewording, as_text, is_telling, reword, words_in
from otelreplay.content.values import digest

# Tells whether a step's output can have reached the step that is being explained.
Reach = Callable[[Pair], bool]
_NEAREST = 24  # Only this many of the nearest steps that share a word or a value are tried.
_EDIT_WORDS = 3  # Adding or removing this many words is an edit; fewer words are a value.


@dataclass(slots=True)
class Traced:
    """The sources of one change, and a description of the part that they do not explain."""

    sources: list[Pair] = field(default_factory=list)
    is_whole: bool = False  # The sources explain all of the change.
    is_quote: bool = False  # The change is a message that quotes an earlier step's answer.
    is_edit: bool = False  # The unexplained part adds words to a template or removes some.
    has_words_left: bool = True  # The unexplained part is more than numbers.
    left: Hashable = None  # the unexplained words, by which a repeat of the edit is recognised


class Flow:
    """An index from changed values and words (marks) to the steps that have them.

    `order` ranks the steps in time.
    """

    def __init__(self, order: dict[Pair, int]) -> None:
        self._order = order
        self._index: dict[Hashable, list[Pair]] = defaultdict(list)
        self._marks: dict[Pair, set[Hashable]] = defaultdict(set)
        self._quotes: dict[int, bytes] = {}
        self._unsorted: set[Hashable] = set()

    def add(self, pair: Pair, deltas: Iterable[Delta]) -> None:
        marks: set[Hashable] = set()
        for delta in deltas:
            marks.update(_value_marks(delta))
            change = reword(delta.old, delta.new)
            for side in (0, 1):
                for at in change.changed(side):
                    word = change.words[side][at]
                    marks.update((side, phrase) for phrase in change.phrases(side, at))
                    marks.add((side, word))
                    if is_telling(word):  # Its prefixes count too, since a later step may truncate it.
                        marks.update((side, word[:end]) for end in range(2, min(len(word), 12)))
        if marks and not pair.view.step.is_container:
            for side, view in enumerate(pair.sides):
                if view:
                    marks.update(
                        {("tool", side, view.step.name), ("said", side, digest(view.facets.get("output")))}
                    )
        for mark in marks - self._marks[pair]:
            self._index[mark].append(pair)
        self._marks[pair] |= marks
        self._unsorted |= marks

    def trace(self, target: Pair, delta: Delta, reach: Reach) -> Traced:
        if delta.message and (quoted := self._quoted(target, delta.message, reach)):
            return Traced(quoted, is_whole=True, is_quote=True)
        marks = _value_marks(delta)
        if all(found := [self._sources(target, mark, reach) for mark in marks[:50]]):
            return Traced(
                list(dict.fromkeys(self._best(target, sources) for sources in found)), is_whole=True
            )
        return self._by_words(target, reword(delta.old, delta.new), reach)

    def origin(self, target: Pair, delta: Delta, reach: Reach) -> Pair | None:
        """Returns the step where exactly this change first appeared, skipping the steps that repeated it."""
        found = [] if delta.is_one_sided else self._sources(target, _value_marks(delta)[0], reach)
        return self._best(target, found) if found else None

    def _quoted(self, target: Pair, messages: tuple[Any, Any], reach: Reach) -> list[Pair]:
        sources = []
        for side, message in enumerate(messages):
            if message is ABSENT:
                continue
            found = self._sources(target, ("said", side, self._message_hash(message)), reach)
            if message.get("tool"):  # A framework may reword the tool's error.
                named = self._sources(target, ("tool", side, message["tool"]), reach)
                failed = [p for p in named if (view := p.sides[side]) and "error" in view.facets]
                found = [p for p in found if p in named] or failed or found
            if not found:
                return []
            sources.append(found)
        both = [pair for pair in sources[0] if pair in sources[-1]]
        return both[-1:] or list(dict.fromkeys(found[-1] for found in sources))

    def _message_hash(self, message: dict[str, Any]) -> bytes:
        if id(message) not in self._quotes:
            is_answer = message["role"] == "assistant"
            said = (
                {key: value for key, value in message.items() if key != "role"}
                if is_answer
                else message.get("content")
            )
            self._quotes[id(message)] = digest(said)
        return self._quotes[id(message)]

    def _by_words(self, target: Pair, change: Rewording, reach: Reach) -> Traced:
        """Greedily picks the steps that explain the most changed words."""
        left = {(side, at) for side in (0, 1) for at in change.changed(side)}
        sure: dict[Pair, set[tuple[int, int]]] = defaultdict(set)
        seen: dict[Hashable, list[Pair]] = {}
        for side, at in left:
            for phrase in change.phrases(side, at):
                if (mark := (side, phrase)) not in seen:
                    seen[mark] = self._sources(target, mark, reach)
                for source in seen[mark]:
                    sure[source].add((side, at))
        for places in _short_changes(change) if target.only_side is None else ():
            marks: list[Hashable] = [(side, change.words[side][at]) for side, at in places]
            for source in self._sources(target, min(marks, key=lambda m: len(self._index.get(m, ()))), reach):
                if self._marks[source].issuperset(marks):
                    sure[source].update(places)
        sources = []
        while gains := {source: len(places & left) for source, places in sure.items() if places & left}:
            most = max(gains.values())
            best = self._best(
                target, sorted((s for s in gains if gains[s] == most), key=self._order.__getitem__)
            )
            sources.append(best)
            left -= sure.pop(best)
        return _with_leftovers(change, left, sources)

    def _sources(self, target: Pair, mark: Hashable, reach: Reach) -> list[Pair]:
        """Returns the steps that have a mark and can reach the target, in time order.

        A few later steps are tried too, because the order of the two sides may differ a little.
        """
        found = self._index.get(mark)
        if not found:
            return []
        if len(found) > 1 and mark in self._unsorted:
            found.sort(key=self._order.__getitem__)
            self._unsorted.remove(mark)
        if len(found) > _NEAREST:
            at = bisect_right(found, self._order[target], key=self._order.__getitem__)
            found = found[max(0, at - _NEAREST) : at + 4]
        return [pair for pair in found if pair is not target and reach(pair)]

    @staticmethod
    def _best(target: Pair, sources: list[Pair]) -> Pair:
        """Prefers the step that requested the target, then the latest one whose input is unchanged."""
        for source in sources:
            if source.view is target.view.requester:
                return source
        return next(
            (s for s in reversed(sources) if not s.changed("input") and s.only_side is None), sources[0]
        )


def _short_changes(change: Rewording) -> Iterator[list[tuple[int, int]]]:
    """Yields the words of each short change. They prove nothing singly, so a source must have them all."""
    for old, new in change.hunks:
        size = min(len(old), len(new))
        options = [(old, new)] if len(old) + len(new) <= 8 and (size or len(change.hunks) == 1) else []
        if 0 < size <= 2 and abs(len(old) - len(new)) >= _EDIT_WORDS:
            options += [(old[:size], new[:size]), (old[-size:], new[-size:])]
        for option in options:
            if places := [(side, at) for side in (0, 1) for at in option[side]]:
                yield places


def _with_leftovers(change: Rewording, left: set[tuple[int, int]], sources: list[Pair]) -> Traced:
    """Classifies the changed words that no source explains."""
    # Truncating or rewrapping a text also moves words that are unchanged in the source.
    answers = (
        [[v.facets.get("output"), v.facets.get("error")] for s in sources for v in s.sides if v]
        if left
        else []
    )
    known = {word[:end] for word in set(words_in(as_text(answers))) for end in (*range(1, 20), None)}
    rest, edits = [], 0
    for hunk in change.hunks:
        words = tuple(
            tuple(
                word
                for at in hunk[side]
                if (side, at) in left and (word := change.words[side][at]) not in known
            )
            for side in (0, 1)
        )
        if any(words):
            rest.append(words)
            sizes = [sum(word.isalpha() for word in side) for side in words]
            # Words that replace a traced value are a fallback for that value, and not a separate edit.
            is_traced = [any((side, at) not in left for at in hunk[side]) for side in (0, 1)]
            is_beside = all(is_traced) or (not any(is_traced) and (bool(sources) or not all(hunk)))
            edits += max(sizes) >= _EDIT_WORDS and is_beside
    return Traced(
        sources,
        is_whole=bool(sources) and not rest,
        is_edit=bool(edits) and len(rest) <= 2 and all(change.words),
        has_words_left=not rest or any(word.isalpha() for words in rest for side in words for word in side),
        left=tuple(rest),
    )


def _value_marks(delta: Delta) -> list[Hashable]:
    """Returns one mark for a value that changed, or one for each scalar that was added or removed."""
    if not delta.is_one_sided:
        values = digest([delta.old, delta.new])
        # A change between true, false and null is too common to identify without its key.
        is_plain = all(isinstance(v, bool) or v is None for v in (delta.old, delta.new))
        return [(delta.key, values)] if is_plain else [values]
    side = int(delta.old is ABSENT)
    found = leaves(delta.new if side else delta.old, delta.key)
    return [
        ("one", side, key if len(str(leaf)) < 4 or isinstance(leaf, bool) else "", digest(leaf))
        for key, leaf in found
    ] or [("one", side, delta.key, b"")]
