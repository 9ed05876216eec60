"""Finds what keeps two populations from passing whatever their shifts are, and checks the budgets."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from otelreplay.comparison.engine import failure_reason
from otelreplay.comparison.rules import Rules, allowance
from otelreplay.model.comparison import Verdict
from otelreplay.reports.figures import counted
from otelreplay.unpaired import statistics
from otelreplay.unpaired.facts.features import EVERY, LOST, Feature, population_of
from otelreplay.unpaired.shifts import Shift
from otelreplay.unpaired.tally import Tally

LEAST_SIZE = 30  # With fewer trials, even a change in half of them could go unseen.
# A live service always has a few unfinished traces. So few cannot hide a shift that matters.
_NEGLIGIBLE = 0.005
_WIDE = 0.75
_BUDGETS = {"tokens": "tokens", "cost": "cost", "time": "latency", "steps": "steps"}

Doubt = tuple[Verdict, str]  # With the verdict "pass", the text is only a warning.


@dataclass
class Origin:
    """Where a side's trials come from, and what its run's notes say."""

    name: str
    source: str
    losses: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)


def doubts(origins: Sequence[Origin], tally: Tally, rules: Rules) -> Iterator[Doubt]:
    if tally.on_both_sides:
        fix = "choose sides that share none, with --split-at, or --baseline-where and --candidate-where"
        yield "inconclusive", f"both sides hold the same {counted(tally.on_both_sides, 'trial')}; {fix}"
    for side, origin in enumerate(origins):
        for loss in origin.losses:
            fix = "it cannot pass until it is repaired or recorded again"
            yield "inconclusive", f"'{origin.source}' is incomplete: {loss}; {fix}"
        yield from _missing(origin.name, side, tally)
        if (size := tally.sizes[side]) < LEAST_SIZE and not tally.on_both_sides:
            fix = f"a pass needs {LEAST_SIZE} on each side"
            yield "inconclusive", f"'{origin.name}' has {counted(size, 'whole trial')}; {fix}"
    for failure in origins[1].failures:
        if failure not in origins[0].failures:
            yield "inconclusive", failure_reason(origins[1].name, failure)
    steps = {it: own for it, own in sorted(tally.trials.items()) if it.aspect == "called" and it != EVERY}
    rare = [step.name for step, counts in steps.items() if min(counts) < LEAST_SIZE]
    if rare and min(tally.sizes) >= LEAST_SIZE:
        names = _listed(rare)
        yield "pass", f"under {LEAST_SIZE} trials of a side call {names}, so a change there may go unseen"
    tools = sorted({step.name for step in steps if step.kind == "tool"})
    if rules.level == "effects" and not any(map(rules.is_effect, tools)):
        known = ", ".join(tools[:12]) or "none"
        yield "inconclusive", f"no --effect pattern matches a tool that either side calls ({known})"


def too_few_cases(shifts: list[Shift], tally: Tally) -> Iterator[Doubt]:
    """Reports the shifts that the choice of cases may have made. One in most of the trials cannot pass."""
    if shifts:
        names = ", ".join(sorted({shift.feature.name for shift in shifts})[:8])
        is_wide = any(
            abs(it.new.mean - it.old.mean) * sum(tally.of(population_of(it.feature)))
            > sum(tally.sizes) * _WIDE
            for it in shifts
        )
        said = f"the sides differ in {names}, but they repeat too few cases to tell that from chance"
        yield "inconclusive" if is_wide else "pass", said


def _missing(name: str, side: int, tally: Tally) -> Iterator[Doubt]:
    counts = {feature: own[side] for feature, own in sorted(tally.trials.items()) if own[side]}
    if losses := {it.value: count for it, count in counts.items() if it[:3] == LOST[:3]}:
        lost, why = sum(losses.values()), max(losses, key=losses.__getitem__)
        said = f"'{name}' has {counted(lost, 'incomplete trial')}, which the counts leave out: {why}"
        yield _verdict(lost, lost + tally.sizes[side]), said
    unknown: dict[tuple[Verdict, str], list[tuple[Feature, int]]] = defaultdict(list)
    for step, count in counts.items():
        # Missing documents mean an empty result only if the same step records them at other times.
        if step.aspect == "unknown" or (step.aspect == "unrecorded" and step.sibling("filled") not in counts):
            whys = {it.value: own for it, own in counts.items() if it[:3] == (*step[:2], "why unknown")}
            why = max(whys, key=whys.__getitem__, default="no output was recorded; turn on content capture")
            unknown[_verdict(count, counts[step.sibling("called")]), why].append((step, count))
    for (verdict, why), steps in unknown.items():
        step, count = max(steps, key=lambda it: it[1])
        said = f"in {counted(count, 'trial')} of '{name}', the content of {step.kind} {step.name} is unknown"
        if others := [it.name for it, _ in steps if it != step]:
            said += f", and in some that of {_listed(others)}"
        yield verdict, f"{said}: {why}"


def _listed(names: list[str]) -> str:
    return ", ".join(names[:8]) + (f" and {len(names) - 8} more" if names[8:] else "")


def _verdict(missing: int, among: int) -> Verdict:
    return "pass" if missing < _NEGLIGIBLE * among else "inconclusive"


def budgets(tally: Tally, rules: Rules) -> Iterator[tuple[Doubt, Shift | None]]:
    """Compares the mean of a trial with each budget, and gives the shift of one that is exceeded."""
    for name, amount in rules.settings.budgets.items() if all(tally.sizes) else ():
        feature = EVERY.sibling(_BUDGETS[name])
        unknown = [size - count for size, count in zip(tally.sizes, tally.of(feature), strict=True)]
        if "inconclusive" in map(_verdict, unknown, tally.sizes):
            said = f"the {name} of {counted(sum(unknown), 'trial')} is unknown"
            yield ("inconclusive", f"{said}, so its budget cannot be checked; budget steps instead"), None
            continue
        old, new = tally.amounts[feature]
        if new.mean - old.mean <= allowance(amount, old.mean) + 1e-6 * old.mean:
            continue
        said = f"{name} rose from {old.mean:.4g} to {new.mean:.4g} a trial, over the budget of +{amount}"
        shift = Shift(feature, old, new)
        if shift.p_value(len(rules.settings.budgets)) <= statistics.ALPHA:
            yield ("fail", said), shift
        else:
            yield ("inconclusive", f"{said}, but that may be chance; compare more trials"), None
