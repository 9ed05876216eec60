"""Leaves out the cases that hold only the calls of a judge (a model that grades a check).

A baseline keeps those calls for replay, but they are not the agent's work. The case's name alone never
decides, because a user may give a case any name.
"""

from collections.abc import Iterator
from dataclasses import replace

from otelreplay.model.step import Side, Trial, TrialInfo

JUDGE = "otelreplay.judge"  # the container around a judge's calls
WRAPPER = "tested agent"  # the step that holds a YAML case's input, and what its agent returned
_ENDING = " (judges)"


def judges_of(case_name: str) -> str:
    """Returns the name of the case under which a baseline stores the calls of this case's judges."""
    return case_name + _ENDING


def without_judge_cases(baseline: Side, candidate: Side, asked_for: str | None) -> tuple[Side, Side]:
    """Removes the judge cases, unless one is asked for by name or there is nothing else to compare."""
    sides = baseline, candidate
    found = [kind for side in sides for kind in _possible_judge_cases(side)]
    skipped = {name for name, _ in found} - {name for name, is_judge in found if not is_judge} - {asked_for}
    if not skipped:
        return sides
    old, new = ([it for it in side.digests if it.info.case_name not in skipped] for side in sides)
    return (replace(baseline, digests=old), replace(candidate, digests=new)) if old or new else sides


def _possible_judge_cases(side: Side) -> Iterator[tuple[str, bool]]:
    """Yields the case name of each trial that may be a judge's, and whether it is."""
    ids = [digest.info.id for digest in side.digests if _may_be_judge(digest.info)]
    unsure = []
    for trial in side.load(ids) if ids else ():
        if (tops := _outermost_names(trial)) == {JUDGE} or WRAPPER in tops or not trial.info.named:
            yield trial.info.case_name, tops == {JUDGE}
        else:
            unsure.append(trial.info.case_name)
    # Older baselines hold a custom check's calls with no container, beside the YAML case that made them.
    wanted = {name.removesuffix(_ENDING) for name in unsure}
    ids = [digest.info.id for digest in side.digests if digest.info.case_name in wanted]
    tested = {
        judges_of(it.info.case_name)
        for it in (side.load(ids) if ids else ())
        if WRAPPER in _outermost_names(it)
    }
    yield from ((name, name in tested) for name in unsure)


def _may_be_judge(info: TrialInfo) -> bool:
    """A judge that ran outside any case gets a case that is named after its rubric."""
    if info.named:
        return info.case_name.endswith(_ENDING)
    return info.case_name == JUDGE or info.case_input.startswith('{"rubric"')


def _outermost_names(trial: Trial) -> set[str | None]:
    """Returns the names of the outermost containers, and `None` for a call outside any container."""
    return {step.name if step.is_container else None for step in trial.steps if step.parent_key is None}
