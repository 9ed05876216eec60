"""Sends to the receiver with real exporters, and exports a comparison through a third-party collector."""

import json
from importlib import import_module
from pathlib import Path
from shutil import which

import pytest
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import SimpleLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otelreplay.store.opening import open_store
from otelreplay.store.spans.snapshot import Snapshot
from tests.support.commands import cli, column, run, sql
from tests.support.receivers import eventually, receiver, rotel, served
from tests.support.traces import text

PROTOCOLS = ["http", "grpc"]


@pytest.fixture
def agent(monkeypatch):
    """Sends one traced turn through the SDK's exporters, with the call's content in a log record."""

    def turn(endpoint, protocol, answer="It is 120.", **resource):
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_ENDPOINT", getattr(endpoint, protocol))
        monkeypatch.setenv("OTEL_EXPORTER_OTLP_COMPRESSION", "gzip")
        package = f"opentelemetry.exporter.otlp.proto.{protocol}"
        traces, logs = (kind(resource=Resource(resource)) for kind in (TracerProvider, LoggerProvider))
        traces.add_span_processor(
            BatchSpanProcessor(import_module(f"{package}.trace_exporter").OTLPSpanExporter())
        )
        logs.add_log_record_processor(
            SimpleLogRecordProcessor(import_module(f"{package}.log_exporter").OTLPLogExporter())
        )
        start = traces.get_tracer("app").start_as_current_span
        with (
            start("invoke_agent bot", attributes={"gen_ai.agent.name": "bot", "otelreplay.case": "price"}),
            start("chat", attributes={"gen_ai.operation.name": "chat", "gen_ai.request.model": "m"}),
        ):
            content = {
                "gen_ai.input.messages": [text("user", "Price?")],
                "gen_ai.output.messages": [text("assistant", answer)],
            }
            logs.get_logger("app").emit(
                event_name="gen_ai.client.inference.operation.details", attributes=content
            )
        traces.shutdown()
        logs.shutdown()

    return turn


def answers():
    outputs = column("SELECT output FROM steps WHERE kind = 'llm' AND output IS NOT NULL ORDER BY run")
    return [json.loads(output)[0]["parts"][0]["content"] for output in outputs]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_the_python_exporters(agent, protocol, monkeypatch):
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20right,x-otelreplay-run=good")
    with receiver(token="right") as server:
        agent(server, protocol)
        agent(server, protocol, "It is 250.", **{"otelreplay.run": "worse"})
        assert answers() == ["It is 120.", "It is 250."]
        assert cli("compare", "good", "good").code == 0
        result = cli("compare", "good", "worse", "--format", "json").json
    assert [(cause["kind"], cause["change"]) for cause in result["causes"]] == [("llm", "output")]


@pytest.mark.parametrize("protocol", PROTOCOLS)
def test_rotel_as_a_forwarder(agent, protocol):
    headers = "--otlp-exporter-custom-headers", "authorization=Bearer right,x-otelreplay-run=teed"
    with receiver(token="right") as server, rotel(getattr(server, protocol), protocol, *headers) as collector:
        agent(collector, protocol)
        assert eventually(answers) == ["It is 120."]
    assert sql("SELECT run, spans FROM runs") == [{"run": "teed", "spans": 2}]


@pytest.mark.parametrize("protocol", ["http/protobuf", "http/json", "grpc"])
def test_an_exported_comparison_passes_through_rotel(runs, protocol):
    comparison = cli("compare", "main", "pr/4 81", "--format", "json").json
    arrived = open_store("beyond").run("main")
    with receiver(store="beyond") as server, rotel(server.http, "http") as collector:
        endpoint = collector.grpc if protocol == "grpc" else collector.http
        flags = "--endpoint", endpoint, "--protocol", protocol, "--format", "json"
        sent = cli("export", comparison["id"], *flags).json
        assert (sent["spans"] > 2, sent["log_records"] > 0, sent["warning"]) == (True, True, None)
        eventually(lambda: len(list(Snapshot.of(arrived).spans())) == sent["spans"])
        eventually(lambda: len(list(Snapshot.of(arrived).loose_records())) == sent["log_records"])
    snapshot = Snapshot.of(arrived)
    causes = {span.attributes.get("otelreplay.divergence.cause") for span in snapshot.spans()}
    assert "tool get_price: output" in causes
    assert {record.name for record in snapshot.loose_records()} == {"gen_ai.evaluation.result"}


@pytest.mark.skipif(not which("openssl"), reason="needs openssl, to make a certificate")
def test_tls_and_a_token_file_on_both_ports(agent, monkeypatch):
    made = run(
        *("openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-days", 1, "-subj", "/CN=test"),
        *("-addext", "subjectAltName=IP:127.0.0.1", "-keyout", "key.pem", "-out", "cert.pem"),
    )
    assert made.code == 0, made.err
    Path("token").write_text("right\r\n")
    for name in ("REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE"):  # they would override the exporter's own setting
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("OTELREPLAY_TOKEN", "the-file-wins")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_CERTIFICATE", "cert.pem")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20right")
    with served("--tls-cert", "cert.pem", "--tls-key", "key.pem", "--token-file", "token") as server:
        assert (server.http[:8], server.call(b"", authorization="Bearer right")[0]) == (
            "https://",
            "UNAVAILABLE",
        )
        for protocol in PROTOCOLS:
            agent(server, protocol)
        monkeypatch.delenv("OTEL_EXPORTER_OTLP_HEADERS")
        cli("export", "default", "--endpoint", server.http).refused("401")
    assert answers() == ["It is 120."] * 2
