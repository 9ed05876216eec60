"""Removes from a comparison of two trials the differences that also occur between baseline trials."""

import re

from otelreplay.comparison.statistics.profiles import ORDER, SHAPE, Trait
from otelreplay.comparison.verdicts.trials import CauseKey, TrialResult
from otelreplay.model.comparison import Divergence, Field

SETUP = ("prompt", "model", "parameters", "tools")
_MEASURES = {"added": "calls", "removed": "calls", "error": "errors"}


def without_noise(result: TrialResult, noisy: set[Trait], changed: set[Trait], is_exact: bool) -> TrialResult:
    """Keeps only the root causes in which the baseline never varies, and their cascades.

    `changed` holds the traits in which the candidate departs from the baseline. If it is empty, every trait
    that is not noisy counts.
    """
    rows = list(zip(result.divergences, result.cause_keys, strict=True))
    roots = {d.span_id for d, key in rows if d.role == "root_cause" and _keep_signal(d, key, noisy, changed)}
    kept = [
        (d, key)
        for d, key in rows
        if d.span_id in roots or (d.role == "cascade" and roots & set(d.caused_by))
    ]
    for divergence, _ in kept:
        divergence.caused_by = [cause for cause in divergence.caused_by if cause in roots]
        divergence.fails &= is_exact  # At other levels, only a significant shift fails.
    result.divergences, result.cause_keys = [d for d, _ in kept], [key for _, key in kept]
    return result


def _keep_signal(root: Divergence, key: CauseKey, noisy: set[Trait], changed: set[Trait]) -> bool:
    """Drops a root cause's noisy fields, and returns whether any change is left."""
    (kind, name, prompt), change = key

    def is_signal(measure: str, part: str = "") -> bool:
        traits = (
            {ORDER} if measure == "order" else {Trait(kind, name, measure, p, part) for p in (b"", prompt)}
        )
        return bool(traits & changed) if changed else not traits & noisy

    measure = _MEASURES.get(change, change)
    if is_signal(measure) or (change == "output" and changed and is_signal("answer", "facts")):
        return True
    if change not in ("input", "output") or not changed:
        return False
    root.fields = [
        field
        for field in root.fields
        if not field.path.startswith(change) or is_signal(change, part_of(field))
    ]
    return any(field.path.startswith(change) for field in root.fields)


def part_of(field: Field) -> str:
    return SHAPE if field.absent else re.sub(r"^\w+|\[\d+\]", "", field.path)


def shows(divergence: Divergence, kind: str, name: str, measure: str) -> bool:
    """Whether a divergence is an example of a shift in this step and measure."""
    facets = {divergence.change, *(field.path.split(".")[0].split("[")[0] for field in divergence.fields)}
    if divergence.link in ("data", "inferred"):
        facets.add("input")  # Its input changed, though its fields omit quoted history.
    measures = {_MEASURES.get(facet, facet) for facet in facets} | (
        {"answer"} if "output" in facets else set()
    )
    return (divergence.kind, divergence.name) == (kind, name) and measure in measures
