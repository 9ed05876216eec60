"""Runs Phoenix on SQLite and loopback, with its telemetry and external requests switched off."""

import socket
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import cache

from tests.benchmarks.speed.bench import ENVIRONMENT

_SETTINGS = {
    "PHOENIX_HOST": "127.0.0.1",
    "PHOENIX_TELEMETRY_ENABLED": "false",
    "PHOENIX_ALLOW_EXTERNAL_RESOURCES": "false",
    "PHOENIX_DISABLE_AGENT_ASSISTANT": "true",
    "PHOENIX_ENABLE_MCP_SERVER": "false",
    "PHOENIX_ALLOWED_SANDBOX_PROVIDERS": "NONE",
    "LITELLM_LOCAL_MODEL_COST_MAP": "true",
}


def serve():
    from phoenix.server.grpc_server import GrpcServer
    from phoenix.server.main import main

    async def stay_off(server):
        """Keeps the gRPC server off, since it listens on every interface whatever PHOENIX_HOST says."""

    GrpcServer.__aenter__ = stay_off
    sys.argv[1:] = ["serve"]
    main()


def _ask(database, query):
    with closing(sqlite3.connect(database, timeout=60)) as connection:
        return connection.execute(query).fetchone()[0]


def _size(database):
    """Counts only the pages in use, so that the write-ahead log does not add to Phoenix's size."""
    pages = _ask(database, "PRAGMA page_count") - _ask(database, "PRAGMA freelist_count")
    return pages * _ask(database, "PRAGMA page_size")


@cache
def measured(bench, bodies, count):
    """Returns the spans per second until all can be queried, and the bytes that each span added."""
    from tests.support.receivers import Endpoint, eventually

    home = bench.folder / "phoenix"
    home.mkdir()
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    own = {"HOME": str(home), "PHOENIX_WORKING_DIR": str(home), "PHOENIX_PORT": str(port)}
    command, database = bench.command(serve, peer="phoenix"), home / "phoenix.db"
    endpoint, log = Endpoint(f"http://127.0.0.1:{port}", ""), home / "log"
    with (
        log.open("w") as output,
        subprocess.Popen(command, env=ENVIRONMENT | _SETTINGS | own, stdout=output, stderr=output) as process,
    ):

        def is_up():
            assert process.poll() is None, log.read_text()
            with suppress(OSError):
                return endpoint.request("/readyz", method="GET").status == 200

        try:
            eventually(is_up, 900)
            empty, start = _size(database), time.perf_counter()
            for body in bodies:
                assert endpoint.post(body).status == 200
            eventually(lambda: time.sleep(0.2) or _ask(database, "SELECT count(*) FROM spans") == count, 900)
            seconds = time.perf_counter() - start
            return count / seconds, (_size(database) - empty) / count
        finally:
            process.kill()
