"""One trace as a tree, a waterfall or a conversation."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from starlette.responses import Response

from otelreplay.branches.sent_requests import as_sent
from otelreplay.content.canonical import is_messages
from otelreplay.content.values import to_json
from otelreplay.conventions.assembly.trials import parents_first
from otelreplay.model.span import STATUS_ERROR, Span
from otelreplay.model.step import Step, Trial
from otelreplay.reports.trial import in_tree_order
from otelreplay.server.ui.catalog import Catalog, Trace
from otelreplay.server.ui.evidence import baseline_trace, first_trace_of
from otelreplay.server.ui.site import PageError, Paging, Visit, go_to

_LINES_PER_PAGE, _TURNS_PER_PAGE = 200, 50  # ui.css lays out a grid of `_LINES_PER_PAGE` rows


def one(visit: Visit) -> Response:
    if visit["baseline"]:
        return _shown(visit, baseline_trace(visit))
    catalog = Catalog(visit.run(visit["run"]))
    trace_id = visit["id"] or first_trace_of(catalog, visit["case"])
    if not trace_id and visit["case"]:
        return go_to("/traces", run=visit["run"], text=visit["case"])
    trace = catalog.trace(trace_id or "")
    # A large run's conversations may not be joined here, so a link's span can be in another trace.
    is_elsewhere = visit["span"] and all(span.span_id != visit["span"] for span in trace.spans)
    if is_elsewhere and (other := catalog.trace_with(visit["span"])):
        trace = catalog.trace(other)
    return _shown(visit, trace)


def _shown(visit: Visit, trace: Trace) -> Response:
    trial = chosen_trial(visit, trace)
    if trial and not visit["baseline"]:
        trial = as_sent(visit.run(trace.run), trial)
    span = next((span for span in trace.spans if span.span_id == visit["span"]), None)
    step = next((s for s in trial.steps if s.span_id == visit["span"]), None) if trial else None
    view = visit["view"] or ("tree" if trial and (step or not span) else "waterfall")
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
    place = next((at for at, line in enumerate(lines) if line[0].span_id == visit["span"]), None)
    if place is not None:
        paging = Paging(place // paging.size + 1, paging.size, paging.total)
        chosen = lines[place][0]
    elif view == "tree":
        chosen = _default_step([line[0] for line in lines[paging.part]])
    else:
        chosen = lines[paging.start][0]
    return visit.show(
        "trace.html",
        trace=trace,
        trial=trial,
        view=view,
        lines=lines[paging.part],
        paging=paging,
        chosen=chosen,
        is_missing=bool(visit["span"]) and place is None and view != "conversation",
        title=trial.info.case_name if trial else lines[0][0].name,
        traces=len({span.trace_id for span in trace.spans}),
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
    """Prefers the trial that the address names, then the one with its span, its case or its trace."""

    def fit(trial: Trial) -> tuple[bool, ...]:
        return (
            trial.info.id == visit["trial"],
            any(step.span_id == visit["span"] for step in trial.steps),
            trial.info.case_name == visit["case"],
            any(step.trace_id == trace.id for step in trial.steps),
        )

    return max(trace.trials, key=fit, default=None)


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
