"""The reasons for refusing a request, with their HTTP statuses and gRPC codes."""

from enum import Enum

from google.rpc.status_pb2 import Status
from starlette.datastructures import Headers
from starlette.responses import Response

from otelreplay.formats.otlp.export_requests import serialised

JSON, PROTOBUF = "application/json", "application/x-protobuf"


class Reason(Enum):
    """An HTTP status and a gRPC code. Senders try again only after `BUSY`."""

    UNREADABLE = 400, 3
    NO_TOKEN = 401, 16
    FORBIDDEN = 403, 7
    TOO_LARGE = 413, 8
    UNSUPPORTED = 415, 12
    BUSY = 503, 14


_HEADERS = {Reason.BUSY: {"Retry-After": "1"}, Reason.NO_TOKEN: {"WWW-Authenticate": "Bearer"}}


def media_type(headers: Headers) -> str:
    return headers.get("content-type", "").partition(";")[0].strip().lower()


def printable(text: str) -> str:
    """Shortens and escapes a message, since it may quote the sender and be shown in a terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text[:400])


class Refusal(Exception):
    def __init__(self, reason: Reason, message: str) -> None:
        super().__init__(printable(message))
        self.reason = reason
        self.http_status, self.grpc_code = reason.value

    def response(self, request_headers: Headers) -> Response:
        is_json = media_type(request_headers) != PROTOBUF
        body = serialised(Status(code=self.grpc_code, message=str(self)), is_json)
        return Response(body, self.http_status, _HEADERS.get(self.reason), JSON if is_json else PROTOBUF)
