"""Words the one line that stands for all variations, and the advice for when there is nothing else."""

from otelreplay.model.comparison import Comparison
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import fit

_MOST_NAMES = 3


def listed_causes(comparison: Comparison) -> list[int]:
    """Returns the indexes of the causes that get an entry: the changes, and what `confirm` has tested."""
    return [at for at, cause in enumerate(comparison.causes) if cause.nature == "change" or cause.proof]


def variations_line(comparison: Comparison) -> str | None:
    listed = set(listed_causes(comparison))
    varied = {at: cause for at, cause in enumerate(comparison.causes) if at not in listed}
    if not varied:
        return None
    steps = list(dict.fromkeys(f"{cause.kind} {fit(cause.name, 40)}" for cause in varied.values()))
    more = f" and {len(steps) - _MOST_NAMES:,} more" if len(steps) > _MOST_NAMES else ""
    cases = {row.case_name for row in comparison.divergences if row.cause in varied}
    where = f" in {counted(len(cases), 'case')}" if len(comparison.cases) > 1 else ""
    names = ", ".join(steps[:_MOST_NAMES]) + more
    text = f"{names} answered the same request differently{where}, which may be chance"
    return text if listed or advice(comparison) else f"{text}; only variations were found"


def advice(comparison: Comparison) -> str | None:
    """Says what to do if a variation fails a case, and no change was found."""
    causes = comparison.causes
    if not any(cause.fails for cause in causes) or any(cause.nature == "change" for cause in causes):
        return None
    looser = {"exact": "actions", "meaning": "actions", "actions": "effects --effect GLOB"}.get(
        comparison.level
    )
    other_level = f" To judge less, compare with `--level {looser}`." if looser else ""
    return (
        "Only variations were found, and no change. Use `otelreplay replay` to test the code with the "
        f"recorded answers, or record more trials with `--trials` to tell a shift from chance.{other_level}"
    )
