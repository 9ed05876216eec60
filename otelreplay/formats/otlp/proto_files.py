"""OTLP protobuf in a file: requests, bare or each behind its length as the Collector writes them."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelreplay.formats.otlp import proto_codec
from otelreplay.formats.streams import ZSTD, Damaged, Stream
from otelreplay.model.span import LogRecord, Span

_CUT = "the protobuf data ends too early; the file was cut, so export it again"
_NOT_OTLP = "not OTLP protobuf of traces or logs; export the file again"


def is_request(head: bytes) -> bool:
    """Its first byte is also a line break, but no text holds the tag of a second field."""
    return head.startswith(b"\n") and b"\x12" in head


def is_framed(head: bytes) -> bool:
    return len(head) > 4 and head[0] < 8 and (is_request(head[4:]) or head[4:].startswith((ZSTD, b'{"')))


def frames(stream: Stream) -> Iterator[bytes]:
    while prefix := stream.exactly(4):
        yield _whole(stream, int.from_bytes(prefix) if len(prefix) == 4 else 1)


def requests(stream: Stream) -> Iterator[bytes]:
    """A request for each resource, so that a large file is never held whole."""
    while header := stream.exactly(1):
        if header != b"\n":
            raise Damaged(_NOT_OTLP)
        while len(header) == 1 or (header[-1] & 0x80 and len(header) < 6):
            header += _whole(stream, 1)
        yield header + _whole(stream, sum((byte & 0x7F) << 7 * at for at, byte in enumerate(header[1:])))


def _whole(stream: Stream, size: int) -> bytes:
    if len(data := stream.exactly(size)) < size:
        raise Damaged(_CUT)
    return data


def decode(data: bytes) -> tuple[list[Span] | list[LogRecord], list[str]]:
    """A request's records and its faults. Nothing in it says which signal it is, so both are tried."""
    faults: list[ValueError] = []
    try:
        request = ExportTraceServiceRequest.FromString(data)
        spans = list(proto_codec.decode_spans(request, lambda fault, _: faults.append(fault)))
    except DecodeError:
        spans, faults = [], [ValueError("not OTLP protobuf of traces or logs")]
    if faults and not spans:
        try:
            logs = list(proto_codec.decode_logs(ExportLogsServiceRequest.FromString(data)))
            if logs and all(record.time_ns or record.observed_ns for record in logs):
                return logs, []
        except (DecodeError, ValueError):
            pass
    return spans, [str(fault) for fault in faults]
