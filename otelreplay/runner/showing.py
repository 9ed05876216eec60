"""One trial of a comparison, as a value that displays itself."""

import os
from dataclasses import dataclass

from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.step import Trial
from otelreplay.reports.terminal import plain_text
from otelreplay.reports.trial import tree_text
from otelreplay.runner.sources import open_source
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived


@dataclass(frozen=True, repr=False)
class ShownTrial:
    """A tree with timing: text when printed, HTML in a notebook."""

    _trial: Trial

    def __repr__(self) -> str:
        return plain_text(tree_text(self._trial, width=100))

    def _repr_html_(self) -> str:
        from otelreplay.reports.html import trial_fragment

        return trial_fragment(self._trial)


def compared_trial(
    comparison: Comparison, name: str, side: str, source: str | os.PathLike[str], settings: Settings
) -> ShownTrial:
    """Returns the trial that the report shows for this case, or else the case's first trial."""
    cases = {case.case_name: case for case in comparison.cases}
    if name not in cases:
        hint = did_you_mean(name, cases) or "; `divergences` has the names"
        raise OtelreplayError(f"no case '{name}' in this comparison{hint}")
    case = cases[name]
    if not getattr(case, f"{side}_trials"):
        raise OtelreplayError(f"the {side} has no trial of '{name}'; ask for the other side")
    stored = case.paired_with if side == "candidate" and case.paired_with else name
    drawn = {step.span_id for row in case.rows if (step := getattr(row, side))}
    with open_source(source, settings) as opened:
        derived = Derived(opened.snapshot)
        for trial in derived.load([info.id for info in derived.infos if info.case_name == stored]):
            if not drawn or drawn & {step.span_id for step in trial.steps}:
                return ShownTrial(trial)
    raise OtelreplayError(f"'{opened.name}' no longer holds that trial of '{name}'; compare again")


def example_trial(
    comparison: Comparison, name: str, side: str, source: str | os.PathLike[str], settings: Settings
) -> ShownTrial:
    """Returns the example of that name, from a comparison of populations."""
    causes = [it for cause in comparison.causes for it in (cause, *cause.effects)]
    examples = [it for cause in causes if cause.evidence for it in cause.evidence.examples]
    if not (own := [example for example in examples if example.case_name == name]):
        hint = did_you_mean(name, [it.case_name for it in examples]) or "; `causes` has one in `example_case`"
        raise OtelreplayError(f"no example '{name}' in this comparison{hint}")
    if not (spans := {example.span_id for example in own if example.side == side}):
        raise OtelreplayError(f"'{name}' is not an example of the {side}; ask for the other side")
    with open_source(source, settings) as opened:
        derived = Derived(opened.snapshot)
        for trial in derived.load([info.id for info in derived.infos if info.case_name == name]):
            if spans & {step.span_id for step in trial.steps}:
                return ShownTrial(trial)
    raise OtelreplayError(f"'{opened.name}' no longer holds that trial of '{name}'; compare again")
