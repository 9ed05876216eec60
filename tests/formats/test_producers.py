"""Exports of other tools, read from what they really emit where samples/ has it."""

import csv
import gzip
import io
import json
import re
import shutil
import tracemalloc
import zipfile
from pathlib import Path

import pytest

from otelreplay.formats import archives, node_console
from otelreplay.formats.files import read_spans
from otelreplay.model.errors import OtelreplayError
from tests.support.commands import cli, run, sql
from tests.support.exports import START, TRACE, lines, read, steps_of, written

SAMPLES = Path(__file__).parent / "samples"
PASS, FAIL, INCONCLUSIVE = 0, 1, 3
GPT_COST = 600 * 0.15e-6 + 400 * 0.075e-6 + 5 * 0.6e-6
CLAUDE_COST = 600 * 3e-6 + 300 * 0.3e-6 + 100 * 3.75e-6 + 5 * 15e-6


def sample(name):
    return (SAMPLES / name).read_text()


def rows_of(name):
    return [json.loads(line) for line in sample(name).splitlines()]


def verdict(before, after, *flags):
    return cli("compare", written(before, "a.json"), written(after, "b.json"), *flags).code


def as_csv(rows):
    out = io.StringIO()
    writer = csv.DictWriter(out, list({key: 0 for row in rows for key in row}))
    writer.writeheader()
    for row in rows:
        writer.writerow({k: json.dumps(v) if isinstance(v, dict | list) else v for k, v in row.items()})
    return out.getvalue()


def zipped(files, method=zipfile.ZIP_DEFLATED):
    out = io.BytesIO()
    with zipfile.ZipFile(out, "w", method) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return out.getvalue()


def logfire_records():
    """The SDK's spans in the columns of the `records` table, where JSON attributes are parsed."""
    return [
        {
            "start_timestamp": span["start_time"],
            "end_timestamp": span["end_time"],
            "trace_id": span["context"]["trace_id"][2:],
            "span_id": span["context"]["span_id"][2:],
            "parent_span_id": span["parent_id"] and span["parent_id"][2:],
            "kind": "span",
            "level": 9,
            "span_name": span["name"],
            "message": span["attributes"]["logfire.msg"],
            "attributes": {
                key: json.loads(value) if key.endswith("_data") else value
                for key, value in span["attributes"].items()
                if not key.startswith("logfire.")
            },
            "otel_status_code": span["status"]["status_code"],
            "otel_scope_name": "logfire",
        }
        for span in rows_of("logfire.jsonl")
    ]


MLFLOW, BRAINTRUST, LOGFIRE = sample("mlflow.json"), rows_of("braintrust.jsonl"), logfire_records()
NODE = sample("node-console.txt")
EXPORTS = {
    "mlflow": MLFLOW,
    "mlflow search": json.dumps({"traces": [json.loads(MLFLOW)], "next_page_token": None}),
    "mlflow dataframe": as_csv([{"trace_id": "tr-1", "trace": MLFLOW.strip(), "state": "OK", "tags": {}}]),
    "braintrust": lines(BRAINTRUST),
    "braintrust fetch": lines([{"events": BRAINTRUST, "cursor": "next"}, {"events": []}]),
    "braintrust csv": as_csv(BRAINTRUST),
    "braintrust csv, capitalised": as_csv([{k.title(): v for k, v in row.items()} for row in BRAINTRUST]),
    "logfire spans": sample("logfire.jsonl"),
    "logfire rows": json.dumps({"columns": [{"name": "span_id"}], "rows": LOGFIRE}),
    "logfire columns": json.dumps(
        {"columns": [{"name": key, "values": [row[key] for row in LOGFIRE]} for key in LOGFIRE[0]]}
    ),
    "logfire csv": as_csv(LOGFIRE),
}


@pytest.mark.parametrize("name", EXPORTS)
def test_an_export_gives_its_calls_tokens_and_costs(name):
    steps = steps_of(read(EXPORTS[name]))
    calls = [step for step in steps if step.kind == "llm"]
    assert [(s.input_tokens, s.cache_read_tokens, s.output_tokens, s.gaps) for s in calls] == [
        (1000, cached, 5, {}) for cached in (400, 400, 300)
    ]
    assert [step.cost_usd for step in calls] == pytest.approx([GPT_COST, GPT_COST, CLAUDE_COST])
    assert [step.input[0]["parts"][0]["content"] for step in calls] == [*["Be brief."] * 2, "Judge the tone."]
    assert calls[0].output[0]["parts"][0]["arguments"] == {"item": "kite"}
    assert ([tool["name"] for tool in calls[0].tools], calls[0].parameters["temperature"]) == (["stock"], 0.2)
    if not name.startswith("logfire"):
        tools = [(step.name, step.input, step.output) for step in steps if step.kind == "tool"]
        assert tools == [("stock", {"item": "kite"}, {"count": 3})]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlflow", "braintrust fetch", "logfire rows"])
def test_a_rerun_passes_and_each_change_fails(name):
    before = EXPORTS[name]
    assert verdict(before, re.sub(r"(call_|chatcmpl-|tr-)[0-9a-f]{4}", r"\g<1>0a1b", before)) == PASS
    for old, new in [
        ("Be brief", "Be rude"),
        ("Polite", "Rude"),
        ('object\\"}', 'array\\"}'),
        (": 3}", ": 0}"),
    ]:
        if old in before:
            assert verdict(before, before.replace(old, new)) == FAIL, old


@pytest.mark.slow
def test_exports_that_lack_spans_cannot_pass():
    assert verdict(lines(BRAINTRUST), {"events": BRAINTRUST, "cursor": "next"}) == INCONCLUSIVE
    assert verdict(MLFLOW, MLFLOW.replace('"state": "OK"', '"state": "IN_PROGRESS"')) == INCONCLUSIVE
    with pytest.raises(OtelreplayError, match="has no spans"):
        read({"info": {"trace_id": "tr-1"}, "data": {"spans": []}})


def test_an_mlflow_tag_names_the_case():
    cli("ingest", written(MLFLOW.replace('"tags": {', '"tags": {"otelreplay.case": "kites", ')), "--run", "a")
    assert sql("SELECT DISTINCT case_name FROM steps") == [{"case_name": "kites"}]


def test_a_braintrust_scorer_is_no_part_of_the_agent():
    judge = BRAINTRUST[1] | {"span_id": "ab" * 8, "span_attributes": {"type": "llm", "purpose": "scorer"}}
    assert len(steps_of(read(lines([*BRAINTRUST, judge])))) == len(BRAINTRUST)


def test_node_prints_what_the_ai_sdk_did():
    calls = [step for step in steps_of(read(NODE)) if not step.is_container]
    assert [step.kind for step in calls] == [
        "embedding",
        "embedding",
        "retrieval",
        "llm",
        "tool",
        "llm",
        "llm",
    ]
    assert sorted(step.input for step in calls[:2]) == [["blue kite"], ["red kite"]]
    assert (calls[2].input, calls[2].output) == (
        ["yo-yo", "box kite"],
        [{"index": 1, "relevanceScore": 0.75}],
    )
    assert calls[3].cost_usd == pytest.approx(GPT_COST)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("0.125", "0.126", PASS),  # a vector
        ('"required"}', '"auto"}', FAIL),
        ("euros", "cents", FAIL),
        ("red kite", "red hat", FAIL),
        ('"index":1', '"index":0', FAIL),
    ],
)
def test_a_change_in_the_ai_sdk(old, new, expected):
    assert old in NODE
    assert verdict(NODE, NODE.replace(old, new)) == expected


@pytest.mark.parametrize("size", [1, 7, 4096])
def test_node_records_are_found_wherever_a_block_ends(size):
    blocks = (NODE[at : at + size] for at in range(0, len(NODE), size))
    converted = "".join(node_console.as_json_text(blocks))
    assert converted == "".join(node_console.as_json_text(iter([NODE])))
    assert converted.count("\n") == NODE.count("\n")


@pytest.mark.skipif(not shutil.which("node"), reason="needs Node")
@pytest.mark.parametrize("colors", [False, True])
def test_values_come_back_from_node_and_cut_ones_are_unknown(colors):
    texts = [
        "it's",
        "'\"",
        "'\"`${x}",
        "a\\n\tb\x1b[31m\x00",
        "long line\n}\n" * 20,
        "é😀\u2028",
        "[Object]",
        "",
    ]
    whole = {f"k{at}": value for at, value in enumerate([*texts, texts, -1.5e-7, True, list(range(50))])}
    cut = {
        "gen_ai.tool.name": "t",
        "gen_ai.tool.call.arguments": "{}",
        "gen_ai.tool.call.result": "x" * 10_001,
    }
    span = {
        "resource": {},
        "traceId": TRACE,
        "name": "n",
        "id": "ab" * 8,
        "kind": 2,
        "timestamp": START // 1000,
    }
    spans = [span | {"duration": 1.5, "attributes": attributes} for attributes in (whole, cut)]
    script = (
        f"for (const s of {json.dumps(spans)}) console.dir(s, {{depth: 3, colors: {json.dumps(colors)}}})"
    )
    first, second = read(run("node", "-e", script).out)
    assert (first.attributes, first.kind, first.end_ns - first.start_ns) == (whole, 3, 1500)
    assert list(steps_of([second])[0].gaps) == ["output"]


def test_node_output_may_be_saved_on_windows():
    assert read(NODE.replace("\n", "  \r\n").encode("utf-16")) == read(NODE)


def test_a_cut_node_record_is_refused():
    with pytest.raises(OtelreplayError) as raised:
        read(NODE[:-200])
    assert raised.value.line > NODE.count("\n") - 40


def agentcore(answer="Three.", result="3", events=True):
    """Spans and log records as the AWS Distro for OpenTelemetry writes them for Strands."""
    said = [{"role": "user", "parts": [{"type": "text", "content": "Any kites?"}]}]
    got = [{"role": "assistant", "parts": [{"type": "text", "content": answer}]}]
    chat = {"content": '[{"text": "Any kites?"}]'}, {"message": json.dumps([{"text": answer}])}
    calls = {
        "chat": chat if events else (json.dumps(said), json.dumps(got)),
        "execute_tool": ({"content": '{"item": "kite"}'}, {"message": json.dumps([{"text": result}])}),
    }
    for at, (operation, (asked, answered)) in enumerate(calls.items(), 1):
        both = {"resource": {}, "scope": {"name": "strands"}, "traceId": TRACE, "spanId": f"{at:016x}"}
        attributes = {"gen_ai.operation.name": operation}
        times = {"startTimeUnixNano": START + at * 10, "endTimeUnixNano": START + at * 10 + 5}
        yield both | times | {"name": operation, "attributes": attributes}
        body = {
            "input": {"messages": [{"role": "user", "content": asked}]},
            "output": {"messages": [{"role": "assistant", "content": answered}]},
        }
        yield both | {"timeUnixNano": START, "body": body, "attributes": {"event.name": "strands"}}


CLOUDWATCH = {
    "bare": lambda texts: "\n".join(texts),
    "events": lambda texts: {"events": [{"timestamp": 1, "message": t, "eventId": "1"} for t in texts]},
    "insights": lambda texts: [{"@timestamp": "2025-10-09", "@message": text} for text in texts],
    "insights csv": lambda texts: as_csv([{"@timestamp": "2025-10-09", "@message": text} for text in texts]),
    "results": lambda texts: {
        "results": [[{"field": "@ptr", "value": "x"}, {"field": "@message", "value": t}] for t in texts]
    },
    "raw": lambda texts: [{"timestamp": "2025-10-09", "raw_otel_json": json.loads(t)} for t in texts[1:]],
}


@pytest.mark.parametrize("form", CLOUDWATCH)
def test_cloudwatch_records_join_their_spans(form):
    texts = ["Listening on 8080", *map(json.dumps, agentcore())]
    assert cli("ingest", written(CLOUDWATCH[form](texts)), "--run", "a").code == 0
    chat, tool = sql("SELECT input, output FROM steps ORDER BY start_time, span_id")
    assert ("Any kites?" in chat["input"], "Three." in chat["output"]) == (True, True)
    assert (json.loads(tool["input"]), tool["output"].strip('"')) == ({"item": "kite"}, "3")


@pytest.mark.slow
@pytest.mark.parametrize(("events", "unchanged"), [(True, INCONCLUSIVE), (False, PASS)])
def test_agentcore_passes_only_with_whole_prompts(events, unchanged):
    before = lines(agentcore(events=events))
    assert verdict(before, before) == unchanged
    assert verdict(before, lines(agentcore(result="0", events=events))) == FAIL
    assert verdict(before, lines(agentcore(answer="None.", events=events))) == FAIL


def test_a_cut_cloudwatch_record_is_refused():
    with pytest.raises(OtelreplayError, match="a part of a record"):
        read(CLOUDWATCH["events"]([json.dumps(next(agentcore()))[:60]]))


def test_a_zip_archive_is_read_like_a_folder():
    files = {
        "a/1.json": MLFLOW,
        "a\\2.gz": gzip.compress(NODE.encode()),
        "__MACOSX/._1.json": "{",
        "x.png": "\0a\0",
    }
    assert read(zipped(files | {"README.md": MLFLOW[:900]})) == read(MLFLOW) + read(NODE)


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (zipped({"a.json": MLFLOW})[:-30], "cut or damaged"),
        (zipped({"a.json": MLFLOW}, zipfile.ZIP_STORED).replace(b"kites", b"bikes"), "damaged"),
        (zipped({"a.json": MLFLOW[:900]}), "t.json/a.json:1"),
        (zipped({"a.zip": zipped({"a.json": MLFLOW})}), "inside an archive"),
        (zipped({"a.json": MLFLOW}, zipfile.ZIP_BZIP2), "other than deflate"),
        (zipped({}), "no spans"),
        (zipped({"a.gz": gzip.compress(b" " * (4 << 20))}), "times its size"),
    ],
    ids=range(7),
)
def test_a_bad_archive_is_refused(content, problem, monkeypatch):
    monkeypatch.setattr(archives, "FREE_BYTES", 0)
    with pytest.raises(OtelreplayError, match=problem):
        read(content)


def test_spans_without_steps_name_their_attributes():
    span = {
        "trace_id": TRACE,
        "span_id": "ab" * 8,
        "name": "n",
        "start_time": START,
        "attributes": {"acme.kind": 1},
    }
    for ran in cli("ingest", written(span), "--run", "a"), cli("compare", "a", "t.json"):
        assert all(word in ran.out + ran.err for word in ("'acme.kind'", "gen_ai.operation.name"))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["mlflow", "braintrust", "logfire", "cloudwatch", "node", "zip"])
def test_memory_stays_flat(name):
    events = lines([CLOUDWATCH["events"](list(map(json.dumps, agentcore())))])
    text = {"braintrust": lines(BRAINTRUST), "logfire": lines(LOGFIRE), "cloudwatch": events, "node": NODE}
    peaks = []
    for size in (700_000, 7_000_000):
        content = (one := text.get(name, MLFLOW)) * (size // len(one))
        if name in ("cloudwatch", "node"):  # These are slow to trace, so most of the file is log lines.
            content = (one + ("x" * 999 + "\n") * 99) * (size // 100_000)
        path = written(zipped({"a.json": content}) if name == "zip" else content)
        tracemalloc.start()
        assert sum(1 for _ in read_spans(path))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < peaks[0] * 1.5
