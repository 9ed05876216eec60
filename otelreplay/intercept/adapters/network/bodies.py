"""Response bodies as files, for the clients that read them so."""

import io
from collections.abc import Callable, Iterator
from http import HTTPStatus
from itertools import chain
from typing import Any

from otelreplay.conventions.providers.transport.requests import Headers
from otelreplay.intercept import http
from otelreplay.intercept.exchange import Exchange
from otelreplay.model.call import Answer

PIECE = 65536


class Body(io.RawIOBase):
    """A file that takes the next piece only when it has no bytes left, so it never reads ahead."""

    def __init__(self, pieces: Iterator[bytes], on_close: Callable[[], None]) -> None:
        self._pieces, self._on_close, self._rest = filter(None, pieces), on_close, memoryview(b"")

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        self._rest = self._rest or memoryview(next(self._pieces, b""))
        size = min(len(buffer), len(self._rest))
        buffer[:size], self._rest = self._rest[:size], self._rest[size:]
        return size

    def read1(self, size: int = -1) -> bytes:
        return self.read(size if size >= 0 else PIECE) or b""

    def close(self) -> None:
        if not self.closed:
            super().close()
            self._on_close()


def played(exchange: Exchange, answer: Answer, head: bytes = b"") -> Body:
    exchange.flush = lambda: exchange.finish(answer)
    return Body(chain([head], http.pieces(exchange, answer)), exchange.flush)


def tapped(
    exchange: Exchange,
    status: int,
    headers: Headers,
    source: Iterator[bytes],
    close: Callable[[], None],
    head: bytes = b"",
    decompress: Callable[[bytes], bytes] = bytes,
) -> Body:
    """Passes a live body on as it comes, and ends the call with what was read."""
    read: list[bytes] = []

    def finish(has_ended: bool = False, error: Exception | None = None) -> None:
        if exchange.is_open:
            body = b"".join(read)
            has_ended = has_ended or headers.get("content-length") == str(len(body))
            http.finish(exchange, status, headers, decompress(body), has_ended, error)

    def pieces() -> Iterator[bytes]:
        yield head
        try:
            for piece in source:
                read.append(piece)
                yield piece
        except Exception as error:
            finish(error=error)
            raise
        finish(has_ended=True)

    def on_close() -> None:
        finish()
        close()

    exchange.flush = finish
    return Body(pieces(), on_close)


def reason_for(status: int | None) -> str:
    return next((known.phrase for known in HTTPStatus if known == status), "Unknown")
