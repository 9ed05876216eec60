"""Receives the command's own OTLP, over HTTP or gRPC on the proxy's one port."""

import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from typing import Any

from otelreplay.formats.otlp.export_requests import (
    GRPC_METHODS,
    SIGNALS,
    Signal,
    decode_request,
    response,
    serialised,
)
from otelreplay.model.errors import first_line
from otelreplay.model.span import LogRecord, Span
from otelreplay.proxy.connection import MOST_BYTES, Connection, Refused, unpacked

_JSON, _PROTOBUF = "application/json", "application/x-protobuf"
_METRICS = "/v1/metrics"
PATHS = {f"/v1/{signal}" for signal in SIGNALS} | {_METRICS}
HTTP2_PREFACE = b"PRI "


def variables(url: str) -> dict[str, str | None]:
    """Points OpenTelemetry's SDKs at the receiver. `None` unsets a variable."""
    own = {f"OTEL_EXPORTER_OTLP_{signal.upper()}_ENDPOINT": None for signal in (*SIGNALS, "metrics")}
    return own | {
        "OTEL_EXPORTER_OTLP_ENDPOINT": url,
        "OTEL_TRACES_EXPORTER": "otlp",
        "OTEL_BSP_MAX_QUEUE_SIZE": "65536",  # a replay makes spans far faster than a live run does
    }


class Telemetry:
    def __init__(self, losses: set[str]) -> None:
        self.spans: dict[str, Span] = {}
        self.logs: list[LogRecord] = []
        self._losses = losses
        self._grpc: tuple[Any, int] | None = None
        self._lock = threading.Lock()

    def serve(self, client: Connection, path: str) -> None:
        kind = client.headers.get("content-type", "").partition(";")[0].strip().lower()
        if client.method != "POST" or kind not in (_JSON, _PROTOBUF):
            raise Refused(415, f"OTLP must be posted as {_PROTOBUF} or {_JSON}", client.method == "POST")
        body = client.read_body()
        if path == _METRICS:  # they are taken only so that the exporter does not complain
            return client.send(200, {"content-type": kind}, b"{}" if kind == _JSON else b"")
        body = unpacked(body, client.headers.get("content-encoding", ""), "an OTLP request")
        signal: Signal = "traces" if path.endswith("traces") else "logs"
        client.send(200, {"content-type": kind}, self._add(signal, body, kind == _JSON))

    def _add(self, signal: Signal, body: bytes, is_json: bool) -> bytes:
        faults: list[str] = []
        try:
            for item in decode_request(signal, body, is_json, lambda e, _: faults.append(first_line(e))):
                if isinstance(item, LogRecord):
                    self.logs.append(item)
                else:
                    self.spans[item.key] = item
        except ValueError as error:
            self._losses.add(f"some of its {signal} could not be read")
            raise Refused(400, first_line(error)) from error
        if faults:
            self._losses.add(f"some of its {signal} could not be read")
        return serialised(response(signal, len(faults), next(iter(faults), "")), is_json)

    def serve_grpc(self, client: socket.socket) -> None:
        """Joins a connection to a gRPC server, which starts when it is first needed."""
        with self._lock:
            self._grpc = self._grpc or self._start_grpc()
        with socket.create_connection(("127.0.0.1", self._grpc[1])) as server:
            back = threading.Thread(target=_copy, args=(server, client), daemon=True)
            back.start()
            _copy(client, server)
            back.join()

    def _start_grpc(self) -> tuple[Any, int]:
        import grpc

        def export(signal: Signal, body: bytes, context: Any) -> bytes:
            try:
                return self._add(signal, body, is_json=False)
            except Refused as refused:
                context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(refused))
                raise

        options = [("grpc.max_receive_message_length", MOST_BYTES), ("grpc.so_reuseport", 0)]
        server = grpc.server(ThreadPoolExecutor(2), options=options)
        for signal in SIGNALS:
            _, service, method = GRPC_METHODS[signal].split("/")
            handlers = {method: grpc.unary_unary_rpc_method_handler(partial(export, signal))}
            server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler(service, handlers)])
        port = server.add_insecure_port("127.0.0.1:0")
        server.start()
        return server, port

    def close(self) -> None:
        if self._grpc:
            self._grpc[0].stop(grace=1).wait()


def _copy(source: socket.socket, target: socket.socket) -> None:
    with suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)
