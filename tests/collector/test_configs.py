"""The Collector accepts each config, and passes every part of a span through."""

import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, HTTPServer
from math import inf, nan
from pathlib import Path

import pytest
import yaml

from otelreplay.store.opening import open_store
from otelreplay.store.spans.snapshot import Snapshot
from tests.collector.build import MANIFEST, builder_arguments
from tests.collector.servers import CONFIGS, TOKEN
from tests.support.commands import cli, run
from tests.support.otlp_values import rich_trace
from tests.support.receivers import eventually, receiver

NAMES = sorted(path.stem for path in CONFIGS.glob("*.yaml") if path.stem not in ("builder", "compose"))
KINDS = ("receivers", "processors", "exporters", "extensions")
UNUSED = "http://127.0.0.1:9"


def read(name):
    return yaml.safe_load((CONFIGS / f"{name}.yaml").read_text())


@pytest.mark.slow
@pytest.mark.parametrize("name", NAMES)
def test_the_collector_finds_a_config_valid(otelcol, name):
    variables = {"BACKEND_ENDPOINT": UNUSED, "TRACING_ENDPOINT": UNUSED, "OTELREPLAY_TOKEN": TOKEN}
    ran = run(otelcol, "validate", "--config", CONFIGS / f"{name}.yaml", **variables)
    assert (ran.code, ran.err) == (0, "")


def test_the_manifest_has_only_the_components_that_the_configs_use():
    manifest = read("builder")
    for kind in KINDS:
        used = {key.partition("/")[0] for name in NAMES for key in read(name).get(kind, ())}
        modules = [entry["gomod"].split()[0].rpartition("/")[2] for entry in manifest[kind]]
        assert {module.removesuffix(kind[:-1]) for module in modules} == {
            name.replace("_grpc", "").replace("_", "") for name in used
        }


def test_the_builder_and_the_compose_file_have_the_manifests_version():
    version = read("builder")["dist"]["version"]
    builder, *flags = builder_arguments()
    assert builder.endswith(f"@v{version}") and flags == ["--config", MANIFEST.name]
    assert read("compose")["services"]["collector"]["image"].endswith(f":{version}")


@pytest.mark.slow
def test_every_kind_of_value_is_the_same_from_the_files_of_ci_as_when_sent_directly(collector):
    spans = rich_trace()
    values = [
        None,
        "",
        False,
        0,
        0.0,
        b"",
        [],
        {},
        2**63 - 1,
        -(2**63),
        1e300,
        2.0,
        nan,
        -inf,
        b"\xff",
        "\0<𒓌\u2028",
    ]
    spans[0].attributes |= {"": {"": values}} | {f"value.{at}": value for at, value in enumerate(values)}
    with receiver(store="direct") as direct, collector("ci") as writer:
        for endpoint in (direct, writer.endpoint):
            assert endpoint.send(spans).status == 200
        writer.stop()
    assert Path("traces/logs.jsonl").read_text() == ""  # as it is for an agent that sends no log records
    ran = cli("ingest", "traces", "--run", "main")
    assert ran.code == 0, ran.err
    from_files, sent = (
        sorted(map(repr, Snapshot.of(open_store(store).run("main")).spans()))  # repr, since NaN is not NaN
        for store in (".otelreplay", "direct")
    )
    assert from_files == sent and len(sent) == len(spans)


@contextmanager
def paths_posted(paths):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            paths.append(self.path)
            self.send_response(200)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@pytest.mark.slow
def test_tee_sends_metrics_on_to_the_backend_alone(collector):
    point = {"name": "tokens", "gauge": {"dataPoints": [{"asInt": "5"}]}}
    metrics = {"resourceMetrics": [{"scopeMetrics": [{"metrics": [point]}]}]}
    got = []
    with (
        receiver(TOKEN) as server,
        paths_posted(got) as backend,
        collector("tee", [server], BACKEND_ENDPOINT=backend, OTELREPLAY_TOKEN=TOKEN) as tee,
    ):
        assert tee.endpoint.post(metrics, "metrics").status == 200
        assert eventually(lambda: got) == ["/v1/metrics"]
