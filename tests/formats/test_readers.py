"""Each tool's export gives the same spans, or the same steps."""

import gzip
import io
import json

import pytest
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import ConsoleSpanExporter, SimpleSpanProcessor

from otelreplay.formats import fields
from otelreplay.formats.otlp import json_logs
from otelreplay.formats.otlp.proto_codec import to_request
from otelreplay.formats.reader import Reader
from otelreplay.formats.readers import READERS
from otelreplay.model.span import STATUS_ERROR, LogRecord, Span
from tests.support import exports
from tests.support.commands import cli, column, sql
from tests.support.exports import STORY, lines, read, run_of, steps_of, story_of, written
from tests.support.sample_files import (
    OBSERVATIONS,
    PATCHES,
    PHOENIX,
    POSTS,
    SAME_SPANS,
    SAME_STEPS,
    SPANS,
    as_csv,
)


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


class AcmeReader(Reader):
    """Reads a made-up format. This class is all that a new reader's module has to contain."""

    name = "acme"

    def claims(self, record):
        return "acme_job" in record

    def read(self, record, reject, trace_id):
        return fields.attempt((), reject, self._span, record)

    def _span(self, record):
        ids = fields.any_id(record["acme_job"], 16, "acme_job"), fields.any_id(record["step"], 8, "step")
        start = fields.time_ns(record["at"], "at")
        return Span(*ids, None, "tool", start, start + 1, {"gen_ai.tool.name": record["tool"]})


def test_a_new_reader_is_one_class_and_one_list_entry(request):
    record = {"acme_job": "job-1", "step": "first", "at": "2025-10-09T08:00:00Z", "tool": "price"}
    cli("ingest", written(record), "--run", "main").refused("no spans of a known format")

    READERS.insert(-1, AcmeReader)
    request.addfinalizer(lambda: READERS.remove(AcmeReader))

    assert cli("ingest", "t.json", "--run", "main").code == 0
    assert sql("SELECT kind, name FROM steps") == [{"kind": "tool", "name": "price"}]
    # The reader gets compression, encodings, pagination and located errors without any code for them.
    page = gzip.compress(json.dumps({"data": [record], "next_cursor": "a"}).encode("utf-16"))
    assert "incomplete" in cli("ingest", written(page), "--run", "paged").err
    broken = written(lines([record, record | {"at": "noon"}]))
    cli("ingest", broken, "--run", "broken").refused("t.json:2", "'noon'")


def test_a_bad_log_record_is_named_and_only_it_is_skipped():
    ids = exports.TRACE, SPANS[1].span_id
    records = [LogRecord(name, exports.START, *ids, {}, SPANS[1].resource, SPANS[1].scope) for name in "ab"]
    document = json_logs.encode_logs(records)
    document["resourceLogs"][0]["scopeLogs"][0]["logRecords"][0]["timeUnixNano"] = "noon"
    cli("ingest", written(document), "--run", "a").refused("scopeLogs[0].logRecords[0]: timeUnixNano 'noon'")
    assert "1 log record" in cli("ingest", "t.json", "--run", "a", "--skip-bad").out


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


def test_token_counts_with_a_decimal_comma():
    column_name = "attributes.llm.token_count.prompt"
    rows = [row | {column_name: "12,0" if row[column_name] else None} for row in PHOENIX]
    assert steps_of(read(as_csv(rows)))[1].input_tokens == 12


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
    logs = json_logs.encode_logs(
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
