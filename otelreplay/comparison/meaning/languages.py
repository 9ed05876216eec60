"""Finds the parts of an answer that are not known to be English, which level `meaning` cannot judge.

A dictionary decides, word by word. A language detector was rejected: it guesses on a short sentence,
and takes no notice of one foreign "not" among English words.
"""

import re
from functools import cache, lru_cache
from itertools import groupby, zip_longest

from otelreplay.comparison.meaning import lexicon

_PASSAGE = re.compile(r'(?:[^.!?;:\n"\u201c-\u201e\xab\xbb()]|[.:](?=[^\sA-Z]))+[.!?]*')
_BETWEEN_WORDS = re.compile(r"[\s,*/\u2013\u2014-]+")
_EDGES = "!\"#$%&'()+.:;<=>?[\\]^_`{|}~\u2018\u2026"
_CONTRACTED = re.compile(r"'(?:s|ve|re|d|m|ll)$")
_ID = re.compile(r"[0-9_@.:=]")
_NON = re.compile(r"\bnon-")
_HYPHENED_ID = re.compile(r"(?<![^\W\d])[A-Za-z]+-(?=[0-9])")
_CAMEL_CASE = re.compile(r"[a-z]+[A-Z][a-zA-Z]*")
# The dictionary gives one low count to every word that is rare in speech. Many are other languages' too.
_RARE, _COMMON = 100, 2000
_SHORT = 4  # letters; a rare word that is longer is seldom foreign
_MOST_UNKNOWN = 1 / 4  # of an English passage's words; these are terms of art
_MOST_NAMES = 2 / 5
_LONGEST_WORD = 40
_SHORT_FORMS = ("pm", "lb", "lbs", "oz", "ft", "cm", "mm", "ml", "etc", "vs", "app", "apps", "id", "ids")
_PREFIXES = ("re", "un", "pre", "non", "auto", "web", "log")
_TAILS = ("set", "out", "ups", "off")


def unread_change(old: str, new: str) -> str | None:
    """The first text that is not known to be English, and that the two do not have alike."""
    changed = (now or was for was, now in zip_longest(unread(old), unread(new)) if was != now)
    return next(changed, None)


@lru_cache(maxsize=1024)
def unread(text: str) -> tuple[str, ...]:
    """The passages in another language in their order, and then each run of unknown words in the others."""
    passages, runs, has_english = [], [], False
    for passage in _PASSAGE.findall(text):
        words = _words(passage)
        unknown = {word for word in set(words) if not _is_english(word)}
        names = {word for word in unknown if word[0].isupper()}  # the rules hold these to be equal
        if _reads_as_english(words, unknown - names, names):
            has_english |= _has_sign(words)
            grouped = groupby(words, key=(unknown - names).__contains__)
            runs += [" ".join(run) for is_unknown, run in grouped if is_unknown]
        else:
            passages.append(" ".join(passage.split()))
    if not has_english and 2 * sum(map(len, passages)) > len(text):  # the rest only looks English
        return (text.strip(),)
    return (*passages, *sorted(runs))


def _words(passage: str) -> list[str]:
    """Without numbers, ids and signs, which are facts in any language."""
    pieces = (
        piece.strip(_EDGES)
        for piece in _BETWEEN_WORDS.split(
            _NON.sub("non", _HYPHENED_ID.sub(" ", passage)).replace("\u2019", "'")
        )
    )
    return [
        piece
        for piece in pieces
        if any(map(str.isalpha, piece))
        and not (piece.isascii() and (_ID.search(piece) or _CAMEL_CASE.fullmatch(piece)))
    ]


def _reads_as_english(words: list[str], unknown: set[str], names: set[str]) -> bool:
    """With no word that only English has, as in a headline, every word but a few names must be known."""
    if _has_sign(words):
        return sum(word in unknown for word in words) <= len(words) * _MOST_UNKNOWN
    return not unknown and sum(word in names for word in words) <= len(words) * _MOST_NAMES


def _has_sign(words: list[str]) -> bool:
    return any(word.lower() in lexicon.ONLY_ENGLISH for word in words)


def _is_english(word: str) -> bool:
    word = _CONTRACTED.sub("", word.lower())
    if word in lexicon.FOREIGN or len(word) > _LONGEST_WORD:
        return False
    if any(word in known for known in (lexicon.FILLERS, lexicon.UNITS, lexicon.ONLY_ENGLISH, _SHORT_FORMS)):
        return True
    counts = _dictionary()
    if max(counts.get(word, 0), counts.get(_american(word), 0)) > (_RARE if len(word) <= _SHORT else 0):
        return True
    halves = ((word[:at], word[at:]) for at in range(2, len(word) - 2))  # as in "waitlist" and "rebooked"
    return any(
        (head in _PREFIXES or (len(head) >= _SHORT and counts.get(head, 0) > _COMMON))
        and counts.get(tail, 0) > _RARE
        and (len(tail) >= _SHORT or tail in _TAILS)
        for head, tail in halves
    )


def _american(word: str) -> str:
    return re.sub(r"is(?=e|ing|ation)", "iz", word).replace("our", "or").replace("tre", "ter")


@cache
def _dictionary() -> dict[str, int]:
    from spellchecker import SpellChecker  # slow to load, and few comparisons need it

    return dict(SpellChecker(language="en").word_frequency.dictionary)
