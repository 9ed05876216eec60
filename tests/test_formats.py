"""Each tool's export gives the same spans, or the same steps."""

import csv
import io
import json
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otelreplay.formats.otlp import json_codec
from otelreplay.formats.otlp.proto_codec import to_request
from otelreplay.model.span import STATUS_ERROR, LogRecord
from tests.support import exports
from tests.support.commands import cli, column, sql
from tests.support.exports import STORY, lines, read, run_of, steps_of, story_of, written

SPANS = run_of()
OTLP = json_codec.encode_spans(SPANS)
PROTO = to_request(OTLP).SerializeToString()
RUNS = exports.langsmith_runs()
POSTS, PATCHES = exports.posts_and_patches(RUNS)
OBSERVATIONS = exports.langfuse_observations()
ROWS = exports.clickhouse(SPANS)
PHOENIX = exports.phoenix_rows()


def framed(*messages):
    return b"".join(len(message).to_bytes(4) + message for message in messages)


def one_by_one(encode):
    return [encode(json_codec.encode_spans([span])) for span in SPANS]


def as_csv(rows):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]))
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def as_parquet(rows):
    times = ("start_time", "end_time")
    data = io.BytesIO()
    pq.write_table(
        pa.Table.from_pylist([r | {k: datetime.fromisoformat(r[k]) for k in times} for r in rows]), data
    )
    return data.getvalue()


def phoenix_rest(row):
    attributes = {key[11:]: value for key, value in row.items() if key.startswith("attributes.") and value}
    own = {key: row[key] for key in ("name", "span_kind", "parent_id", "start_time", "end_time")}
    context = {"trace_id": row["context.trace_id"], "span_id": row["context.span_id"]}
    return own | {"id": "U3Bhbjox", "context": context, "attributes": attributes}


SAME_SPANS = {
    "otlp": OTLP,
    "otlp lines": lines(one_by_one(dict)),
    "otlp in snake case": json.dumps(OTLP)
    .replace("Spans", "_spans")
    .replace("Id", "_id")
    .replace("Value", "_value"),
    "jaeger api v3": {"result": OTLP},
    "tempo": exports.tempo(SPANS),
    "tempo v2": {"trace": OTLP, "metrics": {}},
    "jaeger": exports.jaeger(SPANS),
    "protobuf": PROTO,
    "joined protobuf": b"".join(one_by_one(lambda d: to_request(d).SerializeToString())),
    "collector protobuf": framed(*one_by_one(lambda d: to_request(d).SerializeToString())),
    "collector protobuf, zstd": framed(zstandard.compress(PROTO)),
    "collector json, zstd": framed(*one_by_one(lambda d: zstandard.compress(json.dumps(d).encode()))),
    "flat": exports.flat(SPANS),
    "flat in a wrapper": {"session": "s", "spans": exports.flat(SPANS)},
    "flat, nested": exports.flat(SPANS)[0] | {"child_spans": exports.flat(SPANS)[1:]},
    "upper-case ids": exports.flat(SPANS, str.upper),
    "0x ids": exports.flat(SPANS, "0x{}".format),
    "base64 ids": exports.flat(SPANS, exports.b64),
    "uuid ids": exports.flat(SPANS, exports.as_uuid),
    "integer ids": exports.flat(SPANS, lambda text: int(text, 16)),
    "signed ids": exports.flat(SPANS, lambda text: int.from_bytes(bytes.fromhex(text), signed=True)),
    "integer ids as text": exports.flat(SPANS, lambda text: str(int(text, 16))),
    "times as text": exports.flat(SPANS, write_time=str),
    "microseconds": exports.flat(SPANS, write_time=lambda ns: ns // 1000),
    "seconds": exports.flat(SPANS, write_time=lambda ns: ns / 10**9),
    "iso times": exports.flat(SPANS, write_time=exports.iso),
    "another zone": exports.flat(SPANS, write_time=lambda ns: exports.iso(ns + 7200 * 10**9)[:-1] + "+02:00"),
    "node times": exports.flat(SPANS, write_time=lambda ns: divmod(ns, 10**9)),
}
SAME_STEPS = {
    "clickhouse": lines(ROWS),
    "clickhouse json": {"meta": [{"name": key} for key in ROWS[0]], "data": ROWS, "rows": 3},
    "clickhouse compact": {"meta": [{"name": key} for key in ROWS[0]], "data": [[*r.values()] for r in ROWS]},
    "phoenix lines": lines(PHOENIX),
    "phoenix columns": {key: {row["context.span_id"]: row[key] for row in PHOENIX} for key in PHOENIX[0]},
    "phoenix csv": as_csv(PHOENIX),
    "phoenix csv, from a spreadsheet": "sep=,\n"
    + as_csv([{key.upper(): value for key, value in row.items()} for row in PHOENIX]).replace(
        "\r\n", "\n \n"
    ),
    "phoenix parquet": as_parquet(PHOENIX),
    "phoenix rest": {"data": [phoenix_rest(row) for row in PHOENIX], "next_cursor": None},
    "langsmith": RUNS,
    "langsmith, children first": lines(RUNS[::-1]),
    "langsmith tree": RUNS[0] | {"child_runs": [run | {"parent_run_id": None} for run in RUNS[1:]]},
    "langsmith batch": {"post": POSTS, "patch": PATCHES},
    "langsmith, patches first": lines(PATCHES + POSTS),
    "langfuse api": {"id": "ticket-7", "observations": OBSERVATIONS},
    "langfuse ui": {"trace": {"id": "ticket-7", "observations": []}, "observations": OBSERVATIONS},
    "langfuse page": {"data": OBSERVATIONS, "meta": {"page": 1}},
    "langfuse lines": lines(OBSERVATIONS),
}


@pytest.mark.parametrize("name", SAME_SPANS)
def test_the_same_spans(name):
    assert read(SAME_SPANS[name]) == SPANS


@pytest.mark.parametrize("name", SAME_STEPS)
def test_the_same_steps(name):
    spans = read(SAME_STEPS[name])
    assert story_of(spans) == STORY
    top, model, tool = steps_of(spans)
    assert (model.parent_key, tool.parent_key, tool.requested_by) == (top.key, top.key, model.key)
    assert (len(spans), top.start_ns, top.end_ns) == (3, SPANS[0].start_ns, SPANS[0].end_ns)


def printed(*attribute_sets):
    provider, out = TracerProvider(), io.StringIO()
    provider.add_span_processor(SimpleSpanProcessor(ConsoleSpanExporter(out=out)))
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("request"):
        for attributes in attribute_sets:
            out.write("[INFO] calling {'city': 'Köln'}\n")
            tracer.start_span("call", attributes=attributes).end()
    return out.getvalue()


def test_the_sdks_console_output():
    model, tool, top = spans = read(printed(SPANS[1].attributes, SPANS[2].attributes))
    assert story_of(spans) == STORY
    assert model.parent_key == tool.parent_key == top.key


def test_console_output_at_the_attribute_limit_is_incomplete():
    padding = {f"extra.{n}": n for n in range(200)}
    (step,) = steps_of(read(printed(SPANS[1].attributes | padding | {"gen_ai.response.model": "gpt-4o"})))
    assert "dropped" in step.gaps["input"]


def test_jaegers_tags_become_fields_again():
    export = exports.jaeger(SPANS)
    tags = {
        "error": True,
        "otel.status_description": "no",
        "span.kind": "client",
        "otel.dropped_attributes_count": 2,
    }
    span = export["data"][0]["spans"][2]
    span["tags"] += [{"key": key, "value": value} for key, value in tags.items()]
    span["logs"] = [{"timestamp": span["startTime"], "fields": [{"key": "event", "value": "exception"}]}]
    found = read(export)[2]
    assert (found.status_code, found.status_message, found.kind) == (STATUS_ERROR, "no", 3)
    assert (found.attributes, found.dropped_attributes) == (SPANS[2].attributes, 2)
    assert [(event.name, event.time_ns) for event in found.events] == [("exception", found.start_ns)]


def test_clickhouses_parallel_arrays_are_events():
    spans = run_of(tool_events=[("exception", {"exception.type": "KeyError"}), ("retry", {})])
    assert read(exports.clickhouse(spans))[2].events == spans[2].events


def test_a_run_without_its_patch_is_unfinished_and_a_lone_patch_is_refused():
    assert "never ended" in steps_of(read(lines(POSTS + PATCHES[:2])))[2].gaps["output"]
    cli("ingest", written(lines(POSTS[:2] + PATCHES)), "--run", "a").refused("t.json:5", "no post")


def test_a_patch_may_be_in_another_file_and_metadata_names_the_case():
    posts = [POSTS[0] | {"extra": {"metadata": {"otelreplay.case": "cologne"}}}, *POSTS[1:]]
    cli("ingest", written(lines(posts), "a"), written(lines(PATCHES), "b"), "--run", "main")
    assert sql("SELECT case_name, output FROM steps WHERE kind = 'tool'") == [
        {"case_name": "cologne", "output": '{"eur":120}'}
    ]


def test_a_langfuse_traces_own_answer_is_compared():
    def trace(answer):
        own = {"id": "ticket-7", "name": "bot", "timestamp": exports.iso(exports.START), "input": "hi"}
        return written(own | {"output": answer, "observations": OBSERVATIONS}, f"{answer}.json")

    assert [cli("compare", trace("yes"), trace(answer)).code for answer in ("yes", "no")] == [0, 1]
    ids_only = written({"id": "ticket-7", "observations": ["a", "b"]})
    cli("ingest", ids_only, "--run", "a").refused("t.json:1", "only the ids")


@pytest.mark.parametrize("form", ["json", "protobuf", "console"])
def test_content_in_log_records_joins_its_span(form):
    model = SPANS[1].attributes
    content = {key: value for key, value in model.items() if key.endswith("messages")}
    spans = run_of({key: value for key, value in model.items() if key not in content})
    name, ids = "gen_ai.client.inference.operation.details", (exports.TRACE, spans[1].span_id)
    logs = json_codec.encode_logs(
        [LogRecord(name, exports.START, *ids, content, spans[1].resource, spans[1].scope)]
    )
    if form == "console":
        logs = {
            "body": None,
            "attributes": content,
            "event_name": name,
            "timestamp": exports.iso(exports.START),
        }
        logs |= {"trace_id": f"0x{ids[0]}", "span_id": f"0x{ids[1]}"}
    files = (
        written(exports.flat(spans)),
        written(to_request(logs).SerializeToString() if form == "protobuf" else logs, "l"),
    )
    assert "1 log record" in cli("ingest", *files, "--run", "main").out
    assert json.loads(*column("SELECT input FROM steps WHERE kind = 'llm'")) == exports.MESSAGES
