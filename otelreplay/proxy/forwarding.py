"""Sends a request on to its upstream, and passes the response back as it arrives."""

import base64
import functools
import socket
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from urllib.parse import parse_qsl, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from otelreplay.content.redaction.redactor import REDACTED
from otelreplay.conventions.providers.transport import responses
from otelreplay.intercept.connections import is_loopback
from otelreplay.model.call import Answer
from otelreplay.proxy import connection
from otelreplay.proxy.call_log import error_answer
from otelreplay.proxy.connection import LAST_CHUNK, Connection, chunk, head, is_readable, unpacked
from otelreplay.proxy.upstreams import Upstream

_PER_HOP = {"connection", "keep-alive", "te", "trailer", "transfer-encoding", "upgrade", "content-length"}
_NOT_SENT_ON = _PER_HOP | {"host", "accept-encoding", "expect"}
_KEY_HEADERS = ("authorization", "x-api-key", "api-key", "x-goog-api-key")
_SHORTEST_KEY = 8  # a shorter one is a placeholder, and may be an ordinary word
_CONNECT_SECONDS = 30
_NOTICING_NS = 50_000_000  # it may take this long to notice that a client has left


class Forwarder:
    """Serves one connection of the command, and keeps its own connections to the upstreams open."""

    def __init__(self, client: Connection) -> None:
        self._client = client
        self._open: dict[Upstream, HTTPConnection] = {}
        # When the latest call ended for the client. That is before its next call, unlike our own last step.
        self.ended_ns = 0

    def close(self) -> None:
        for each in self._open.values():
            each.close()

    def forward(self, upstream: Upstream, target: str, body: bytes) -> Answer:
        """Returns the answer as far as the client got it. Redirects are passed back, and never followed."""
        client, left = self._client, threading.Event()
        headers = {
            name: value
            for name, value in client.headers.items()
            if name not in _NOT_SENT_ON and not name.startswith(("otelreplay-", "proxy-"))
        }
        try:
            link = self._connected(upstream)
            link.request(client.method, target, body or None, headers)
            with self._watching(link.sock, left), link.getresponse() as response:
                answer = self._relay(response, left)
        except (OSError, HTTPException) as error:
            self.ended_ns = time.time_ns() - (_NOTICING_NS if left.is_set() else 0)
            answer = _cancelled() if left.is_set() else self._unreachable(upstream, error)
        if (answer.error or answer.left or left.is_set()) and upstream in self._open:
            self._open.pop(upstream).close()
        return answer

    def _connected(self, upstream: Upstream) -> HTTPConnection:
        link = self._open.get(upstream)
        if link is None or link.sock is None or is_readable([link.sock], 0):  # the upstream has closed it
            if link:
                link.close()
            link = self._open[upstream] = _new_connection(upstream)
            link.connect()
            link.sock.settimeout(None)  # the client has its own time limit, and leaves when that is up
        return link

    @contextmanager
    def _watching(self, upstream: socket.socket, left: threading.Event) -> Iterator[None]:
        """Cuts the upstream off when the client leaves, so that the model stops working."""
        wake, woken = socket.socketpair()

        def watch() -> None:
            is_readable([self._client.socket, woken], None)
            if self._client.has_left(0):
                left.set()
                with suppress(OSError):
                    socket.socket.shutdown(upstream, socket.SHUT_RDWR)

        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        finally:
            wake.close()
            watcher.join()
            woken.close()

    def _relay(self, response: HTTPResponse, left: threading.Event) -> Answer:
        client, body, is_broken = self._client, bytearray(), False
        headers = [(name, value) for name, value in response.getheaders() if name.lower() not in _PER_HOP]
        has_body = client.method != "HEAD" and response.status not in (204, 304)
        if has_body:
            headers.append(("transfer-encoding", "chunked"))
        self.ended_ns = time.time_ns()
        self._send(head(response.status, headers), left)
        try:
            while not left.is_set() and (data := response.read1(1 << 16)):
                self.ended_ns = time.time_ns()
                self._send(chunk(data), left)
                body += data
                if len(body) > connection.MOST_BYTES:
                    raise connection.too_large("an answer")
            is_broken = bool(response.length)
        except (OSError, HTTPException):
            is_broken = True
        has_ended = not is_broken and not left.is_set()
        if has_ended and has_body:
            self._send(LAST_CHUNK, left)
        client.stays_open &= has_ended
        text = unpacked(bytes(body), response.getheader("content-encoding", ""), "an answer")
        answer = responses.answer_of(response.status, response.headers, self._without_keys(text))
        if not has_ended and left.is_set():
            answer.left = response.status < 300 and responses.is_unfinished(answer)
        elif is_broken:
            answer.error = error_answer("ConnectionError", "the upstream closed the connection").error
        return answer

    def _send(self, data: bytes, left: threading.Event) -> None:
        try:
            self._client.socket.sendall(data)
        except OSError:
            left.set()

    def _without_keys(self, body: bytes) -> bytes:
        """A server may quote the key that it was sent, whatever shape that has."""
        client = self._client
        keys = [client.headers.get(name, "").rpartition(" ")[2] for name in _KEY_HEADERS]
        keys += [value for name, value in parse_qsl(client.target.partition("?")[2]) if name == "key"]
        for key in keys:
            # A word such as "lm-studio" stands for no key, and a model may well say it.
            if len(key) >= _SHORTEST_KEY and (len(key) > 20 or any(map(str.isdigit, key))):
                body = body.replace(key.encode(), REDACTED.encode())
        return body

    def _unreachable(self, upstream: Upstream, error: Exception) -> Answer:
        if link := self._open.pop(upstream, None):
            link.close()
        message = f"the upstream of {upstream.variable} did not answer ({type(error).__name__})"
        with suppress(OSError):
            self._client.send_error(502, message, may_retry=True)
        return Answer(status=502, body=self._client.error_body(502, message))


def _cancelled() -> Answer:
    answer = error_answer("CancelledError", "")
    answer.left = True
    return answer


def _new_connection(upstream: Upstream) -> HTTPConnection:
    """An https:// upstream is reached through HTTPS_PROXY, as the SDK would have reached it."""
    host, port = upstream.host, upstream.port
    if not upstream.is_tls:
        return HTTPConnection(host, port, timeout=_CONNECT_SECONDS)
    given = getproxies().get("https")
    if not given or is_loopback(host) or proxy_bypass(host):
        return HTTPSConnection(host, port, timeout=_CONNECT_SECONDS, context=_tls())
    via = urlsplit(given if "://" in given else f"http://{given}")
    link = HTTPSConnection(via.hostname or "", via.port or 80, timeout=_CONNECT_SECONDS, context=_tls())
    login = base64.b64encode(unquote(f"{via.username}:{via.password or ''}").encode()).decode()
    link.set_tunnel(host, port, {"Proxy-Authorization": f"Basic {login}"} if via.username else {})
    return link


@functools.cache
def _tls() -> ssl.SSLContext:
    return ssl.create_default_context()
