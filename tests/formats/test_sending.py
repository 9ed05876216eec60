"""The sender retries as the OTLP specification says."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from email.utils import formatdate
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import grpc
import pytest
from google.protobuf.any_pb2 import Any
from google.rpc.error_details_pb2 import RetryInfo
from google.rpc.status_pb2 import Status

from otelreplay.formats.otlp import sending
from otelreplay.model.errors import OtelreplayError


@pytest.fixture
def waits(monkeypatch):
    """The sender's pauses, which pass at once."""
    waits = []
    clock = SimpleNamespace(sleep=waits.append, monotonic=lambda: sum(waits), time=time.time)
    monkeypatch.setattr(sending, "time", clock)
    return waits


def send_over_http(*answers):
    """Returns how many of the answers were asked for. After them the server answers 200."""
    left = list(answers)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.wfile.write((left.pop(0) if left else "HTTP/1.1 200 OK\r\n\r\n").encode())

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.005,), daemon=True).start()
        try:
            sending.Sender.to("traces", f"http://127.0.0.1:{server.server_port}", None).send(
                {"resourceSpans": []}
            )
        finally:
            server.shutdown()
    return len(answers) - len(left)


def busy(retry_after, status=429):
    return f"HTTP/1.1 {status} Busy\r\nRetry-After: {retry_after}\r\n\r\n"


@pytest.mark.parametrize("status", [429, 503])
def test_it_waits_as_long_as_it_is_asked_even_beyond_the_timeout(waits, status):
    assert send_over_http(busy(3, status), busy(30, status), busy(formatdate(time.time() + 60), status)) == 3
    assert waits == [3, 30, pytest.approx(57, abs=3)]


@pytest.mark.parametrize(
    "answer", ["", "HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab", busy("soon"), busy(0), busy(-1)]
)
def test_otherwise_it_backs_off_until_the_timeout(waits, answer):
    assert send_over_http(answer, answer) == 2
    assert 0.1 < waits[0] < waits[1] < 0.5
    with pytest.raises(OtelreplayError, match="check the receiver"):
        send_over_http(*[answer] * 50)
    assert 5 < sum(waits[2:]) <= 10


@pytest.mark.parametrize("answers", [[busy(86400)], [busy("9" * 400)], [busy(100)] * 9, [busy(1, 400)]])
def test_an_endless_wait_and_a_bad_request_are_errors(waits, answers):
    with pytest.raises(OtelreplayError, match=r"HTTP 4\d\d"):
        send_over_http(*answers)
    assert sum(waits) <= 300


@pytest.mark.parametrize(
    ("code", "seconds", "is_retried"),
    [
        ("RESOURCE_EXHAUSTED", 7, True),
        ("UNAVAILABLE", 7, True),
        ("DATA_LOSS", None, True),
        ("RESOURCE_EXHAUSTED", None, False),
        ("INVALID_ARGUMENT", 7, False),
    ],
)
def test_over_grpc(waits, code, seconds, is_retried):
    def export(request, context):
        if waits:
            return b""
        if seconds:
            (detail := Any()).Pack(RetryInfo(retry_delay={"seconds": seconds}))
            context.set_trailing_metadata(
                [("grpc-status-details-bin", Status(details=[detail]).SerializeToString())]
            )
        return context.abort(grpc.StatusCode[code], "not now")

    service = "opentelemetry.proto.collector.trace.v1.TraceService"
    handler = grpc.method_handlers_generic_handler(
        service, {"Export": grpc.unary_unary_rpc_method_handler(export)}
    )
    server = grpc.server(ThreadPoolExecutor(1), [handler])
    sender = sending.Sender.to(
        "traces", f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}", "grpc"
    )
    server.start()
    try:
        sender.send({"resourceSpans": []})
    except OtelreplayError as error:
        assert (is_retried, waits, code in error.problem) == (False, [], True)
    else:
        assert (is_retried, waits) == (True, [seconds or pytest.approx(0.2, abs=0.05)])
    finally:
        server.stop(0)
