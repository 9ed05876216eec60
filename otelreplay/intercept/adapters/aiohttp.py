"""Intercepts aiohttp at `ClientSession._request`, which every request goes through."""

import asyncio
import functools
import inspect
import json
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

from otelreplay.content.values import plain
from otelreplay.conventions.providers.transport.requests import Request
from otelreplay.intercept import connections, hooks, http
from otelreplay.intercept.adapters.network.bodies import reason_for
from otelreplay.intercept.exchange import Exchange
from otelreplay.model.call import Answer

_READS = ("read", "readany", "readline", "readuntil", "readexactly", "readchunk")


def patch(module: Any) -> None:
    usual = module.ClientSession._request

    @functools.wraps(usual)
    async def request(session: Any, method: str, str_or_url: Any, **options: Any) -> Any:
        if not hooks.current():
            return await usual(session, method, str_or_url, **options)
        url = session._build_url(str_or_url)
        url = url.extend_query(options["params"]) if options.get("params") else url
        headers = http.lowered([*session.headers.items(), *dict(options.get("headers") or {}).items()])
        asked = Request(
            method.upper(), url.host or "", url.port or 0, url.path, url.raw_query_string, headers
        )
        body = options.get("data")
        if options.get("json") is not None:
            body = json.dumps(plain(options["json"]), default=str)
        elif body is not None and http.as_bytes(body) is None and http.needs_body(asked):
            body, content_type = await _read_whole(module, body)
            options["data"] = module.BytesPayload(body, content_type=content_type)
            headers.setdefault("content-type", content_type)
        if (exchange := http.exchange_for(asked, body)) is None:
            with connections.reaching(asked.host, asked.port):
                return await usual(session, method, str_or_url, **options)
        if (answer := http.ask(exchange, asked)) is not None:
            return _response(module, session, asked.method, url, exchange, answer)
        with exchange.running(), connections.reaching(asked.host, asked.port):
            response = await usual(session, method, str_or_url, **options)
        _tap(module, exchange, response)
        return response

    module.ClientSession._request = request


async def _read_whole(module: Any, data: Any) -> tuple[bytes, str]:
    """Returns the bytes and the content type of a form, a file or a stream."""
    try:
        payload = data() if isinstance(data, module.FormData) else module.get_payload(data, disposition=None)
    except module.payload.LookupError:
        payload = module.FormData(data)()
    written = bytearray()

    async def write(piece: bytes) -> None:
        written.extend(piece)

    await payload.write(SimpleNamespace(write=write))
    return bytes(written), payload.content_type


def _tap(module: Any, exchange: Exchange, response: Any) -> None:
    read = bytearray()

    def finish(has_ended: bool, error: Exception | None) -> None:
        if exchange.is_open:
            http.finish(exchange, response.status, response.headers, bytes(read), has_ended, error)

    response.content = _Reader(module, response.content, read.extend, finish)
    exchange.flush = lambda: finish(False, None)


def _response(module: Any, session: Any, method: str, url: Any, exchange: Exchange, answer: Answer) -> Any:
    from multidict import CIMultiDict, CIMultiDictProxy

    loop = asyncio.get_running_loop()
    parts = {
        "request_info": module.RequestInfo(url, method, CIMultiDictProxy(CIMultiDict()), url),
        "traces": [],
        "loop": loop,
        "session": session,
        "stream_writer": SimpleNamespace(output_size=0),
    }
    wanted = list(inspect.signature(module.ClientResponse).parameters)[2:]  # the parameters differ by version
    response = module.ClientResponse(method, url, **{name: parts.get(name) for name in wanted})
    response.status, response.version = answer.status, module.HttpVersion11
    response.reason = reason_for(answer.status)
    headers = http.headers_for(exchange, answer)
    response._headers = CIMultiDictProxy(CIMultiDict(headers))
    response._raw_headers = tuple((name.encode(), value.encode()) for name, value in headers.items())
    body = module.StreamReader(_Idle(), 2**30, loop=loop)
    pieces = http.pieces(exchange, answer)

    def refill() -> None:
        piece = next(pieces, None)
        body.feed_eof() if piece is None else body.feed_data(piece)

    response.content = _Reader(module, body, lambda _: None, lambda *_: exchange.finish(answer), refill)
    exchange.flush = lambda: exchange.finish(answer)
    return response


class _Idle:
    """A placeholder for the connection that a replayed body does not have."""

    connected, _reading_paused = True, False

    def pause_reading(self, *_: Any, **__: Any) -> None: ...

    resume_reading = pause_reading


class _Reader:
    """Wraps a `StreamReader` and reports what is read from it. `refill` feeds it whenever it would wait."""

    def __init__(
        self,
        module: Any,
        usual: Any,
        keep: Callable[[bytes], None],
        finish: Callable[[bool, Exception | None], None],
        refill: Callable[[], None] | None = None,
    ) -> None:
        self._streams, self._usual, self._keep, self._finish = module.streams, usual, keep, finish
        if refill:

            async def wait(*_: Any) -> None:
                refill()

            usual.__class__ = type("Played", (type(usual),), {"_wait": wait, "__slots__": ()})

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._usual, name)
        return functools.partial(self._read, found) if name in _READS else found

    async def _read(self, read: Any, *args: Any, **kwargs: Any) -> Any:
        try:
            result = await read(*args, **kwargs)
        except Exception as error:
            self._finish(False, error)
            raise
        self._keep(result[0] if isinstance(result, tuple) else result)
        if self._usual.at_eof():
            self._finish(True, None)
        return result

    def set_exception(self, *args: Any, **kwargs: Any) -> None:
        """A response calls this on its body when it is released or closed."""
        self._finish(self._usual.at_eof(), None)
        self._usual.set_exception(*args, **kwargs)

    def __aiter__(self) -> Any:
        return self._streams.AsyncStreamIterator(self.readline)

    def iter_any(self) -> Any:
        return self._streams.AsyncStreamIterator(self.readany)

    def iter_chunked(self, size: int) -> Any:
        return self._streams.AsyncStreamIterator(lambda: self.read(size))

    def iter_chunks(self) -> Any:
        return self._streams.ChunkTupleAsyncStreamIterator(self)


PATCHES = {"aiohttp": patch}
