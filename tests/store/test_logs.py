"""Content that comes as log records joins its span, and no record is lost."""

import json
import shutil
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.otlp import json_codec, json_logs, proto_codec
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import NO_SPAN, NO_TRACE, LogRecord, Resource, Scope
from otelreplay.store.opening import open_store
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot
from tests.support.bad_values import JUNK, KEY, places
from tests.support.commands import ROOT, cli, sql
from tests.support.log_records import bare, details, record
from tests.support.otlp_values import ATTRIBUTES, COUNT, SPAN_ID, TIME, TRACE_ID, VALUES
from tests.support.receivers import numbered, receiver
from tests.support.traces import case, llm, save

RECORDS = st.builds(
    LogRecord,
    *(st.text(), st.just(0) | TIME, st.just(NO_TRACE) | TRACE_ID, st.just(NO_SPAN) | SPAN_ID, ATTRIBUTES),
    st.builds(Resource, ATTRIBUTES, st.text(), COUNT),
    st.builds(Scope, st.text(), st.text(), ATTRIBUTES, st.text(), COUNT),
    *(VALUES, st.integers(0, 24), st.text(), st.just(0) | TIME, COUNT, COUNT),
)


def messages(span):
    """Log records in the older form. One message occurs twice at one timestamp, and both count."""
    return [
        record(span, "", {"content": "Be brief."}, **{"event.name": "gen_ai.system.message"}),
        record(span, "gen_ai.user.message", '{"content": "Yes"}'),
        record(span, "gen_ai.user.message", '{"content": "Yes"}'),
        record(span, "gen_ai.choice", {"index": 0, "message": {"content": "Done."}}),
    ]


def run(name="main"):
    return open_store(".otelreplay").run(name)


def add(items, name="main"):
    return add_spans(run(name), items, Redactor())


@pytest.fixture
def whole():
    """The same call, with its content on the span."""
    return save("whole.jsonl", case(llm(["Yes", "Yes"], "Done.", system="Be brief.")))


@pytest.mark.slow
@given(RECORDS)
def test_any_record_survives_json_and_protobuf(one):
    document = json.loads(json.dumps(json_logs.encode_logs([one]), allow_nan=False))
    assert repr(list(json_logs.decode_logs(document))) == repr([one])
    assert repr(list(proto_codec.decode_logs(proto_codec.to_request(document)))) == repr([one])


@given(st.integers(0, 10**6), JUNK)
def test_any_spoiled_document_gives_records_or_a_clear_error(at, junk):
    document = json_logs.encode_logs(messages(numbered(0, 1)[0]))
    found = list(places(document))
    holder, key = found[at % len(found)]
    holder[key] = junk
    try:
        assert len(list(json_logs.decode_logs(document))) <= 4
    except ValueError as error:
        assert str(error).startswith("resourceLogs")


@pytest.mark.slow
@pytest.mark.parametrize("form", [details, messages])
@pytest.mark.parametrize("logs_first", [True, False])
def test_content_joins_its_span_whichever_comes_first(whole, form, logs_first):
    trace = bare()
    first, second = (form(trace[1]), trace)[:: 1 if logs_first else -1]
    with receiver() as server:
        server.send(first)
        assert cli("compare", "main", "main").code == 3  # which also fills the cache
    with receiver() as server:
        for batch in (second, first, second):
            assert server.send(batch).status == 200
        assert cli("compare", whole, "main").code == 0


def test_a_system_prompt_that_is_only_in_the_logs_is_compared(whole):
    trace = bare()
    add(trace + details(trace[1], system="Be rude."))
    assert [c["change"] for c in cli("compare", whole, "main", "--format", "json").json["causes"]] == [
        "prompt"
    ]


@pytest.mark.parametrize("lack", ["answer", "text", "attributes"])
def test_records_that_lack_something_cannot_pass(lack):
    trace = bare()
    records = messages(trace[1])
    if lack == "answer":
        del records[-1]
    elif lack == "attributes":
        records[0].dropped_attributes = 1
    else:  # with content off, only the outline is logged
        calls = {"tool_calls": [{"id": "1", "type": "function", "function": {"name": "get"}}]}
        records = [
            record(trace[1], "gen_ai.user.message"),
            record(trace[1], "gen_ai.assistant.message", calls),
            record(trace[1], "gen_ai.choice", {"message": {"role": "assistant"}}),
        ]
    add(trace + records)
    assert cli("compare", "main", "main").code == 3


def test_export_loses_no_record(whole):
    trace = bare()
    loose = [record(trace[1], "", "a line of the app's"), *details(bare()[1])]
    add(trace + messages(trace[1]) + loose)
    assert cli("export", "main", "--output", "out.jsonl").code == 0
    of_spans, of_logs = map(json.loads, Path("out.jsonl").read_text().splitlines())
    assert list(json_logs.decode_logs(of_logs)) == loose
    add(json_codec.decode_spans(of_spans), "copy")
    assert cli("compare", whole, "copy").code == 0
    add(messages(trace[1]), "copy")  # the span holds them already
    assert cli("compare", whole, "copy").code == 0


def test_records_from_a_file_are_stored_once_and_all_or_none():
    trace = bare()
    document = json_logs.encode_logs(messages(trace[1]))

    def broken():
        yield from json_logs.decode_logs(document)
        raise OtelreplayError("cut")

    with pytest.raises(OtelreplayError):
        add(broken())
    assert sorted(path.name for path in Path(".otelreplay").iterdir()) == [".gitignore", "store.json"]
    for _ in range(2):
        add([*json_logs.decode_logs(document), *json_logs.decode_logs(document)])
    assert list(Snapshot.of(run()).loose_records()) == messages(trace[1])
    assert [path.suffix for path in run().path.glob("*/*")] == [".logs"]


def test_no_secret_stays_in_a_record():
    one = record(numbered(0, 1)[0], KEY, {"password": "hunter", "text": f"use {KEY} \ud83d"}, header=KEY)
    one.resource, one.scope, one.severity_text = Resource({"k": KEY}, KEY), Scope(KEY, KEY, {"k": KEY}), KEY
    add([one])
    kept = repr(list(Snapshot.of(run()).loose_records()))
    assert (kept.count("[REDACTED]"), KEY in kept, "hunter" in kept) == (10, False, False)


def test_a_damaged_or_newer_log_file_is_named():
    trace = bare()
    add(trace + details(trace[1]))
    (path,) = run().path.glob("logs/*")
    content = path.read_bytes()
    path.write_bytes(content[:-1] + bytes([content[-1] ^ 1]))
    cli("compare", "main", "main").refused(path.name, "damaged")
    path.write_bytes(content.replace(b"logs 1\n", b"logs 2\n"))
    cli("compare", "main", "main").refused(path.name, "newer version")


def test_log_files_of_format_1_still_open(whole):
    shutil.copytree(ROOT / "tests/fixtures/logs-1", ".otelreplay")
    assert sql("SELECT run, spans FROM runs ORDER BY 1") == [
        {"run": "details", "spans": 2},
        {"run": "messages", "spans": 2},
    ]
    assert cli("compare", whole, "details").code == cli("compare", whole, "messages").code == 0
    assert [(r.body, r.severity_text) for r in Snapshot.of(run("details")).loose_records()] == [
        (b"\xff", "WARN")
    ]
