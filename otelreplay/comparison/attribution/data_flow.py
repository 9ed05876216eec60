"""Traces a changed value back to the steps whose changed output it came from.

Three kinds of evidence, the surest first: a message that is an earlier step's whole answer; the same
old and new value; and the changed words of a text, however it was quoted, cut or re-cased.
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

Reach = Callable[[Pair], bool]  # whether a step's output can have reached the one being explained
_NEAREST = 24  # of the steps that share a word or a value, how many are tried
_EDIT_WORDS = 3  # fewer words than this are a value; more, put in or taken out, are an edit


@dataclass(slots=True)
class Traced:
    sources: list[Pair] = field(default_factory=list)
    is_whole: bool = False  # nothing in the change is left unexplained
    is_quote: bool = False  # an earlier step's answer, as a message
    is_edit: bool = False  # what is left over is words put into, or taken out of, a template
    has_words_left: bool = True  # what is left over is more than numbers
    left: Hashable = None  # the leftover words, to recognise the same edit again


class Flow:
    """An index of changed values. `order` ranks the pairs in time."""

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
                    if is_telling(word):  # a cut may fall inside it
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
        """The step where just this old and new value first stood, however many repeated it."""
        found = [] if delta.is_one_sided else self._sources(target, _value_marks(delta)[0], reach)
        return self._best(target, found) if found else None

    def _quoted(self, target: Pair, messages: tuple[Any, Any], reach: Reach) -> list[Pair]:
        sources = []
        for side, message in enumerate(messages):
            if message is ABSENT:
                continue
            found = self._sources(target, ("said", side, self._said(message)), reach)
            if message.get("tool"):  # a framework may put the tool's error in its own words
                named = self._sources(target, ("tool", side, message["tool"]), reach)
                failed = [p for p in named if (view := p.sides[side]) and "error" in view.facets]
                found = [p for p in found if p in named] or failed or found
            if not found:
                return []
            sources.append(found)
        both = [pair for pair in sources[0] if pair in sources[-1]]
        return both[-1:] or list(dict.fromkeys(found[-1] for found in sources))

    def _said(self, message: dict[str, Any]) -> bytes:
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
        """In time order. The order of the two sides may differ a little, so some later ones are tried too."""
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
        """Of steps that changed alike: the one that asked, else the latest that is no mere echo."""
        for source in sources:
            if source.view is target.view.requester:
                return source
        return next(
            (s for s in reversed(sources) if not s.changed("input") and s.only_side is None), sources[0]
        )


def _short_changes(change: Rewording) -> Iterator[list[tuple[int, int]]]:
    """Short values are evidence only as a whole: the old one for the new one, perhaps beside an edit."""
    for old, new in change.hunks:
        size = min(len(old), len(new))
        options = [(old, new)] if len(old) + len(new) <= 8 and (size or len(change.hunks) == 1) else []
        if 0 < size <= 2 and abs(len(old) - len(new)) >= _EDIT_WORDS:
            options += [(old[:size], new[:size]), (old[-size:], new[-size:])]
        for option in options:
            if places := [(side, at) for side in (0, 1) for at in option[side]]:
                yield places


def _with_leftovers(change: Rewording, left: set[tuple[int, int]], sources: list[Pair]) -> Traced:
    """Judge the changed words that no source explains."""
    # A cut or a reflow moves words that the source has, but did not change.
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
            # Words that stand in for a traced value are a fallback for it, not an edit beside it.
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
    """A change of value; or each value that came or went."""
    if not delta.is_one_sided:
        values = digest([delta.old, delta.new])
        # True for false says little without its key.
        is_plain = all(isinstance(v, bool) or v is None for v in (delta.old, delta.new))
        return [(delta.key, values)] if is_plain else [values]
    side = int(delta.old is ABSENT)
    found = leaves(delta.new if side else delta.old, delta.key)
    return [
        ("one", side, key if len(str(leaf)) < 4 or isinstance(leaf, bool) else "", digest(leaf))
        for key, leaf in found
    ] or [("one", side, delta.key, b"")]
