"""The list of traces, with search, and one trace as a tree, a waterfall or a conversation."""

from collections import Counter
from collections.abc import Iterator
from math import inf
from typing import Any

import polars as pl
from starlette.responses import Response

from otelreplay.content.canonical import is_messages
from otelreplay.content.values import to_json
from otelreplay.conventions.assembly.trials import parents_first
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import STATUS_ERROR, Span
from otelreplay.model.step import Step, Totals, Trial
from otelreplay.reports.trial import in_tree_order
from otelreplay.server.ui.catalog import Catalog, Trace
from otelreplay.server.ui.searching import FIELDS, fits, needs_steps
from otelreplay.server.ui.site import PageError, Visit
from otelreplay.store.sql.activity import stamp

_TRACES_PER_PAGE, _LINES_PER_PAGE, _TURNS_PER_PAGE = 25, 200, 50
_LARGEST_SUMMARY = 2000  # The list shows no summary for a trace with more spans than this, to stay fast.
_MOST_FILTERED_SPANS = 20_000  # One page of a search derives steps for about this many spans at most.
_NEWEST_FIRST = ["start_ns", "trace_id", "run"]

Row = dict[str, Any]


def listed(visit: Visit) -> Response:
    now = stamp(visit.store_root)
    search = {name: visit[name].strip() for name in FIELDS if visit[name].strip()}
    runs = [visit.run(visit["run"])] if visit["run"] else visit.store_root.runs()
    catalogs, frames, faults = {}, [], []
    for run in runs:
        try:
            catalogs[run.name] = Catalog(run)
            frames.append(catalogs[run.name].traces(search))
        except OtelreplayError as error:  # one damaged run must not hide the others
            faults.append(str(error))
    found = pl.concat(frames).sort(_NEWEST_FIRST, descending=True) if frames else pl.DataFrame()
    if needs_steps(search):
        paging, (rows, older) = None, _filtered_page(catalogs, found, search, visit["from"])
    else:
        paging, older = visit.paging(len(found), _TRACES_PER_PAGE), None
        page = _with_traces(catalogs, found[paging.part].to_dicts(), _LARGEST_SUMMARY)
        rows = [row | _summary(trace) for row, trace in page]
    return visit.show(
        "traces.html", rows=rows, paging=paging, older=older, search=search, stamp=now, faults=faults
    )


def _with_traces(catalogs: dict[str, Catalog], rows: list[Row], largest: float) -> list[tuple[Row, Trace]]:
    spans = {
        run: catalogs[run].read(
            [it["trace_id"] for it in rows if it["run"] == run and it["spans"] <= largest]
        )
        for run in {row["run"] for row in rows}
    }
    return [(it, Trace(it["run"], it["trace_id"], spans[it["run"]].get(it["trace_id"], []))) for it in rows]


def _filtered_page(
    catalogs: dict[str, Catalog], found: pl.DataFrame, search: dict[str, str], first: str
) -> tuple[list[Row], str | None]:
    """Returns a page of matches and the start of the next page.

    There is no total, because counting would derive the steps of every trace.
    """
    if first and len(found):
        places = (pl.concat_str("trace_id", "run", separator=":") == first).arg_true()
        if not (at := found.select(places).to_series().to_list()):
            raise PageError(404, "the run has been replaced since this search; search again")
        found = found[at[0] :]
    rows: list[Row] = []
    spans = 0
    for some in found.iter_slices(2 * _TRACES_PER_PAGE):
        for row, trace in _with_traces(catalogs, some.to_dicts(), inf):
            if len(rows) == _TRACES_PER_PAGE or spans >= _MOST_FILTERED_SPANS:
                return rows, f"{trace.id}:{trace.run}"
            spans += row["spans"]
            if fits(trace.trials, search):
                rows.append(row | _summary(trace))
    return rows, None


def _summary(trace: Trace) -> dict[str, Any]:
    totals = Totals()
    for trial in trace.trials:
        totals = totals.plus(trial.info.totals)
    names = [trial.info.case_name for trial in trace.trials]
    names = names or [span.name for span in parents_first(trace.spans)[:1]]
    return {
        "title": (names[0][:200] if names else "") or trace.id,
        "others": len(names[1:]),
        "totals": totals if trace.trials else None,
        "errors": sum(step.error is not None for trial in trace.trials for step in trial.steps),
        "failed": any(trial.info.outcome == "fail" for trial in trace.trials),
    }


def one(visit: Visit) -> Response:
    trace = Catalog(visit.run(visit["run"])).trace(visit["id"])
    trial = chosen_trial(visit, trace)
    view = visit["view"] or ("tree" if trial else "waterfall")
    lines: list[Any]
    if view == "waterfall":
        lines = list(_with_depths(trace.spans))
    elif view == "tree" and trial:
        lines = list(in_tree_order(trial.steps))
    elif view == "conversation" and trial:
        lines = list(_turns(trial))
    else:
        raise PageError(404, f"this trace has no view '{view[:40]}'; try the waterfall")
    paging = visit.paging(len(lines), _TURNS_PER_PAGE if view == "conversation" else _LINES_PER_PAGE)
    span = next((span for span in trace.spans if span.span_id == visit["span"]), None)
    step = next((s for s in trial.steps if s.span_id == visit["span"]), None) if trial else None
    if view == "tree" and not visit["span"]:
        step = _default_step([line[0] for line in lines[paging.part]])
    return visit.show(
        "trace.html",
        trace=trace,
        trial=trial,
        view=view,
        lines=lines[paging.part],
        paging=paging,
        span=span or (lines[paging.start][0] if view == "waterfall" else None),
        step=step,
        title=trial.info.case_name if trial else lines[0][0].name,
        start_ns=min(span.start_ns for span in trace.spans),
        end_ns=max(span.end_ns or span.start_ns for span in trace.spans),
        error_code=STATUS_ERROR,
        last_names=_last_names,
    )


def _default_step(steps: list[Step]) -> Step:
    """Picks the first failed call, or else the first call. A container step often has no content to show."""
    return min(steps, key=lambda step: (step.is_container, step.error is None))


def _last_names(name: str) -> str:
    """Shortens a span name that is a dotted Python path to its last two parts, which are what differ."""
    parts = name.split(".")
    is_path = len(name) > 40 and len(parts) > 3 and all(map(str.isidentifier, parts))
    return f"…{'.'.join(parts[-2:])}" if is_path else name


def chosen_trial(visit: Visit, trace: Trace) -> Trial | None:
    first = next(iter(trace.trials), None)
    return next((trial for trial in trace.trials if trial.info.id == visit["trial"]), first)


def _with_depths(spans: list[Span]) -> Iterator[tuple[Span, int]]:
    depths: dict[str | None, int] = {}
    for span in parents_first(spans):
        depths[span.key] = depths.get(span.parent_key, -1) + 1
        yield span, depths[span.key]


def _turns(trial: Trial) -> Iterator[tuple[Step, Any]]:
    """Yields each call with its new messages. A prompt repeats the earlier turns, and those are left out."""
    shown: Counter[str] = Counter()
    results: set[str] = set()
    for step in [step for step in trial.steps if not step.is_container] or trial.steps[:1]:
        if step.kind != "llm" or not is_messages(step.input):
            results.add(step.call_id or to_json(step.output))
            yield step, None
            continue
        fresh, sent = [], Counter[str]()
        for message in step.input:
            sent[key := _message_key(message)] += 1
            if sent[key] > shown[key] and not _repeats_result(message, results):
                fresh.append(message)
        answers = step.output if is_messages(step.output) else []
        shown |= sent + Counter(map(_message_key, answers))
        yield step, fresh


def _message_key(message: dict[str, Any]) -> str:
    return to_json([message["role"], message["parts"]])


def _repeats_result(message: dict[str, Any], results: set[str]) -> bool:
    return bool(message["parts"]) and all(
        part["type"] == "tool_call_response"
        and {str(part.get("id")), to_json(part.get("response"))} & results
        for part in message["parts"]
    )
