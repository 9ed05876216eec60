"""Relates a comparison's causes to its cases in both directions, and names each for the HTML report."""

from collections.abc import Callable
from typing import Literal

from otelreplay.model.comparison import CaseResult, Divergence
from otelreplay.reports.outline import Outline, Story

SideName = Literal["baseline", "candidate"]
# Returns the address of a side's trial of a case, or None if it cannot be opened. The last two arguments
# are the id of one of the trial's traces and of the span to show, where they are known.
TraceUrl = Callable[[SideName, str, str | None, str | None], str | None]
_MOST_CAUSES = 100


class CrossIndex:
    """The links between causes, cases and traces. A file on its own has no `trace_url`."""

    def __init__(self, outline: Outline, cases: list[CaseResult], trace_url: TraceUrl | None) -> None:
        comparison = outline.comparison
        self._id, self._trace_url, self._by_case = comparison.id, trace_url, outline.by_case
        # Anchors include the comparison's id, because a notebook shows several reports in one document.
        self.anchors = {case.case_name: f"case-{self._id}-{at}" for at, case in enumerate(cases, 1)}
        self._trace_ids: dict[tuple[SideName, str], dict[str | None, str | None]] = {}
        self._results = {case.case_name: case for case in comparison.cases}
        self.stories = outline.stories()
        self.changes = [story for story in self.stories if story.cause.nature != "variation"]
        self.variations = [story for story in self.stories if story.cause.nature == "variation"]
        self.is_any_variation_tested = any(story.cause.proof for story in self.variations)
        self._shown = {story.number for story in [*self.changes, *self.variations][:_MOST_CAUSES]}
        found: list[dict[str, None]] = [{} for _ in self.stories]
        for root in comparison.divergences:
            if root.cause is not None:
                found[root.cause][root.case_name] = None
        for names, cause in zip(found, comparison.causes, strict=True):
            if cause.shift and cause.shift.case_name:
                names[cause.shift.case_name] = None
        self._cases = [list(names) for names in found]
        self._causes: dict[str, list[Story]] = {}
        for story in (*self.changes, *self.variations):
            for name in self.cases_of(story):
                self._causes.setdefault(name, []).append(story)

    def cases_of(self, story: Story) -> list[str]:
        return self._cases[story.number - 1]

    def causes_of(self, case: CaseResult) -> list[Story]:
        return self._causes.get(case.case_name, [])

    def varied_cases(self) -> int:
        return len({name for story in self.variations for name in self.cases_of(story)})

    def shown(self, stories: list[Story]) -> list[Story]:
        """Returns those of the causes that the report has room for."""
        return [story for story in stories if story.number in self._shown]

    def anchor(self, story: Story) -> str:
        return f"cause-{self._id}-{story.number}"

    def url(self, side: SideName, case: CaseResult, span_id: str | None = None) -> str | None:
        """Returns the address of the trial that the report draws, or else of the case's first."""
        if self._trace_url is None or not getattr(case, f"{side}_trials"):
            return None
        name = case.paired_with if side == "candidate" and case.paired_with else case.case_name
        return self._trace_url(side, name, self._trace_id(side, case, span_id), span_id)

    def step_url(self, step: Divergence) -> str | None:
        """Returns the address of the step's span in the candidate, or in the baseline if it was removed."""
        case = self._results.get(step.case_name)
        side: SideName = "candidate" if step.candidate_span_id else "baseline"
        return self.url(side, case, step.span_id) if case else None

    def _trace_id(self, side: SideName, case: CaseResult, span_id: str | None) -> str | None:
        key = side, case.case_name
        if key not in self._trace_ids:
            self._trace_ids[key] = self._trace_ids_of(side, case)
        return self._trace_ids[key].get(span_id) or self._trace_ids[key].get(None)

    def _trace_ids_of(self, side: SideName, case: CaseResult) -> dict[str | None, str | None]:
        """Maps each diverged span to its trace, and None to a trace of the trial that is drawn."""
        divergences = self._by_case.get(case.case_name, [])
        drawn = {
            (row.baseline and row.baseline.span_id, row.candidate and row.candidate.span_id)
            for row in case.rows
        }
        found = {getattr(d, f"{side}_span_id"): getattr(d, f"{side}_trace_id") for d in divergences}
        own = [d for d in divergences if (d.baseline_span_id, d.candidate_span_id) in drawn] or divergences
        return found | {None: getattr(own[0], f"{side}_trace_id") if own else None}
