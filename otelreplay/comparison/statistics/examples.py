"""Finds the pair of trials that shows why a case failed, when every root cause in it also occurs as noise.

Such a pair is evidence, and its root causes are not ranked among the comparison's causes.
"""

from collections.abc import Callable

from otelreplay.comparison.preparing import prepared
from otelreplay.comparison.rules import Rules
from otelreplay.comparison.statistics.denoise import part_of, shows
from otelreplay.comparison.statistics.profiles import COUNTS, ORDER, OUTCOME, Profile, Trait
from otelreplay.comparison.statistics.reasons import departure
from otelreplay.comparison.verdicts.trials import TrialResult, compare_trials
from otelreplay.content.canonical import view_trial
from otelreplay.model.comparison import Divergence
from otelreplay.model.step import Trial

Measure = tuple[str, str, str]  # a step's kind and name, and what is measured of it
MOST_TRIALS = 20  # A pair is chosen from at most this many baseline trials.


def departure_example(
    traits: list[Trait], olds: list[Trial], news: list[Trial], rules: Rules
) -> tuple[str, TrialResult] | None:
    """Returns the reason why the traits fail a case, and the pair of trials that the reason speaks of."""
    views = [view_trial(trial, rules.masks) for trial in prepared(*olds, *news)]
    found = departure(traits, views[: len(olds)], views[len(olds) :])
    if found is None:
        return None
    result = compare_trials(olds[found.baseline], news[found.candidate], rules)
    trait = found.trait
    _keep_first_match(
        result,
        lambda d: found.span_id is not None and found.span_id in (d.baseline_span_id, d.candidate_span_id),
        *_showing([trait[:3]]),
    )
    for divergence in result.divergences:
        if divergence.fails and trait.part:
            divergence.fields.sort(key=lambda field: part_of(field) != trait.part)
    return found.reason, result


def best_pair(
    olds: list[Profile], news: list[Profile], measures: list[Measure], known: tuple[int, int] | None = None
) -> tuple[int, int]:
    """Returns the two trials that differ most in the measures, and least in all else.

    A count must differ in the direction in which its mean moved. The `known` pair is preferred if it
    shows as much, because it need not be compared again.
    """
    traits = {trait for profile in (*olds, *news) for trait in profile if trait[:3] in measures}
    trends = {t: _mean(news, t) - _mean(olds, t) for t in traits if t.measure in COUNTS}

    def score(pair: tuple[int, int]) -> tuple[int, bool, int]:
        old, new = olds[pair[0]], news[pair[1]]
        moved = sum(
            (_mean([new], trait) - _mean([old], trait)) * trends[trait] > 0
            if trait in trends
            else trait in old and trait in new and old[trait] != new[trait]
            for trait in traits
        )
        differing = sum(old.get(t) != new.get(t) for t in (old.keys() | new.keys()) - {OUTCOME})
        return -moved, not differing, differing  # Two trials that differ only in their outcomes show nothing.

    best = min(((i, j) for i in range(min(len(olds), MOST_TRIALS)) for j in range(len(news))), key=score)
    return known if known and score(known)[:2] == score(best)[:2] else best


def measure_example(result: TrialResult, measures: list[Measure]) -> TrialResult:
    """Reduces a comparison of two trials to the steps that show the measures."""
    _keep_first_match(result, *_showing(measures))
    return result


def _mean(profiles: list[Profile], trait: Trait) -> float:
    return sum(count for p in profiles if isinstance(count := p.get(trait), int)) / len(profiles)


def _showing(measures: list[Measure]) -> list[Callable[[Divergence], bool]]:
    """Returns tests for the steps that show the measures, the most exact first."""
    return [
        lambda d: any(shows(d, *measure) for measure in measures),
        lambda d: ORDER[:3] in measures and d.change == "order",
        lambda d: any((d.kind, d.name) == measure[:2] for measure in measures),
        lambda d: OUTCOME[:3] in measures and d.kind == "tool" and d.change != "output",
        lambda d: d.link != "parent",
    ]


def _keep_first_match(result: TrialResult, *tests: Callable[[Divergence], bool]) -> None:
    """Keeps the steps that the first test to find any finds, as failing, and the root causes behind them."""
    rows = result.divergences
    shown = next((found for test in tests if (found := {id(d) for d in rows if test(d)})), set())
    causes = {d.span_id: d.caused_by for d in rows}
    waiting, roots = [span for d in rows if id(d) in shown for span in d.caused_by], set()
    while waiting:
        if (span := waiting.pop()) not in roots:
            roots.add(span)
            waiting += causes.get(span, ())
    result.divergences = [d for d in rows if id(d) in shown or d.span_id in roots]
    result.cause_keys = []
    for divergence in result.divergences:
        divergence.fails = id(divergence) in shown
