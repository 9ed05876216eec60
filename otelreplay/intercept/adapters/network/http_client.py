"""Intercepts the standard library's `http.client`, and so `urllib.request` and httplib2."""

import functools
import io
import zlib
from collections.abc import Iterable
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

from otelreplay.conventions.providers.transport.requests import Request
from otelreplay.intercept import connections, hooks, http
from otelreplay.intercept.adapters.network import bodies

_WAITING = "_otelreplay_waiting"  # the call that a connection has sent, until its response is asked for


def patch(module: Any) -> None:
    owner = module.HTTPConnection
    usual_request, usual_response, usual_start = owner.request, owner.getresponse, owner.putrequest

    @functools.wraps(usual_request)
    def request(self: Any, method: str, url: str, body: Any = None, headers: Any = None, **more: Any) -> None:
        headers = headers or {}
        if not hooks.current():
            usual_request(self, method, url, body, headers, **more)
            return
        asked = _request(self, method, url, http.lowered(headers.items()))
        if http.needs_body(asked):
            body = http.read_whole(body)
        if (exchange := http.exchange_for(asked, body, is_new_client=True)) is None:
            with connections.reaching(asked.host, asked.port):
                usual_request(self, method, url, body, headers, **more)
            return
        if (answer := http.ask(exchange, asked)) is None:
            with exchange.running(), connections.reaching(asked.host, asked.port):
                usual_request(self, method, url, body, headers, **more)
        vars(self)[_WAITING] = exchange, answer, method

    @functools.wraps(usual_start)
    def putrequest(self: Any, method: str, url: str, *args: Any, **options: Any) -> None:
        if connections.firewall() and (asked := _request(self, method, url, {})).is_for_model:
            connections.unanswerable("a request that is sent in pieces", asked.host, asked.port, asked.path)
        usual_start(self, method, url, *args, **options)

    @functools.wraps(usual_response)
    def getresponse(self: Any) -> Any:
        if _WAITING not in vars(self):
            return usual_response(self)
        exchange, answer, method = vars(self).pop(_WAITING)
        if answer is not None:
            headers = http.headers_for(exchange, answer).items()
            body = bodies.played(exchange, answer, _head(answer.status, headers))
        else:
            with exchange.running():
                live = usual_response(self)
            head, source = _head(live.status, live.getheaders()), iter(lambda: live.read1(bodies.PIECE), b"")
            decompress = _decompressed if live.getheader("content-encoding") else bytes
            body = bodies.tapped(exchange, live.status, live.headers, source, live.close, head, decompress)
        source_socket = SimpleNamespace(makefile=lambda *_: io.BufferedReader(body))
        response = module.HTTPResponse(source_socket, method=method)
        response.begin()
        return response

    owner.request, owner.getresponse, owner.putrequest = request, getresponse, putrequest


def _request(connection: Any, method: str, url: str, headers: dict[str, Any]) -> Request:
    if connection._tunnel_host:
        return Request.to(method, url, headers, connection._tunnel_host, connection._tunnel_port)
    return Request.to(method, url, headers, connection.host, connection.port)


def _head(status: int, headers: Iterable[tuple[str, str]]) -> bytes:
    lines = [f"{name}: {value}" for name, value in headers if name.lower() != "transfer-encoding"]
    return "\r\n".join([f"HTTP/1.1 {status} {bodies.reason_for(status)}", *lines, "", ""]).encode("latin-1")


def _decompressed(body: bytes) -> bytes:
    with suppress(zlib.error):
        return zlib.decompressobj(zlib.MAX_WBITS | 32).decompress(body)  # gzip or zlib, by its header
    return body


PATCHES = {"http.client": patch}
