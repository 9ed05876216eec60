"""`serve`."""

import gc
import ipaddress
import os
import re
import signal
import tempfile
from argparse import Namespace
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from threading import Event

from rich.text import Text

from otelreplay.cli.output import emit
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.settings import load_settings
from otelreplay.store.opening import open_store
from otelreplay.store.root import StoreRoot

_YOUNG_OBJECTS = 200_000  # spans hold no cycles, and at Python's 700 a tenth of the time goes on looking


def serve(arguments: Namespace) -> int:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # read on import; gRPC would repeat our errors
    from otelreplay.server import running
    from otelreplay.server.access import Access
    from otelreplay.server.app import LoopbackAccess
    from otelreplay.server.receiver import Receiver, ReceiverLimits

    if bool(arguments.tls_cert) != bool(arguments.tls_key):
        raise OtelreplayError("--tls-cert and --tls-key go together; give both")
    tls = running.Tls.checked(arguments.tls_cert, arguments.tls_key) if arguments.tls_cert else None
    ports = running.Ports(arguments.host, arguments.port, arguments.grpc_port, tls)
    access = (LoopbackAccess if _is_loopback(arguments.host) else Access)(_token(arguments.token_file))
    settings = load_settings(store=arguments.store)
    run = open_store(settings.store).run(arguments.run)
    _check_writable(run.store_root)

    def ready(http: str, grpc: str) -> None:
        gc.set_threshold(_YOUNG_OBJECTS)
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
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host == "localhost"


def _token(file: str | None) -> str | None:
    """No flag takes the token itself, since any user of the machine can list a command line."""
    text = Path(file).read_text("utf-8-sig", "replace") if file else os.environ.get("OTELREPLAY_TOKEN")
    if not file and not text:
        return None
    if not re.fullmatch(r"[!-~]+", token := (text or "").strip()):
        mend = "make one with `openssl rand -hex 24`"
        raise OtelreplayError(f"{file or 'OTELREPLAY_TOKEN'}: a token is one word of ASCII; {mend}")
    return token


def _check_writable(store_root: StoreRoot) -> None:
    try:
        store_root.create()
        tempfile.TemporaryFile(dir=store_root.path).close()
    except OSError as error:
        fault = f"cannot write ({first_line(error)})"
        raise OtelreplayError(f"{store_root.path}: {fault}; choose another --store") from error


@contextmanager
def _stop_signals() -> Iterator[Event]:
    """The first signal drains. A second ends the process, which loses nothing that was acknowledged."""
    stop = Event()

    def on_signal(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        stop.set()

    usual = {number: signal.signal(number, on_signal) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in usual.items():
            signal.signal(number, handler)
