"""Decodes OTLP export requests and builds their responses, for the receiver."""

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

from otelreplay.formats.fields import BadRecord, Reject
from otelreplay.formats.otlp import json_codec, json_logs, proto_codec
from otelreplay.model.errors import first_line
from otelreplay.model.span import LogRecord, Resource, Span

Signal = Literal["traces", "logs"]
SIGNALS: tuple[Signal, ...] = ("traces", "logs")
GRPC_METHODS = {
    "traces": "/opentelemetry.proto.collector.trace.v1.TraceService/Export",
    "logs": "/opentelemetry.proto.collector.logs.v1.LogsService/Export",
}


def gunzip(body: bytes, most: int) -> bytes:
    """Decompresses at most `most` bytes. Raises `ValueError` if the body is not valid gzip."""
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(body)) as file:
            return file.read(most)
    except (OSError, EOFError, zlib.error) as error:
        raise ValueError(f"the body is not valid gzip ({first_line(error)})") from error


def decode_request(
    signal: Signal, body: bytes, is_json: bool, reject: Callable[[ValueError, Resource], None]
) -> Iterator[Span | LogRecord]:
    """Passes each bad span or log record to `reject`. Raises `ValueError` for an unreadable request."""

    def on_fault(fault: BadRecord) -> None:
        if fault.resource is None:  # the fault is outside any one item
            raise fault
        reject(fault, fault.resource)

    if is_json:
        return _from_json(signal, _parsed(body), on_fault)
    try:
        if signal == "traces":
            return proto_codec.decode_spans(traces.ExportTraceServiceRequest.FromString(body), on_fault)
        return proto_codec.decode_logs(logs.ExportLogsServiceRequest.FromString(body), on_fault)
    except DecodeError as error:
        raise ValueError(f"the body is not OTLP {signal} in protobuf, or is nested too deep") from error


def _parsed(body: bytes) -> dict[str, Any]:
    # msgspec is faster, but it refuses the lone surrogate that JavaScript writes when it cuts an emoji.
    try:
        document = json.loads(body)
    except RecursionError as error:
        raise ValueError("the body is nested too deep") from error
    except UnicodeDecodeError as error:
        raise ValueError(f"the body is not UTF-8 at byte {error.start}; send it as UTF-8") from error
    except ValueError as error:
        raise ValueError(f"the body is not JSON ({first_line(error)})") from error
    if not isinstance(document, dict):
        raise ValueError("the body is not a JSON object")
    return document


def _from_json(signal: Signal, document: dict[str, Any], reject: Reject) -> Iterator[Span | LogRecord]:
    key = (json_codec.SPAN_KEYS if signal == "traces" else json_logs.LOG_KEYS).resources
    # OTLP ignores unknown fields, but accepting the wrong signal or spelling would lose the whole batch.
    if key not in document and (other := [name for name in document if name.startswith("resource")]):
        raise ValueError(f"the body has {other[0][:40]!a}, and this route takes '{key}'")
    if signal == "traces":
        return json_codec.decode_spans(document, reject)
    return json_logs.decode_logs(document, reject)


def response(signal: Signal, rejected: int, why: str) -> Any:
    """Builds the response. OTLP requires `partial_success` to be unset when nothing was rejected."""
    kind: Any = traces.ExportTraceServiceResponse if signal == "traces" else logs.ExportLogsServiceResponse
    count = "rejected_spans" if signal == "traces" else "rejected_log_records"
    return kind(partial_success={count: rejected, "error_message": why}) if rejected else kind()


def serialised(message: Any, is_json: bool) -> bytes:
    return msgspec.json.encode(MessageToDict(message)) if is_json else bytes(message.SerializeToString())
