"""Shows a replay's firewall each gRPC call. gRPC opens its sockets in C, where `sockets` cannot see them."""

import functools
import re
from typing import Any

from otelreplay.conventions.providers.transport import endpoints
from otelreplay.intercept import connections, hooks

_KINDS = ("UnaryUnary", "UnaryStream", "StreamUnary", "StreamStream")
_FACTORIES = ("unary_unary", "unary_stream", "stream_unary", "stream_stream")
_TARGET = re.compile(r"(?:\w+://[^/]*/|dns:|ipv[46]:)?\[?(?P<host>.*?)\]?(?::(?P<port>\d+))?")


def _report(target: bytes, method: bytes) -> None:
    found = _TARGET.fullmatch(target.decode())
    host, port = (found["host"], int(found["port"] or 443)) if found else ("", 0)
    if endpoints.is_model_rpc(host, method.decode()):
        connections.unanswerable("gRPC", host, port, method.decode())
    if host and not host.startswith("unix") and (firewall := connections.firewall()):
        firewall.reach(host, port)


def _check_calls(owner: Any) -> None:
    def checked(usual: Any) -> Any:
        @functools.wraps(usual)
        def call(self: Any, *args: Any, **options: Any) -> Any:
            if hooks.current():
                _report(getattr(self, "_target", b""), self._method)
            return usual(self, *args, **options)

        return call

    for name in ("__call__", "with_call", "future"):
        if name in vars(owner):
            setattr(owner, name, checked(vars(owner)[name]))


def patch(module: Any) -> None:
    for kind in (*_KINDS, "SingleThreadedUnaryStream"):
        _check_calls(getattr(module, f"_{kind}MultiCallable"))


def patch_async(module: Any) -> None:
    """An asynchronous channel does not keep its target, so it is passed on to each of its methods here."""
    usual_init = module.Channel.__init__

    @functools.wraps(usual_init)
    def init(self: Any, target: str, *args: Any, **options: Any) -> None:
        usual_init(self, target, *args, **options)
        self._otelreplay_target = target.encode() if isinstance(target, str) else target

    def with_target(usual: Any) -> Any:
        @functools.wraps(usual)
        def make(self: Any, *args: Any, **options: Any) -> Any:
            method = usual(self, *args, **options)
            method._target = getattr(self, "_otelreplay_target", b"")
            return method

        return make

    module.Channel.__init__ = init
    for kind, factory in zip(_KINDS, _FACTORIES, strict=True):
        _check_calls(getattr(module, f"{kind}MultiCallable"))
        setattr(module.Channel, factory, with_target(getattr(module.Channel, factory)))


PATCHES = {"grpc._channel": patch, "grpc.aio._channel": patch_async}
