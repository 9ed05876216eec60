"""The list of traces, with search. The traces of one trial share a row."""

from dataclasses import dataclass
from typing import Any

import polars as pl
from starlette.responses import Response

from otelreplay.conventions.assembly.trials import parents_first
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import Totals, TrialInfo
from otelreplay.reports.figures import tokens_in
from otelreplay.reports.html.usage import trial_tokens
from otelreplay.server.ui.catalog import Catalog, Trace
from otelreplay.server.ui.searching import FIELDS, fits, needs_steps
from otelreplay.server.ui.site import PageError, Visit
from otelreplay.server.ui.trial_index import MOST_SPANS
from otelreplay.store.sql.activity import stamp

_TRACES_PER_PAGE = 25
_LARGEST_SUMMARY = 2000  # To stay fast, the list does not derive the steps of a trace with more spans.
_MOST_FILTERED_SPANS = 20_000  # One page of a search derives steps for about this many spans at most.
_NEWEST_FIRST = ["start_ns", "trace_id", "run"]

Row = dict[str, Any]


@dataclass
class Page:
    """A page is addressed by its first row, because a page number shifts as traces arrive."""

    rows: list[Row]
    older: str | None  # the first row of the next page
    newer: str | None = None  # the first row of the page before; empty if that is the first page
    start: int = 0
    total: int | None = None  # None if counting would derive the steps of every trace


def listed(visit: Visit) -> Response:
    now = stamp(visit.store_root)
    search = {name: visit[name].strip() for name in FIELDS if visit[name].strip()}
    runs = [visit.run(visit["run"])] if visit["run"] else visit.store_root.runs()
    catalogs, frames, faults = {}, [], []
    room = MOST_SPANS
    for run in runs:
        try:
            catalog = catalogs[run.name] = Catalog(run)
            catalog.may_derive = catalog.rows <= room
            room -= catalog.rows if catalog.may_derive else 0
            frames.append(catalog.traces(search))
        except OtelreplayError as error:  # one damaged run must not hide the others
            faults.append(str(error))
    found = pl.concat(frames).sort(_NEWEST_FIRST, descending=True) if frames else pl.DataFrame()
    start = _place_of(visit["from"], catalogs, found)
    if needs_steps(search):
        page = _filtered_page(catalogs, found[start:], search)
    else:
        start = start if visit["from"] else visit.paging(len(found), _TRACES_PER_PAGE).start
        page = _plain_page(catalogs, found, start)
    return visit.show("traces.html", page=page, search=search, stamp=now, faults=faults)


def _address(row: Row) -> str:
    return f"{row['trace_id']}:{row['run']}"


def _place_of(address: str, catalogs: dict[str, Catalog], found: pl.DataFrame) -> int:
    if not address or found.is_empty():
        return 0
    trace_id, _, run = address.partition(":")
    group = catalogs[run].group_of(trace_id) if run in catalogs else [trace_id]
    places = found.select((pl.col("trace_id").is_in(group) & (pl.col("run") == run)).arg_true())
    if places.is_empty():
        raise PageError(404, "the run has been replaced since this list was opened; open it again")
    return int(places.item(0, 0))


def _plain_page(catalogs: dict[str, Catalog], found: pl.DataFrame, start: int) -> Page:
    end, before = start + _TRACES_PER_PAGE, start - _TRACES_PER_PAGE
    rows = found[start:end].to_dicts()
    traces = _read(catalogs, [row for row in rows if row["spans"] <= _LARGEST_SUMMARY])
    for row in rows:
        trace = traces.get(_address(row))
        row |= _summary(trace) if trace else _large_summary(catalogs[row["run"]], row)
    older = _address(found.row(end, named=True)) if end < len(found) else None
    newer = _address(found.row(before, named=True)) if before > 0 else "" if start else None
    return Page(rows, older, newer, start, len(found))


def _filtered_page(catalogs: dict[str, Catalog], found: pl.DataFrame, search: dict[str, str]) -> Page:
    rows: list[Row] = []
    spans = 0
    for some in found.iter_slices(2 * _TRACES_PER_PAGE):
        traces = _read(catalogs, some.to_dicts())
        for row in some.to_dicts():
            if len(rows) == _TRACES_PER_PAGE or spans >= _MOST_FILTERED_SPANS:
                return Page(rows, _address(row))
            spans += row["spans"]
            if fits((trace := traces[_address(row)]).trials, search):
                rows.append(row | _summary(trace))
    return Page(rows, None)


def _read(catalogs: dict[str, Catalog], rows: list[Row]) -> dict[str, Trace]:
    traces = {}
    for run in {row["run"] for row in rows}:
        catalog = catalogs[run]
        for trace_id, spans in catalog.read([row["trace_id"] for row in rows if row["run"] == run]).items():
            traces[f"{trace_id}:{run}"] = Trace(run, trace_id, spans, catalog.snapshot.calls)
    return traces


def _of_trials(infos: list[TrialInfo], trace: Trace) -> Row:
    totals = Totals()
    for info in infos:
        totals = totals.plus(info.totals)
    name = infos[0].case_name if infos else parents_first(trace.spans)[0].name
    return {
        "title": name[:200] or trace.id,
        "others": len(infos[1:]),
        "totals": totals if infos else None,
        "tokens": tokens_in(totals) if infos else "",
        "duration_ns": totals.duration_ns,
        "failed": any(info.outcome == "fail" for info in infos),
    }


def _summary(trace: Trace) -> Row:
    row = _of_trials([trial.info for trial in trace.trials], trace)
    row["errors"] = sum(step.error is not None for trial in trace.trials for step in trial.steps)
    if trace.trials:
        return row | {"tokens": trial_tokens(trace.trials)}
    end_ns = max(span.end_ns or span.start_ns for span in trace.spans)
    return row | {"duration_ns": end_ns - min(span.start_ns for span in trace.spans)}


def _large_summary(catalog: Catalog, row: Row) -> Row:
    """Uses the run's trials if they are known. Otherwise it takes the name from the first spans."""
    glance, group = catalog.glance(row["trace_id"]), set(catalog.group_of(row["trace_id"]))
    start = Trace(row["run"], row["trace_id"], glance.first_spans, catalog.snapshot.calls)
    if infos := [info for info in catalog.infos if info.trace_id in group]:
        return _of_trials(sorted(infos, key=lambda info: info.start_ns), start) | {"errors": glance.errors}
    summary = _of_trials([trial.info for trial in start.trials[:1]], start)
    if start.trials:
        summary |= {"totals": Totals(cost_usd=None), "tokens": "?"}
    return summary | {"duration_ns": glance.end_ns - row["start_ns"], "errors": glance.errors}
