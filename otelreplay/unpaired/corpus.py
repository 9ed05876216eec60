"""Splits sampled texts into tokens, and counts the trials that have each run of them."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from otelreplay.unpaired.facts.features import ROUTE_END
from otelreplay.unpaired.facts.parts import Array

START, END = "\x02", "\x03"  # These mark the ends of a text, so that an addition there breaks a phrase.
UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # In these scripts each character is a token.
LETTER = f"[^\\W{UNSPACED}]"
TOKEN = re.compile(rf"\s*(?:{LETTER}+|\S)")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Sampled = tuple[Counter[str], Counter[str]]  # how many trials of each side have each text


def pattern_of(phrase: str) -> str:
    """A regular expression for Polars that matches the phrase, but not inside a longer word."""
    body = "".join(f"\\x{{{ord(char):x}}}" for char in phrase.strip(START + END))
    other = rf"[[^\p{{L}}\p{{N}}_]{UNSPACED}]"  # Its own \W differs from Python's in combining marks.
    before = (
        f"(?:^|{ROUTE_END})"
        if phrase[0] == START
        else f"(?:^|{other})"
        if re.match(LETTER, phrase[0])
        else ""
    )
    after = r"\s*$" if phrase[-1] == END else f"(?:$|{other})" if re.match(LETTER, phrase[-1]) else ""
    return before + body + after


@dataclass
class Grams:
    """The runs of some number of tokens in the sampled texts."""

    length: int
    numbers: Array  # for each token, the number of the run that starts there, or -1
    places: Array  # for each run, a token at which it starts
    trials: Array  # for each side and run, how many trials have it


class Corpus:
    def __init__(self, sampled: Sampled) -> None:
        texts = sorted(sampled[0] | sampled[1])
        split = [[START, *TOKEN.findall(text), END] for text in texts]
        self.tokens = [token for own in split for token in own]
        self.text_of = np.repeat(np.arange(len(texts)), [len(own) for own in split])
        self.weights = np.array([[side[text] for text in texts] for side in sampled])
        self.sizes = self.weights.sum(axis=1)
        numbers = {token: at for at, token in enumerate(dict.fromkeys(self.tokens), 1)}
        self._numbers = np.array(list(map(numbers.__getitem__, self.tokens)), np.uint64)

    def grams(self, length: int) -> Grams:
        count = max(0, len(self.tokens) - length + 1)
        hashes = np.zeros(count, np.uint64)
        for offset in range(length):
            hashes = (hashes ^ (hashes >> np.uint64(29))) * _MULTIPLIER + self._numbers[offset:][:count]
        starts = np.flatnonzero(self.text_of[:count] == self.text_of[length - 1 :])
        _, first, inverse = np.unique(hashes[starts], return_index=True, return_inverse=True)
        numbers = np.full(len(self.tokens), -1)
        numbers[starts] = inverse
        pairs = np.sort(inverse * len(self.weights[0]) + self.text_of[starts])
        grams, texts = np.divmod(pairs[np.diff(pairs, prepend=-1) != 0], len(self.weights[0]))
        trials = np.array([np.bincount(grams, own[texts], len(first)) for own in self.weights])
        return Grams(length, numbers, starts[first], trials)

    def phrase(self, start: int, length: int) -> str:
        return "".join(self.tokens[start : start + length])
