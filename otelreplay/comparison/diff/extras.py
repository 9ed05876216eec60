"""Compares the extras of two steps: the attributes that are not read into a step's standard fields.

Extras often repeat, in another format, a change that the step already shows. So they are reported only
where nothing else differs. The verdict is the same either way, and the report has no duplicate causes.
"""

from collections.abc import Iterator
from typing import Any

from otelreplay.comparison.diff.deltas import ABSENT, Delta, diff
from otelreplay.content.canonical import HIDDEN_BY_USER, CanonicalStep
from otelreplay.content.paths import Path


def extra_deltas(old: CanonicalStep, new: CanonicalStep, facets: tuple[str, ...]) -> Iterator[Delta]:
    """Compares the sources that both sides have.

    Of two different producers, only shared parameters are compared.
    """
    if old.step.producer != new.step.producer:
        was, now = (view.extras.get(view.step.producer, {}) for view in (old, new))
        shared = [path for path in was if path in now and path[0] == "parameters"]
        yield from _deltas({p: was[p] for p in shared}, {p: now[p] for p in shared}, facets)
    sources = [{view.step.producer, *view.extras} for view in (old, new)]
    for source in sorted(sources[0] & sources[1]):
        yield from _deltas(old.extras.get(source, {}), new.extras.get(source, {}), facets)


def _deltas(old: dict[Path, Any], new: dict[Path, Any], facets: tuple[str, ...]) -> Iterator[Delta]:
    for path in [*old, *(path for path in new if path not in old)]:
        was, now = old.get(path, ABSENT), new.get(path, ABSENT)
        if path[0] in facets and was is not HIDDEN_BY_USER and now is not HIDDEN_BY_USER:
            yield from diff(was, now, path)
