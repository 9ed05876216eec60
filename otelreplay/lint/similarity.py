"""Rule TS008, which finds tools that are too similar for a model to choose between."""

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
# Two descriptions are too similar when they share this fraction of their words. The lower threshold applies
# when the names mean the same or the parameters are the same.
_LOW_THRESHOLD, _HIGH_THRESHOLD = 0.5, 0.8
_NAME_THRESHOLD = 0.4  # the overlap of add_review_comment and add_comment_to_pending_review reaches this


@dataclass
class _Meaning:
    tool: Tool
    name: frozenset[str]
    description: frozenset[str]
    parameters: frozenset[str]


def _meaning(subject: Subject) -> _Meaning:
    tool = subject.tool
    parameters = frozenset(parameter.name for parameter in subject.schema.own)
    return _Meaning(
        tool, _terms(re.sub(r"[_-]?[vV]?\d+$", "", tool.name)), _terms(tool.description), parameters
    )


def _terms(text: str) -> frozenset[str]:
    singular = (re.sub(r"(?<=\w{2}[^s])s$", "", word) for word in words(text) if word not in _FILLER)
    return frozenset(_SYNONYMS.get(word, word) for word in singular)


def alike(subjects: Sequence[Subject]) -> Iterator[tuple[int, Finding]]:
    """Yields the index of each tool that has a near-duplicate, with one finding that names the closest."""
    meanings = list(map(_meaning, subjects))
    nearest: dict[int, tuple[float, Tool]] = {}
    for (here, one), (there, other) in combinations(enumerate(meanings), 2):
        if similarity := _similarity(one, other):
            for at, duplicate in ((here, other), (there, one)):
                if at not in nearest or similarity > nearest[at][0]:
                    nearest[at] = similarity, duplicate.tool
    for at, (_, tool) in nearest.items():
        if tool.name == subjects[at].tool.name:
            message, fix = "another tool has the same name", "rename or remove one"
        else:
            message = f"too similar to {cut(tool.name)} to choose between"
            fix = f"merge them, or say in the description when to use {cut(tool.name)} instead"
        yield at, Finding(rule="TS008", message=message, fix=fix)


def _similarity(one: _Meaning, other: _Meaning) -> float:
    """Scores how similar two tools are. The score is 0 if a model can tell them apart."""
    if one.tool.offers and not one.tool.offers & other.tool.offers:
        return 0
    if one.tool.name == other.tool.name:
        return 2
    overlap = _overlap(one.description, other.description)
    same_parameters = one.parameters and one.parameters == other.parameters
    if same_parameters and _overlap(one.name, other.name) >= _NAME_THRESHOLD and overlap:
        # An extra remark in one description does not help to tell the tools apart.
        shorter = min(len(one.description), len(other.description))
        contained = len(one.description & other.description) / shorter
        overlap = contained if contained >= _HIGH_THRESHOLD else overlap
    if overlap < (_LOW_THRESHOLD if same_parameters or one.name == other.name else _HIGH_THRESHOLD):
        return 0
    if _mentions(one.tool, other.tool) or _mentions(other.tool, one.tool):
        return 0
    distinct_parameters = one.parameters and other.parameters and not one.parameters & other.parameters
    if one.name != other.name and overlap < 1 and distinct_parameters:
        return 0  # the model can choose by the arguments that it has
    # Shared boilerplate is harmless when a word sets one apart both in its name and in its description.
    is_set_apart = any(
        (a.name - b.name) & (a.description - b.description) for a, b in ((one, other), (other, one))
    )
    return 0 if is_set_apart else overlap


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    shared = len(one & other)
    return shared / (len(one) + len(other) - shared) if shared else 0


def _mentions(tool: Tool, other: Tool) -> bool:
    """Tells whether a description names the other tool. A plain word such as search counts only in quotes."""
    if other.name not in tool.description:  # this avoids compiling a pattern for every pair
        return False
    edge = "[`'\"]" if other.name.isalpha() and other.name.islower() else r"\b"
    return bool(re.search(edge + re.escape(other.name) + edge, tool.description))
