"""Lays out a case's two trees as lines for the HTML report.

Runs of equal steps are collapsed. A lane, which is a line in the margin, joins each root cause to the steps
in its cascade.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

from otelreplay.model.comparison import CaseResult, Divergence, Row, RowStep

_MOST_LANES = 5  # More lanes cannot be told apart. Each step also names its causes in words.
_MOST_LINES, _MOST_COLLAPSED = 400, 40
_SHORTEST_COLLAPSE = 3


@dataclass
class Line:
    """Two aligned steps, or a collapsed line that represents `count` equal steps."""

    row: Row | None = None
    divergence: Divergence | None = None
    collapsed: list[Row] = field(default_factory=list)  # the first few of the collapsed rows
    count: int = 0
    lanes: list[str] = field(default_factory=list)  # CSS classes: "up", "down", and "from" or "to"

    @property
    def role(self) -> str:
        if self.divergence is None or self.divergence.link == "parent":
            return "around" if self.divergence else "equal"
        return "cascade" if self.divergence.link else "root"


@dataclass
class Aligned:
    lines: list[Line]
    others: list[Line]  # divergences in trials other than the two that are drawn
    roots: dict[str, Divergence]  # by span id
    total_ns: int  # Both sides share one time scale.
    left_out: int  # the number of steps that are not drawn


def aligned(case: CaseResult, divergences: list[Divergence]) -> Aligned:
    waiting = {(d.baseline_span_id, d.candidate_span_id): d for d in divergences}
    lines = _collapse_equal([Line(row, waiting.pop(_ids(row), None)) for row in case.rows])
    others = [Line(_row_of(d), d) for d in waiting.values() if d.link != "parent"]
    steps = [step for row in case.rows for step in (row.baseline, row.candidate) if step]
    shown = [_most_important(lines), _most_important(others)]
    for some in shown:
        _add_lanes(some)
    return Aligned(
        lines=shown[0],
        others=shown[1],
        roots={d.span_id: d for d in divergences if d.role == "root_cause"},
        total_ns=max((step.start_ns + (step.duration_ns or 0) for step in steps), default=0),
        left_out=_steps(lines + others) - _steps(shown[0] + shown[1]),
    )


def _ids(row: Row) -> tuple[str | None, str | None]:
    old, new = (step.span_id if step else None for step in (row.baseline, row.candidate))
    return old, new


def _steps(lines: list[Line]) -> int:
    return sum(line.count or 1 for line in lines)


def _row_of(d: Divergence) -> Row:
    old, new = (
        RowStep(span_id=span_id, kind=d.kind, name=d.name, depth=0, start_ns=0, duration_ns=None)
        if span_id
        else None
        for span_id in (d.baseline_span_id, d.candidate_span_id)
    )
    return Row(old, new)


def _collapse_equal(lines: list[Line]) -> list[Line]:
    result: list[Line] = []
    for matters, group in groupby(zip(_matters(lines), lines, strict=True), key=lambda pair: pair[0]):
        stretch = [line for _, line in group]
        if matters or len(stretch) < _SHORTEST_COLLAPSE:
            result += stretch
        else:
            rows = [line.row for line in stretch[:_MOST_COLLAPSED] if line.row]
            result.append(Line(collapsed=rows, count=len(stretch)))
    return result


def _matters(lines: list[Line]) -> Iterator[bool]:
    """Yields whether each step diverged or contains one that did.

    A visible step's parent must not be collapsed.
    """
    flags, beneath = [], 0
    for line in reversed(lines):
        step = line.row and (line.row.candidate or line.row.baseline)
        depth = step.depth if step else 0
        flags.append(line.divergence is not None or depth < beneath)
        beneath = depth if flags[-1] else beneath
    return reversed(flags)


def _most_important(lines: list[Line]) -> list[Line]:
    """Limits the number of lines, keeping root causes first wherever they are in a long trial."""
    places = sorted(range(len(lines)), key=lambda at: lines[at].role != "root")[:_MOST_LINES]
    return [lines[at] for at in sorted(places)]


def _add_lanes(lines: list[Line]) -> None:
    followers: dict[str, list[int]] = {}
    for at, line in enumerate(lines):
        if line.divergence and line.role != "around":
            for span_id in line.divergence.caused_by:
                followers.setdefault(span_id, []).append(at)
    lanes: list[dict[int, str]] = []
    for at, line in enumerate(lines):
        if not (line.divergence and (reached := followers.get(line.divergence.span_id))):
            continue
        marks = {**dict.fromkeys(reached, "to"), at: "from"}
        first, last = min(marks), max(marks)
        lane = next((lane for lane in lanes if max(lane) < first), None)
        if lane is None and len(lanes) < _MOST_LANES:
            lanes.append(lane := {})
        for place in range(first, last + 1):
            if lane is not None:
                words = ("up" if place > first else "", "down" if place < last else "", marks.get(place, ""))
                lane[place] = " ".join(filter(None, words))
    for at, line in enumerate(lines):
        line.lanes = [lane.get(at, "") for lane in lanes]
