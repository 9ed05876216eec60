"""One real LangGraph agent, as three instrumentations report it."""

import itertools
import json
import random

import pytest

from tests.support.commands import cli, sql

FAMILIES = ["traceloop", "official", "openinference"]
PAIRINGS = list(itertools.product(FAMILIES, FAMILIES))


def spans_in(document):
    return [span for r in document["resourceSpans"] for scope in r["scopeSpans"] for span in scope["spans"]]


def shuffled(path, seed):
    """The same run with its spans in another order, and the two parallel tools swapped in time."""
    document = json.loads(path.read_text())
    for scope in (scope for r in document["resourceSpans"] for scope in r["scopeSpans"]):
        random.Random(seed).shuffle(scope["spans"])
    one, other = (span for span in spans_in(document) if span["name"].endswith(("get_weather", "get_price")))
    for key in ("startTimeUnixNano", "endTimeUnixNano"):
        one[key], other[key] = other[key], one[key]
    with open(name := f"shuffled-{path.name}", "w") as file:
        json.dump(document, file)
    return name


@pytest.fixture
def trip(shared):
    return lambda family, run: shared / "scenarios" / "trip" / f"{family}.{run}.json"


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("old", "new"), PAIRINGS)
def test_a_rerun_passes(trip, old, new, shuffle):
    candidate = shuffled(trip(new, "rerun"), 1) if shuffle else trip(new, "rerun")
    ran = cli("compare", trip(old, "baseline"), candidate, "--format", "json")
    assert (ran.code, ran.json["verdict"], ran.json["divergences"]) == (0, "pass", [])


@pytest.mark.parametrize("shuffle", [False, True])
@pytest.mark.parametrize(("old", "new"), PAIRINGS)
def test_a_changed_price_is_the_one_cause(trip, old, new, shuffle):
    candidate = shuffled(trip(new, "changed"), 2) if shuffle else trip(new, "changed")
    ran = cli("compare", trip(old, "baseline"), candidate, "--format", "json")
    rows = ran.json["divergences"]
    (root,) = (row for row in rows if row["role"] == "root_cause")
    (convert,) = (row for row in rows if row["name"] == "convert")
    assert ran.code == 1
    assert [(c["kind"], c["name"], c["change"], c["cases"]) for c in ran.json["causes"]] == [
        ("tool", "get_price", "output", 1)
    ]
    assert root["fields"] == [{"path": "output.eur", "baseline": 120, "candidate": 250}]
    assert (convert["role"], convert["link"], convert["change"]) == ("cascade", "data", "input")
    assert convert["fields"][0] == {"path": "input.amount", "baseline": 120, "candidate": 250}
    assert all(row["caused_by"] == [root["candidate_span_id"]] for row in rows if row is not root)
    cli("ingest", candidate, "--run", "new")
    tips = {
        row["span_id"]
        for row in sql("FROM steps WHERE input LIKE '%packing tip%' OR name IN ('tips', 'get_weather')")
    }
    assert tips
    assert not tips & {row["candidate_span_id"] for row in rows}


@pytest.mark.parametrize("family", FAMILIES)
def test_the_report_for_one_cause_is_short(trip, family):
    lines = cli("compare", trip(family, "baseline"), trip(family, "changed")).out.splitlines()
    assert len(lines) <= 15
    assert max(map(len, lines)) <= 80
    assert lines[0].startswith("FAIL")
    assert lines[3:5] == ["Root cause: tool get_price changed its output", "  eur: 120 -> 250"]
    assert lines[6].split() == ["->", "tool", "convert", "data", "amount:", "120", "->", "250"]
    assert [line.split()[0] for line in lines[-3:]] == ["Same", "Usage", "Details"]


def test_steps_have_one_shape_whatever_the_producer(trip):
    for family in FAMILIES:
        cli("ingest", trip(family, "baseline"), "--run", family)
    totals = sql(
        "SELECT DISTINCT sum(input_tokens) i, sum(output_tokens) o, round(sum(cost_usd), 9) c "
        "FROM steps GROUP BY run"
    )
    assert totals == [{"i": 300, "o": 48, "c": pytest.approx(300 * 0.15e-6 + 48 * 0.6e-6)}]
    assert sql("SELECT DISTINCT tool_name, input, output FROM steps WHERE kind = 'tool' ORDER BY 1") == [
        {"tool_name": "convert", "input": '{"amount":120,"to":"USD"}', "output": '"132.00 USD"'},
        {"tool_name": "get_price", "input": '{"city":"Paris","nights":2}', "output": '{"eur":120}'},
        {"tool_name": "get_weather", "input": '{"city":"Paris"}', "output": '"sunny, 21C"'},
    ]
    assert sql("SELECT DISTINCT case_name, session_id FROM steps") == [
        {"case_name": "Plan two nights in Paris, price in USD.", "session_id": "t1"}
    ]
