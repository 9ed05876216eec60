"""Intercepts httpx and httpx2 at whichever transport a client picks, so custom transports are covered too."""

from collections.abc import AsyncIterator, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any

from otelreplay.conventions.providers.transport.requests import Request
from otelreplay.intercept import connections, hooks, http
from otelreplay.intercept.exchange import Exchange
from otelreplay.model.call import Answer

# These transports call an app in this process. That app is code under test, even if it serves OpenAI's API.
_IN_PROCESS = ("ASGITransport", "WSGITransport", "_TestClientTransport")


def patch(module: Any) -> None:
    bases = (module.SyncByteStream, module.AsyncByteStream)
    streams = type("Tapped", (_Tapped, *bases), {}), type("Played", (_Played, *bases), {})
    for client in (module.Client, module.AsyncClient):

        def transport_for_url(self: Any, url: Any, usual: Any = client._transport_for_url) -> Any:
            transport = usual(self, url)
            if not hooks.current() or isinstance(transport, _Transport):
                return transport
            if type(transport).__name__ in _IN_PROCESS:
                return transport
            return _Transport(transport, module, *streams)

        client._transport_for_url = transport_for_url


def _request(request: Any) -> Request:
    url = request.url
    port = url.port or (443 if url.scheme in ("https", "wss") else 80)
    return Request(request.method, url.host, port, url.path, url.query.decode(), request.headers)


def _body_at_hand(request: Any) -> bytes | None:
    return getattr(request, "_content", None)


class _Transport:
    def __init__(self, usual: Any, module: Any, tapped: Any, played: Any) -> None:
        self._usual, self._module, self._tapped, self._played = usual, module, tapped, played

    def __getattr__(self, name: str) -> Any:
        return getattr(self._usual, name)

    def handle_request(self, request: Any) -> Any:
        asked = _request(request)
        exchange = http.exchange_for(
            asked, request.read() if http.needs_body(asked) else _body_at_hand(request)
        )
        if exchange is None:
            with self._reaching(asked):
                return self._usual.handle_request(request)
        if (answer := http.ask(exchange, asked)) is not None:
            return self._response(exchange, answer)
        with exchange.running(), self._reaching(asked):
            return self._tap(exchange, self._usual.handle_request(request))

    async def handle_async_request(self, request: Any) -> Any:
        asked = _request(request)
        body = await request.aread() if http.needs_body(asked) else _body_at_hand(request)
        if (exchange := http.exchange_for(asked, body)) is None:
            with self._reaching(asked):
                return await self._usual.handle_async_request(request)
        if (answer := http.ask(exchange, asked)) is not None:
            return self._response(exchange, answer)
        with exchange.running(), self._reaching(asked):
            return self._tap(exchange, await self._usual.handle_async_request(request))

    def _reaching(self, request: Request) -> AbstractContextManager[None]:
        """A custom transport may be a mock, so only the sockets that it opens count as connections."""
        if isinstance(self._usual, self._module.HTTPTransport | self._module.AsyncHTTPTransport):
            return connections.reaching(request.host, request.port)
        return nullcontext()

    def _response(self, exchange: Exchange, answer: Answer) -> Any:
        headers = http.headers_for(exchange, answer)
        return self._module.Response(answer.status, headers=headers, stream=self._played(exchange, answer))

    def _tap(self, exchange: Exchange, response: Any) -> Any:
        if response.is_closed:  # the response came with its content already read
            http.finish(exchange, response.status_code, response.headers, response.content, has_ended=True)
        else:
            response.stream = self._tapped(exchange, response, self._module)
        return response


class _Tapped:
    """Passes a live body on as it comes, and keeps what was read. It never reads ahead."""

    def __init__(self, exchange: Exchange, response: Any, module: Any) -> None:
        self._exchange, self._module, self._stream = exchange, module, response.stream
        self._status, self._headers = response.status_code, response.headers
        self._read: list[bytes] = []
        exchange.flush = self._finish

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self._stream:
                self._read.append(piece)
                yield piece
        except Exception as error:
            self._finish(error=error)
            raise
        self._finish(has_ended=True)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._stream:
                self._read.append(piece)
                yield piece
        except Exception as error:
            self._finish(error=error)
            raise
        self._finish(has_ended=True)

    def close(self) -> None:
        self._finish()
        self._stream.close()

    async def aclose(self) -> None:
        self._finish()
        await self._stream.aclose()

    def _finish(self, has_ended: bool = False, error: Exception | None = None) -> None:
        if self._exchange.is_open:
            http.finish(self._exchange, self._status, self._headers, self._decoded(), has_ended, error)

    def _decoded(self) -> bytes:
        encoding = {"content-encoding": self._headers.get("content-encoding", "identity")}
        decoded = bytearray()
        with suppress(self._module.DecodingError):  # an abandoned stream has no proper end
            for piece in self._module.Response(200, headers=encoding, content=iter(self._read)).iter_bytes():
                decoded += piece
        return bytes(decoded)


class _Played:
    def __init__(self, exchange: Exchange, answer: Answer) -> None:
        self._exchange, self._answer = exchange, answer
        exchange.flush = self.close

    def __iter__(self) -> Iterator[bytes]:
        return http.pieces(self._exchange, self._answer)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for piece in self:
            yield piece

    def close(self) -> None:
        self._exchange.finish(self._answer)

    async def aclose(self) -> None:
        self.close()


PATCHES = {"httpx": patch, "httpx2": patch}
