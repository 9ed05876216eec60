"""`otelreplay serve` receives OTLP and serves the web UI."""

from __future__ import annotations

import gc
import os
import re
from argparse import ArgumentTypeError, Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import TYPE_CHECKING

from otelreplay.cli.arguments import Parser, positive
from otelreplay.cli.output import emit
from otelreplay.model.errors import OtelreplayError, first_line

if TYPE_CHECKING:
    from threading import Event

    from otelreplay.store.root import StoreRoot

# Spans hold no reference cycles. At Python's default of 700, garbage collection takes a tenth of the time.
_GC_THRESHOLD = 200_000


def add(root: Parser) -> None:
    root.command("serve", _run, "receive OTLP over HTTP and gRPC, and serve the web UI", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    flag = parser.add_argument
    flag("--host", default="127.0.0.1", help="default: %(default)s; any address but loopback needs a token")
    flag(
        "--port", type=_port, default=4318, help="the HTTP port, or 0 for any free one; default: %(default)s"
    )
    flag("--grpc-port", type=_port, default=4317, metavar="PORT", help="default: %(default)s")
    flag(
        "--run",
        default="default",
        metavar="NAME",
        help="the run for spans that name none; default: %(default)s",
    )
    flag(
        "--token-file",
        metavar="FILE",
        help="a file with the bearer token; default: the value of OTELREPLAY_TOKEN",
    )
    flag("--tls-cert", metavar="FILE", help="a PEM certificate, for both ports")
    flag("--tls-key", metavar="FILE", help="the certificate's PEM key")
    flag(
        "--max-body-mib",
        type=positive,
        default=64,
        metavar="N",
        help="the largest request body after decompression, in MiB; default: %(default)s",
    )


def _port(text: str) -> int:
    if not text.isdecimal() or int(text) > 65535:
        raise ArgumentTypeError(f"'{text}' is not a port from 0 to 65535")
    return int(text)


def _run(arguments: Namespace) -> int:
    from rich.text import Text

    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.settings import load_settings
    from otelreplay.store.opening import open_store

    # gRPC reads this variable on import. Without it, gRPC would log errors that we report ourselves.
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")
    from otelreplay.server import running
    from otelreplay.server.access import Access
    from otelreplay.server.app import LoopbackAccess
    from otelreplay.server.receiver import Receiver, ReceiverLimits

    if bool(arguments.tls_cert) != bool(arguments.tls_key):
        raise OtelreplayError("--tls-cert and --tls-key go together", fix="give both")
    tls = running.Tls.checked(arguments.tls_cert, arguments.tls_key) if arguments.tls_cert else None
    ports = running.Ports(arguments.host, arguments.port, arguments.grpc_port, tls)
    access = (LoopbackAccess if _is_loopback(arguments.host) else Access)(_token(arguments.token_file))
    settings = load_settings(store=arguments.store)
    run = open_store(settings.store).run(arguments.run)
    _check_writable(run.store_root)

    def ready(http: str, grpc: str) -> None:
        gc.set_threshold(_GC_THRESHOLD)
        lines = (
            f"Web UI     {http}",
            f"OTLP/HTTP  {http}",
            f"OTLP/gRPC  {grpc}",
            f"Store      {run.store_root.name}",
        )
        facts = {"http": http, "grpc": grpc, "store": run.store_root.name, "run": run.name}
        emit(arguments.format, facts, lambda _: map(Text, (*lines, f"Run        {run.name}")))

    limits = ReceiverLimits(body_bytes=arguments.max_body_mib << 20)
    with (
        _stop_signals() as stop,
        closing(Receiver(run.store_root, run.name, Redactor(settings.redact), limits)) as receiver,
    ):
        running.serve(receiver, access, ports, ready, stop)
    return 0


def _is_loopback(host: str) -> bool:
    import ipaddress

    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _token(file: str | None) -> str | None:
    """No flag takes the token itself, since any user of the machine can list a command line."""
    from pathlib import Path

    text = Path(file).read_text("utf-8-sig", "replace") if file else os.environ.get("OTELREPLAY_TOKEN")
    if not file and not text:
        return None
    if not re.fullmatch(r"[!-~]+", token := (text or "").strip()):
        fix = "make one with `openssl rand -hex 24`"
        raise OtelreplayError("a token is one word of ASCII", place=file or "OTELREPLAY_TOKEN", fix=fix)
    return token


def _check_writable(store_root: StoreRoot) -> None:
    import tempfile

    try:
        store_root.create()
        tempfile.TemporaryFile(dir=store_root.path).close()
    except OSError as error:
        problem = f"cannot write ({first_line(error)})"
        raise OtelreplayError(problem, place=store_root.path, fix="choose another --store") from error


@contextmanager
def _stop_signals() -> Iterator[Event]:
    """The first signal starts a clean shutdown. A second exits at once, losing no acknowledged span."""
    import signal
    from threading import Event

    stop = Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    previous = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)
