"""Reads MLflow's traces: from `Trace.to_json`, its command line, its REST API, or `search_traces`."""

import json
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from otelreplay.content.decimals import read_decimal
from otelreplay.conventions import names
from otelreplay.conventions.attributes import literal, table
from otelreplay.conventions.dialects.mlflow import OUTPUTS
from otelreplay.conventions.providers import openai_chat
from otelreplay.formats import fields
from otelreplay.formats.fields import BadRecord, Record, Reject, parse_nested, pick
from otelreplay.formats.reader import Reader
from otelreplay.formats.readers.flat import FlatReader
from otelreplay.model.span import Attributes, Span

_NO_SPANS = "this trace has no spans, so export it with them"
_IN_PROGRESS = "MLflow marks a trace as in progress; let the agent finish, and export it again for a new run"
_METADATA = ("trace_metadata", "request_metadata")
_CHUNK = "mlflow.chunk.item."


class MlflowReader(Reader):
    name = "mlflow"

    def claims(self, record: Record) -> bool:
        if _has_trace_text(record) or _is_span(record):
            return True
        if "spans" in record:
            return "trace_info" in record or not record.keys().isdisjoint(_METADATA)
        info = record.get("info")
        return "data" in record and isinstance(info, dict) and bool(info.keys() & {"trace_id", "request_id"})

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span]:
        if _is_span(record):
            yield from _spans(record, {}, reject)
            return
        for labels, rows in fields.attempt((), reject, _parts, record):
            for at, row in enumerate(rows):
                place = (*(("data",) if "data" in record else ()), "spans", at)
                if isinstance(row, dict):
                    yield from _spans(row, labels, fields.reject_under(place, reject))
                else:
                    reject(BadRecord(place, ValueError("not an object")))

    def why_incomplete(self, record: Record) -> str:
        info = _info(record)
        return _IN_PROGRESS if str(pick(info, "state", "status")).endswith("IN_PROGRESS") else ""


def _has_trace_text(record: Record) -> bool:
    """A row of MLflow 3's dataframe has the trace as JSON text. One of MLflow 2 has only its `repr`."""
    return isinstance(trace := record.get("trace"), str) and trace.startswith('{"info"')


def _is_span(record: Record) -> bool:
    """The `traces.json` among an experiment's artifacts lists spans without their trace."""
    attributes = record.get("attributes")
    is_encoded = isinstance(attributes, dict) and str(attributes.get("mlflow.traceRequestId")).startswith('"')
    return is_encoded and FlatReader().claims(record)


def _info(trace: Record) -> Record:
    return info if isinstance(info := pick(trace, "info", "trace_info"), dict) else trace


def _parts(record: Record) -> tuple[Attributes, list[Any]]:
    """Returns the labels of the trace, and its spans."""
    trace = parse_nested(record["trace"]) if _has_trace_text(record) else record
    if isinstance(trace, str):
        raise ValueError("its trace column is not whole JSON")
    info, rows = _info(trace), parse_nested((trace.get("data") or trace).get("spans"))
    if isinstance(rows, str):
        raise ValueError("its spans column is not a whole list")
    if not rows or not isinstance(rows, list):
        raise ValueError(_NO_SPANS)
    about = table(literal(pick(info, *_METADATA))) | table(literal(info.get("tags")))
    people = {names.USER: about.get("mlflow.trace.user"), names.SESSION: about.get("mlflow.trace.session")}
    return fields.prefixed("", people | names.labels(about)), rows


def _spans(row: Record, labels: Attributes, reject: Reject) -> Iterator[Span]:
    for span in FlatReader().read(row, reject, None):
        if isinstance(row.get("attributes"), dict):  # The REST API lists them decoded, as OTLP does.
            span.attributes = {key: _decoded(key, value) for key, value in span.attributes.items()}
        if not span.parent_span_id:
            span.attributes = labels | span.attributes
        if str(span.attributes.get(OUTPUTS)).startswith('"') and (answer := _streamed_answer(span)):
            span.attributes[OUTPUTS] = fields.as_json(answer)
        yield span


def _decoded(key: str, value: Any) -> Any:
    """MLflow saves every attribute as JSON text. Its own stay so, since they also arrive so over OTLP."""
    if isinstance(value, str) and not key.startswith("mlflow.") and not value.startswith(("{", "[")):
        with suppress(ValueError):
            return fields.attribute(json.loads(value, parse_float=read_decimal))
    return value


def _streamed_answer(span: Span) -> Record | None:
    """MLflow 2 saves only the text of a stream as its output. Tool calls and usage are in its chunks."""
    events = [event for event in span.events if event.name.startswith(_CHUNK)]
    if not events or any(event.name != f"{_CHUNK}{at}" for at, event in enumerate(events)):
        return None  # The SDK keeps only the last 128 events of a span.
    chunks = [table(event.attributes.get("mlflow.chunk.value")) for event in events]
    if any(chunk.get("object") == "chat.completion.chunk" for chunk in chunks):
        with suppress(*fields.READ_ERRORS):
            return openai_chat.CHAT.join_stream(chunks)
    return None
