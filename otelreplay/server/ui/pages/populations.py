"""Shows a comparison of two populations, with links from its plots to their traces."""

from collections.abc import Mapping

from markupsafe import Markup
from starlette.responses import Response

from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.unpaired import SIDES, Example, SideName
from otelreplay.server.ui.catalog import Catalog
from otelreplay.server.ui.site import Visit, url
from otelreplay.unpaired.reports.html import unpaired_body


def shown(visit: Visit, comparison: Comparison) -> Response:
    sources = {side: getattr(comparison.populations, side).source for side in SIDES}
    runs = {side: name for side, name in sources.items() if _holds(visit, name, comparison, side)}
    gone = sorted({name for side, name in sources.items() if side not in runs}) if comparison.causes else []
    return visit.show("populations.html", comparison=comparison, body=body_of(comparison, runs), gone=gone)


def body_of(comparison: Comparison, runs: Mapping[SideName, str]) -> Markup:
    """`runs` names the run that holds each side's traces, if there is one."""

    def url_of(example: Example) -> str | None:
        run = runs.get(example.side)
        return run and url("/trace", run=run, id=example.trace_id, span=example.span_id)

    return unpaired_body(comparison, url_of)


def _holds(visit: Visit, name: str, comparison: Comparison, side: SideName) -> bool:
    """Whether a run of that name still has any of the side's traces. Retention may have taken the oldest."""
    run = next((run for run in visit.store_root.runs() if run.name == name), None)
    periods = [it for cause in comparison.causes if cause.evidence for it in cause.evidence.timeline]
    traces = [it.example.trace_id for it in periods if it.example and it.side == side]
    if run is None:
        return False
    try:
        catalog = Catalog(run)
        return not traces or any(catalog.holds([trace_id]) for trace_id in reversed(traces))
    except OtelreplayError:  # The stored report is still worth reading if its run is damaged.
        return False
