"""Listens on a free loopback port, and routes each request. Every connection has a thread of its own."""

import logging
import socket
import threading
import time
from contextlib import closing, suppress

from otelreplay.proxy import address, model_calls, telemetry
from otelreplay.proxy.call_log import CallLog
from otelreplay.proxy.connection import Connection, Refused
from otelreplay.proxy.forwarding import Forwarder
from otelreplay.proxy.tool_calls import ToolCalls
from otelreplay.proxy.upstreams import Upstream

_CLOSING_SECONDS = 5
_log = logging.getLogger("otelreplay")


class Server:
    def __init__(self, log: CallLog, upstreams: list[Upstream]) -> None:
        self._log, self._tools = log, ToolCalls(log)
        self.telemetry = telemetry.Telemetry(log.losses)
        self._upstreams = {upstream.route: upstream for upstream in upstreams}
        self._listener = socket.create_server(("127.0.0.1", 0), backlog=1024)
        self._port = self._listener.getsockname()[1]
        self.url = f"http://127.0.0.1:{self._port}"
        self._hosts = {f"{name}:{self._port}" for name in ("127.0.0.1", "localhost")}
        self._open: dict[socket.socket, threading.Thread] = {}
        self._is_closing = False
        self._acceptor = threading.Thread(target=self._accept, name="otelreplay-proxy", daemon=True)
        self._acceptor.start()

    def close(self) -> None:
        """Lets the requests that have arrived end, and then closes every connection."""
        self._is_closing = True
        with suppress(OSError):  # this wakes the thread that accepts
            socket.create_connection(("127.0.0.1", self._port), _CLOSING_SECONDS).close()
        self._acceptor.join(_CLOSING_SECONDS)
        self._listener.close()
        deadline = time.monotonic() + _CLOSING_SECONDS
        for client, thread in self._open.copy().items():
            with suppress(OSError):
                client.shutdown(socket.SHUT_RD)
            thread.join(max(0, deadline - time.monotonic()))
        self.telemetry.close()

    def _accept(self) -> None:
        while not self._is_closing:
            try:
                client = self._listener.accept()[0]
            except OSError:  # no descriptor is free, until another connection ends
                time.sleep(0.05)
                continue
            thread = self._open[client] = threading.Thread(target=self._serve, args=(client,), daemon=True)
            thread.start()

    def _serve(self, own: socket.socket) -> None:
        try:
            with own, own.makefile("rb") as reader, suppress(OSError):
                own.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                if own.recv(len(telemetry.HTTP2_PREFACE), socket.MSG_PEEK) == telemetry.HTTP2_PREFACE:
                    self.telemetry.serve_grpc(own)
                else:
                    self._serve_http(Connection(own, reader))
        finally:
            del self._open[own]

    def _serve_http(self, client: Connection) -> None:
        try:
            with closing(Forwarder(client)) as forwarder:
                while client.stays_open and client.read_head():
                    self._route(client, forwarder)
        except Refused as refused:
            self._refuse(client, refused)
        except OSError:
            pass  # the client has left
        except Exception as error:
            _log.exception("otelreplay: this is a bug; please report it with the traceback")
            self._refuse(client, Refused(400, f"the proxy failed with {type(error).__name__}", is_loss=True))

    def _refuse(self, client: Connection, refused: Refused) -> None:
        if refused.is_loss:
            self._log.losses.add(str(refused))
        client.send_error(refused.status, str(refused))
        # Closing with the body unread would reset the connection, and the client would never see why.
        client.socket.shutdown(socket.SHUT_WR)
        client.socket.settimeout(1)
        deadline = time.monotonic() + _CLOSING_SECONDS
        while time.monotonic() < deadline and client.socket.recv(1 << 20):
            pass

    def _route(self, client: Connection, forwarder: Forwarder) -> None:
        headers, path = client.headers, client.target.partition("?")[0]
        # Only browsers send these two headers. The Host header gives DNS rebinding away.
        if "origin" in headers or "sec-fetch-site" in headers:
            raise Refused(403, "a web page may not call the proxy")
        if headers.get("host", "").lower() not in self._hosts or not path.startswith("/"):
            raise Refused(403, "the proxy goes on only to its upstreams; use it as a base URL")
        route = path.split("/", 2)[1]
        if upstream := self._upstreams.get(route):
            if (target := upstream.target(client.target[len(route) + 1 :])) is None:
                raise Refused(403, f"a request left the base URL in {upstream.variable}", is_loss=True)
            model_calls.serve(self._log, client, forwarder, upstream, target)
        elif path in telemetry.PATHS:
            self.telemetry.serve(client, path)
        elif path.startswith(address.PROTOCOL) and client.method == "POST":
            rest = path.removeprefix(address.PROTOCOL)
            client.send_json(200, self._tools.serve(rest, client.read_body(), client.place()))
        else:
            raise Refused(404, "no upstream has this path; add its variable to the setting `upstreams`")
