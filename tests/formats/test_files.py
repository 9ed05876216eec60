"""Files as people save them, broken ones, folders and pipes."""

import gzip
import io
import json
import os
import pty
import subprocess
import sys
import tracemalloc
from contextlib import suppress
from pathlib import Path

import pytest
import zstandard
from hypothesis import given
from hypothesis import strategies as st

from otelreplay.formats import documents, streams
from otelreplay.formats.files import Reading, read_spans
from otelreplay.formats.otlp import json_codec
from otelreplay.formats.otlp.proto_codec import to_request
from otelreplay.model.errors import OtelreplayError
from tests.support import exports
from tests.support.bad_values import VALUES, places
from tests.support.commands import BIN, cli, column, sql
from tests.support.exports import lines, read, run_of, steps_of, written
from tests.support.sample_files import PROTO, SAME_SPANS, SAME_STEPS, framed

SPANS = run_of()
RECORDS = exports.flat(SPANS)
CLEAN = lines(RECORDS)
PRETTY = "".join(json.dumps(record, indent=4) + "\n" for record in RECORDS)
NOISE = (
    "2025-10-09 INFO starting\n[WARN] slow\n[1/3] done\n{'debug': 1}\n{not json}\n\x1b[32mok\x1b[0m\n"
    'sent {"city": {"name": "Paris"}}\n{"level": "info", "msg": "hi", "trace_id": "ab", "span_id": "cd"}\n'
    'done {"trace_id": "ab"}\n{"trace_id": "ab", "took": 3}\n'
    'INFO {"level": "info", "msg": "hi", "trace_id": "ab", "span_id": "cd"}\n'
)
SAVED = {
    "bom": CLEAN.encode("utf-8-sig"),
    "joined files, each with a bom": b"".join(line.encode("utf-8-sig") for line in CLEAN.splitlines()),
    "powershell": PRETTY.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no bom": CLEAN.encode("utf-16-be"),
    "utf-32": CLEAN.encode("utf-32"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank lines": "\n \n" + CLEAN.replace("\n", "\n\n\t\n"),
    "pretty": PRETTY,
    "joined": CLEAN.replace("\n", ""),
    "commas": CLEAN.replace("\n", ",\n"),
    "json-seq": "".join(f"\x1e{line}\n" for line in CLEAN.splitlines()),
    "arrays": json.dumps(RECORDS[:1], indent=1) + json.dumps([RECORDS[1:]]),
    "log lines": NOISE + CLEAN.replace("\n", "\n" + NOISE),
    "log lines, pretty": NOISE + PRETTY.replace("\n}\n", "\n}\n" + NOISE),
    "a logger's prefix": "".join(f"app-1  | {line}\n" for line in CLEAN.splitlines()),
    "a prefix, pretty": "INFO span: " + PRETTY,
    "metrics between": '{"resourceMetrics": []}\n' + CLEAN,
    "gzip": gzip.compress(CLEAN.encode("utf-16")),
    "gzip members": b"".join(gzip.compress(line.encode()) for line in CLEAN.splitlines(True)),
    "zstd frames": b"".join(zstandard.compress(line.encode()) for line in CLEAN.splitlines(True)),
    "gzip protobuf": gzip.compress(PROTO),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_reads_as_a_clean_one(name):
    assert read(SAVED[name]) == SPANS


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_file_reads_the_same_in_tiny_blocks(name, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK", 7)
    monkeypatch.setattr(documents, "_LOOKAHEAD", 16)
    assert read(SAVED[name]) == SPANS


def with_second(line):
    first, _, third = CLEAN.splitlines(True)
    return first.encode() + (line if isinstance(line, bytes) else line.encode()) + b"\n" + third.encode()


def line_of(text, mark):
    return text[: text.index(mark)].count("\n") + 1


SECOND = CLEAN.splitlines()[1]
INDENTED = json.dumps(RECORDS, indent=2)
JAEGER = json.dumps(exports.jaeger(SPANS), indent=2).replace("1760000001123456", '"noon"')
BROKEN = {
    "cut in a string": (with_second(SECOND[:30]), 2, "cut"),
    "cut after a key": (with_second(SECOND[: SECOND.index("{", 1)]), 2, "cut"),
    "no beginning": (with_second(SECOND[20:]), 2, "part of a record"),
    "only its end": (with_second(SECOND[-40:]), 2, "part of a record"),
    "python's repr": (with_second(repr(RECORDS[1])), 2, "not JSON"),
    "no id": (with_second(json.dumps(RECORDS[1] | {"span_id": None})), 2, "span_id"),
    "no id key": (with_second(SECOND.replace('"span_id"', '"x"')), 2, "lacks an id"),
    "a rounded id": (with_second(json.dumps(RECORDS[1] | {"span_id": 1.3e19})), 2, "lost digits"),
    "a bad time": (with_second(json.dumps(RECORDS[1] | {"start_time": "01/02/2025"})), 2, "01/02/2025"),
    "too deep": (with_second('{"a":' * 100_000), 2, "recursion"),
    "pretty": (PRETTY.replace('"chat",', '"chat"', 1), line_of(PRETTY, '"chat",') + 1, "not JSON"),
    "in an array": (INDENTED.replace('"chat",', "chat,", 1), line_of(INDENTED, '"chat",'), "not JSON"),
    "deep in a document": (JAEGER, line_of(JAEGER, '"spanID": "b7ad') - 2, "data[0].spans[1]"),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_record_is_named_and_only_it_is_skipped(name):
    content, line, word = BROKEN[name]
    cli("ingest", written(content), "--run", "main").refused(f"t.json:{line}:", word)
    assert sql("FROM runs") == []
    ran = cli("ingest", "t.json", "--run", "main", "--skip-bad", "--format", "json")
    assert (ran.code, ran.json["skipped"], f"t.json:{line}:" in ran.err) == (0, 1, True)
    assert column("SELECT name FROM spans ORDER BY start_time") == ["invoke_agent bot", "price"]


@pytest.mark.parametrize("block", [7, 1 << 16])
@pytest.mark.parametrize(
    "line",
    [SECOND.encode("latin-1"), "café".encode("latin-1"), b'{"name":\xff'],
    ids=["in a record", "in a log line", "between tokens"],
)
def test_other_encodings_are_refused_with_the_file_the_line_and_the_fix(line, block, monkeypatch):
    monkeypatch.setattr(streams, "_BLOCK", block)
    with pytest.raises(OtelreplayError) as raised:
        read(with_second(line))
    assert str(raised.value) == "t.json:2: not UTF-8 or UTF-16; save it as UTF-8"
    assert (raised.value.place, raised.value.line, raised.value.fix) == ("t.json", 2, "save it as UTF-8")
    reading = Reading([Path("t.json")], skip_bad=True)
    assert (list(reading), reading.skipped) == (SPANS[:1], [str(raised.value)])


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "utf-16-le", "utf-16-be"])
def test_csv_in_each_supported_encoding(encoding):
    text = SAME_STEPS["phoenix csv"]
    assert read(text.encode(encoding)) == read(text)


def test_a_folder_may_hold_binary_files_but_not_traces_in_another_encoding():
    Path("in").mkdir()
    written(CLEAN, "in/traces")
    written(b"\0\0\0\x18ftypmp42\0\0\0\0\xff\xfe", "in/video")
    written(b"a\0\x01\xd8\x02\0\x03\x04", "in/blob")
    reading = Reading([Path("in")])
    assert (list(reading), len(reading.other_files)) == (SPANS, 2)
    written(CLEAN.encode("latin-1"), "in/more")
    cli("ingest", "in", "--run", "main").refused("more", "save it as UTF-8")


def test_a_broken_span_in_protobuf():
    request = to_request(json_codec.encode_spans(SPANS))
    request.resource_spans[0].scope_spans[0].spans[1].span_id = b"abc"
    cli("ingest", written(request.SerializeToString()), "--run", "main").refused("t.json", "spans[1]")
    assert cli("ingest", "t.json", "--run", "main", "--skip-bad", "--format", "json").json["stored"] == 2


def test_odd_values_are_stored_and_compared():
    odd = {"gen_ai.tool.call.result": "\ud83d\0", "big": 2**70, "nan": float("nan"), "nested": {"a": [None]}}
    path = written(json.dumps(exports.flat(run_of(tool=SPANS[2].attributes | odd))))
    assert cli("ingest", path, "--run", "main", "--format", "json").json["tool_calls"] == 1
    assert cli("compare", "main", path).code == 0


def test_a_run_with_skipped_records_cannot_pass():
    cli("ingest", written(CLEAN + SECOND[:30]), "--run", "main", "--skip-bad")
    ran = cli("compare", written(CLEAN), "main")
    assert (ran.code, "skipped" in ran.out) == (3, True)


@pytest.mark.parametrize(
    ("content", "word"),
    [
        (gzip.compress(CLEAN.encode())[:-4], "cut"),
        (zstandard.compress(CLEAN.encode())[:-4], "cut"),
        (gzip.compress(CLEAN.encode())[:-8] + b"12345678", "damaged"),
        (PROTO[:-3], "cut"),
        (framed(PROTO, PROTO)[:-3], "cut"),
        (INDENTED[:-1], "cut"),
        (CLEAN.encode("utf-16")[:-1], "UTF-16"),
        (b"PK\x03\x04" + CLEAN.encode(), "unpack"),
        (b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR", "known format"),
        ("just some words\n", "known format"),
        ('{"data": []}', "no spans in it"),
    ],
    ids=lambda value: value if len(value) < 15 and isinstance(value, str) else "",
)
def test_a_damaged_or_foreign_file_is_refused(content, word):
    cli("ingest", written(content), "--run", "main").refused("t.json", word)


def test_a_folder_is_read_by_content_and_a_second_ingest_adds_nothing():
    Path("in/deep").mkdir(parents=True)
    written(gzip.compress(PROTO), "in/deep/part-0")
    written(exports.langsmith_runs(), "in/runs.txt")
    written({"name": "my-app"}, "in/package.json")
    written(SECOND[20:], "in/README.md")
    first, again = (cli("ingest", "in", "--run", "main", "--format", "json") for _ in range(2))
    assert [first.json[key] for key in ("stored", "model_calls", "tool_calls")] == [6, 2, 2]
    assert (again.json["stored"], again.json["repeated"], "package.json" in first.err) == (0, 6, True)
    Path("empty").mkdir()
    cli("ingest", "empty", "--run", "main").refused("empty", "no trace file")


def test_stdin(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(SAVED["gzip"])))
    assert "1 model call, 1 tool call" in " ".join(cli("ingest", "-", "--run", "main").out.split())


@pytest.mark.slow
@pytest.mark.parametrize(("count", "warning"), [(0, "GenAI step"), (1, "model or tool call")])
def test_a_file_without_calls_gets_a_warning(count, warning):
    record = RECORDS[0] if count else RECORDS[0] | {"attributes": {"http.method": "GET"}}
    ran = cli("ingest", written(record), "--run", "main")
    assert (ran.code, warning in ran.err, column("SELECT count(*) FROM spans")) == (0, True, [1])


@pytest.mark.slow
def test_a_progress_bar_only_on_a_terminal():
    assert cli("ingest", written(CLEAN), "--run", "a").err == ""
    screen, terminal = pty.openpty()
    command = [BIN / "otelreplay", "ingest", "t.json", "--run", "b", "--format", "json"]
    done = subprocess.run(
        command, stdout=subprocess.PIPE, stderr=terminal, env=os.environ | {"TERM": "xterm"}
    )
    os.close(terminal)
    with open(screen, "rb", buffering=0) as file:
        assert b"Reading" in file.read(10_000)
    assert json.loads(done.stdout)["stored"] == 3


@pytest.mark.slow
@pytest.mark.parametrize("shape", ["lines", "array", "object"])
def test_a_large_file_is_streamed(shape, monkeypatch):
    monkeypatch.setattr(documents, "_LARGE", 1000)
    part = json.dumps(json_codec.encode_spans(run_of(tool={"x": "y" * 50_000}))["resourceSpans"][0])
    whole = f'{{"resourceSpans": [{part}]}}'
    texts = {
        "lines": lambda: f"{whole}\n" * 200,
        "array": lambda: f"[{','.join([whole] * 200)}]",
        "object": lambda: f'{{"resourceSpans": [{",".join([part] * 200)}], "more": null}}',
    }
    path = written(texts[shape]())
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_spans(path)) == 600
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 4
    finally:
        tracemalloc.stop()


EXPORTS = [*SAME_SPANS.values(), *SAME_STEPS.values()]
DOCUMENTS = [json.loads(json.dumps(e)) for e in EXPORTS if isinstance(e, dict | list)]


def spans_or_a_clear_error(content):
    path = written(content)
    try:
        spans = list(read_spans(path))
    except OtelreplayError as error:
        assert str(error).startswith("t.json") and "; " in str(error)
        spans = list(Reading([path], skip_bad=True).records())
    assert all(len(span.trace_id) == 32 and len(span.span_id) == 16 for span in spans)
    steps_of(spans)


@pytest.mark.slow
@given(st.binary(max_size=200) | st.text('{}[]",:\n x\\', max_size=60))
def test_any_bytes(content):
    spans_or_a_clear_error(content)


@pytest.mark.slow
@pytest.mark.parametrize("round_", range(5))
@given(st.data())
def test_any_change_to_an_exports_bytes(round_, data):
    content = written(data.draw(st.sampled_from(EXPORTS[round_::5]))).read_bytes()
    at = data.draw(st.integers(0, len(content)))
    spans_or_a_clear_error(
        content[:at] + data.draw(st.binary(max_size=3)) + content[at + data.draw(st.integers(0, 99)) :]
    )


@pytest.mark.slow
@pytest.mark.parametrize("round_", range(5))
@given(st.data())
def test_any_value_in_any_field(round_, data):
    document = json.loads(json.dumps(data.draw(st.sampled_from(DOCUMENTS[round_::5]))))
    holder, key = data.draw(st.sampled_from(list(places(document))))
    holder[key] = data.draw(VALUES)
    spans_or_a_clear_error(json.dumps(document))


@pytest.mark.slow
@pytest.mark.parametrize("text", [CLEAN, PRETTY, INDENTED], ids=["lines", "pretty", "array"])
def test_a_cut_file_never_loses_a_span_silently(text):
    for size in range(1, len(text), 3):
        with suppress(OtelreplayError):  # this copy has lost its beginning
            assert len(read(text[size:])) >= text[size:].count('"version"'), size
        with suppress(OtelreplayError):
            assert len(found := read(text[:size])) == text[:size].count('"trace_id"'), size
            assert found == SPANS[: len(found)]
