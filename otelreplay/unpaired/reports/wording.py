"""The sentences that every format uses for a comparison of populations."""

from collections.abc import Iterator
from datetime import UTC, datetime

from otelreplay.model.comparison import Cause, Comparison
from otelreplay.model.unpaired import Evidence, Measure, Populations, Unit
from otelreplay.reports.figures import counted, dollars, duration

_LEAST_P = 1e-12
_BUDGETED = ("latency", "tokens", "cost")


def populations_of(comparison: Comparison) -> Populations:
    assert comparison.populations
    return comparison.populations


def evidence_of(cause: Cause) -> Evidence:
    assert cause.evidence
    return cause.evidence


def summary(comparison: Comparison) -> str:
    """Returns a line such as "200 and 180 trials, 2 causes, 1 effect"."""
    sides = populations_of(comparison)
    parts = [f"{sides.baseline.trials:,} and {counted(sides.candidate.trials, 'trial')}"]
    failing = [cause for cause in comparison.causes if cause.fails]
    if failing:
        parts.append(counted(len(failing), "cause"))
    if effects := sum(len(cause.effects) for cause in failing):
        parts.append(counted(effects, "effect"))
    if harmless := len(comparison.causes) - len(failing):
        parts.append(counted(harmless, "shift that does not fail", "shifts that do not fail"))
    if not comparison.causes and comparison.verdict == "pass":
        parts.append("no shift beyond noise")
    return ", ".join(parts)


def subject(cause: Cause) -> str:
    """The step that a cause belongs to. It is empty if the cause's summary is a sentence by itself."""
    special = {"outcome": "", "input": "the mix of inputs", "trial": "a trial"}
    return special.get(cause.kind, f"{cause.kind} {cause.name[:200]}")


def title(cause: Cause) -> str:
    return f"{subject(cause)} {evidence_of(cause).summary}".strip()


def label(cause: Cause, number: int) -> str:
    return f"{'Cause' if cause.fails else 'Shift'} {number}"


def why_it_passes(cause: Cause, comparison: Comparison) -> str:
    """Is empty for a cause that fails."""
    if cause.fails:
        return ""
    first = evidence_of(cause).measures[0]
    if cause.kind == "input":
        return "a change in what users ask does not fail, nor does what follows from it"
    if cause.change in _BUDGETED and first.candidate > first.baseline:
        return "it fails only when a trial's mean is over a --budget"
    if cause.change in ("prompt", "model", "parameters", "tools") or comparison.level == "effects":
        return f"it passes at level {comparison.level}"
    return "an improvement does not fail"


def figure(value: float, unit: Unit) -> str:
    if unit == "rate":
        return f"{value:.1%}".replace(".0%", "%")
    if unit == "seconds":
        return duration(value * 1e9)
    return dollars(value) if unit == "usd" else f"{value:,.1f}".removesuffix(".0")


def change(measure: Measure) -> str:
    return f"{figure(measure.baseline, measure.unit)} -> {figure(measure.candidate, measure.unit)}"


def interval(measure: Measure) -> str:
    if measure.unit == "rate":
        return "{:+.1f} to {:+.1f} points".format(*(100 * end for end in measure.interval))
    return " to ".join(("-" if end < 0 else "+") + figure(abs(end), measure.unit) for end in measure.interval)


def p_value(measure: Measure) -> str:
    return f"p<{_LEAST_P:.0e}" if measure.p_value < _LEAST_P else f"p={measure.p_value:.1g}"


def measure_line(measure: Measure) -> str:
    return f"{measure.what}: {change(measure)} (95% interval {interval(measure)}, {p_value(measure)})"


def moment(nanoseconds: int, with_seconds: bool = False) -> str:
    time = datetime.fromtimestamp(nanoseconds // 10**9, UTC)
    return f"{time:%Y-%m-%d %H:%M:%S}" if with_seconds else f"{time:%Y-%m-%d %H:%M}"


def notes(comparison: Comparison) -> Iterator[tuple[str, str]]:
    """Yields the label and the text of each note that is not a reason for the verdict."""
    sides = populations_of(comparison)
    for warning in comparison.warnings:
        yield "Warning", warning
    tested = f"{counted(sides.tests, 'test')}, with a {sides.alpha:.1%} chance of any false alarm"
    rises = ((0.02, sides.detectable_from_2_percent), (0.5, sides.detectable_from_50_percent))
    if seen := [f"from {figure(low, 'rate')} to {figure(high, 'rate')}" for low, high in rises if high]:
        tested += f"; they would see a rate over all trials rise {', or '.join(seen)}, four times in five"
    yield "Tests", tested
    if sides.baseline.trials and sides.candidate.trials:
        old, new = comparison.baseline_totals, comparison.candidate_totals
        used = [f"{figure(old.steps, 'steps')} -> {figure(new.steps, 'steps')} steps"]
        if old.tokens or new.tokens:
            used.append(f"{old.tokens:,.0f} -> {new.tokens:,.0f} tokens")
        if old.cost_usd and new.cost_usd:
            used.append(f"{dollars(old.cost_usd)} -> {dollars(new.cost_usd)}")
        used.append(f"{duration(old.duration_ns)} -> {duration(new.duration_ns)}")
        yield "A trial", ", ".join(used)
