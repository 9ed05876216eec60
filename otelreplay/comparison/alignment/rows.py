"""Merges the two trees of an alignment into one list of rows, for reports that draw them side by side."""

from collections import defaultdict

from otelreplay.comparison.alignment.pairs import Alignment, Pair
from otelreplay.content.canonical import CanonicalStep
from otelreplay.model.comparison import Row, RowStep


def rows_of(alignment: Alignment) -> list[Row]:
    """Returns the rows in the candidate's tree order, with each removed step under its old parent."""
    below: dict[Pair | None, list[Pair]] = defaultdict(list)
    for pair in alignment.pairs:
        below[alignment.of[pair.view.parent] if pair.view.parent else None].append(pair)
    steps: dict[CanonicalStep | None, RowStep] = {}
    for viewed in alignment.trials:
        for view in viewed.views:
            step = view.step
            steps[view] = RowStep(
                span_id=step.span_id,
                kind=step.kind,
                name=step.name,
                depth=steps[view.parent].depth + 1 if view.parent else 0,
                start_ns=step.start_ns - viewed.trial.info.start_ns,
                duration_ns=None if step.end_ns is None else step.end_ns - step.start_ns,
                failed=step.error is not None,
            )
    rows, stack = [], below[None][::-1]
    while stack:
        pair = stack.pop()
        rows.append(Row(steps.get(pair.sides[0]), steps.get(pair.sides[1])))
        stack += reversed(below.get(pair, ()))
    return rows
