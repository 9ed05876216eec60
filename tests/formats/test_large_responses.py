"""One response to a query may hold a whole export. It is read row by row, and may say that it lacks rows."""

import json
import tracemalloc

import pytest

from otelreplay.formats import documents
from otelreplay.formats.files import read_spans
from otelreplay.model.errors import OtelreplayError
from tests.support.exports import START, TRACE, read, written
from tests.support.responses import RESPONSES


@pytest.fixture
def small_buffer(monkeypatch):
    monkeypatch.setattr(documents, "_LARGE", 1000)


def spans(count, size=4000):
    return [(TRACE, f"{at + 1:016x}", START + at, "é\n" + "x" * size) for at in range(count)]


def read_with_reasons(content):
    reading = read_spans(written(content))
    return list(reading), sorted({page.cut or page.more for page in reading.pages} - {""})


@pytest.mark.slow
@pytest.mark.parametrize("name", RESPONSES)
def test_a_large_response_is_not_held(name, small_buffer):
    path = written(RESPONSES[name](spans(100, 80_000)))
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_spans(path)) == 100
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("name", RESPONSES)
def test_a_response_gives_the_same_whether_it_is_held_or_streamed(name, indent, monkeypatch):
    text = json.dumps(RESPONSES[name](spans(100)), indent=indent)
    held = read_with_reasons(text * 2)
    monkeypatch.setattr(documents, "_LARGE", 1000)
    assert read_with_reasons(text * 2) == held
    assert len(held[0]) == 200
    assert ["exactly 100 rows" in why for why in held[1]] == ([True] if name.startswith("logfire") else [])


@pytest.mark.parametrize("name", RESPONSES)
def test_a_large_response_that_was_cut_is_refused(name, small_buffer):
    text = json.dumps(RESPONSES[name](spans(99)))
    for end in (len(text) * 9 // 10, text.rindex("u00e9") + 3, -1):
        with pytest.raises(OtelreplayError, match="ends too early"):
            read(text[:end])


@pytest.mark.parametrize("name", ["logfire columns", "mlflow columns"])
def test_large_columns_that_differ_in_their_rows_are_refused(name, small_buffer):
    table = RESPONSES[name](spans(99))
    if name == "logfire columns":
        table["columns"][0]["values"].pop()
    else:
        table["trace"] = dict(reversed(table["trace"].items()))
    with pytest.raises(OtelreplayError, match="the columns differ"):
        read(table)


@pytest.mark.parametrize("count", [3, 99])
@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"status": "Running"}, "had not completed"),
        ({"statistics": {"recordsMatched": 100.0}}, "left rows out"),
    ],
)
def test_an_insights_query_says_that_it_lacks_rows(count, change, reason, small_buffer):
    found, (why,) = read_with_reasons(RESPONSES["insights"](spans(count)) | change)
    assert (len(found), reason in why) == (count, True)


def test_a_cursor_before_a_large_list_is_noticed(small_buffer):
    assert read_with_reasons({"nextToken": "2"} | RESPONSES["log events"](spans(99)))[1] == ["nextToken"]
