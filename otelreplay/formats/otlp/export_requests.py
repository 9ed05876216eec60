"""OTLP export requests and their answers, as a receiver sees them."""

import gzip
import io
import json
import zlib
from collections.abc import Callable, Iterator
from typing import Any, Literal

import msgspec
from google.protobuf.json_format import MessageToDict
from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from otelreplay.formats.otlp import json_codec, json_logs, proto_codec
from otelreplay.formats.otlp.proto_codec import Reject
from otelreplay.model.errors import first_line
from otelreplay.model.span import NO_SPAN, NO_TRACE, LogRecord, Span

Signal = Literal["traces", "logs"]
SIGNALS: tuple[Signal, ...] = ("traces", "logs")
GRPC_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}
_KEYS = {
    "traces": ("resourceSpans", "scopeSpans", "spans"),
    "logs": ("resourceLogs", "scopeLogs", "logRecords"),
}
_BLANK = {"traceId": NO_TRACE, "spanId": NO_SPAN}
_Decode = Callable[[dict[str, Any]], Iterator[Span | LogRecord]]


def gunzip(body: bytes, most: int) -> bytes:
    """No more than `most` bytes of it. Raises `ValueError`."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            return file.read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"the body is not whole gzip ({first_line(error)})") from error


def decode_request(signal: Signal, body: bytes, is_json: bool, reject: Reject) -> Iterator[Span | LogRecord]:
    """An unreadable request raises `ValueError`; one bad item goes to `reject`."""
    if is_json:
        return _from_json(signal, _parsed(body), reject)
    try:
        if signal == "traces":
            return proto_codec.decode_spans(traces.ExportTraceServiceRequest.FromString(body), reject)
        return proto_codec.decode_logs(logs.ExportLogsServiceRequest.FromString(body), reject)
    except DecodeError as error:
        raise ValueError(f"the body is not OTLP {signal} in protobuf, or is nested too deep") from error


def _parsed(body: bytes) -> dict[str, Any]:
    try:
        try:
            document = msgspec.json.decode(body)
        except ValueError:  # the slower parser also takes a BOM, NaN and a lone surrogate
            document = json.loads(body.decode("utf-8-sig", "replace"))
    except RecursionError as error:
        raise ValueError("the body is nested too deep") from error
    except ValueError as error:
        raise ValueError(f"the body is not JSON ({first_line(error)})") from error
    if not isinstance(document, dict):
        raise ValueError("the body is not a JSON object")
    return document


def _from_json(signal: Signal, document: dict[str, Any], reject: Reject) -> Iterator[Span | LogRecord]:
    key = _KEYS[signal][0]
    decode: _Decode = json_codec.decode_spans if signal == "traces" else json_logs.decode_logs
    # Unknown fields are ignored, but a success for the wrong signal or spelling would lose it all.
    if key not in document and (other := [name for name in document if name.startswith("resource")]):
        raise ValueError(f"the body has {other[0][:40]!a}, and this route takes '{key}'")
    try:
        return iter(list(decode({key: document.get(key)})))
    except ValueError:
        return _one_by_one(signal, document, decode, reject)


def _one_by_one(
    signal: Signal, document: dict[str, Any], decode: _Decode, reject: Reject
) -> Iterator[Span | LogRecord]:
    resources, scopes, items = _KEYS[signal]
    for r, by_resource in enumerate(_listed(document, resources)):
        older = scopes.replace("scope", "instrumentationLibrary")
        for s, by_scope in enumerate(_listed(by_resource, scopes) or _listed(by_resource, older)):
            listed = _listed(by_scope, items)
            # The resource and scope are decoded once, around a blank item. A fault there is the request's.
            (head,) = decode({resources: [by_resource | {scopes: [by_scope | {items: [_BLANK]}]}]})
            for at, item in enumerate(listed):
                try:
                    (found,) = decode({resources: [{scopes: [{items: [item]}]}]})
                except ValueError as error:
                    fault = str(error).partition(f".{items}[0]")[2] or " has a field of the wrong type"
                    reject(ValueError(f"{resources}[{r}].{scopes}[{s}].{items}[{at}]{fault}"), head.resource)
                else:
                    yield msgspec.structs.replace(found, resource=head.resource, scope=head.scope)


def _listed(part: Any, key: str) -> list[Any]:
    if not isinstance(part, dict) or not isinstance(found := part.get(key) or [], list):
        raise ValueError(f"{key} is not a list inside an object")
    return found


def response(signal: Signal, rejected: int, why: str) -> Any:
    """A whole success leaves `partial_success` unset."""
    kind: Any = traces.ExportTraceServiceResponse if signal == "traces" else logs.ExportLogsServiceResponse
    count = "rejected_spans" if signal == "traces" else "rejected_log_records"
    return kind(partial_success={count: rejected, "error_message": why}) if rejected else kind()


def serialised(message: Any, is_json: bool) -> bytes:
    return msgspec.json.encode(MessageToDict(message)) if is_json else bytes(message.SerializeToString())
