"""An export that says that it is incomplete cannot pass, and one with all its pages can."""

import json
from pathlib import Path

import pytest

from otelreplay.formats import documents
from otelreplay.formats.otlp.json_codec import encode_spans
from tests.support import exports
from tests.support.commands import cli
from tests.support.exports import written
from tests.support.traces import case, spans, tool

CASES = [spans(case(tool("get", {"n": at}), name=f"c{at}")) for at in range(3)]
FLAT = [[row | {"trace_id": trace[0].trace_id} for row in exports.flat(trace)] for trace in CASES]
OBSERVATIONS, RUNS = exports.langfuse_observations(), exports.langsmith_runs()


def chain(rows, page):
    """Returns one page for each row, built by `page(rows, cursor)`. The last page has no cursor."""
    return [page([row], f"c{at}" if at < len(rows) - 1 else None) for at, row in enumerate(rows)]


def numbered(rows):
    return [{"data": [row], "meta": {"page": at, "totalPages": len(rows)}} for at, row in enumerate(rows, 1)]


PAGED = {
    "langfuse": chain(OBSERVATIONS, lambda rows, at: {"data": rows, "meta": {"cursor": at} if at else {}}),
    "langfuse, numbered": numbered(OBSERVATIONS),
    "langsmith": chain(RUNS, lambda rows, at: {"runs": rows, "cursors": {"next": at, "prev": None}}),
    "langsmith, newer": chain(RUNS, lambda rows, at: {"items": rows, "next_cursor": at}),
    "phoenix": chain(FLAT, lambda rows, at: {"data": rows[0], "next_cursor": at}),
    "phoenix, as otlp": chain(CASES, lambda rows, at: {"data": [encode_spans(rows[0])], "next_cursor": at}),
    "has more": chain(FLAT, lambda rows, at: {"result": {"spans": rows[0], "has_more": bool(at)}}),
    "offsets": [{"data": rows, "total": 6, "limit": 2, "offset": 2 * at} for at, rows in enumerate(FLAT)],
}
OTLP, JAEGER = encode_spans(CASES[0]), exports.jaeger(CASES[0])
WARNING = ["trace has more than 2 spans, showing first 2 spans only"]
WARNED = spans(case(tool("get"), **{"@jaeger@warnings": WARNING}))
ROWS = exports.clickhouse(CASES[0])
# Each entry has a complete response, an incomplete one, and a word that the advice must contain.
CUT = {
    "tempo": (
        {"trace": OTLP, "status": "COMPLETE"},
        {"trace": OTLP, "status": "PARTIAL"},
        "max_bytes_per_trace",
    ),
    "tempo, flat": (OTLP, OTLP | {"status": "PARTIAL"}, "max_bytes_per_trace"),
    "jaeger's errors": (
        JAEGER | {"total": 0, "limit": 0},
        JAEGER | {"errors": [{"msg": "not found"}]},
        "errors",
    ),
    "jaeger's limit": (JAEGER, {"data": [JAEGER["data"][0] | {"warnings": WARNING}]}, "size limit"),
    "jaeger's limit, v3": ({"result": OTLP}, {"result": encode_spans(WARNED)}, "size limit"),
    "clickhouse": (
        {"data": ROWS, "rows": 2, "rows_before_limit_at_least": 2},
        {"data": ROWS, "rows": 2, "rows_before_limit_at_least": 9},
        "LIMIT",
    ),
}


def judged(source):
    """Compares the source with itself, so that it passes unless it is incomplete."""
    result = cli("compare", source, source, "--format", "json").json
    return result["verdict"], " ".join(result["reasons"])


def folder(pages, name="pages"):
    Path(name).mkdir()
    return [written(page, f"{name}/page-{at}.json") for at, page in enumerate(pages, 8)]


def ingested(*files, run="main"):
    ran = cli("ingest", *files, "--run", run)
    assert ran.code == 0, ran.err
    verdict, _ = judged(run)
    assert ("incomplete" in ran.err) == (verdict != "pass")
    return verdict


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGED)
def test_an_export_passes_only_with_its_last_page(name):
    *first, _ = files = folder(PAGED[name])
    verdict, reason = judged(first[0])
    assert (verdict, "fetch" in reason) == ("inconclusive", True)
    assert judged("pages")[0] == judged(written(exports.lines(PAGED[name])))[0] == "pass"
    assert (ingested(*first, run="cut"), ingested(*files, run="whole")) == ("inconclusive", "pass")
    assert ingested(*files[::-1], run="backwards") == "pass"
    cli("baseline", "set", "v1", "cut").refused("incomplete")


@pytest.mark.slow
@pytest.mark.parametrize("name", PAGED)
def test_pages_may_be_ingested_one_at_a_time_and_again(name):
    files = folder(PAGED[name])
    assert [ingested(file) for file in (*files, files[0])] == ["inconclusive"] * 2 + ["pass"] * 2


@pytest.mark.slow
def test_an_empty_page_may_end_the_export_or_continue_it():
    first = {"data": OBSERVATIONS, "meta": {"cursor": "a"}}
    files = folder([first, {"data": [], "meta": {"cursor": "b"}}, {"data": [], "meta": {}}])
    assert [ingested(file) for file in files] == ["inconclusive", "inconclusive", "pass"]
    assert judged("pages")[0] == "pass"


@pytest.mark.slow
def test_another_export_does_not_count_as_the_last_page():
    whole = written({"data": FLAT[0], "next_cursor": None}, "a.json")
    cut = written({"data": FLAT[1], "next_cursor": "x"}, "b.json")
    other = written({"data": OBSERVATIONS, "meta": {}}, "c.json")
    assert [ingested(file) for file in (whole, cut, whole, other)] == ["pass"] + ["inconclusive"] * 3
    assert ingested(whole, cut, other, run="together") == "inconclusive"


def test_a_missing_page_is_named_if_pages_give_their_position():
    first, _, last = PAGED["langfuse, numbered"]
    assert "page 2 of 3" in judged(written(exports.lines([last, first])))[1]
    assert "first page" in judged(written({"runs": RUNS, "cursors": {"next": None, "prev": "p"}}))[1]


@pytest.mark.slow
def test_the_cursor_after_a_page_too_large_to_hold_is_read(monkeypatch):
    monkeypatch.setattr(documents, "_LARGE", 1000)
    rows = [row | {"padding": "x" * 900_000} for row in OBSERVATIONS]
    pages = ({"data": rows, "meta": meta} for meta in ({"cursor": "a"}, {}))
    assert [judged(written(json.dumps(page)))[0] for page in pages] == ["inconclusive", "pass"]


@pytest.mark.slow
@pytest.mark.parametrize("name", CUT)
def test_a_cut_trace_cannot_pass_also_once_it_is_ingested_and_exported(name):
    whole, cut, fix = CUT[name]
    assert judged(written(whole))[0] == "pass"
    verdict, reason = judged(written(cut))
    assert (verdict, fix in reason, ingested("t.json")) == ("inconclusive", True, "inconclusive")
    cli("export", "main", "--output", "again.jsonl")
    assert judged("again.jsonl")[0] == "inconclusive"


def test_an_agents_own_status_and_errors_say_nothing_about_the_export():
    assert judged(written({"spans": FLAT[0], "status": "partial", "errors": 2}))[0] == "pass"
