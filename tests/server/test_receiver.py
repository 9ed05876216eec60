"""Tests which OTLP requests the receiver accepts, which it refuses, and how it answers."""

import gzip
import json
import socket
import tracemalloc
from pathlib import Path

import grpc
import pytest
from google.rpc.status_pb2 import Status
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.fields import BadRecord
from otelreplay.formats.otlp.export_requests import decode_request
from otelreplay.formats.otlp.json_codec import encode_spans
from otelreplay.formats.otlp.proto_codec import decode_spans, to_request
from otelreplay.model.span import Resource
from otelreplay.server.refusals import JSON, PROTOBUF
from otelreplay.server.routing import RunRouter
from otelreplay.store import journal
from otelreplay.store.opening import open_store
from otelreplay.store.spans.parquet import batches
from otelreplay.store.spans.snapshot import Snapshot
from tests.support.bad_values import JUNK, KEY, places
from tests.support.commands import cli, column, sql
from tests.support.otlp_values import SPANS, rich_trace
from tests.support.receivers import in_parquet, numbered, protobuf, receiver
from tests.support.traces import spans, ticket

MIB = 1 << 20


@pytest.fixture
def server():
    with receiver(body_bytes=MIB) as endpoint:
        yield endpoint


def stored(run="main"):
    return sorted(Snapshot.of(open_store(".otelreplay").run(run)).spans(), key=lambda span: span.start_ns)


@given(SPANS)
def test_any_span_survives_protobuf(span):
    assert repr(list(decode_spans(to_request(encode_spans([span]))))) == repr([span])


@pytest.mark.parametrize("kind", [PROTOBUF, JSON, "Application/JSON; charset=utf-8"])
@pytest.mark.parametrize("way", ["plain", "gzip", "chunked"])
def test_a_trace_is_stored_whole_and_answered_in_its_own_type(server, kind, way):
    trace = rich_trace()
    body = protobuf(trace) if kind == PROTOBUF else json.dumps(encode_spans(trace)).encode()
    if way == "gzip":  # two members, as a streaming compressor may write
        halves = gzip.compress(body[:50]) + gzip.compress(body[50:])
        answer = server.post(halves, content_type=kind, content_encoding="gzip")
    else:
        answer = server.post(iter([body[:50], body[50:]]) if way == "chunked" else body, content_type=kind)
    expected = (PROTOBUF, b"") if kind == PROTOBUF else (JSON, b"{}")
    assert (answer.status, answer.headers["content-type"], answer.body) == (200, *expected)
    assert stored() == trace


def test_a_batch_that_is_sent_twice_is_stored_once():
    trace = spans(ticket())
    with receiver() as server:
        assert server.send(trace).status == server.post(encode_spans(trace)).status == 200
        assert server.call(protobuf(trace), compression=grpc.Compression.Gzip) == ("OK", b"")
        assert sql("SELECT spans, calls, tokens FROM runs") == [{"spans": 3, "calls": 2, "tokens": 12}]
        assert column("SELECT count(*) FROM spans") == [3]
    assert in_parquet() == sorted(span.span_id for span in trace)


def test_an_empty_request_succeeds_and_makes_no_run(server):
    assert server.post(b"").status == server.post({}).status == server.post({"new": 1}, "logs").status == 200
    assert server.call(b"") == ("OK", b"")
    assert sql("FROM runs") == []


def test_the_run_is_the_attribute_else_the_header_else_the_flag(server):
    batch = numbered(0, 5)
    batch[0].resource = Resource({"otelreplay.run": "../named"})
    batch[1].resource = Resource({"otelreplay.run": 481})
    server.send(batch[:3], x_otelreplay_run="büro".encode())
    server.call(protobuf(batch[3:4]), x_otelreplay_run="by-grpc")
    server.send(batch[4:])
    assert column("SELECT run FROM spans ORDER BY span_id") == ["../named", "481", "büro", "by-grpc", "main"]
    assert len(list(Path(".otelreplay/runs").iterdir())) == 5


def test_an_invalid_run_name_is_refused(server):
    batch = numbered(0, 2)
    assert server.send(batch, x_otelreplay_run="x" * 300).status == 400
    batch[0].resource = Resource({"otelreplay.run": "a\nb"})
    partial = server.post(encode_spans(batch)).json["partialSuccess"]
    assert (partial["rejectedSpans"], "cannot name a run" in partial["errorMessage"]) == ("1", True)
    assert stored() == batch[1:]


@pytest.mark.parametrize(
    ("way", "spoil", "words"),
    [
        ("http", {"traceId": "abcd"}, "spans[1]: trace_id has 2 bytes"),
        ("grpc", {"spanId": "00" * 8}, "all zeros"),
        ("http", {"startTimeUnixNano": str(2**63)}, "2^63"),
        ("json", {"spanId": "nonsense"}, "spans[1]: spanId"),
        ("json", {"attributes": 7}, "wrong type"),
        ("older", {"attributes": 7}, "wrong type"),
    ],
)
def test_one_bad_span_is_a_partial_success_and_its_run_cannot_pass(server, way, spoil, words):
    trace = spans(ticket())
    for span in trace:
        span.resource = Resource({"otelreplay.run": "pr"})
    document = encode_spans(trace)
    document["resourceSpans"][0]["scopeSpans"][0]["spans"][1] |= spoil
    if way in ("json", "older"):
        text = json.dumps(document).replace(
            "scopeS", "scopeS" if way == "json" else "instrumentationLibraryS"
        )
        partial = server.post(text, content_type=JSON).json["partialSuccess"]
        rejected, why = int(partial["rejectedSpans"]), partial["errorMessage"]
    else:
        body = to_request(document).SerializeToString()
        answer = server.call(body)[1] if way == "grpc" else server.post(body).body
        partial = traces.ExportTraceServiceResponse.FromString(answer).partial_success
        rejected, why = partial.rejected_spans, partial.error_message
    assert (rejected, words in why) == (1, True), why
    assert stored("pr") == [trace[0], trace[2]]
    assert cli("compare", "pr", "pr").code == 3


def test_odd_values_do_not_lose_the_batch(server):
    odd = {"half": "\ud83d", "nul": "\0", "nan": float("nan"), "bytes": b"\xff", "big": 7}
    text = json.dumps(encode_spans(numbered(0, 2, **odd))).replace('"intValue": "7"', f'"intValue": {2**70}')
    assert server.post(text.encode("utf-8-sig"), content_type=JSON).json == {}
    assert [(s.attributes["big"], s.attributes["bytes"]) for s in stored()] == [(str(2**70), b"\xff")] * 2


def nested(depth):
    value = "x"
    for _ in range(depth):
        value = {"k": value}
    return numbered(0, 1, deep=value)


@pytest.mark.parametrize(
    ("body", "headers", "status", "words"),
    [
        (b"\xff\xff", {}, 400, "not OTLP traces"),
        (protobuf(nested(40)), {}, 400, "too deep"),
        (b"{", {"content_type": JSON}, 400, "not JSON"),
        ('{"é": 1}'.encode("latin-1"), {"content_type": JSON}, 400, "send it as UTF-8"),
        (b"[]", {"content_type": JSON}, 400, "object"),
        (b"[" * 200_000, {"content_type": JSON}, 400, "too deep"),
        ({"resourceLogs": []}, {}, 400, "resourceSpans"),
        ({"resourceSpans": [{"scopeSpans": 1}]}, {}, 400, "scopeSpans"),
        (gzip.compress(protobuf(numbered(0, 2)))[:-6], {"content_encoding": "gzip"}, 400, "gzip"),
        (b"", {"content_encoding": "br"}, 415, "gzip"),
        (b"{}", {"content_type": "text/plain"}, 415, JSON),
        (bytes(MIB + 1), {}, 413, "1 MiB"),
        ([bytes(MIB), b"\0"], {}, 413, "--max-body-mib"),
    ],
    ids=lambda value: value if isinstance(value, str | int) else "",
)
def test_a_refusal_is_a_status_in_the_type_of_the_request(server, body, headers, status, words):
    answer = server.post(body, **headers)
    is_protobuf = isinstance(body, bytes | list) and "content_type" not in headers
    message = Status.FromString(answer.body).message if is_protobuf else answer.json["message"]
    assert (answer.status, words in message) == (status, True), message
    assert sql("FROM runs") == []


def test_nesting_up_to_the_stated_limits(server):
    assert server.send(nested(30)).body == b""
    assert server.post(encode_spans(nested(64)), x_otelreplay_run="json").json == {}
    assert (stored(), stored("json")) == (nested(30), nested(64))
    assert server.post(encode_spans(nested(65))).json["partialSuccess"]["rejectedSpans"] == "1"


def test_what_grows_too_large_is_refused_in_bounded_memory(server):
    packed = gzip.compress(bytes(MIB)) * 200
    repeating, resource = numbered(0, 400), Resource({"wide": "x" * (MIB // 2)})
    request = to_request(encode_spans(repeating))
    request.resource_spans[0].resource.attributes.add(key="wide").value.string_value = resource.attributes[
        "wide"
    ]
    body = request.SerializeToString()
    tracemalloc.start()
    try:
        assert server.post(packed, content_encoding="gzip").status == server.post(body).status == 413
        assert tracemalloc.get_traced_memory()[1] < 20 * MIB
    finally:
        tracemalloc.stop()


def test_refusals_over_grpc(server):
    assert server.call(b"\xff\xff")[0] == "INVALID_ARGUMENT"
    assert server.call(bytes(MIB + 1))[0] == "RESOURCE_EXHAUSTED"
    assert server.call(bytes(8 * MIB), compression=grpc.Compression.Gzip)[0] == "RESOURCE_EXHAUSTED"


def test_other_routes(server):
    assert server.request("/health", method="GET").json == {"status": "ok"}
    assert (server.request("/v1/traces", method="GET").status, server.post(b"", "metrics").status) == (
        405,
        404,
    )


def test_no_secret_reaches_the_disk_or_an_answer(server):
    leaking = numbered(0, 2, url=f"https://example.com/?api_key={KEY}")
    server.send([leaking[0], *numbered(2, 150), leaking[1]])
    bad = encode_spans(numbered(1, 1))
    bad["resourceSpans"][0]["scopeSpans"][0]["spans"][0]["spanId"] = KEY
    assert "[REDACTED]" in server.post(bad).json["partialSuccess"]["errorMessage"]
    (written,) = (path.read_bytes() for path in Path(".otelreplay").glob("**/*.journal"))
    assert (written.count(b"[REDACTED]"), KEY.encode() in written) == (2, False)


def test_a_web_page_cannot_write(server):
    batch = numbered(0, 1)
    for headers in ({"origin": "https://example.com"}, {"origin": "null"}, {"origin": "http://127.0.0.1:1"}):
        assert server.send(batch, **headers).status == 403
    for host in ("example.com:4318", "127.0.0.1.example.com", "["):
        assert server.send(batch, host=host, origin=f"http://{host}").status == 403
    assert server.call(protobuf(batch), origin="https://example.com")[0] == "PERMISSION_DENIED"
    assert "access-control-allow-origin" not in server.request("/v1/traces", method="OPTIONS").headers
    assert sql("FROM runs") == []
    assert [server.send(batch, host=host).status for host in ("localhost:1", "[::1]:1")] == [200, 200]


def test_a_token_guards_all_but_the_health_route():
    batch = numbered(0, 1)
    with receiver(token="right") as server:
        for wrong in ({}, {"authorization": "Bearer wrong"}, {"authorization": "Basic right"}):
            answer = server.send(batch, **wrong)
            assert (answer.status, answer.headers["www-authenticate"]) == (401, "Bearer")
            assert server.call(protobuf(batch), **wrong)[0] == "UNAUTHENTICATED"
        assert (sql("FROM runs"), server.request("/health", method="GET").status) == ([], 200)
        assert server.send(batch, authorization="bearer right", host="otelreplay:4318").status == 200
        assert server.call(protobuf(batch), authorization="Bearer right")[0] == "OK"


def test_another_address_needs_a_token(monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda *_, **__: pytest.fail("it went on to listen"))
    cli("serve", "--host", "0.0.0.0").refused("needs a token", "OTELREPLAY_TOKEN")


def test_bad_options_are_refused_at_startup():
    free = "--port", 0, "--grpc-port", 0
    Path("empty").write_text("\n")
    cli("serve", *free, "--token-file", "empty").refused("empty", "token")
    cli("serve", *free, "--token-file", "absent").refused("absent")
    cli("serve", *free, "--tls-cert", "empty").refused("--tls-key")
    cli("serve", *free, "--tls-cert", "empty", "--tls-key", "empty").refused("PEM")
    cli("serve", *free, "--run", " ").refused("cannot name a run")
    cli("serve", *free, "--store", "empty/store").refused("cannot write")
    cli("serve", "--port", 70000).refused("65535")
    with receiver() as taken:
        http, rpc = (url.rpartition(":")[2] for url in (taken.http, taken.grpc))
        cli("serve", "--port", http, "--grpc-port", 0).refused(http, "--port")
        cli("serve", "--port", 0, "--grpc-port", rpc).refused(rpc, "--grpc-port")


def receive(body, is_json):
    """Every accepted span must also convert to Parquet, or it would make its whole run unreadable."""
    run = open_store(".otelreplay").run("main")
    router = RunRouter(run, "traces", Redactor())
    try:
        for span in decode_request("traces", body, is_json, router.reject):
            router.add(span)
    except ValueError as error:
        assert type(error) in (ValueError, BadRecord) and len(str(error).splitlines()) == 1
        return
    router.flush()
    frames = router.parts[run].frames
    Path("taken").write_bytes(journal.header(journal.SPANS) + b"".join(frames))
    assert sum(batch.num_rows for batch in batches(journal.read_journal(Path("taken")))) == len(frames)


@given(st.integers(0, 10**6), JUNK)
def test_any_corrupted_json_gives_spans_or_a_clear_error(at, junk):
    document = encode_spans(rich_trace())
    found = list(places(document))
    holder, key = found[at % len(found)]
    holder[key] = junk
    receive(json.dumps(document).encode(), is_json=True)


@given(st.integers(0, 10**6), st.binary(max_size=3))
def test_any_corrupted_protobuf_gives_spans_or_a_clear_error(at, junk):
    body = protobuf(rich_trace())
    at %= len(body)
    receive(body[:at] + junk + body[at + len(junk) :], is_json=False)
