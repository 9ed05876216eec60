"""Finds the phrase that best shows an edit to the fixed part of a prompt.

A phrase is fixed if nearly every prompt of one side has it, or nearly every prompt that has the six tokens
beside it, or nearly every prompt of its route: of those that open with the same words. The last two rules
find an edit in a prompt that only some trials use. A name or a retrieved text meets none of them, or else
the other side lacks its surroundings too.
"""

from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby, islice

import numpy as np

from otelreplay.unpaired.corpus import END, START, TOKEN, Corpus, Grams, Sampled, pattern_of
from otelreplay.unpaired.facts.features import ROUTE_END, TEXTS, Feature
from otelreplay.unpaired.facts.parts import Array
from otelreplay.unpaired.shifts import FIXED, LEAST_TRIALS, MOSTLY, Shift, is_fixed
from otelreplay.unpaired.statistics import Sample

_CONTEXT = 6
_OPENING = 2  # tokens; the texts that share so many at their start are one route
_FEW_ROUTES, _MOST_ROUTES = 8, 16
_MOST_SEARCHED = 200  # texts
_LEAST_TEMPLATE = 5  # fixed runs of three tokens; what users often begin with has fewer
WITH_USERS_WORDS = ("request", "messages")
_FEW_PROMPTS = 4  # A step with no more prompts than this has no slots, so each whole prompt is fixed.
_MOST_EXCERPTS, _MOST_TRIED = 3, 20


def phrase_shifts(feature: Feature, sampled: Sampled) -> tuple[list[Shift], int]:
    """Returns the phrases that moved, and the number of tests."""
    routes, sampled = _routes(sampled), (_bodies(sampled[0]), _bodies(sampled[1]))
    corpus = Corpus(sampled)
    found, tests = _fixed_phrase(feature, sampled, corpus, must_vanish=feature.aspect in WITH_USERS_WORDS)
    if any(shift.stands(tests) for shift in found):
        return found, tests
    for opening, own in routes.items() if len(routes) > 1 else ():
        if min(texts.total() for texts in own) >= LEAST_TRIALS and len(own[0] | own[1]) > 1:
            shifts, more = _fixed_phrase(feature, own, Corpus(own), must_vanish=True)
            for shift in shifts:
                shift.route = pattern_of(opening)
            found, tests = [*found, *shifts], tests + more
    if feature.aspect != "messages":
        found += _replaced_routes(feature, sampled, routes)
    return found, tests + len(routes)


def _bodies(texts: Counter[str]) -> Counter[str]:
    bodies: Counter[str] = Counter()
    for text, trials in texts.items():
        bodies[_body(text)] += trials
    return bodies


def _body(text: str) -> str:
    return text.split(ROUTE_END, 1)[-1]


def _routes(sampled: Sampled) -> dict[str, Sampled]:
    """The texts with each of the most common openings."""
    routes: dict[str, Sampled] = defaultdict(lambda: (Counter(), Counter()))
    for side, texts in enumerate(sampled):
        for text, trials in texts.items():
            opening = "".join(token[0] for token in islice(TOKEN.finditer(text), _OPENING))
            routes[START + opening][side][_body(text)] += trials
    sizes = {opening: own[0].total() + own[1].total() for opening, own in routes.items() if opening != START}
    common = sorted(sizes, key=lambda opening: (-sizes[opening], opening))[:_MOST_ROUTES]
    return {opening: routes[opening] for opening in common if sizes[opening] >= LEAST_TRIALS}


def _replaced_routes(feature: Feature, sampled: Sampled, routes: dict[str, Sampled]) -> list[Shift]:
    """Finds a route that only one side has, as when one of several templates is rewritten from its start."""
    routed = sum(texts.total() for own in routes.values() for texts in own)
    are_few = len(routes) <= _FEW_ROUTES and routed >= FIXED * sum(texts.total() for texts in sampled)
    found = []
    for opening, own in routes.items():
        if all(own):
            continue
        side = 1 if own[1] else 0
        template = Corpus((own[side], own[side]))
        fixed = template.grams(3)
        starts = np.sort(fixed.places[fixed.trials[0] >= FIXED * template.sizes[0]])
        if len(starts) >= _LEAST_TEMPLATE and not _is_elsewhere(template, starts, sampled[1 - side], are_few):
            old, new = (
                Sample.of_rate(it.total(), every.total()) for it, every in zip(own, sampled, strict=True)
            )
            found.append(shift := _phrase_shift(feature, opening, old, new))
            (shift.removed, shift.added)[side].extend(_quoted(template, starts, 3))
    # Users may well stop or start to ask in some set words, but one wording then replaces no other.
    is_replaced = len({shift.is_rise for shift in found}) == 2
    return found if is_replaced or feature.aspect not in WITH_USERS_WORDS else []


def _is_elsewhere(template: Corpus, starts: Array, others: Counter[str], are_few: bool) -> bool:
    """Whether the other side has the template after another opening, so that the opening is a slot.

    A few routes may share a passage, so all of it must be there. Among many openings, the text up to the
    first slot may be a retrieved one, so the rest is enough, or any part if there is no rest.
    """
    after_slot = starts[starts - starts[0] > np.arange(len(starts))]
    later = starts[_LEAST_TEMPLATE - 1 :]
    needed = len(later)
    if not are_few:
        later, needed = (
            (after_slot, len(after_slot)) if len(after_slot) else (later, min(needed, _LEAST_TEMPLATE))
        )
    phrases = [template.phrase(at, 3).strip(START + END).strip() for at in later.tolist()]
    return any(sum(it in text for it in phrases) >= needed for text in islice(others, _MOST_SEARCHED))


def _fixed_phrase(
    feature: Feature, sampled: Sampled, corpus: Corpus, must_vanish: bool
) -> tuple[list[Shift], int]:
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
        # Retrieved text may have two common words nearly always, and then less often.
        is_strict = must_vanish or own.length < 3
        size = np.abs(rates[1] - rates[0]) * np.sqrt(among.min(axis=0)) * is_likely
        for gram in np.argsort(-size, kind="stable")[:_MOST_TRIED]:
            if size[gram] and is_fixed(rates[0, gram], rates[1, gram], is_strict):
                old, new = map(Sample.of_rate, own.trials[:, gram].tolist(), among[:, gram].tolist())
                shift = _phrase_shift(feature, corpus.phrase(own.places[gram], own.length), old, new)
                if offset is not None:
                    shift.context = pattern_of(corpus.phrase(own.places[gram] + offset, _CONTEXT))
                found.append(shift)
    found += _whole_prompts(feature, sampled) if feature.aspect == "prompt" and not must_vanish else []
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
    if phrase == START + END:
        shown = "no further text"
    return Shift(
        feature.sibling(TEXTS[feature.aspect], "", shown), old, new, text=feature, pattern=pattern_of(phrase)
    )


def _whole_prompts(feature: Feature, sampled: Sampled) -> Iterator[Shift]:
    """Finds one of a few prompts that came or went, as when one arm of an experiment is replaced."""
    if max(map(len, sampled)) <= _FEW_PROMPTS:
        for text in sorted(sampled[0].keys() ^ sampled[1].keys()):
            old, new = (Sample.of_rate(side[text], side.total()) for side in sampled)
            wording = f"the {'new' if new.total else 'old'} wording"
            yield Shift(feature.sibling("phrase", "", wording), old, new, text=feature, whole=text)


def _excerpts(corpus: Corpus, grams: Grams, side: int, least: float) -> list[str]:
    """Quotes, from the text of this side that shows the most of it, what the other side has less often."""
    rates = grams.trials / corpus.sizes[:, None]
    is_own = (rates[side] - rates[1 - side] >= least) & (rates[side] >= 2 * rates[1 - side])
    starts = np.flatnonzero(np.append(is_own, False)[grams.numbers])
    return _quoted(corpus, starts, grams.length) if len(starts) else []


def _quoted(corpus: Corpus, starts: Array, length: int) -> list[str]:
    chosen = np.bincount(corpus.text_of[starts]).argmax()
    starts = starts[corpus.text_of[starts] == chosen]
    covered = sorted({start + offset for start in starts.tolist() for offset in range(length)})
    runs = ([at for _, at in run] for _, run in groupby(enumerate(covered), lambda it: it[1] - it[0]))
    return [_shown(corpus.phrase(run[0], len(run)))[:400] for run in runs][:_MOST_EXCERPTS]


def _shown(phrase: str) -> str:
    words = " ".join(phrase.strip(START + END).split())
    return words.lstrip(".,;: ") or words
