"""Compares two populations: it counts, tests, looks closer at what shifted, and gives the verdict."""

from collections.abc import Sequence

from otelreplay.comparison.rules import Rules
from otelreplay.model.comparison import Comparison, worst
from otelreplay.model.step import Totals
from otelreplay.model.unpaired import Population, Populations
from otelreplay.unpaired import statistics
from otelreplay.unpaired.causes import CauseWriter
from otelreplay.unpaired.details import Details
from otelreplay.unpaired.doubts import Origin, budgets, doubts, too_few_cases
from otelreplay.unpaired.facts.features import EVERY, Stage
from otelreplay.unpaired.links import group_of, link
from otelreplay.unpaired.shifts import Shift, counted_shifts
from otelreplay.unpaired.tally import Portion, Tally, tally
from otelreplay.unpaired.texts import text_shifts

_MOST_OF_A_CAUSE = 12  # of the shifts of one step and change, only the strongest are looked at again
_WORTH_COUNTING = 3.5  # A phrase with this z-score in the sample is counted in every trial.


def compare_populations(origins: Sequence[Origin], portions: Sequence[Portion], rules: Rules) -> Comparison:
    """`origins` holds the baseline's, and then the candidate's."""
    counts = tally(portions)
    (counted, tests), (sampled, text_tests) = counted_shifts(counts), text_shifts(portions, counts)
    tests = max(1, tests + text_tests)
    budgeted = list(budgets(counts, rules))
    exceeded = [shift for _, shift in budgeted if shift]
    likely = [shift for shift in counted if shift.stands(tests)]
    likely += [shift for shift in sampled if shift.strength >= _WORTH_COUNTING]
    details = Details(portions, counts, [*_strongest(likely), *exceeded])
    standing, clustered = _confirm(details, tests, exceeded)
    link(details, standing)
    writer = CauseWriter(details, tests, rules, {shift.feature.aspect for shift in exceeded})
    causes = writer.ranked([details.shifts[at] for at in standing], portions)
    found = list(dict.fromkeys([*doubts(origins, counts, rules), *(doubt for doubt, _ in budgeted)]))
    found += too_few_cases(clustered, counts)
    return Comparison(
        baseline=origins[0].name,
        candidate=origins[1].name,
        verdict="fail" if any(it.fails for it in causes) else worst([verdict for verdict, _ in found]),
        level=rules.level,
        reasons=[text for verdict, text in found if verdict != "pass"],
        warnings=[text for verdict, text in found if verdict == "pass"],
        causes=causes,
        baseline_totals=_means(counts, 0),
        candidate_totals=_means(counts, 1),
        populations=_populations(origins, counts, tests),
    )


def _strongest(shifts: list[Shift]) -> list[Shift]:
    """Orders the shifts so that each cause's best come first, since only the first few can explain others."""
    groups: dict[tuple[str, ...], list[Shift]] = {}
    for shift in sorted(shifts, key=lambda shift: (shift.aspect.stage, -shift.strength)):
        # Fields are kept apart, so that many values of one cannot crowd out a change in another.
        is_open = shift.feature.aspect in ("value", "size", "usual")
        field = shift.feature.path if is_open else "turns" if shift.feature.aspect == "turns" else ""
        key = *group_of(shift), field, str(shift.is_rise)
        groups.setdefault(key, []).append(shift)
    return [own[at] for at in range(_MOST_OF_A_CAUSE) for own in groups.values() if at < len(own)]


def _confirm(details: Details, tests: int, exceeded: list[Shift]) -> tuple[list[int], list[Shift]]:
    """Tests each shift again, over every trial and allowing for repeated cases.

    Returns the shifts that stand, and those that only the repeating of cases made.
    """
    standing, clustered = [], []
    for at, shift in enumerate(details.shifts):
        shift.old, shift.new = details.samples(at)
        if shift in exceeded:
            standing.append(at)
        elif shift.stands(tests):
            factor = details.clustering(at)
            shift.old, shift.new = shift.old.shrunk(factor), shift.new.shrunk(factor)
            if shift.stands(tests):
                standing.append(at)
            elif Stage.INPUT < shift.aspect.stage < Stage.USAGE:
                clustered.append(shift)
    named = {group_of(details.shifts[at]) for at in standing}
    return standing, [shift for shift in clustered if group_of(shift) not in named]


def _means(counts: Tally, side: int) -> Totals:
    """What a trial used on average."""

    def mean(aspect: str) -> float:
        samples = counts.amounts.get(EVERY.sibling(aspect))
        return samples[side].mean if samples else 0.0

    is_priced = counts.of(EVERY.sibling("cost"))[side] == counts.sizes[side]
    return Totals(mean("steps"), mean("tokens"), mean("cost") if is_priced else None, mean("latency") * 1e9)


def _populations(origins: Sequence[Origin], counts: Tally, tests: int) -> Populations:
    sides = []
    for origin, trials, period in zip(origins, counts.sizes, counts.periods, strict=True):
        start, end = period or (None, None)
        sides.append(Population(source=origin.source, trials=trials, start_ns=start, end_ns=end))
    old, new = counts.sizes
    return Populations(
        baseline=sides[0],
        candidate=sides[1],
        alpha=statistics.ALPHA,
        tests=tests,
        detectable_from_2_percent=statistics.detectable(0.02, old, new, tests),
        detectable_from_50_percent=statistics.detectable(0.5, old, new, tests),
    )
