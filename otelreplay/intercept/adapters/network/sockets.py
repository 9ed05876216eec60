"""Shows a replay's firewall each network connection that Python's `socket` module or uvloop makes."""

import functools
import ipaddress
import socket
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from otelreplay.capture import propagation
from otelreplay.intercept import connections

_MOST_NAMES = 4096
_names: dict[tuple[str, int], str] = {}  # the name that each address and port was last looked up by


def patch(module: Any) -> None:
    propagation.carry(connections.is_decided)  # asyncio looks names up in a thread
    usual = module.getaddrinfo

    @functools.wraps(usual)
    def getaddrinfo(host: Any, port: Any, *args: Any, **options: Any) -> Any:
        name = host.decode() if isinstance(host, bytes) else host
        if not isinstance(name, str) or (firewall := connections.firewall()) is None or _is_address(name):
            return usual(host, port, *args, **options)
        # A server looks up its own name too, and a look-up with no port leads to no connection.
        if str(port).isdecimal() and int(port) and name not in ("", "localhost", socket.gethostname()):
            firewall.check(name, int(port), is_read=False)
        found = usual(host, port, *args, **options)
        if len(_names) > _MOST_NAMES:
            _names.clear()
        _names.update((entry[4][:2], name) for entry in found)
        return found

    module.getaddrinfo = getaddrinfo
    for method in ("connect", "connect_ex", "sendto"):
        setattr(module.socket, method, _checked(getattr(module.socket, method)))


def _is_address(name: str) -> bool:
    with suppress(ValueError):
        return bool(ipaddress.ip_address(name))
    return False


def _checked(usual: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(usual)
    def checked(self: socket.socket, *args: Any) -> Any:
        is_network = self.family in (socket.AF_INET, socket.AF_INET6) and args and isinstance(args[-1], tuple)
        firewall = connections.firewall() if is_network else None
        # On Windows, the pair of sockets that wakes an event loop is a loopback connection.
        if firewall and not sys._getframe(1).f_code.co_name.endswith("socketpair"):
            address, port = args[-1][:2]
            name = _names.get((address, port)) or _names.get((address, 0)) or str(address)
            try:
                firewall.reach(name, port, [str(address)], is_read=False)
            except BaseException:
                self.close()  # callers close it only after an OSError
                raise
        return usual(self, *args)

    return checked


def patch_uvloop(module: Any) -> None:
    usual = module.Loop.create_connection

    async def create_connection(
        loop: Any, factory: Any, host: Any = None, port: Any = None, **more: Any
    ) -> Any:
        if host and (firewall := connections.firewall()):
            firewall.reach(str(host), int(port) if str(port).isdecimal() else 0, is_read=False)
        return await usual(loop, factory, host, port, **more)

    module.Loop.create_connection = create_connection


PATCHES = {"socket": patch, "uvloop": patch_uvloop}
