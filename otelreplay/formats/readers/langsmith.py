"""Reads LangSmith runs and LangChain run trees: listed, nested, or as separate post and patch rows."""

from collections.abc import Iterator
from typing import Any

from otelreplay.conventions import names
from otelreplay.formats import fields
from otelreplay.formats.fields import Record, Reject, any_id, as_text, parse_nested, pick, required
from otelreplay.formats.reader import Reader
from otelreplay.model.span import STATUS_ERROR, Scope, Span

_CHILDREN = ("child_runs", "children")
_OWN_FIELDS = ("name", "start_time", "end_time", "operation", *_CHILDREN)


class LangSmithReader(Reader):
    """Holds each run back until its end and its trace are known, which may take a later row or file."""

    name = "langsmith"

    def __init__(self) -> None:
        self._waiting: dict[str, tuple[Record, Reject]] = {}
        self._traces: dict[str, str] = {}  # the trace id of each run that has been yielded

    def claims(self, record: Record) -> bool:
        if not record.keys() & {"id", "run_id"}:
            return "run_type" in record and "start_time" in record
        is_span = record.keys() & {"span_id", "spanId", "context", "attributes"}
        is_patch = "end_time" in record and record.keys() & {"outputs", "error"} and not is_span
        return bool(is_patch or record.keys() & {"run_type", "dotted_order"})

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span]:
        return self._read_tree(record, reject, None)

    def _read_tree(self, record: Record, reject: Reject, parent: str | None) -> Iterator[Span]:
        run_id = None
        for run_id in fields.attempt((), reject, self._merge, record, reject, parent):
            run, _ = self._waiting[run_id]
            if (
                run_id in self._traces and "run_type" not in run
            ):  # a late patch, such as one that adds feedback
                del self._waiting[run_id]
            elif {"run_type", "start_time", "end_time"} <= run.keys() and pick(run, "error", "outputs"):
                yield from self._release(run_id, is_final=False)
        for key in _CHILDREN:
            children = record.get(key)
            for at, child in enumerate(children if isinstance(children, list) else ()):
                if isinstance(child, dict):
                    yield from self._read_tree(child, fields.reject_under((key, at), reject), run_id)

    def finish(self) -> Iterator[Span]:
        for run_id in list(self._waiting):
            yield from self._release(run_id, is_final=True)

    def _merge(self, record: Record, reject: Reject, parent: str | None) -> str:
        run_id = as_text(required(record, "id", "run_id"))
        run, _ = self._waiting.setdefault(run_id, ({"parent_run_id": parent} if parent else {}, reject))
        is_patch = record.get("operation") == "patch" or "run_type" not in record
        for key, value in record.items():
            if key in _CHILDREN or pick(record, key) is None or (key in run and value in ({}, [])):
                continue
            if key == "extra" and isinstance(value, dict) and isinstance(run.get(key), dict):
                value = run[key] | value if is_patch else value | run[key]
            if is_patch or key not in run:  # a patch wins, even if it comes first
                run[key] = value
        return run_id

    def _release(self, run_id: str, is_final: bool) -> Iterator[Span]:
        if (trace := self._trace_of(run_id, is_final)) is not None:
            run, reject = self._waiting.pop(run_id)
            self._traces[run_id] = trace
            yield from fields.attempt((), reject, _span, run, trace)

    def _trace_of(self, run_id: str, is_final: bool) -> str | None:
        """Some exports omit the trace id. It is then the id of the root run."""
        seen = set()
        while run_id in self._waiting and run_id not in seen:
            seen.add(run_id)
            run, _ = self._waiting[run_id]
            ancestors = run.get("parent_run_ids")
            if (
                trace := pick(run, "trace_id")
                or as_text(run.get("dotted_order")).partition(".")[0].partition("Z")[2]
            ):
                return as_text(trace)
            if "parent_run_id" not in run:
                return run_id
            run_id = as_text(
                ancestors[0] if isinstance(ancestors, list) and ancestors else run["parent_run_id"]
            )
        return self._traces.get(run_id, run_id if is_final else None)


def _span(run: Record, trace: str) -> Span:
    if "run_type" not in run:
        raise ValueError("a run's patch has no post, which holds its run_type and inputs")
    extra = parse_nested(run.get("extra") or {})
    metadata = parse_nested(extra.get("metadata") or run.get("metadata") or {})
    kept = {key: value for key, value in run.items() if key not in _OWN_FIELDS}
    return Span(
        any_id(trace, 16, "trace_id"),
        any_id(required(run, "id", "run_id"), 8, "id"),
        fields.parent_id(run.get("parent_run_id"), "parent_run_id"),
        as_text(run.get("name")),
        fields.time_ns(required(run, "start_time"), "start_time"),
        fields.time_ns(run["end_time"], "end_time") if "end_time" in run else None,
        fields.prefixed(names.LANGSMITH_RUN, kept) | fields.prefixed("", names.labels(metadata)),
        status_code=STATUS_ERROR if run.get("error") else 0,
        status_message=as_text(run.get("error")),
        scope=Scope("langsmith"),
    )
