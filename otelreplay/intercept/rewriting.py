"""Replaces the body of a live model request in httpx's transport, after the hooks have seen it.

The call is stored as the agent made it, so that the same code can replay the branch or fork it again.
"""

import functools
import json
from importlib import import_module
from importlib.util import find_spec
from typing import Any
from weakref import WeakKeyDictionary

from otelreplay.conventions.providers import wire
from otelreplay.intercept.exchange import Exchange, enclosing

_waiting: WeakKeyDictionary[Exchange, bytes] = WeakKeyDictionary()


def replace_body(exchange: Exchange, body: Any) -> None:
    _waiting[exchange] = json.dumps(body).encode()


def was_sent_unchanged(exchange: Exchange) -> bool:
    """Tells whether a call ended without passing the transport that would have replaced its body."""
    return _waiting.pop(exchange, None) is not None


@functools.cache
def install() -> None:
    for name in ("httpx", "httpx2"):
        if find_spec(name):
            _patch(import_module(name))


def _patch(module: Any) -> None:
    usual, usual_async = module.HTTPTransport.handle_request, module.AsyncHTTPTransport.handle_async_request

    def changed(request: Any) -> Any:
        exchange = enclosing.get()
        if exchange is None or not wire.may_be_model_call(request.method, request.url.path):
            return request
        if (body := _waiting.pop(exchange, None)) is None:
            return request
        headers = [(name, value) for name, value in request.headers.raw if name.lower() != b"content-length"]
        return module.Request(
            "POST", request.url, headers=headers, content=body, extensions=request.extensions
        )

    def handle_request(transport: Any, request: Any) -> Any:
        return usual(transport, changed(request))

    async def handle_async_request(transport: Any, request: Any) -> Any:
        return await usual_async(transport, changed(request))

    module.HTTPTransport.handle_request = handle_request
    module.AsyncHTTPTransport.handle_async_request = handle_async_request
