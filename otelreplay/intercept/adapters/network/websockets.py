"""Reports a WebSocket to a model, from the `websockets` or the `websocket-client` library."""

import functools
from typing import Any

from otelreplay.conventions.providers.transport import endpoints
from otelreplay.conventions.providers.transport.requests import Request
from otelreplay.intercept import connections, hooks

_SEEN = "_otelreplay_seen"


def _report(request: Request) -> None:
    if hooks.current() and endpoints.is_model_socket(request.host, request.path):
        connections.unanswerable("a WebSocket", request.host, request.port, request.path)


def _request(uri: Any) -> Request:
    return Request.to("GET", uri.path or "/", {}, uri.host, uri.port)


def patch(module: Any) -> None:
    owner = module.ClientProtocol
    usual_init = owner.__init__

    @functools.wraps(usual_init)
    def init(self: Any, *args: Any, **options: Any) -> None:
        usual_init(self, *args, **options)
        request = _request(getattr(self, "uri", None) or self.wsuri)
        _report(request)
        vars(self)[_SEEN] = connections.firewall()

    def checked(usual: Any) -> Any:
        @functools.wraps(usual)
        def send(self: Any, *args: Any, **options: Any) -> Any:
            firewall = connections.firewall()
            if firewall and vars(self).get(_SEEN) is not firewall:  # it was opened before this replay began
                request = _request(getattr(self, "uri", None) or self.wsuri)
                _report(request)
                firewall.reach(request.host, request.port)
                vars(self)[_SEEN] = firewall
            return usual(self, *args, **options)

        return send

    owner.__init__ = init
    owner.send_text, owner.send_binary = checked(owner.send_text), checked(owner.send_binary)


def patch_legacy(module: Any) -> None:
    usual = module.WebSocketClientProtocol.handshake

    @functools.wraps(usual)
    async def handshake(self: Any, wsuri: Any, *args: Any, **options: Any) -> Any:
        _report(_request(wsuri))
        return await usual(self, wsuri, *args, **options)

    module.WebSocketClientProtocol.handshake = handshake


def patch_websocket_client(module: Any) -> None:
    usual = module.WebSocket.connect

    @functools.wraps(usual)
    def connect(self: Any, url: str, **options: Any) -> Any:
        _report(Request.to("GET", url, {}))
        return usual(self, url, **options)

    module.WebSocket.connect = connect


PATCHES = {
    "websockets.client": patch,
    "websockets.legacy.client": patch_legacy,
    "websocket._core": patch_websocket_client,
}
