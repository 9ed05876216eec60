"""Reads Braintrust's rows, from its UI's download, its fetch API or BTQL.

A row's fields become the attributes that Braintrust accepts for them over OTLP.
"""

from collections.abc import Iterator
from typing import Any

from otelreplay.conventions import names
from otelreplay.conventions.dialects.braintrust import PREFIX
from otelreplay.formats import fields
from otelreplay.formats.fields import Record, Reject, any_id, as_text, parse_nested, pick, required
from otelreplay.formats.reader import Reader
from otelreplay.model.span import STATUS_ERROR, Scope, Span

_RENAMED = {"input": "input_json", "output": "output_json"}
_OWN_FIELDS = ("span_id", "root_span_id", "span_parents", "error")


class BraintrustReader(Reader):
    name = "braintrust"

    def claims(self, record: Record) -> bool:
        keys = set(map(str.lower, record))  # A spreadsheet may have capitalised the columns.
        return "root_span_id" in keys and ("span_attributes" in keys or "span_parents" in keys)

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span]:
        return fields.attempt((), reject, _span, {key.lower(): value for key, value in record.items()})


def _object(record: Record, key: str) -> Record:
    value = parse_nested(pick(record, key)) or {}
    if not isinstance(value, dict):
        raise ValueError(f"{key} is not an object")
    return value


def _span(record: Record) -> Span:
    about, metrics = _object(record, "span_attributes"), _object(record, "metrics")
    parents = parse_nested(pick(record, "span_parents")) or [None]
    if not isinstance(parents, list):
        raise ValueError("span_parents is not a list")
    start = fields.time_ns(pick(metrics, "start") or required(record, "created"), "metrics.start")
    end, error = pick(metrics, "end"), pick(record, "error")
    has_ended = error is not None or pick(record, "output") is not None
    metadata = _object(record, "metadata")
    # A span that reached Braintrust over OTLP has its attributes in the metadata.
    sent = {key: value for key, value in metadata.items() if key.startswith("gen_ai.")}
    record = record | {"metadata": {key: value for key, value in metadata.items() if key not in sent} or None}
    kept = {_RENAMED.get(key, key): value for key, value in record.items() if key not in _OWN_FIELDS}
    return Span(
        any_id(required(record, "root_span_id"), 16, "root_span_id"),
        any_id(required(record, "span_id"), 8, "span_id"),
        fields.parent_id(parents[0], "span_parents"),
        as_text(about.get("name")),
        start,
        fields.time_ns(end, "metrics.end") if end is not None else start if has_ended else None,
        fields.prefixed("", names.labels(metadata) | sent)
        | fields.prefixed(PREFIX, kept | {"span_attributes": about}),
        status_code=0 if error is None else STATUS_ERROR,
        # The Python SDK adds a traceback, whose paths and line numbers are no part of the error.
        status_message=as_text(error).partition("\nTraceback (most recent call last)")[0].strip(),
        scope=Scope("braintrust"),
    )
