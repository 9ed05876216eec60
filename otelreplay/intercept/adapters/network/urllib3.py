"""Intercepts urllib3 at `HTTPConnectionPool.urlopen`, and so `requests` and botocore."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any

from otelreplay.conventions.providers.transport.requests import Request
from otelreplay.intercept import connections, hooks, http
from otelreplay.intercept.adapters.network import bodies
from otelreplay.intercept.exchange import Exchange
from otelreplay.playback.errors import GuardError, TrajectoryDivergenceError


def patch(module: Any) -> None:
    usual = module.HTTPConnectionPool.urlopen
    names = list(inspect.signature(usual).parameters)[3:]

    @functools.wraps(usual)
    def urlopen(pool: Any, method: str, url: str, *args: Any, **options: Any) -> Any:
        if not hooks.current():
            return usual(pool, method, url, *args, **options)
        options |= zip(names, args, strict=False)
        headers = http.lowered((options.get("headers") or pool.headers).items())
        request = Request.to(method, url, headers, pool.host, pool.port or pool.ConnectionCls.default_port)
        if http.needs_body(request):
            options["body"] = http.read_whole(options.get("body"))
        if (exchange := http.exchange_for(request, options.get("body"), is_new_client=True)) is None:
            with connections.reaching(request.host, request.port):
                return usual(pool, method, url, **options)
        reading = {key: options.get(key, True) for key in ("preload_content", "decode_content")}
        reading |= {"request_method": method, "request_url": url, "version": 11}
        try:
            answer = http.ask(exchange, request)
        except module.exceptions.MaxRetryError as error:
            error.reason = getattr(error, "reason", None)  # `requests` reads it, and a recording may lack it
            raise
        if answer is not None:
            return _response_class(module.HTTPResponse)(
                bodies.played(exchange, answer),
                http.headers_for(exchange, answer),
                answer.status,
                reason=bodies.reason_for(answer.status),
                **reading,
            )
        with exchange.running(), connections.reaching(request.host, request.port):
            live = usual(pool, method, url, **options | {"preload_content": False, "release_conn": False})
        return _tap(module, exchange, live, reading)

    module.HTTPConnectionPool.urlopen = urlopen


def _tap(module: Any, exchange: Exchange, live: Any, reading: dict[str, Any]) -> Any:
    headers = live.headers.copy()
    headers.discard("transfer-encoding")
    if headers.pop("content-encoding", None):  # the body is handed on decompressed
        headers.discard("content-length")
    if hasattr(live, "read1"):  # `stream` would wait for a full piece, unless the body is chunked
        source = iter(lambda: live.read1(bodies.PIECE, decode_content=True), b"")
    else:
        source = live.stream(bodies.PIECE, decode_content=True)

    def close() -> None:
        live.close()
        live.release_conn()

    body = bodies.tapped(exchange, live.status, headers, source, close)
    response = _response_class(module.HTTPResponse)(
        body, headers, live.status, reason=live.reason, retries=live.retries, **reading
    )
    response._original_response = live._original_response  # `requests` takes cookies from it
    return response


@functools.cache
def _response_class(base: Any) -> Any:
    def stream(self: Any, amt: int | None = bodies.PIECE, decode_content: Any = None) -> Iterator[bytes]:
        """Yields each event as it comes, as urllib3 does for a chunked body."""
        read = getattr(self, "read1", self.read)
        while piece := read(amt or bodies.PIECE, decode_content=decode_content):
            yield piece

    return type(base.__name__, (base,), {"stream": stream})


def patch_botocore(module: Any) -> None:
    """botocore wraps an unknown error as a failure to connect, and then retries it."""
    usual = module.URLLib3Session.send

    @functools.wraps(usual)
    def send(session: Any, request: Any) -> Any:
        try:
            return usual(session, request)
        except module.HTTPClientError as error:
            if isinstance(cause := error.kwargs.get("error"), TrajectoryDivergenceError | GuardError):
                raise cause from None
            raise

    module.URLLib3Session.send = send


PATCHES = {"urllib3": patch, "botocore.httpsession": patch_botocore}
