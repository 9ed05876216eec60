"""Tells generated text such as `a8Fk2LmQ9x` from a name such as `blue-running-shoe-42`.

Text counts as generated where it does not split into words and numbers. Entropy was rejected as the
measure, because a slug of twenty characters has as much entropy as a key.
"""

import re

_PIECE = re.compile(r"[A-Za-z0-9]+")
_RUN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_NUMBER = re.compile(r"[0-9]+")
_VOWEL = re.compile(r"(?i)[aeiouy]")
_CONSONANTS = re.compile(r"(?i)[^aeiouy]{5}")
_ONSET = r"(?:[bcfgp][lr]|[cpstw]h|[dt]r|s[clmnptw]|s[cpt]r|qu|[bcdfghklmnprstvw])"
_NUCLEUS = r"(?:a[iuy]|e[aeiy]|i[aeo]|o[aiou]|[aeiou])"
_CODA = r"(?:[cnrs]k|[clnprsx]t|[lnr]d|[cst]h|ght|ng|mp|ll|ss|[bcdfglmnprstwx])"
_SYLLABLES = re.compile(rf"{_NUCLEUS}?(?:{_CODA}?{_ONSET}(?:{_NUCLEUS}|y))+{_CODA}?s?")
_LONGEST_NUMBER = 14  # the length of the longest product bar code


def random_pieces(text: str) -> list[str]:
    """Returns the runs of letters and digits that are neither words nor numbers."""
    return [piece for piece in _PIECE.findall(text) if not _is_plain(piece)]


def random_length(text: str) -> int:
    return sum(map(len, random_pieces(text)))


def is_pronounceable(word: str) -> bool:
    """Whether a word is made of English syllables.

    This is strict, because a short random string can be all letters.
    """
    return len(word) <= 20 and _SYLLABLES.fullmatch(word.lower()) is not None


def _is_plain(piece: str) -> bool:
    if piece.isdigit():
        return len(piece) <= _LONGEST_NUMBER
    if len(piece) > 60 or len(_NUMBER.findall(piece)) > 2:
        return False
    runs = _RUN.findall(piece)
    if len(piece) <= 6:  # such as v2, XL42 and Pro
        return len(runs) <= 2
    words = [run for run in runs if _is_word(run)]
    rest = [run for run in runs if not _is_word(run)]
    if len(runs) == 1 and not piece.isupper():
        return not rest
    if len(runs) <= 2 and len(piece) <= 12 and (not rest or runs[-1].isdigit()):
        return True
    # Random text also contains short words, so the words must be pronounceable and make up most of the
    # piece.
    spoken = sum(len(word) for word in words if is_pronounceable(word))
    return len(rest) <= 2 and all(len(run) <= 4 for run in rest) and spoken >= 0.65 * len(piece)


def _is_word(run: str) -> bool:
    vowels = len(_VOWEL.findall(run))
    if len(run) <= 12:
        return len(run) >= 3 and vowels > 0
    return len(run) <= 24 and vowels >= 0.3 * len(run) and not _CONSONANTS.search(run)
