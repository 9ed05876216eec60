"""Compares two texts word by word, so that changed words can be traced from step to step."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from os.path import commonprefix
from typing import Any

from otelreplay.comparison.diff.deltas import ABSENT, hunks, leaves
from otelreplay.content.values import to_text

_TOKEN = re.compile(r"\d{1,3}(?:,\d{3})+(?:\.\d+)?|\d+\.\d+|[^\W_]+")
_ESCAPES = re.compile(r"\\[nrt]")
_CONTEXT = 80
_LONGEST = 100_000  # Only this many characters of a change are traced.


@dataclass(slots=True)
class Rewording:
    """`words` holds the old and the new words, normalised so that case and number formats do not matter."""

    words: tuple[list[str], list[str]]
    hunks: list[tuple[range, range]]

    def changed(self, side: int) -> list[int]:
        return [at for hunk in self.hunks for at in hunk[side]]

    def phrases(self, side: int, at: int) -> Iterator[tuple[str, ...]]:
        """Yields phrases unlikely to recur by chance: three words in a row, or one such as `R4471`."""
        words = self.words[side]
        if is_telling(words[at]):
            yield (words[at],)
        for start in range(max(0, at - 2), min(at, len(words) - 3) + 1):
            yield tuple(words[start : start + 3])


def is_telling(word: str) -> bool:
    return len(word) >= 16 or (len(word) >= 4 and not word.isalpha())


def as_text(value: Any) -> str:
    if isinstance(value, dict | list):
        return "\n".join(to_text(leaf) for _, leaf in leaves(value, ""))
    return "" if value is ABSENT else to_text(value)


def differing_part(old: str, new: str, context: int = _CONTEXT) -> tuple[str, str, int, int]:
    """Trims what two texts share at each end down to `context`, and also returns the lengths cut."""
    head = len(commonprefix([old, new]))
    tail = len(commonprefix([old[head:][::-1], new[head:][::-1]]))
    head, tail = max(0, head - context), max(0, tail - context)
    return old[head : len(old) - tail], new[head : len(new) - tail], head, tail


def words_in(text: str) -> list[str]:
    return [_normalised(token) for token in _tokens(text)]


def reword(old: Any, new: Any) -> Rewording:
    texts = differing_part(as_text(old), as_text(new))[:2]
    before, after = (_tokens(text) for text in texts)
    found = [(range(i, i_end), range(j, j_end)) for i, i_end, j, j_end in hunks(before, after)]
    # Only spacing, punctuation or the type changed.
    if not found and old is not ABSENT and new is not ABSENT:
        found = [(range(len(before)), range(len(after)))]
    return Rewording(
        ([_normalised(token) for token in before], [_normalised(token) for token in after]), found
    )


def _tokens(text: str) -> list[str]:
    return _TOKEN.findall(_ESCAPES.sub(" ", text[:_LONGEST]))


def _normalised(token: str) -> str:
    if token[0].isdigit() and not token.isalnum():
        token = token.replace(",", "")
        return token.rstrip("0").rstrip(".") if "." in token else token
    return token.casefold()
