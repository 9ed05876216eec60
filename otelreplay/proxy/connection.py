"""Reads requests from one of the command's connections, and writes the responses."""

import re
import select
import socket
import zlib
from collections.abc import Iterable, Mapping
from http import HTTPStatus
from typing import Any, BinaryIO
from urllib.parse import unquote

import msgspec

from otelreplay.proxy.call_log import Place

MOST_BYTES = 64 << 20  # of one body, once unpacked
_MOST_HEAD_BYTES = 64 << 10
_REQUEST_LINE = re.compile(r"([A-Z]+) (\S+) HTTP/([12]\.[01])\r?\n")
_HEADER = re.compile(r"([\w!#$%&'*+.^`|~-]+):([^\r\n\0]*)\r?\n", re.ASCII)
_CHUNK_SIZE = re.compile(rb"([0-9a-fA-F]{1,15})(?:;.*)?\r?\n")
_TRACEPARENT = re.compile(r"[0-9a-f]{2}-([0-9a-f]{32})-([0-9a-f]{16})-.*")
_PHRASES = {status.value: status.phrase for status in HTTPStatus}
LAST_CHUNK = b"0\r\n\r\n"


class Refused(Exception):
    """The proxy does not take a request. `is_loss` says that the recording lacks something because of it."""

    def __init__(self, status: int, message: str, is_loss: bool = False) -> None:
        super().__init__(message)
        self.status, self.is_loss = status, is_loss


def too_large(what: str) -> Refused:
    return Refused(413, f"{what} is over {MOST_BYTES >> 20} MiB, which is the proxy's limit", is_loss=True)


class Connection:
    """The server's side of HTTP/1.1. `http.server` would double the time of a replayed call."""

    def __init__(self, own: socket.socket, reader: BinaryIO) -> None:
        self.socket, self._reader = own, reader
        self.method = self.target = self.version = ""
        self.headers: dict[str, str] = {}
        self.stays_open = True

    def read_head(self) -> bool:
        """Reads the next request up to its body. Returns false if the client has closed the connection."""
        self.method, self.target, self.headers = "", "", {}
        if not (line := self._reader.readline(_MOST_HEAD_BYTES)):
            return False
        if not (found := _REQUEST_LINE.fullmatch(line.decode("latin-1"))):
            raise Refused(400, "the request is not HTTP/1.1; call the proxy with http://, not https://")
        self.method, self.target, self.version = found.groups()
        left = _MOST_HEAD_BYTES
        while (line := self._reader.readline(left)) not in (b"\r\n", b"\n"):
            if (left := left - len(line)) <= 0:
                raise Refused(431, f"the headers are over {_MOST_HEAD_BYTES >> 10} KiB", is_loss=True)
            if not (found := _HEADER.fullmatch(line.decode("latin-1"))):
                raise Refused(400, "a header is malformed")
            name, value = found[1].lower(), found[2].strip()
            self.headers[name] = f"{self.headers[name]}, {value}" if name in self.headers else value
        self.stays_open = self.version == "1.1" and self.headers.get("connection", "").lower() != "close"
        return True

    def read_body(self) -> bytes:
        length = self.headers.get("content-length", "0")
        if not (length.isascii() and length.isdigit() and len(length) < 20):
            raise Refused(400, "Content-Length is not a number")
        if int(length) > MOST_BYTES:
            raise too_large("a request")
        if self.headers.get("expect", "").lower() == "100-continue":
            self.socket.sendall(b"HTTP/1.1 100 Continue\r\n\r\n")
        if "transfer-encoding" not in self.headers:
            return self._exactly(int(length))
        body = bytearray()
        while found := _CHUNK_SIZE.fullmatch(self._reader.readline(1024)):
            if not (size := int(found[1], 16)):
                while self._reader.readline(_MOST_HEAD_BYTES).strip():  # trailers
                    pass
                return bytes(body)
            if len(body) + size > MOST_BYTES:
                raise too_large("a request")
            body += self._exactly(size + 2)[:-2]
        raise Refused(400, "the body's chunks are malformed")

    def _exactly(self, size: int) -> bytes:
        if len(data := self._reader.read(size)) < size:
            raise ConnectionAbortedError
        return data

    def place(self) -> Place:
        get = self.headers.get
        parent = _TRACEPARENT.fullmatch(get("traceparent", ""))
        return Place(
            unquote(get("otelreplay-case", "")) or None,
            get("otelreplay-trial"),
            get("otelreplay-parent"),
            parent[1] + parent[2] if parent else None,
        )

    def send(self, status: int, headers: Mapping[str, str], body: bytes) -> None:
        start = head(status, [*headers.items(), ("content-length", str(len(body)))])
        self.socket.sendall(start + body if self.method != "HEAD" and status not in (204, 304) else start)

    def send_json(self, status: int, value: Any) -> None:
        self.send(status, {"content-type": "application/json"}, msgspec.json.encode(value))

    def send_error(self, status: int, message: str, may_retry: bool = False) -> None:
        headers = {"content-type": "application/json", "x-should-retry": str(may_retry).lower()}
        self.send(status, headers, msgspec.json.encode(self.error_body(status, message)))

    def error_body(self, status: int, message: str) -> dict[str, Any]:
        """Returns an error as the provider that this request is meant for would word it."""
        message, path = f"otelreplay: {message}", self.target.partition("?")[0]
        kind = "invalid_request_error" if status < 500 else "api_error"
        if "anthropic-version" in self.headers or path.startswith("/anthropic"):
            return {"type": "error", "error": {"type": kind, "message": message}}
        if "x-goog-api-key" in self.headers or path.startswith("/google"):
            name = "FAILED_PRECONDITION" if status < 500 else "UNAVAILABLE"
            return {"error": {"code": status, "message": message, "status": name}}
        return {"error": {"message": message, "type": kind, "param": None, "code": "otelreplay"}}

    def has_left(self, seconds: float) -> bool:
        """Waits for the client to close the connection, which is how it cancels a request."""
        try:
            return is_readable([self.socket], seconds) and not self.socket.recv(1, socket.MSG_PEEK)
        except OSError:
            return True


def is_readable(sockets: list[socket.socket], seconds: float | None) -> bool:
    """Waits until one of the sockets has data or is closed."""
    if not hasattr(select, "poll"):  # Windows, whose `select` has no limit on a descriptor's number
        return bool(select.select(sockets, [], [], seconds)[0])
    poll = select.poll()
    for each in sockets:
        poll.register(each, select.POLLIN)
    return bool(poll.poll(None if seconds is None else seconds * 1000))


def head(status: int, headers: Iterable[tuple[str, str]]) -> bytes:
    # A recording is text that anyone may edit, so a value must not be able to end its line.
    lines = "".join(f"{name}: {value}\r\n" for name, value in headers if (name + value).isprintable())
    return f"HTTP/1.1 {status} {_PHRASES.get(status, 'Status')}\r\n{lines}\r\n".encode("latin-1", "replace")


def chunk(data: bytes) -> bytes:
    return b"%x\r\n%b\r\n" % (len(data), data) if data else b""


def unpacked(body: bytes, encoding: str, what: str) -> bytes:
    """Undoes a Content-Encoding. A body that was cut short gives what it holds."""
    if (encoding := encoding.strip().lower()) in ("", "identity"):
        return body
    if encoding not in ("gzip", "deflate"):
        raise Refused(415, f"{what} has an encoding other than gzip or deflate", is_loss=True)
    try:
        data = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(body, MOST_BYTES + 1)
    except zlib.error as error:
        raise Refused(400, f"{what} is not valid {encoding}", is_loss=True) from error
    if len(data) > MOST_BYTES:
        raise too_large(what)
    return data
