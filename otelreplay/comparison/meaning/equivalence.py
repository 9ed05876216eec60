"""Decides whether two answers mean the same.

Similarity alone cannot tell: swapping "approved" for "denied" scores higher than most true paraphrases. So
numbers, ids, names, negations and qualifiers must match exactly. The remaining words are scored part by
part, and the worst part must reach the threshold.
"""

from collections import Counter
from collections.abc import Iterator
from itertools import pairwise
from typing import Any

from otelreplay.comparison.diff.deltas import diff, hunks
from otelreplay.comparison.meaning import embeddings, languages, lexicon
from otelreplay.comparison.meaning.statements import Statement, read, stem
from otelreplay.comparison.rules import Rules
from otelreplay.content.canonical import CanonicalStep, answer_in
from otelreplay.conventions import hosted_tools

# This was chosen on the tuning pairs in tests/benchmarks, giving priority to avoiding wrong passes.
THRESHOLD = 0.65
_OPPOSITES = [({*map(stem, one)}, {*map(stem, other)}) for one, other in lexicon.OPPOSITES]
_PEOPLE = {"you": "you", "we": "we", "us": "we", "i": "i", "me": "i"}
_LABEL_WORDS = 3
_LONGEST = 50_000  # characters; a longer answer must be equal
_QUOTED = 60

_ASIDES = ("reasoning", "thinking", "redacted_thinking", hosted_tools.CALL, hosted_tools.RESPONSE)
Rewordings = list[tuple[str, str]] | None  # the changed texts, or `None` if more than wording changed


def is_answer(view: CanonicalStep) -> bool:
    """Whether a step's output is an answer to judge, as a model call's or the outermost container's is."""
    return view.step.kind == "llm" or (view.step.is_container and view.parent is None)


def answer_of(view: CanonicalStep | None) -> Any:
    """Returns a step's answer. Text that a model writes alongside a tool call does not count as one."""
    output = view.facets.get("output") if view else None
    if view is None or view.step.is_container:
        return answer_in(output)
    if not isinstance(output, dict):
        return output
    content = output.get("content")
    if isinstance(content, list) and any(_is_aside(part) for part in content):
        said = [part for part in content if not _is_aside(part)]
        content = said[0] if len(said) == 1 else said
    return None if "calls" in output else content


def _is_aside(part: Any) -> bool:
    """Whether a part is reasoning, or a hosted tool's call or result. Such a call is judged as an action."""
    return isinstance(part, dict) and part.get("type") in _ASIDES


def same_meaning(old: Any, new: Any, rules: Rules) -> bool:
    return say_the_same(rewordings(old, new), rules)


def rewordings(old: Any, new: Any, is_state: bool = False) -> Rewordings:
    """Returns the changed texts.

    Structured output must be equal, but strings in a graph's state count as prose.
    """
    changes = list(diff(old, new, ("output",)))
    is_prose = is_state or (isinstance(old, str) and isinstance(new, str))
    if all(is_prose and isinstance(d.old, str) and isinstance(d.new, str) for d in changes):
        return [(str(d.old), str(d.new)) for d in changes]
    return None


def say_the_same(texts: Rewordings, rules: Rules) -> bool:
    return texts is not None and all(_same_prose(old, new, rules) for old, new in texts)


def language_warning(texts: Rewordings) -> str | None:
    """Returns a warning for the report if a change fails only because its text is not English."""
    for old, new in texts or ():
        if passage := languages.unread_change(old[:_LONGEST], new[:_LONGEST]):
            shown = passage if len(passage) <= _QUOTED else f"{passage[:_QUOTED]}…"
            return (
                f'level `meaning` knows only English, so other text must be equal, and "{shown}" changed; '
                "to allow rewording there, use `actions` with a `judge` check"
            )
    return None


def facts_in(answer: str) -> tuple[set[str], set[str]]:
    """Returns an answer's facts and its other words, for counting over many trials."""
    if _must_be_equal(answer):
        return {answer.strip()}, set()
    statement = read(answer)
    return {*statement.facts, *statement.qualifiers, *languages.unread(answer)}, {
        *statement.spelling,
        *(f"will {word}" for word in statement.promised),
    }


def _must_be_equal(text: str) -> bool:
    """Whether a text is too long to read, or has too few words, like a label or unspaced script."""
    return len(text) > _LONGEST or len(text.split(None, _LABEL_WORDS)) <= _LABEL_WORDS


def _same_prose(old: str, new: str, rules: Rules) -> bool:
    if _must_be_equal(old) or _must_be_equal(new):
        return old.strip() == new.strip()
    if old.split("```")[1::2] != new.split("```")[1::2] or languages.unread_change(old, new):
        return False
    a, b = read(old), read(new)
    if a.facts != b.facts or a.qualifiers != b.qualifiers or _lacks_names(a, b) or _lacks_names(b, a):
        return False
    if _swaps_roles(a, b) or _negates_otherwise(a, b) or _contradicts(a, b) or _contradicts(b, a):
        return False
    floor = THRESHOLD if rules.settings.threshold is None else rules.settings.threshold
    return all(score >= floor for score in _scores(a, b, rules.settings.scorer == "semantic"))


def _lacks_names(one: Statement, other: Statement) -> bool:
    said = {*other.words, *other.stems, *other.names}
    return any(name not in said and stem(name) not in said for name in one.names)


def _contradicts(one: Statement, other: Statement) -> bool:
    """Whether one text only promises what the other says is done, or uses a word's opposite."""
    if (one.promised - one.done) & (other.done - other.promised) - lexicon.FILLERS:
        return True
    return any(
        one.stems & word and other.stems & opposite and not (one.stems & opposite and other.stems & word)
        for word, opposite in _OPPOSITES
    )


def _swaps_roles(a: Statement, b: Statement) -> bool:
    """Whether two things traded places, as in "from Oslo to Rome" and "from Rome to Oslo"."""
    was, now = ([_PEOPLE.get(word, word) for word in statement.words] for statement in (a, b))
    places = [at for at, (x, y) in enumerate(zip(was, now, strict=False)) if x != y]
    if len(places) == 2 and places[1] - places[0] > 1 and sorted(was) == sorted(now):
        return was[places[0] + 1 : places[1]] not in (["and"], ["or"])
    for direction in (1, -1):
        old, new = _neighbours(a, direction), _neighbours(b, direction)
        moves = {(old[word], new[word]) for word in old.keys() & new.keys() if old[word] != new[word]}
        # In "Ann and Bo" and "Bo and Ann", nothing has changed.
        if any((now, was) in moves and not {was, now} & {"and", "or"} for was, now in moves):
            return True
    return False


def _neighbours(statement: Statement, direction: int) -> dict[str, str]:
    """Maps each content word that occurs once to the word before it, or after it if `direction` is -1."""
    skipped = ("the", "a", "an", "your", "for", "of") if direction < 0 else ("the", "a", "an", "your")
    words = [word for word in statement.words[::direction] if word not in skipped]
    counts = Counter(words)
    return {
        word: near
        for near, word in pairwise(["", *words])
        if counts[word] == 1 and (word in statement.spelling or word in _PEOPLE)
    }


def _negates_otherwise(a: Statement, b: Statement) -> bool:
    """Whether "not" moved to a word that both texts have."""
    negated = [
        {
            next((w for w in s.words[at + 1 :] if w in s.spelling), "")
            for at, word in enumerate(s.words)
            if word == "not"
        }
        for s in (a, b)
    ]
    shared = a.spelling.keys() & b.spelling.keys()
    return bool((negated[0] - negated[1]) & shared) and bool((negated[1] - negated[0]) & shared)


def _scores(a: Statement, b: Statement, by_model: bool) -> Iterator[float]:
    """Yields a score for each replaced word, each added or removed phrase, and each clause."""
    counts = Counter(a.words), Counter(b.words)
    for i, i_end, j, j_end in hunks(a.words, b.words):
        gone = [word for word in a.words[i:i_end] if word in a.spelling and counts[0][word] > counts[1][word]]
        come = [word for word in b.words[j:j_end] if word in b.spelling and counts[1][word] > counts[0][word]]
        if len(gone + come) >= 2 and (i == i_end or j == j_end):
            yield 1 / len(gone + come)
        if gone and come and max(i_end - i, j_end - j) <= 3:
            was, now = (
                " ".join(a.spelling[word] for word in gone),
                " ".join(b.spelling[word] for word in come),
            )
            yield _by_model(was, now) if by_model and not _are_opposed(was, now) else 0.0
    for one, other in ((a, b), (b, a)):
        for written, words in one.clauses:
            shared = sum(word in other.spelling for word in words) / len(words)
            if by_model and shared < 1:
                shared = max([shared, *(_by_model(written, clause) for clause, _ in other.clauses)])
            yield shared


def _by_model(one: str, other: str) -> float:
    """Rescales cosine similarity to the lexical score, because any two texts on one topic score about 0.5."""
    return max(0.0, 2 * embeddings.similarity(one, other) - 1)


def _are_opposed(one: str, other: str) -> bool:
    """Whether two words differ only in a prefix. Embeddings rate "locked" and "unlocked" as very similar."""
    starts = (
        "un",
        "in",
        "im",
        "ex",
        "dis",
        "de",
        "non",
        "mis",
        "up",
        "down",
        "over",
        "under",
        "pre",
        "post",
        "",
    )
    rests = [{word.removeprefix(start) for start in starts} for word in (stem(one), stem(other))]
    return any(len(rest) >= 3 for rest in rests[0] & rests[1]) and not {one, other} & lexicon.FILLERS
