"""Leads from a comparison to the traces that it compared, whether they are in a run or in a baseline."""

from dataclasses import dataclass

from otelreplay.baselines.folders import existing_baseline, find_baseline
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.html.cross_index import SideName
from otelreplay.runner.sources import open_cassettes
from otelreplay.server.ui.catalog import Catalog, Trace
from otelreplay.server.ui.site import PageError, Visit, url

SIDES: tuple[SideName, SideName] = "baseline", "candidate"


@dataclass
class TraceLinks:
    """Gives a report its addresses. A source is written as on /compare, and is empty if it is gone."""

    sources: dict[SideName, str]

    def __call__(self, side: SideName, case: str, trace_id: str | None, span_id: str | None) -> str | None:
        kind, _, name = self.sources[side].partition(":")
        if kind == "trace":
            own_id, _, run = name.partition(":")
            return url("/trace", run=run, id=trace_id or own_id, span=span_id)
        if kind == "run":
            return url("/trace", run=name, id=trace_id, case=None if trace_id else case, span=span_id)
        return url("/trace", baseline=name, id=trace_id, case=case, span=span_id) if kind else None


@dataclass
class Origin:
    """Where a side of a stored comparison is now. `source` is empty if its name no longer means anything."""

    name: str
    source: str = ""
    is_replaced: bool = False


def origin_of(visit: Visit, comparison: Comparison, side: SideName) -> Origin:
    """A stored comparison has only its sides' names, so the traces that it mentions decide what each was."""
    name = getattr(comparison, side)
    traces = {trace_id for d in comparison.divergences if (trace_id := getattr(d, f"{side}_trace_id"))}
    found = []
    if run := next((run for run in visit.store_root.runs() if run.name == name), None):
        try:
            found.append(Origin(name, f"run:{name}", not Catalog(run).holds(traces)))
        except (OtelreplayError, OSError):  # The report is still worth reading if its run is damaged.
            found.append(Origin(name, f"run:{name}", True))
    if find_baseline(name):
        found.append(Origin(name, f"baseline:{name}", not _baseline_holds(name, traces)))
    return min(found, key=lambda origin: origin.is_replaced, default=Origin(name))


def _baseline_holds(name: str, traces: set[str]) -> bool:
    try:
        held = {span.trace_id for cassette in existing_baseline(name).cassettes() for span in cassette.spans}
    except OtelreplayError:
        return False
    return held.issuperset(traces)


def baseline_trace(visit: Visit) -> Trace:
    """Reads one case of a baseline. If no cassette has the case's name, all of them are searched."""
    baseline = existing_baseline(visit["baseline"])
    path = baseline.file_for(visit["case"])
    cassettes = [baseline.read(path)] if path.exists() else list(baseline.cassettes())
    with open_cassettes(baseline.name, cassettes, visit.settings) as source:
        catalog = Catalog(source.run, source.snapshot)
        catalog.may_derive = True
        trace_id = visit["id"] or first_trace_of(catalog, visit["case"])
        if not trace_id or not catalog.holds([trace_id]):
            raise PageError(404, f"baseline '{baseline.name}' lacks this trace; it may have been replaced")
        trace = catalog.trace(trace_id)
        _ = trace.trials  # They are derived now, because the calls' temporary folder is about to go.
        return trace


def first_trace_of(catalog: Catalog, case: str) -> str | None:
    own = [info for info in catalog.infos if info.case_name == case]
    return min(own, key=lambda info: info.start_ns).trace_id if own else None
