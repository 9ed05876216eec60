"""TS008: tools that a model has no way to choose between."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import combinations

from otelreplay.checks.evidence import cut
from otelreplay.lint.rules import Subject
from otelreplay.lint.words import word_set, words
from otelreplay.model.lint import Finding, Tool

_FILLER = word_set(
    "a an the of for in on by with about and or is it its this that tool use given specific "
    "info information details data"
)
_SYNONYMS = {
    word: group.split()[0]
    for group in (
        "get fetch retrieve read load lookup return",
        "search find query",
        "create add new make",
        "update edit modify change",
        "delete remove erase",
        "run execute exec",
        *("doc document documentation", "org organization organisation", "repo repository repositorie"),
        *("dir directory directorie folder", "db database", "msg message"),
    )
    for word in group.split()
}
# The share of their words that two descriptions must have in common: when the names mean the same or the
# parameters are the same, and otherwise.
_WITH_MORE, _ALONE = 0.5, 0.8
_NAMES = 0.4  # as in add_review_comment and add_comment_to_pending_review


@dataclass
class _Meaning:
    tool: Tool
    name: frozenset[str]
    said: frozenset[str]
    takes: frozenset[str]


def _meaning(subject: Subject) -> _Meaning:
    tool = subject.tool
    takes = frozenset(parameter.name for parameter in subject.schema.own)
    return _Meaning(tool, _terms(re.sub(r"[_-]?[vV]?\d+$", "", tool.name)), _terms(tool.description), takes)


def _terms(text: str) -> frozenset[str]:
    singular = (re.sub(r"(?<=\w{2}[^s])s$", "", word) for word in words(text) if word not in _FILLER)
    return frozenset(_SYNONYMS.get(word, word) for word in singular)


def alike(subjects: Sequence[Subject]) -> Iterator[tuple[int, Finding]]:
    """A tool's place, and one finding on its nearest double, however many it has."""
    meanings = list(map(_meaning, subjects))
    nearest: dict[int, tuple[float, Tool]] = {}
    for (here, one), (there, other) in combinations(enumerate(meanings), 2):
        if likeness := _likeness(one, other):
            for at, double in ((here, other), (there, one)):
                if at not in nearest or likeness > nearest[at][0]:
                    nearest[at] = likeness, double.tool
    for at, (_, tool) in nearest.items():
        if tool.name == subjects[at].tool.name:
            message, fix = "another tool has the same name", "rename or remove one"
        else:
            message = f"too like {cut(tool.name)} to choose between"
            fix = f"merge them, or say in the description when to use {cut(tool.name)} instead"
        yield at, Finding(rule="TS008", message=message, fix=fix)


def _likeness(one: _Meaning, other: _Meaning) -> float:
    """0 for tools that can be told apart."""
    if one.tool.offers and not one.tool.offers & other.tool.offers:
        return 0
    if one.tool.name == other.tool.name:
        return 2
    overlap = _overlap(one.said, other.said)
    takes_the_same = one.takes and one.takes == other.takes
    if takes_the_same and _overlap(one.name, other.name) >= _NAMES and overlap:
        # A remark that only one of them adds tells them apart no better.
        contained = len(one.said & other.said) / min(len(one.said), len(other.said))
        overlap = contained if contained >= _ALONE else overlap
    if overlap < (_WITH_MORE if takes_the_same or one.name == other.name else _ALONE):
        return 0
    if _mentions(one.tool, other.tool) or _mentions(other.tool, one.tool):
        return 0
    if one.name != other.name and overlap < 1 and one.takes and other.takes and not one.takes & other.takes:
        return 0  # what the model has at hand decides
    # Shared boilerplate is harmless when a word sets one apart both in its name and in its description.
    is_set_apart = any((a.name - b.name) & (a.said - b.said) for a, b in ((one, other), (other, one)))
    return 0 if is_set_apart else overlap


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) if shared else 0


def _mentions(tool: Tool, other: Tool) -> bool:
    """A name of one plain word, such as search, counts only in quotes."""
    if other.name not in tool.description:  # or a pattern would be compiled for every pair
        return False
    edge = "[`'\"]" if other.name.isalpha() and other.name.islower() else r"\b"
    return bool(re.search(edge + re.escape(other.name) + edge, tool.description))
