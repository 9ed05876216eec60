"""Reads Langfuse's traces and observations, from its UI, its API or a batch export.

An observation's fields become the attributes that Langfuse's own SDK would have sent.
"""

import re
from collections.abc import Iterator
from typing import Any

from otelreplay.conventions import names
from otelreplay.formats import fields
from otelreplay.formats.fields import BadRecord, Record, Reject, any_id, as_text, parse_nested, pick, required
from otelreplay.formats.reader import Reader
from otelreplay.model.span import STATUS_ERROR, Attributes, Resource, Scope, Span

_TYPES = {
    "span",
    "generation",
    "event",
    "agent",
    "tool",
    "chain",
    "retriever",
    "evaluator",
    "embedding",
    "guardrail",
}
_RENAMED = {
    "model": "model.name",
    "provided_model_name": "model.name",
    "model_parameters": "model.parameters",
}
_OWN_FIELDS = ("name", "start_time", "end_time", "metadata", "children", "observations")


class LangfuseReader(Reader):
    name = "langfuse"

    def claims(self, record: Record) -> bool:
        has_observations = "observations" in record and bool(record.keys() & {"id", "trace"})
        return has_observations or _is_observation(record) or _is_trace(record)

    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterator[Span]:
        if _is_observation(record):
            return fields.attempt((), reject, _span, record, {})
        return _read_trace(record, reject)


def _is_observation(record: Record) -> bool:
    keys = record.keys()
    is_typed = str(record.get("type")).lower() in _TYPES and not keys & {"span_id", "spanId", "context"}
    return (
        is_typed and bool(keys & {"traceId", "trace_id"}) and bool(keys & {"startTime", "start_time", "id"})
    )


def _is_trace(record: Record) -> bool:
    return {"id", "timestamp", "input", "output"} <= record.keys() and bool(
        record.keys() & {"htmlPath", "html_path", "bookmarked", "projectId", "project_id"}
    )


def _read_trace(record: Record, reject: Reject) -> Iterator[Span]:
    trace = _snake_case(record["trace"] if isinstance(record.get("trace"), dict) else record)
    # The UI's download lists the observations twice, and only the outer list has their content.
    observations = record.get("observations") or trace.get("observations") or []
    if not isinstance(observations, list) or any(isinstance(item, str) for item in observations):
        reject(
            BadRecord((), ValueError("it lists only the ids of its observations, so fetch the whole trace"))
        )
        return
    spans = [
        span
        for at, observation in enumerate(observations)
        for span in fields.attempt(("observations", at), reject, _span, observation, trace)
    ]
    if _needs_root_span(trace, observations):
        for root in fields.attempt((), reject, _root, trace, spans):
            for span in spans:
                span.parent_span_id = span.parent_span_id or root.span_id
            yield root
    yield from spans


def _needs_root_span(trace: Record, observations: list[Any]) -> bool:
    """Langfuse's SDKs from before OpenTelemetry put the outermost input and output only on the trace."""
    if pick(trace, "input", "output") is None:
        return False
    return not any(
        re.fullmatch("[0-9a-f]{16}", str(o.get("id"))) for o in observations if isinstance(o, dict)
    )


def _root(trace: Record, spans: list[Span]) -> Span:
    start = fields.time_ns(required(trace, "timestamp"), "timestamp")
    own = {"id": f"trace {required(trace, 'id')}", "type": "SPAN", "start_time": start, "end_time": start}
    root = _span({key: trace.get(key) for key in ("name", "input", "output", "metadata")} | own, trace)
    root.start_ns = min([start, *(span.start_ns for span in spans)])
    root.end_ns = max([start, *(span.end_ns or span.start_ns for span in spans)])
    return root


def _snake_case(record: Record) -> Record:
    return {re.sub("(?<=[a-z])(?=[A-Z])", "_", key).lower(): value for key, value in record.items()}


def _span(observation: Record, trace: Record) -> Span:
    found = _snake_case(observation)
    metadata = parse_nested(found.get("metadata")) or {}
    metadata = dict(metadata) if isinstance(metadata, dict) else {"value": metadata}
    # A span that reached Langfuse over OTLP has its attributes, resource and scope in the metadata.
    sent, resource, scope = (
        _pop_object(metadata, key) for key in ("attributes", "resourceAttributes", "scope")
    )
    kept = {_RENAMED.get(key, key): value for key, value in found.items() if key not in _OWN_FIELDS}
    about = {key: trace.get(key) or found.get(key) for key in ("user_id", "session_id")}
    outer = parse_nested(trace.get("metadata"))
    labels = names.labels(outer if isinstance(outer, dict) else {}) | names.labels(metadata)
    start = fields.time_ns(required(found, "start_time"), "startTime")
    end = pick(found, "end_time")
    has_ended = str(found.get("type")).upper() == "EVENT" or pick(found, "output") is not None
    failed = str(found.get("level")).upper() == "ERROR"
    return Span(
        any_id(pick(found, "trace_id") or required(trace, "id"), 16, "traceId"),
        any_id(required(found, "id"), 8, "id"),
        fields.parent_id(pick(found, "parent_observation_id"), "parentObservationId"),
        as_text(found.get("name")),
        start,
        fields.time_ns(end, "endTime") if end is not None else start if has_ended else None,
        fields.prefixed("", {names.USER: about["user_id"], names.SESSION: about["session_id"]} | labels)
        | sent
        | fields.prefixed(names.LANGFUSE, kept | {"metadata": metadata or None}),
        status_code=STATUS_ERROR if failed else 0,
        status_message=as_text(found.get("status_message")) if failed else "",
        resource=Resource(resource),
        scope=Scope(as_text(scope.get("name")) or "langfuse", as_text(scope.get("version"))),
    )


def _pop_object(metadata: Record, key: str) -> Attributes:
    """The export of Langfuse's events flattens the object, to keys such as `scope.name`."""
    if isinstance(value := parse_nested(metadata.get(key)), dict):
        del metadata[key]
    else:
        flattened = [name for name in metadata if name.startswith(f"{key}.")]
        value = {name.removeprefix(f"{key}."): metadata.pop(name) for name in flattened}
    return {name: fields.attribute(item) for name, item in value.items()}
