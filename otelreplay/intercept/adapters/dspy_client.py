"""Intercepts DSPy's model client, which speaks HTTP over sockets of its own."""

import functools
import sys
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import Any

from otelreplay.conventions.providers.transport.requests import Request
from otelreplay.intercept import hooks, http
from otelreplay.intercept.exchange import Exchange
from otelreplay.intercept.frameworks import runs
from otelreplay.intercept.frameworks.patching import method_using
from otelreplay.model.call import Answer

_TRANSPORTS = "dspy._vendor.lm15.transports"


def _begin(request: Any) -> Exchange | None:
    if not hooks.current():
        return None
    asked = Request.to(request.method, request.url, http.lowered(request.headers))
    with runs.resumed():
        return http.exchange_for(asked, request.body, is_new_client=True)


class _Body:
    """Keeps what was read of a live body, which the transport has already decoded."""

    def __init__(self, exchange: Exchange, response: Any) -> None:
        self._exchange, self._response = exchange, response
        self._read: list[bytes] = []
        exchange.flush = self.finish

    def __iter__(self) -> Iterator[bytes]:
        try:
            for piece in self._response:
                self._read.append(piece)
                yield piece
        except Exception as error:
            self.finish(error=error)
            raise
        self.finish(has_ended=True)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        try:
            async for piece in self._response:
                self._read.append(piece)
                yield piece
        except Exception as error:
            self.finish(error=error)
            raise
        self.finish(has_ended=True)

    def release(self, is_consumed: bool) -> None:
        self.finish()
        self._response.close()

    async def arelease(self, is_consumed: bool) -> None:
        self.finish()
        await self._response.aclose()

    def finish(self, has_ended: bool = False, error: Exception | None = None) -> None:
        if self._exchange.is_open:
            status, headers = self._response.status, http.lowered(self._response.headers)
            http.finish(self._exchange, status, headers, b"".join(self._read), has_ended, error)


def _head_of(response: Any) -> dict[str, Any]:
    return {name: getattr(response, name) for name in ("status", "reason", "headers", "http_version")}


def _recorded_head(exchange: Exchange, answer: Answer) -> dict[str, Any]:
    exchange.flush = lambda: exchange.finish(answer)
    reason = next((status.phrase for status in HTTPStatus if status == answer.status), "")
    headers = list(http.headers_for(exchange, answer).items())
    return {"status": answer.status, "reason": reason, "headers": headers, "http_version": "HTTP/1.1"}


def patch_transport(module: Any) -> None:
    usual, response = module.StdlibTransport.stream, sys.modules[f"{_TRANSPORTS}._types"].TransportResponse

    @functools.wraps(usual)
    def stream(transport: Any, request: Any) -> Any:
        if (exchange := _begin(request)) is None:
            return usual(transport, request)
        if (answer := http.ask(exchange)) is not None:
            head = _recorded_head(exchange, answer)
            return response(**head, chunks=http.pieces(exchange, answer), release=lambda _: exchange.flush())
        with exchange.running():
            live = usual(transport, request)
        body = _Body(exchange, live)
        return response(**_head_of(live), chunks=iter(body), release=body.release)

    module.StdlibTransport.stream = stream


def patch_async_transport(module: Any) -> None:
    method_using(module._AsyncStreamCM, "__aenter__", "_do_stream")
    usual = module.StdlibAsyncTransport._do_stream
    response = sys.modules[f"{_TRANSPORTS}._types"].AsyncTransportResponse

    @functools.wraps(usual)
    async def stream(transport: Any, request: Any) -> Any:
        if (exchange := _begin(request)) is None:
            return await usual(transport, request)
        if (answer := http.ask(exchange)) is not None:

            async def pieces() -> AsyncIterator[bytes]:
                for piece in http.pieces(exchange, answer):
                    yield piece

            async def release(is_consumed: bool) -> None:
                exchange.flush()

            return response(**_recorded_head(exchange, answer), chunks=pieces(), release=release)
        with exchange.running():
            live = await usual(transport, request)
        body = _Body(exchange, live)
        return response(**_head_of(live), chunks=aiter(body), release=body.arelease)

    module.StdlibAsyncTransport._do_stream = stream


PATCHES = {f"{_TRANSPORTS}._sync": patch_transport, f"{_TRANSPORTS}._async": patch_async_transport}
