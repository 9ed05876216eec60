"""Finds the parts of an answer that are not known to be English, which level `meaning` cannot judge.

A dictionary decides, word by word. A language detector was rejected because it guesses on short sentences,
and misses a single foreign "not" among English words.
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
# The dictionary gives the same low count to every rare word, and many of those are also foreign words.
_RARE, _COMMON = 100, 2000
_SHORT = 4  # letters; a rare word that is longer is seldom foreign
_MOST_UNKNOWN = 1 / 4  # An English passage may have this share of unknown words, such as jargon.
_MOST_NAMES = 2 / 5
_LONGEST_WORD = 40
_SHORT_FORMS = ("pm", "lb", "lbs", "oz", "ft", "cm", "mm", "ml", "etc", "vs", "app", "apps", "id", "ids")
_PREFIXES = ("re", "un", "pre", "non", "auto", "web", "log")
_TAILS = ("set", "out", "ups", "off")


def unread_change(old: str, new: str) -> str | None:
    """Returns the first non-English passage that differs between the two texts."""
    changed = (now or was for was, now in zip_longest(unread(old), unread(new)) if was != now)
    return next(changed, None)


@lru_cache(maxsize=1024)
def unread(text: str) -> tuple[str, ...]:
    """Returns the non-English passages in order, and then each run of unknown words in the English ones."""
    passages, runs, has_english = [], [], False
    for passage in _PASSAGE.findall(text):
        words = _words(passage)
        unknown = {word for word in set(words) if not _is_english(word)}
        names = {word for word in unknown if word[0].isupper()}  # Names are compared exactly elsewhere.
        if _reads_as_english(words, unknown - names, names):
            has_english |= _has_english_only_word(words)
            grouped = groupby(words, key=(unknown - names).__contains__)
            runs += [" ".join(run) for is_unknown, run in grouped if is_unknown]
        else:
            passages.append(" ".join(passage.split()))
    # The remainder probably only looks like English.
    if not has_english and 2 * sum(map(len, passages)) > len(text):
        return (text.strip(),)
    return (*passages, *sorted(runs))


def _words(passage: str) -> list[str]:
    """Returns a passage's words without numbers, ids and symbols, which are facts in any language."""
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
    """With no word unique to English, as in a headline, only a few names may be unknown."""
    if _has_english_only_word(words):
        return sum(word in unknown for word in words) <= len(words) * _MOST_UNKNOWN
    return not unknown and sum(word in names for word in words) <= len(words) * _MOST_NAMES


def _has_english_only_word(words: list[str]) -> bool:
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
