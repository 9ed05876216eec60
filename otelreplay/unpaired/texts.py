"""Finds the phrases of prompts that changed, and the words by which the inputs moved.

Both are looked for in a sample, and the chosen ones are later counted in every trial.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence

from otelreplay.unpaired.corpus import LETTER, UNSPACED, Sampled, pattern_of
from otelreplay.unpaired.facts.features import MIX, TEXTS, Feature
from otelreplay.unpaired.phrases import WITH_USERS_WORDS, phrase_shifts
from otelreplay.unpaired.shifts import FIXED, LEAST_TRIALS, Shift
from otelreplay.unpaired.statistics import Sample
from otelreplay.unpaired.tally import Portion, Tally, opened

_SAMPLE = 1000  # trials of each side, for each step
_MOST_TOKENS = 300_000  # of each side's sample of one step; this bounds the time that long prompts take
_LEAST_TEXTS = 100
_MOST_WORDS = 8
_WORD = re.compile(rf"(?<!{LETTER})[^\W\d_{UNSPACED}]{{2,}}(?!{LETTER})|[{UNSPACED}]")


def text_shifts(portions: Sequence[Portion], tally: Tally) -> tuple[list[Shift], int]:
    """Returns the best phrase of each prompt and the words of the input, and the number of tests."""
    found: list[Shift] = []
    tests = 0
    for feature, sampled in sorted(_samples(portions, tally).items()):
        if all(sampled) and len(sampled[0] | sampled[1]) > 1:
            shifts, own = (
                _words(feature, sampled) if feature.kind == MIX.kind else phrase_shifts(feature, sampled)
            )
            found, tests = [*found, *shifts], tests + own
    edits = [shift for shift in found if shift.stands(tests)]
    return [it for it in found if it.feature.kind != MIX.kind or not _is_edited_word(it, edits)], tests


def _is_edited_word(shift: Shift, edits: list[Shift]) -> bool:
    """The words of an edited template are no sign that users ask for something else."""
    low, high = sorted((shift.old.mean, shift.new.mean))
    has_vanished = low <= (1 - FIXED) * high
    return any(
        shift.feature.value in _WORD.findall(" ".join([*edit.removed, *edit.added]).lower())
        for edit in edits
        if has_vanished or (edit.text and edit.text.aspect in WITH_USERS_WORDS)
    )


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
    # The words of one template are in the same trials, and would crowd out the words of another.
    shifts = list({(it.old, it.new): it for it in reversed(shifts)}.values())
    shifts.sort(key=lambda it: -it.strength)
    for shift in shifts[:_MOST_WORDS]:
        shift.pattern = f"(?i){pattern_of(shift.feature.value)}"
    return shifts[:_MOST_WORDS], len(tested)
