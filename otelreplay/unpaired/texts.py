"""Finds the phrases of a prompt's fixed part that changed, and the words by which the inputs moved.

A phrase is fixed if nearly every prompt of one side has it, or nearly every prompt that has the six tokens
beside it. The second rule finds an edit in a prompt that only some trials use. A name or a retrieved text
meets neither rule, or else the other side lacks its surroundings too.

Phrases are looked for in a sample, and the chosen ones are later counted in every trial.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from otelreplay.unpaired.facts.features import MIX, TEXTS, Feature
from otelreplay.unpaired.facts.parts import Array
from otelreplay.unpaired.shifts import LEAST_TRIALS, MOSTLY, Shift, is_fixed
from otelreplay.unpaired.statistics import Sample
from otelreplay.unpaired.tally import Portion, Tally, opened

START, END = "\x02", "\x03"  # These mark the ends of a text, so that an addition there breaks a phrase.
_SAMPLE = 1000  # trials of each side, for each step
_MOST_TOKENS = 300_000  # of each side's sample of one step; this bounds the time that long prompts take
_LEAST_TEXTS = 100
_CONTEXT = 6
_FEW_PROMPTS = 4  # A step with no more prompts than this has no slots, so each whole prompt is fixed.
_MOST_WORDS, _MOST_EXCERPTS, _MOST_TRIED = 8, 3, 20
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"  # In these scripts each character is a token.
_LETTER = f"[^\\W{_UNSPACED}]"
_TOKEN = re.compile(rf"\s*(?:{_LETTER}+|\S)")
_WORD = re.compile(rf"(?<!{_LETTER})[^\W\d_{_UNSPACED}]{{2,}}(?!{_LETTER})|[{_UNSPACED}]")
_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)

Sampled = tuple[Counter[str], Counter[str]]  # how many trials of each side have each text


def text_shifts(portions: Sequence[Portion], tally: Tally) -> tuple[list[Shift], int]:
    """Returns the best phrase of each prompt and the words of the input, and the number of tests."""
    found: list[Shift] = []
    tests = 0
    for feature, sampled in sorted(_samples(portions, tally).items()):
        if all(sampled) and len(sampled[0] | sampled[1]) > 1:
            shifts, own = _words(feature, sampled) if feature.kind == MIX.kind else _phrases(feature, sampled)
            found, tests = [*found, *shifts], tests + own
    # The words of an edited template are no sign that users ask for something else.
    edited = set(_WORD.findall(" ".join(text for it in found for text in (*it.removed, *it.added)).lower()))
    return [it for it in found if not _is_edited_word(it, edited)], tests


def _is_edited_word(shift: Shift, edited: set[str]) -> bool:
    is_word = shift.feature.kind == MIX.kind and shift.feature.value in edited
    return is_word and is_fixed(shift.old.mean, shift.new.mean, must_vanish=True)


def _samples(portions: Sequence[Portion], tally: Tally) -> dict[Feature, Sampled]:
    drawn: dict[Feature, tuple[list[tuple[int, str]], ...]] = defaultdict(lambda: ([], []))
    for _, part, sides in opened(portions):
        for feature in (it for it in part.features if it.aspect in TEXTS):
            rows = part.rows_of(feature)
            for side, count in enumerate(tally.of(feature)):
                is_drawn = (sides[rows] == side) & (part.draws[rows] <= 2.0**64 * _SAMPLE / max(count, 1))
                if is_drawn.any():
                    texts = map(part.texts.distinct.__getitem__, part.text_numbers_of(feature)[is_drawn])
                    drawn[feature][side].extend(zip(part.draws[rows][is_drawn].tolist(), texts, strict=True))
    return {feature: (_bounded(own[0]), _bounded(own[1])) for feature, own in drawn.items()}


def _bounded(drawn: list[tuple[int, str]]) -> Counter[str]:
    texts: Counter[str] = Counter()
    tokens = 0
    for _, text in sorted(drawn):
        tokens += 0 if text in texts else len(text) // 5
        if tokens > _MOST_TOKENS and len(texts) >= _LEAST_TEXTS:
            break
        texts[text] += 1
    return texts


def _words(feature: Feature, sampled: Sampled) -> tuple[list[Shift], int]:
    counts: tuple[Counter[str], Counter[str]] = Counter(), Counter()
    for own, texts in zip(counts, sampled, strict=True):
        for text, trials in texts.items():
            own.update(list(set(_WORD.findall(text.lower()))) * trials)
    sizes = [texts.total() for texts in sampled]
    tested = sorted(word for word, count in (counts[0] + counts[1]).items() if count >= LEAST_TRIALS)
    shifts = []
    for word in tested:
        old, new = (Sample.of_rate(own[word], size) for own, size in zip(counts, sizes, strict=True))
        shifts.append(Shift(MIX._replace(value=word), old, new, text=feature))
    shifts = sorted(
        (it for it in shifts if it.matters), key=lambda it: (-it.strength, -len(it.feature.value))
    )
    for shift in shifts[:_MOST_WORDS]:
        shift.pattern = f"(?i){_pattern(shift.feature.value)}"
    return shifts[:_MOST_WORDS], len(tested)


def _pattern(phrase: str) -> str:
    """A regular expression for Polars that matches the phrase, but not inside a longer word."""
    body = "".join(f"\\x{{{ord(char):x}}}" for char in phrase.strip(START + END))
    other = rf"[[^\p{{L}}\p{{N}}_]{_UNSPACED}]"  # Its own \W differs from Python's in combining marks.
    before = "^" if phrase[0] == START else f"(?:^|{other})" if re.match(_LETTER, phrase[0]) else ""
    after = r"\s*$" if phrase[-1] == END else f"(?:$|{other})" if re.match(_LETTER, phrase[-1]) else ""
    return before + body + after


@dataclass
class _Grams:
    """The runs of some number of tokens in the sampled texts."""

    length: int
    numbers: Array  # for each token, the number of the run that starts there, or -1
    places: Array  # for each run, a token at which it starts
    trials: Array  # for each side and run, how many trials have it


class _Corpus:
    def __init__(self, sampled: Sampled) -> None:
        texts = sorted(sampled[0] | sampled[1])
        split = [[START, *_TOKEN.findall(text), END] for text in texts]
        self.tokens = [token for own in split for token in own]
        self.text_of = np.repeat(np.arange(len(texts)), [len(own) for own in split])
        self.weights = np.array([[side[text] for text in texts] for side in sampled])
        self.sizes = self.weights.sum(axis=1)
        numbers = {token: at for at, token in enumerate(dict.fromkeys(self.tokens), 1)}
        self._numbers = np.array(list(map(numbers.__getitem__, self.tokens)), np.uint64)

    def grams(self, length: int) -> _Grams:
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
        return _Grams(length, numbers, starts[first], trials)

    def phrase(self, start: int, length: int) -> str:
        return "".join(self.tokens[start : start + length])


def _phrases(feature: Feature, sampled: Sampled) -> tuple[list[Shift], int]:
    corpus = _Corpus(sampled)
    grams = {length: corpus.grams(length) for length in (2, 3, _CONTEXT, _CONTEXT + 1)}
    longest, context = grams[_CONTEXT + 1], grams[_CONTEXT]
    options = [(grams[length], None) for length in (3, 2, _CONTEXT + 1)]
    found: list[Shift] = []
    tests = 2 * _FEW_PROMPTS
    for own, offset in [*options, (longest, 0), (longest, 1)]:
        among = np.broadcast_to(corpus.sizes[:, None], own.trials.shape)
        if offset is not None:
            among = context.trials[:, context.numbers[own.places + offset]]
        pooled, rates = own.trials.sum(axis=0), own.trials / np.maximum(among, 1)
        is_tested = np.minimum(pooled, among.sum(axis=0) - pooled) >= LEAST_TRIALS
        tests += int(is_tested.sum())
        is_likely = is_tested & (among.min(axis=0) >= LEAST_TRIALS) & (rates.max(axis=0) >= MOSTLY)
        # Retrieved text or a user's request may have two common words nearly always, and then less often.
        must_vanish = own.length < 3 or feature.aspect == "request"
        size = np.abs(rates[1] - rates[0]) * np.sqrt(among.min(axis=0)) * is_likely
        for gram in np.argsort(-size, kind="stable")[:_MOST_TRIED]:
            if size[gram] and is_fixed(rates[0, gram], rates[1, gram], must_vanish):
                old, new = map(Sample.of_rate, own.trials[:, gram].tolist(), among[:, gram].tolist())
                shift = _phrase_shift(feature, corpus.phrase(own.places[gram], own.length), old, new)
                if offset is not None:
                    shift.context = _pattern(corpus.phrase(own.places[gram] + offset, _CONTEXT))
                found.append(shift)
    found += _whole_prompts(feature, sampled) if feature.aspect == "prompt" else []
    # Among equals, a phrase that the candidate has is the better one to show.
    best = max(found, key=lambda shift: (round(shift.strength, 6), shift.is_rise), default=None)
    if best is None or not best.matters:
        return [], tests
    least = abs(best.new.total / corpus.sizes[1] - best.old.total / corpus.sizes[0])
    for length in (3, 2, _CONTEXT + 1):
        best.removed, best.added = (_excerpts(corpus, grams[length], side, 0.75 * least) for side in (0, 1))
        if best.removed or best.added:
            break
    return [best], tests


def _phrase_shift(feature: Feature, phrase: str, old: Sample, new: Sample) -> Shift:
    shown = _shown(phrase)
    shown = f'"{shown if len(shown) <= 60 else shown[:57] + "..."}"'
    shown += " at the end" if phrase[-1] == END else " at the start" if phrase[0] == START else ""
    return Shift(
        feature.sibling(TEXTS[feature.aspect], "", shown), old, new, text=feature, pattern=_pattern(phrase)
    )


def _whole_prompts(feature: Feature, sampled: Sampled) -> Iterator[Shift]:
    """Finds one of a few prompts that came or went, as when one arm of an experiment is replaced."""
    if max(map(len, sampled)) <= _FEW_PROMPTS:
        for text in sorted(sampled[0].keys() ^ sampled[1].keys()):
            old, new = (Sample.of_rate(side[text], side.total()) for side in sampled)
            wording = f"the {'new' if new.total else 'old'} wording"
            yield Shift(feature.sibling("phrase", "", wording), old, new, text=feature, whole=text)


def _excerpts(corpus: _Corpus, grams: _Grams, side: int, least: float) -> list[str]:
    """Quotes, from the text of this side that shows the most of it, what the other side has less often."""
    rates = grams.trials / corpus.sizes[:, None]
    is_own = (rates[side] - rates[1 - side] >= least) & (rates[side] >= 2 * rates[1 - side])
    starts = np.flatnonzero(np.append(is_own, False)[grams.numbers])
    if not len(starts):
        return []
    chosen = np.bincount(corpus.text_of[starts]).argmax()
    starts = starts[corpus.text_of[starts] == chosen]
    covered = sorted({start + offset for start in starts.tolist() for offset in range(grams.length)})
    runs = ([at for _, at in run] for _, run in groupby(enumerate(covered), lambda it: it[1] - it[0]))
    return [_shown(corpus.phrase(run[0], len(run)))[:400] for run in runs][:_MOST_EXCERPTS]


def _shown(phrase: str) -> str:
    words = " ".join(phrase.strip(START + END).split())
    return words.lstrip(".,;: ") or words
