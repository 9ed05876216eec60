"""Ends a Python that lacks otelreplay just before it sends a model request in a replay.

It cannot be ended at its start, because it may only be a launcher, such as Poetry, or a tool's helper. This
file may run in an older Python, so it uses only the standard library and plain syntax.
"""

import os
import re
import socket
import sys
from collections.abc import Callable
from typing import Any


def watch(folder: str) -> None:
    """`folder` holds the replay's plan. It has no file of patterns if model calls may go live."""
    try:
        with open(os.path.join(folder, "model-requests"), "rb") as file:
            pattern = re.compile(file.read())
    except OSError:
        return

    def watched(usual: "Callable[..., Any]") -> "Callable[..., Any]":
        def send(self: Any, data: Any, *args: Any) -> Any:
            start = bytes(data[:2000]) if isinstance(data, (bytes, bytearray, memoryview)) else b""
            if start.startswith(b"POST ") and pattern.search(re.split(rb"[ ?]", start[5:])[0]):
                _end(folder)
            return usual(self, data, *args)

        return send

    places: list[tuple[Any, str]] = [(socket.socket, "send"), (socket.socket, "sendall")]
    try:
        import ssl

        places += [(ssl.SSLSocket, "send"), (ssl.SSLObject, "write")]
    except ImportError:
        pass
    for owner, name in places:
        setattr(owner, name, watched(getattr(owner, name)))


def _end(folder: str) -> None:
    try:
        with open(os.path.join(folder, "unloaded"), "w", encoding="utf-8") as file:
            file.write(sys.executable)
        sys.stderr.write("otelreplay: this Python lacks otelreplay, so it ends before its model call\n")
        sys.stderr.flush()
    finally:
        os._exit(2)
