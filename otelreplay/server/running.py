"""Opens the two ports, serves until told to stop, and finishes the open requests."""

import asyncio
import gc
import os
import socket
import ssl
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from threading import Event
from typing import Any

import grpc
import uvicorn

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.server import otlp_grpc
from otelreplay.server.access import Access, is_local
from otelreplay.server.app import build_app
from otelreplay.server.receiver import Receiver

_DRAIN_SECONDS = 20
_IDLE_SECONDS = 120  # this exceeds the Collector's idle timeout, so the Collector closes connections first
_POLL_SECONDS = 0.05
_COLLECT_SECONDS, _COLLECT_OBJECTS = 10, 2000


@dataclass(frozen=True)
class Tls:
    certificate: Path
    key: Path

    @classmethod
    def checked(cls, certificate: str, key: str) -> "Tls":
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(certificate, key, password="")
        except OSError as error:
            fix = "give a PEM certificate and its unencrypted key"
            raise OtelreplayError(first_line(error), place=f"{certificate}, {key}", fix=fix) from error
        return cls(Path(certificate), Path(key))


@dataclass(frozen=True)
class Ports:
    """Port 0 means any free port."""

    host: str
    http: int
    grpc: int
    tls: Tls | None = None


def serve(
    receiver: Receiver, access: Access, ports: Ports, ready: Callable[[str, str], None], stop: Event
) -> None:
    """`ready` gets the URLs for HTTP and gRPC. Returns after `stop`, once every open request is answered."""
    with _listener(ports, access) as listener:
        asyncio.run(_serve(receiver, access, ports, listener, ready, stop))


def _listener(ports: Ports, access: Access) -> socket.socket:
    try:
        host = "127.0.0.1" if ports.host == "localhost" else ports.host.strip("[]")
        family, _, _, _, address = socket.getaddrinfo(host, ports.http, type=socket.SOCK_STREAM)[0]
    except (OSError, UnicodeError) as error:
        raise OtelreplayError(
            first_line(error), place=f"--host {ports.host}", fix="give an IP address"
        ) from error
    if not access.token and not is_local(str(address[0])):
        raise OtelreplayError(
            "other machines could write, so it needs a token",
            place=f"--host {ports.host}",
            fix="set OTELREPLAY_TOKEN, or give --token-file",
        )
    try:
        listener = socket.create_server(address, family=family)
    except OSError as error:
        problem = os.strerror(error.errno) if error.errno else first_line(error)
        raise OtelreplayError(
            problem, place=f"{ports.host}:{ports.http}", fix="choose another --port"
        ) from error
    # Without this option, each response waits 40 ms for an ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield  # the caller handles signals, because the gRPC server must also finish its requests


async def _serve(
    receiver: Receiver,
    access: Access,
    ports: Ports,
    listener: socket.socket,
    ready: Callable[[str, str], None],
    stop: Event,
) -> None:
    address, http_port = listener.getsockname()[:2]
    host = f"[{address}]" if ":" in address else address
    rpc = otlp_grpc.build_server(receiver, access)
    grpc_port = _bind(rpc, f"{host}:{ports.grpc}", ports.tls)
    web = _Server(_config(build_app(receiver, access), ports.tls))
    await rpc.start()
    serving = asyncio.create_task(web.serve([listener]))
    try:
        scheme = "https" if ports.tls else "http"
        ready(f"{scheme}://{host}:{http_port}", f"{scheme}://{host}:{grpc_port}")
        collected_at = time.monotonic()
        while not stop.is_set() and not serving.done():
            await asyncio.sleep(_POLL_SECONDS)
            # `serve` makes automatic collection rare, but each connection and call leaves a reference cycle.
            if time.monotonic() - collected_at > _COLLECT_SECONDS and gc.get_count()[0] > _COLLECT_OBJECTS:
                gc.collect()
                collected_at = time.monotonic()
    finally:
        web.should_exit = True
        await asyncio.gather(rpc.stop(_DRAIN_SECONDS), serving)


def _bind(server: Any, address: str, tls: Tls | None) -> int:
    try:
        if tls is None:
            return int(server.add_insecure_port(address))
        pair = tls.key.read_bytes(), tls.certificate.read_bytes()
        return int(server.add_secure_port(address, grpc.ssl_server_credentials([pair])))
    except RuntimeError as error:
        raise OtelreplayError(
            "cannot listen there", place=address, fix="choose another --grpc-port"
        ) from error


def _config(app: Any, tls: Tls | None) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        lifespan="off",
        ws="none",
        proxy_headers=False,
        server_header=False,
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        ssl_certfile=tls.certificate if tls else None,
        ssl_keyfile=tls.key if tls else None,
    )
