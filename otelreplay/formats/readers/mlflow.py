"""Reads MLflow's traces, from `Trace.to_json`, its command line, or the dataframe of `search_traces`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from otelreplay.content.decimals import read_decimal
from otelreplay.conventions import names
from otelreplay.formats import fields
from otelreplay.formats.fields import BadRecord, Record, Reject, parse_nested, pick
from otelreplay.formats.reader import Reader
from otelreplay.formats.readers.flat import FlatReader
from otelreplay.model.span import Attributes, Span

_NO_SPANS = "this trace has no spans, so export it with them"
_IN_PROGRESS = "MLflow marks a trace as in progress; let the agent finish, and export it again for a new run"


class MlflowReader(Reader):
    name = "mlflow"

    def claims(self, record: Record) -> bool:
        if isinstance(trace := record.get("trace"), str):  # a dataframe's row, with the trace as JSON text
            return trace.startswith('{"info"')
        info = record.get("info")
        return "data" in record and isinstance(info, dict) and bool(info.keys() & {"trace_id", "request_id"})

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span]:
        for labels, rows in fields.attempt((), reject, _parts, record):
            for at, row in enumerate(rows):
                place = ("data", "spans", at)
                if not isinstance(row, dict):
                    reject(BadRecord(place, ValueError("not an object")))
                    continue
                for span in FlatReader().read(row, fields.reject_under(place, reject), None):
                    own = {key: _decoded(key, value) for key, value in span.attributes.items()}
                    span.attributes = own if span.parent_span_id else labels | own
                    yield span

    def why_incomplete(self, record: Record) -> str:
        info = record.get("info", record)
        return (
            _IN_PROGRESS if isinstance(info, dict) and pick(info, "state", "status") == "IN_PROGRESS" else ""
        )


def _parts(record: Record) -> tuple[Attributes, list[Any]]:
    """Returns the labels of the trace, and its spans."""
    trace = parse_nested(record.get("trace", record))
    if isinstance(trace, str):
        raise ValueError("its trace column is not whole JSON")
    info, rows = trace["info"], (trace["data"] or {}).get("spans")
    if not rows or not isinstance(rows, list):
        raise ValueError(_NO_SPANS)
    about = (pick(info, "trace_metadata", "request_metadata") or {}) | (info.get("tags") or {})
    people = {names.USER: about.get("mlflow.trace.user"), names.SESSION: about.get("mlflow.trace.session")}
    return fields.prefixed("", people | names.labels(about)), rows


def _decoded(key: str, value: Any) -> Any:
    """MLflow saves every attribute as JSON text. Its own stay so, since they also arrive so over OTLP."""
    if isinstance(value, str) and not key.startswith("mlflow.") and not value.startswith(("{", "[")):
        with suppress(ValueError):
            return fields.attribute(json.loads(value, parse_float=read_decimal))
    return value
