"""Checks that the Collector's configs agree with otelreplay's receiver. tests/collector runs them."""

import gzip
import re
import shlex
from urllib.parse import urlsplit

import grpc
import pytest
import yaml

from otelreplay.cli.parser import build_parser
from otelreplay.server.access import HEALTH
from otelreplay.server.receiver import ReceiverLimits
from tests.support.commands import ROOT, column
from tests.support.receivers import numbered, protobuf, receiver

FOLDER = ROOT / "collector-config"
CONFIGS = sorted(path.stem for path in FOLDER.glob("*.yaml") if path.stem not in ("builder", "compose"))
SENDING = {"local": "otlp_http/otelreplay", "tee": "otlp_http/otelreplay", "gateway": "load_balancing"}
GIVEN = {"OTELREPLAY_TOKEN": "right", "BACKEND_ENDPOINT": "http://b:4318", "TRACING_ENDPOINT": "t:4317"}


def source(name):
    return (FOLDER / f"{name}.yaml").read_text()


def config(name, variables=GIVEN):
    """A variable with no value and no default is an error."""

    def expanded(match):
        return variables[match[1]] if match[1] in variables or not match[2] else match[2]

    return yaml.safe_load(re.sub(r"\$\{env:(\w+)(?::-([^}]*))?}", expanded, source(name)))


def commands(name):
    """The otelreplay commands in the file's own instructions, as parsed."""
    lines = re.findall(r"(?m)^#   otelreplay (.*)", source(name))
    return [build_parser().parse(shlex.split(line)) for line in lines]


@pytest.mark.parametrize("name", CONFIGS)
def test_each_component_is_used_and_each_config_is_documented(name):
    found = config(name)
    pipelines = found["service"]["pipelines"]
    # Content may arrive in spans or in logs. Only a backend takes metrics.
    assert set(pipelines) == ({"traces", "logs", "metrics"} if name == "tee" else {"traces", "logs"})
    for kind in ("receivers", "processors", "exporters"):
        assert {used for line in pipelines.values() for used in line.get(kind, ())} == set(
            found.get(kind, ())
        )
    assert found["service"].get("extensions", []) == list(found.get("extensions", ()))
    assert commands(name)
    assert f"{name}.yaml" in (ROOT / "docs/collector.md").read_text()


@pytest.mark.parametrize("name", CONFIGS)
def test_a_collector_listens_on_loopback_and_takes_no_more_than_the_receiver(name):
    protocols = config(name)["receivers"]["otlp"]["protocols"]
    assert [protocols[kind]["endpoint"] for kind in ("grpc", "http")] == ["127.0.0.1:4317", "127.0.0.1:4318"]
    largest = max(
        protocols["grpc"]["max_recv_msg_size_mib"] << 20, protocols["http"]["max_request_body_size"]
    )
    assert largest <= ReceiverLimits().body_bytes == build_parser().parse(["serve"]).max_body_mib << 20


@pytest.mark.parametrize(("name", "key"), SENDING.items())
def test_an_exporter_aims_at_the_receivers_that_its_instructions_start_and_never_drops(name, key):
    found, started = config(name), commands(name)
    exporter = found["exporters"][key]
    if name == "gateway":
        assert exporter["resolver"]["static"]["hostnames"] == [f"{s.host}:{s.grpc_port}" for s in started]
    else:
        assert [exporter["endpoint"]] == [f"http://{s.host}:{s.port}" for s in started]
    ports = [4317, 4318, *(port for s in started for port in (s.port, s.grpc_port))]
    assert len(set(ports)) == len(ports)
    pipelines = found["service"]["pipelines"]
    assert {signal for signal, line in pipelines.items() if key in line["exporters"]} == {"traces", "logs"}
    assert exporter["retry_on_failure"]["max_elapsed_time"] == "0s"
    assert exporter["sending_queue"]["block_on_overflow"] is True
    assert name == "local" or exporter["sending_queue"]["storage"] in found["extensions"]


@pytest.mark.parametrize(("name", "key"), SENDING.items())
def test_the_receiver_takes_a_request_made_as_the_exporter_says(name, key):
    exporter = config(name)["exporters"][key]
    options = exporter["protocol"]["otlp"] if name == "gateway" else exporter
    headers = {header.lower(): value for header, value in options.get("headers", {}).items()}
    body = protobuf(numbered(0, 2))
    with receiver(token="right") as server:
        if name == "gateway":
            server.call(body, compression=grpc.Compression[options["compression"].title()], **headers)
        else:
            assert options["encoding"] == "proto"
            server.post(gzip.compress(body), content_encoding=options["compression"], **headers)
    assert column("SELECT count(*) FROM spans") == [2]


def test_the_compose_file_fits_the_tee_and_the_command():
    services = yaml.safe_load(source("compose"))["services"]
    own, collector = services["otelreplay"], services["collector"]
    serve = build_parser().parse(own["command"][1:])
    variables = collector["environment"]
    assert set(variables) == set(re.findall(r"\$\{env:(\w+)", source("tee")))
    assert variables["OTELREPLAY_TOKEN"] == own["environment"]["OTELREPLAY_TOKEN"]
    exporters = config("tee", variables)["exporters"]
    assert {urlsplit(exporter["endpoint"]).hostname for exporter in exporters.values()} < set(services)
    assert urlsplit(exporters[SENDING["tee"]]["endpoint"]).port == serve.port
    assert f":{serve.port}{HEALTH}" in own["healthcheck"]["test"][-1]
    assert f"./tee.yaml:{collector['command'][1]}:ro" in collector["volumes"]
    assert all(port.startswith("127.0.0.1:") for s in services.values() for port in s.get("ports", ()))
    for line in re.findall(r"COPY (.*) \S+", own["build"]["dockerfile_inline"]):
        assert all((ROOT / name).exists() for name in line.split())
