"""Compares two runs, baselines or traces, and shows the stored comparisons."""

import re
from contextlib import ExitStack
from functools import lru_cache
from typing import Any

from markupsafe import Markup
from starlette.responses import Response

from otelreplay.baselines.folders import all_baselines
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.model.comparison import LEVELS, Comparison
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.step import Side, Trial
from otelreplay.reports.html import comparison_body
from otelreplay.reports.html.cross_index import SideName
from otelreplay.runner.comparing import compared_sources, side_of, side_of_trials
from otelreplay.runner.populations import compared_populations
from otelreplay.runner.selection import WHOLE, Selections, selections
from otelreplay.runner.sources import open_source
from otelreplay.server.ui.catalog import Catalog
from otelreplay.server.ui.evidence import SIDES, TraceLinks, origin_of
from otelreplay.server.ui.pages import populations
from otelreplay.server.ui.site import PageError, Visit, go_to
from otelreplay.settings import load_settings
from otelreplay.store.root import StoreRoot
from otelreplay.store.sql.activity import newest_comparisons
from otelreplay.store.sql.history import comparison_ids, find_comparison
from otelreplay.store.sql.tables import comparison_row

_COMPARISONS_PER_PAGE = 25


def compare(visit: Visit) -> Response:
    """The comparison is not stored, so a read-only visitor can open the same address again."""
    if "ticked" in visit.request.query_params:
        return _ticked(visit.request.query_params.getlist("pick"), visit["ticked"])
    comparison, fault = None, None
    try:
        comparison = _compared(visit) if visit["baseline"] and visit["candidate"] else None
    # The error is shown under the form, where the user can correct the input.
    except OtelreplayError as error:
        fault = error
    chosen = {side: visit[side] for side in SIDES}
    if comparison and comparison.populations:
        body = populations.body_of(comparison, {side: _run_name(name) for side, name in chosen.items()})
    else:
        body = comparison_body(comparison, trace_url=TraceLinks(chosen)) if comparison else Markup()
    status = 400 if fault else 200
    return visit.show(
        "compare.html",
        status,
        sources=_sources(visit, chosen),
        chosen=chosen,
        levels=LEVELS,
        comparison=comparison,
        body=body,
        fault=fault and str(fault),
    )


def _run_name(source: str) -> str:
    return source.removeprefix("run:") if source.startswith("run:") else ""


def _sources(visit: Visit, chosen: dict[SideName, str]) -> list[str]:
    sources = [f"run:{run.name}" for run in visit.store_root.runs()]
    sources += [f"baseline:{baseline.name}" for baseline in all_baselines()]
    return list(dict.fromkeys(filter(None, [*sources, *chosen.values()])))


def _ticked(picks: list[str], which: str) -> Response:
    if len(picks) != 2:
        raise PageError(400, f"{len(picks)} ticked; go back, and tick exactly two")
    baseline, candidate = picks if which == "upper" else picks[::-1]  # most lists have the newest first
    return go_to("/compare", baseline=baseline, candidate=candidate)


def _compared(visit: Visit) -> Comparison:
    effects = re.findall(r"[^\s,]+", visit["effects"]) or None
    settings = load_settings(store=visit.store_root.path, level=visit["level"] or None, effects=effects)
    # The error that `Rules` raises advises a flag, which a page cannot give.
    if settings.level == "effects" and not settings.effects:
        fix = "name them above, such as `cancel_*, refund`, or set `effects` in pyproject.toml"
        raise OtelreplayError("level 'effects' needs the tools that change things", fix=fix)
    rules = Rules(settings, case_glob=visit["case"] or None)
    names = visit["baseline"], visit["candidate"]
    for name in names:
        if not name.startswith(("run:", "baseline:", "trace:")):  # anything else could name a file
            raise PageError(400, f"{name[:80]!r} is not a source; write run:NAME or baseline:NAME")
    chosen = _selections(visit["split_at"])
    if not any(name.startswith("trace:") for name in names):
        if visit["unpaired"]:
            return compared_populations(*names, rules, chosen)
        return compared_sources(*names, rules, chosen)
    if visit["unpaired"] or chosen != WHOLE:
        fix = "choose two runs or baselines, or compare the trace as it is"
        raise OtelreplayError("a trace cannot be split by time or compared as a population", fix=fix)
    return _compared_with_trace(visit, names, rules)


def _selections(split_at: str) -> Selections:
    """A page takes no SQL condition, since with one a visitor could read the server's files."""
    try:
        return selections(None, None, split_at.strip() or None)
    except OtelreplayError as error:  # It names a flag, which a page does not have.
        raise OtelreplayError(error.problem, fix=error.fix) from error


def _compared_with_trace(visit: Visit, names: tuple[str, str], rules: Rules) -> Comparison:
    traces = {name: _trials(visit, name) for name in names if name.startswith("trace:")}
    if len(traces) == 2 and all(len(trials) == 1 for trials in traces.values()):
        [old], [new] = traces.values()
        new.info.case_name, new.info.named = old.info.case_name, old.info.named  # the user paired them
    with ExitStack() as stack:

        def side(name: str) -> Side:
            if name in traces:
                _, trace_id, run = name.split(":", 2)
                made = side_of_trials(f"{run} {trace_id[:8]}", traces[name], rules)
                made.losses = visit.run(run).notes("loss")
                return made
            return side_of(stack.enter_context(open_source(name, visit.settings)), rules)

        return compare_sides(side(names[0]), side(names[1]), rules)


def _trials(visit: Visit, name: str) -> list[Trial]:
    trace_id, _, run = name.removeprefix("trace:").partition(":")
    return Catalog(visit.run(run)).trace(trace_id).trials


@lru_cache(maxsize=1024)
def _summary(store_root: StoreRoot, comparison_id: str) -> dict[str, Any]:
    comparison = find_comparison(store_root, comparison_id)
    return comparison_row(comparison) | {"cause": next(iter(comparison.causes), None), "fault": None}


def summaries(store_root: StoreRoot, ids: list[str]) -> list[dict[str, Any]]:
    rows = []
    for comparison_id in ids:
        try:
            rows.append(_summary(store_root, comparison_id))
        except OtelreplayError as error:
            rows.append({"fault": str(error)})
    return rows


def history(visit: Visit) -> Response:
    ids = newest_comparisons(visit.store_root)
    paging = visit.paging(len(ids), _COMPARISONS_PER_PAGE)
    return visit.show(
        "history.html", comparisons=summaries(visit.store_root, ids[paging.part]), paging=paging
    )


def stored(visit: Visit) -> Response:
    if visit["id"] not in comparison_ids(visit.store_root):
        raise PageError(404, f"no comparison '{visit['id'][:40]}'; the history lists them")
    comparison = find_comparison(visit.store_root, visit["id"])
    if comparison.populations:
        return populations.shown(visit, comparison)
    origins = {side: origin_of(visit, comparison, side) for side in SIDES}
    links = TraceLinks({side: "" if it.is_replaced else it.source for side, it in origins.items()})
    chosen = {side: origin.source for side, origin in origins.items()}
    return visit.show(
        "stored.html",
        comparison=comparison,
        body=comparison_body(comparison, trace_url=links),
        origins=origins,
        chosen=chosen,
        sources=_sources(visit, chosen),
        levels=LEVELS,
    )
