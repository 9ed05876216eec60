"""What the proxy does with requests: streams, errors, limits and refusals."""

import json
import shutil
import ssl
import sys
import threading
from http.server import ThreadingHTTPServer
from pathlib import Path

import pytest

from otelreplay.proxy import connection, forwarding
from otelreplay.proxy.upstreams import base_urls, upstreams_of
from otelreplay.settings import load_settings
from tests.proxy.support import NOWHERE, calls, causes, client, kept, record, replay
from tests.support.commands import APPS, cli, column, program, run
from tests.support.providers import providing

pytestmark = pytest.mark.slow


def test_a_stream_arrives_before_it_ends_and_may_be_left(model):
    model.stall, model.answers = threading.Event(), ["One two three four five."]
    command = client("""
        link = send("/chat/completions", chat("Count.", stream=True))
        response = link.getresponse()
        keep([response.readline().decode() for _ in range(4)])
    """)
    record("main", command)
    live = [json.loads(line[6:]) for line in kept()[::2]]
    assert replay("main", command).code == 0
    assert [json.loads(line[6:]) for line in kept()[::2]] == live


def test_reading_more_of_a_stream_than_was_recorded_is_a_miss(model, monkeypatch):
    monkeypatch.setattr("otelreplay.proxy.model_calls._PATIENCE_SECONDS", 0.1)
    model.stall, model.answers = threading.Event(), ["One two three four five."]
    record("main", client('send("/chat/completions", chat("Count.", stream=True)).getresponse().readline()'))
    ran = replay("main", client('ask("Count.", stream=True)'))
    assert ran.code == 1 and "waits for more" in ran.json["replay"]["misses"][0]


def test_a_request_that_is_cancelled_before_its_answer(model):
    usual, release = model.reply, threading.Event()
    model.reply = lambda path, request: ("Slow" in str(request) and release.wait(20), usual(path, request))[1]
    command = client("""
        link = send("/chat/completions", chat("Slow?"))
        link.sock.settimeout(0.3)
        try:
            link.getresponse()
        except TimeoutError:
            link.close()
            keep(ask("Quick?")[0])
    """)
    record("main", command)
    release.set()
    Path("kept.json").unlink()
    assert replay("main", command).code == 0 and kept() == 200


def test_errors_are_passed_on_and_replayed(model, monkeypatch):
    model.answers = [429, "Fine."]
    monkeypatch.setenv("ANTHROPIC_BASE_URL", NOWHERE)
    command = client("""
        down = send("/v1/messages", chat("Anyone?"), "ANTHROPIC_BASE_URL").getresponse()
        keep([down.status, json.load(down)["type"], ask("Hi")[0], ask("Hi")[0]])
    """)
    record("main", command)
    assert kept() == [502, "error", 429, 200]
    assert replay("main", command).code == 0 and kept() == [502, "error", 429, 200]


def test_calls_run_side_by_side(model):
    usual, together = model.reply, threading.Barrier(5, timeout=10)
    model.reply = lambda path, request: (together.wait(), usual(path, request))[1]
    command = client("""
        from concurrent.futures import ThreadPoolExecutor
        answers = ThreadPoolExecutor(5).map(ask, [f"Question {n}" for n in range(20)])
        keep([json.loads(text) for _, text in answers])
    """)
    record("main", command)
    live = kept()
    assert replay("main", command).json["replay"]["hits"] == 20 and kept() == live


def test_compressed_and_chunked_bodies_are_read(model):
    model.encoding = "gzip"
    command = client("""
        base = urlsplit(os.environ["OPENAI_BASE_URL"])
        link, body = HTTPConnection(base.netloc), json.dumps(chat("Hi")).encode()
        link.request("POST", base.path + "/chat/completions", iter([body[:9], body[9:]]))
        link.getresponse().read()
    """)
    record("main", command)
    assert "Answer 1." in str(column("SELECT output FROM steps")) and replay("main", command).code == 0


def test_a_swallowed_miss_fails_and_so_does_an_unknown_request(model):
    record("main", client('ask("Hi")'))
    ran = replay("main", client('ask("Hi"); keep(send("/files", {"a": 1}).getresponse().status)'))
    assert (ran.code, kept(), len(model.requests)) == (1, 400, 1)


def test_a_replay_that_never_calls_the_proxy_does_not_pass(model):
    record("main", client('ask("Hi")'))
    ran = replay("main", client("pass"))
    assert ran.code != 0 and "never called the proxy" in ran.json["reasons"][0]


TOOLS = 'tools=[{"type": "function", "function": {"name": "launch"}}]'


def test_an_answer_is_held_back_even_if_the_recording_never_shows_its_tool_run(model):
    command = client(f'keep(ask("Go", {TOOLS})[0])')
    record("main", command)
    assert (replay("main", command).code, kept()) == (1, 400)
    assert (replay("main", command, "--live", "tool:launch").code, kept()) == (0, 200)


def test_a_selective_replay_goes_live_only_if_the_offered_tools_are_held(model):
    record("main", client('ask("Hi")'))
    replay(
        "main", client(f'keep([ask("Hi")[0], ask("New")[0], ask("Go", {TOOLS})[0]])'), "--mode", "selective"
    )
    assert (kept(), len(model.requests)) == ([200, 200, 400], 2)


def test_web_pages_and_other_hosts_are_refused(model):
    with providing() as other:
        command = client(f"""
            def status(path="/chat/completions", **headers):
                return send(path, chat("Hi"), **headers).getresponse().status
            link = HTTPConnection(urlsplit(os.environ["OTELREPLAY_PROXY"]).netloc)
            link.request("POST", "{other.url}/v1/chat/completions", json.dumps(chat("Hi")))
            keep([
                status(Origin="{other.url}"),
                status(**{{"Sec-Fetch-Site": "cross-site"}}),
                status(Host="rebound.test"),
                status("/v1/traces", variable="OTELREPLAY_PROXY", Origin="null"),
                link.getresponse().status,
                status("/%2e%2e/admin"),
                status("/other/chat/completions", variable="OTELREPLAY_PROXY"),
                status(),
                urlsplit(os.environ["OTELREPLAY_PROXY"]).hostname,
            ])
        """)
        cli("record", "--proxy", "--run", "main", "--", *command)
    assert kept() == [403] * 6 + [404, 200, "127.0.0.1"]
    assert (len(model.requests), other.requests) == (1, [])


def test_no_key_is_stored(model):
    key = "opensesame42opensesame"
    model.reply = lambda *_: (401, {"error": {"message": f"{key} is wrong"}})
    record(
        "main",
        client(f"""
        send("/chat/completions", chat("Hi"), Authorization="Bearer {key}").getresponse().read()
        send("/v1beta/cachedContents?key={key}", {{}}, "GOOGLE_GEMINI_BASE_URL").getresponse().read()
    """),
    )
    assert cli("baseline", "set", "kept", "main").code == 0
    stored = b"".join(
        p.read_bytes() for top in (".otelreplay", "baselines") for p in Path(top).rglob("*.jsonl")
    )
    assert b"is wrong" in stored and key.encode() not in stored


@pytest.mark.parametrize("side", ["a request", "an answer"])
def test_a_body_over_the_limit_is_refused_and_the_run_cannot_pass(model, monkeypatch, side):
    monkeypatch.setattr(connection, "MOST_BYTES", 1 << 20)
    model.answers = ["Fine.", "x" * (2 << 20)]
    command = client(f'ask("Hi"); keep(ask("x" * {2 << 20 if side == "a request" else 1}))')
    ran = cli("record", "--proxy", "--run", "main", "--", *command)
    assert f"{side} is over 1 MiB" in ran.err and causes("main", "main")[0] == "inconclusive"
    assert side == "an answer" or kept()[0] == 413


@pytest.mark.parametrize("protocol", ["grpc", "http"])
def test_a_python_program_is_recorded_once_with_its_telemetry(model, protocol, monkeypatch):
    monkeypatch.setenv("OTEL_RESOURCE_ATTRIBUTES", "otelreplay.run=elsewhere")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", NOWHERE)
    client(f"""
        from opentelemetry.exporter.otlp.proto.{protocol}.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace import TracerProvider, export
        (provider := TracerProvider()).add_span_processor(export.SimpleSpanProcessor(OTLPSpanExporter()))
        attributes = {{"gen_ai.operation.name": "chat", "gen_ai.request.model": "gpt-4o"}}
        with provider.get_tracer("app").start_as_current_span("chat", attributes=attributes):
            ask("Hi")
        assert "otelreplay" not in sys.modules
    """)
    record("main", [sys.executable, "app.py"])
    assert (calls("main"), column("SELECT count(*) FROM spans")) == (["llm gpt-4o"], [1])
    assert replay("main", [sys.executable, "app.py"]).code == 0


def test_the_setting_names_upstreams_and_the_environment_comes_first(model, monkeypatch):
    monkeypatch.setenv(
        "OTELREPLAY_UPSTREAMS", json.dumps({"openai": NOWHERE, "OTHER_URL": f"{model.url}/api"})
    )
    record(
        "main", client('ask("Hi"); send("/chat/completions", chat("Ho"), "OTHER_URL").getresponse().read()')
    )
    assert len(model.requests) == 2
    monkeypatch.delenv("OPENAI_BASE_URL")
    assert base_urls(upstreams_of(load_settings()), "P")["OPENAI_BASE_URL"] == "P/openai_base_url"


@pytest.mark.parametrize(
    ("variable", "value", "words"),
    [
        ("OPENAI_BASE_URL", "http://me:hunter2@127.0.0.1:9", "OPENAI_BASE_URL: this is not a base URL"),
        ("OTELREPLAY_UPSTREAMS", '{"openai": "127.0.0.1:9"}', "not a base URL"),
        ("OTELREPLAY_UPSTREAMS", '{"opnai": "http://127.0.0.1:9"}', "cannot name an upstream"),
    ],
)
def test_a_bad_upstream_is_refused_before_the_command_runs(monkeypatch, variable, value, words):
    monkeypatch.setenv(variable, value)
    ran = cli("record", "--proxy", "--run", "main", "--", sys.executable, program("open('ran', 'w')"))
    ran.refused(words)
    assert "hunter2" not in ran.err and not Path("ran").exists()


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_an_upstream_with_tls_must_have_a_trusted_certificate(monkeypatch):
    subject = ["-subj", "/CN=localhost", "-addext", "subjectAltName=IP:127.0.0.1"]
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:prime256v1", "-nodes", "-keyout", "key.pem"]
    assert run("openssl", "req", "-x509", *key, *subject, "-out", "cert.pem").code == 0
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("cert.pem", "key.pem")
    usual = ThreadingHTTPServer.get_request

    def get_request(server):
        plain, address = usual(server)
        return context.wrap_socket(plain, server_side=True), address

    monkeypatch.setattr(ThreadingHTTPServer, "get_request", get_request)
    monkeypatch.setattr(forwarding, "_tls", ssl.create_default_context)  # it is cached otherwise
    command = client('keep([ask("Hi")[0], ask("Ho", stream=True)[0]])')
    with providing() as model:
        monkeypatch.setenv("OPENAI_BASE_URL", model.url.replace("http:", "https:"))
        record("main", command)
        assert (kept(), model.requests) == ([502, 502], [])
        monkeypatch.setenv("SSL_CERT_FILE", "cert.pem")
        record("main", command)
        assert kept() == [200, 200]


def test_the_mcp_wrapper_serves_the_python_sdk_and_replays_a_failed_tool():
    server = [sys.executable, str(APPS / "weather_server.py"), "ran.txt"]
    client(f"""
        import asyncio
        from mcp import Client, StdioServerParameters, stdio_client

        async def main():
            words = ["-m", "otelreplay.proxy.mcp", "sky", "--", *{server}]
            async with Client(stdio_client(StdioServerParameters(command=sys.executable, args=words))) as mcp:
                results = [await mcp.call_tool("forecast", {{"city": city}}) for city in ("Oslo", "Atlantis")]
                keep([[result.is_error, result.structured_content] for result in results])

        asyncio.run(main())
    """)
    record("main", [sys.executable, "app.py"])
    for name in ("ran.txt", "kept.json"):
        Path(name).unlink()
    assert replay("main", [sys.executable, "app.py"]).code == 0 and not Path("ran.txt").exists()
    assert kept() == [[False, {"city": "Oslo", "sky": "clear"}], [True, None]]
