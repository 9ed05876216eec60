"""Importing and exporting OTLP loses nothing."""

import gzip
import json
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace

import grpc
import pytest
from hypothesis import given
from opentelemetry.proto.collector.logs.v1 import logs_service_pb2 as logs
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2 as traces
from opentelemetry.proto.collector.trace.v1 import trace_service_pb2_grpc

from otelreplay.formats.otlp.json_codec import decode_spans, encode_spans
from otelreplay.store.spans.columns import from_batch, to_batch
from tests.support.commands import cli, sql
from tests.support.otlp_values import SPANS, rich_trace
from tests.support.traces import case, llm, save, tool


@given(SPANS)
def test_any_span_survives_parquet_columns_and_otlp_json(span):
    assert repr(from_batch(to_batch([span, span]).slice(1))) == repr([span])  # repr, since NaN is not NaN
    assert repr(list(decode_spans(json.loads(json.dumps(encode_spans([span]), allow_nan=False))))) == repr(
        [span]
    )


@pytest.fixture
def main():
    cli("ingest", save("main.jsonl", rich_trace()), "--run", "main")


@pytest.fixture
def http():
    """A receiver that gives the answers queued in `replies`, and then 200."""
    got, replies = [], []

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = self.rfile.read(int(self.headers["Content-Length"]))
            got.append(
                (self.path, self.headers, gzip.decompress(body) if self.headers["Content-Encoding"] else body)
            )
            status, answer = replies.pop(0) if replies else (200, b"")
            self.send_response(status)
            self.send_header("Location", "/elsewhere")
            self.end_headers()
            self.wfile.write(answer)

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield SimpleNamespace(url=f"http://127.0.0.1:{server.server_port}", got=got, replies=replies)
        server.shutdown()


def spans_in(request):
    return [span for r in request.resource_spans for scope in r.scope_spans for span in scope.spans]


def assert_whole(request):
    (span,) = (span for span in spans_in(request) if span.links)
    assert [s.span_id.hex() for s in sorted(spans_in(request), key=lambda s: s.span_id)] == [
        row["span_id"] for row in sql("FROM spans ORDER BY span_id")
    ]
    assert (span.trace_state, span.flags, span.dropped_links_count) == ("vendor=x", 0x301, 2)
    assert (
        span.links[0].trace_id,
        span.links[0].trace_state,
        span.links[0].attributes[0].value.bytes_value,
    ) == (b"\xab" * 16, "other=y", b"\0")
    assert [value.WhichOneof("value") for value in span.events[0].attributes[0].value.array_value.values] == [
        "int_value",
        "double_value",
    ]


@pytest.mark.parametrize("name", ["out.jsonl", "out.json"])
def test_a_round_trip_through_a_file(main, name):
    assert cli("export", "main", "--output", name).code == 0
    cli("ingest", name, "--run", "back")
    old, new = (
        sql(f"SELECT * EXCLUDE run FROM spans WHERE run = '{run}' ORDER BY span_id")
        for run in ("main", "back")
    )
    assert old == new
    assert len(old) == 3


def test_over_http_with_the_standard_variables(main, http, monkeypatch):
    for name, value in {
        "ENDPOINT": f"{http.url}/otlp",
        "HEADERS": "x-team=a%20b",
        "COMPRESSION": "gzip",
    }.items():
        monkeypatch.setenv(f"OTEL_EXPORTER_OTLP_{name}", value)
    http.replies.append((503, b""))
    assert cli("export", "main").code == 0
    path, headers, body = http.got[-1]
    assert (len(http.got), path, headers["x-team"], headers["Content-Encoding"]) == (
        2,
        "/otlp/v1/traces",
        "a b",
        "gzip",
    )
    assert_whole(traces.ExportTraceServiceRequest.FromString(body))
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", f"{http.url}/exactly")
    monkeypatch.setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "http/json")
    assert cli("export", "main").code == 0
    assert (http.got[-1][0], len(list(decode_spans(json.loads(http.got[-1][2]))))) == ("/exactly", 3)


def test_over_grpc_to_a_receiver_that_takes_no_logs(main):
    got = []

    class Service(trace_service_pb2_grpc.TraceServiceServicer):
        def Export(self, request, context):
            got.append(request)
            return traces.ExportTraceServiceResponse()

    server = grpc.server(ThreadPoolExecutor(1))
    trace_service_pb2_grpc.add_TraceServiceServicer_to_server(Service(), server)
    flags = (
        "--endpoint",
        f"http://127.0.0.1:{server.add_insecure_port('127.0.0.1:0')}",
        "--protocol",
        "grpc",
    )
    server.start()
    try:
        assert cli("export", "main", *flags).code == 0
        cli("compare", "main", "main")
        ran = cli("export", "last", *flags)
    finally:
        server.stop(0)
    assert_whole(got[0])
    assert (ran.code, "takes no logs" in ran.err, len(spans_in(got[1]))) == (0, True, 2)


@pytest.mark.parametrize(
    ("reply", "word"),
    [
        ((400, b""), "HTTP 400"),
        ((302, b""), "HTTP 302"),
        ((200, b"<html>a web page</html>"), "not OTLP"),
        (
            (
                200,
                traces.ExportTraceServiceResponse(partial_success={"rejected_spans": 2}).SerializeToString(),
            ),
            "rejected 2",
        ),
    ],
)
def test_what_the_receiver_did_not_take_is_an_error(main, http, reply, word):
    http.replies.append(reply)
    cli("export", "main", "--endpoint", http.url).refused(http.url, word)


def test_a_comparison_goes_out_as_a_trace_and_evaluation_records(main, http):
    candidate = save("pr.jsonl", case(tool("get", {"id": 1}, {"eur": 250}), llm("250", "It is 250.")))
    result = cli("compare", "main", candidate, "--format", "json").json
    assert cli("export", result["id"], "--endpoint", http.url).code == 0
    (_, _, sent), (path, _, records) = http.got
    _, _, root, cascade = spans_in(traces.ExportTraceServiceRequest.FromString(sent))
    for span, row in zip((root, cascade), result["divergences"], strict=True):
        facts = {a.key.removeprefix("otelreplay.divergence."): a.value.string_value for a in span.attributes}
        assert (facts["role"], facts.get("link"), facts["cause"]) == (
            row["role"],
            row["link"],
            "tool get: output",
        )
        assert [(k.trace_id.hex(), k.span_id.hex()) for k in span.links] == [
            (row[f"{s}_trace_id"], row[f"{s}_span_id"]) for s in ("baseline", "candidate")
        ]
    assert cascade.parent_span_id == root.span_id
    found = logs.ExportLogsServiceRequest.FromString(records).resource_logs[0].scope_logs[0].log_records
    assert (path, {record.event_name for record in found}) == ("/v1/logs", {"gen_ai.evaluation.result"})
    assert found[1].span_id.hex() == result["divergences"][0]["candidate_span_id"]
    assert {a.key: a.value.string_value for a in found[1].attributes}[
        "gen_ai.evaluation.score.label"
    ] == "fail"


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text + text[:200], ["t.jsonl:2", "cut"]),
        (lambda text: json.dumps(json.loads(text), indent=1)[:-40], ["t.jsonl:", "cut"]),
        (
            lambda text: text + text.replace('"spanId": "', '"spanId": "zz', 1),
            ["t.jsonl:2", "spans[0]", "spanId"],
        ),
        (
            lambda text: text + '{"resourceSpans": [{"scopeSpans": [{"spans": [{}]}]}]}',
            ["t.jsonl:2", "traceId"],
        ),
        (lambda text: '{"hello": 1}', ["t.jsonl:1"]),
        (lambda text: "", ["t.jsonl", "no spans"]),
    ],
)
def test_a_bad_file_is_named_with_its_place_and_nothing_is_stored(spoil, words):
    good = save("good.jsonl", case(tool("a")))
    Path("t.jsonl").write_text(spoil(Path(good).read_text()))
    cli("ingest", *([] if "no spans" in words else [good]), "t.jsonl", "--run", "main").refused(*words)
    assert sql("FROM runs") == []
    assert not list(Path(".otelreplay").rglob("*.tmp"))
