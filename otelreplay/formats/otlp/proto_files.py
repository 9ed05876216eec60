"""Reads OTLP protobuf files: bare requests, or the length-prefixed ones that the Collector writes."""

from collections.abc import Iterator

from google.protobuf.message import DecodeError
from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelreplay.formats import limits
from otelreplay.formats.otlp import proto_codec
from otelreplay.formats.streams import WAS_CUT, ZSTD, Damaged, Stream, too_large
from otelreplay.model.span import LogRecord, Span

EXPORT_AGAIN = "export the file again"
_NOT_OTLP = "not OTLP protobuf of traces or logs"


def is_request(head: bytes) -> bool:
    """A request starts with the same byte as a line break, but text never holds field 2's tag, 0x12."""
    return head.startswith(b"\n") and b"\x12" in head


def is_framed(head: bytes) -> bool:
    """A log that was rotated by truncation starts with zeros too, but no object ends where they say."""
    first = head[4 : 4 + (size := int.from_bytes(head[:4]))]
    if not first or head[0] >= 8:
        return False
    if first.startswith(b'{"'):
        return len(first) < size or first.rstrip().endswith(b"}")
    return is_request(head[4:]) or first.startswith(ZSTD)


def frames(stream: Stream) -> Iterator[bytes]:
    while prefix := stream.exactly(4):
        yield _read_exactly(stream, int.from_bytes(prefix) if len(prefix) == 4 else 1)


def requests(stream: Stream) -> Iterator[bytes]:
    """Yields one request for each resource, so that a large file is never in memory at once."""
    while header := stream.exactly(1):
        if header != b"\n":
            raise Damaged(_NOT_OTLP, fix=EXPORT_AGAIN)
        while len(header) == 1 or (header[-1] & 0x80 and len(header) < 6):
            header += _read_exactly(stream, 1)
        yield header + _read_exactly(
            stream, sum((byte & 0x7F) << 7 * at for at, byte in enumerate(header[1:]))
        )


def _read_exactly(stream: Stream, size: int) -> bytes:
    if size > limits.RECORD_SIZE:
        raise too_large("a protobuf request")
    if len(data := stream.exactly(size)) < size:
        raise Damaged("the protobuf data ends too early", fix=WAS_CUT)
    return data


def decode(data: bytes) -> tuple[list[Span] | list[LogRecord], list[ValueError]]:
    """Returns a request's records and its faults. A request does not name its signal, so both are tried."""
    faults: list[ValueError] = []
    try:
        request = ExportTraceServiceRequest.FromString(data)
        spans = list(proto_codec.decode_spans(request, faults.append))
    except DecodeError:
        spans, faults = [], [ValueError(_NOT_OTLP)]
    if faults and not spans:
        try:
            logs = list(proto_codec.decode_logs(ExportLogsServiceRequest.FromString(data)))
            if logs and all(record.time_ns or record.observed_ns for record in logs):
                return logs, []
        except (DecodeError, ValueError):
            pass
    return spans, faults
