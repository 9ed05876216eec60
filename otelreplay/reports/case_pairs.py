"""Renders, for the terminal, the pair of trials that shows why a case failed over several trials."""

from collections.abc import Iterator

from rich.text import Text

from otelreplay.model.comparison import Comparison, Divergence
from otelreplay.reports.fields import field_lines
from otelreplay.reports.figures import counted
from otelreplay.reports.terminal import fit, line, wrapped

_CHANGES = {"added": "only in the candidate's trial", "removed": "only in the baseline's trial"}


def trial_pair_lines(
    comparison: Comparison, by_case: dict[str, list[Divergence]], width: int
) -> Iterator[Text]:
    """Yields the failing steps that are listed under no cause, because they follow only from noise."""
    for case in comparison.cases:
        rows = by_case.get(case.case_name, [])
        listed = {row.span_id for row in rows if row.cause is not None}
        steps = [row for row in rows if row.fails and not listed & {row.span_id, *row.caused_by}]
        if not steps:
            continue
        yield Text()
        yield line(("Case ", "bold red"), (fit(case.case_name, width - 5), "bold"))
        if case.reason:
            yield from wrapped("  ", case.reason, width)
        trials = counted(case.baseline_trials + case.candidate_trials, "trial")
        traces = f"{(steps[0].baseline_trace_id or '')[:8]} -> {(steps[0].candidate_trace_id or '')[:8]}"
        yield line((f"  one pair of its {trials}: traces {traces}", "dim"))
        for step in steps:
            what = _CHANGES.get(step.change, f"its {step.change} differs")
            yield line((f"  {step.kind} {fit(step.name, width // 2)}", "bold"), f": {what}")
            for field in step.fields:
                yield from (Text("    ") + text for text in field_lines(field, step, width - 4, most=20))
            yield line(
                (f"    spans {step.baseline_span_id or '-'} -> {step.candidate_span_id or '-'}", "dim")
            )
