"""`compare --unpaired` and the flags that choose a part of a source, from a store to each report."""

import json
import re
from datetime import UTC, datetime
from pathlib import Path
from xml.etree import ElementTree

import pytest

import otelreplay
from otelreplay.store.opening import open_store
from otelreplay.unpaired.facts import parts
from tests.support.browser import browser, page  # noqa: F401
from tests.support.commands import cli, sql
from tests.support.traces import NOW, Node, agent, case, save, spans, ticket, tool
from tests.support.traffic import PROMPT, traffic
from tests.support.ui import get, site  # noqa: F401

DEPLOYED = NOW + 100 * 60
SPLIT = datetime.fromtimestamp(DEPLOYED, UTC).isoformat()
HOSTILE = "<script>alert(1)</script> @team | brief"
CAUSES = [("llm", "bot", "prompt", "change"), ("tool", "lookup_order", "error", "change")]
VERSION = "attributes['otelreplay.version'] = '{}'"


def ingest(run, traces):
    assert cli("ingest", save(f"{run}.jsonl", traces), "--run", run).code == 0


def version(number):
    return {"otelreplay.version": number}


@pytest.fixture
def production():
    """A run with a deploy in the middle."""
    deploy = {"errors": 0.5, "retries": True, "prompt": PROMPT.replace("thorough", HOSTILE)}
    after = traffic(100, 1, start=DEPLOYED, attributes=version("2"), **deploy)
    ingest("prod", traffic(100, attributes=version("1")) + after)


def deploy(*flags):
    return cli("compare", "prod", "--unpaired", "--split-at", SPLIT, *flags)


def causes(ran):
    return [tuple(it[key] for key in ("kind", "name", "change", "nature")) for it in ran.json["causes"]]


@pytest.mark.slow
def test_a_deploy_is_found_by_time_or_by_condition_and_shown_in_every_format(production):
    ran = deploy("--format", "json")
    assert (ran.code, ran.json["verdict"], causes(ran)) == (1, "fail", CAUSES)
    example = ran.json["causes"][1]["evidence"]["examples"][0]
    (step,) = sql(f"FROM steps WHERE span_id = '{example['span_id']}' AND trace_id = '{example['trace_id']}'")
    assert "timed out" in step["error"]
    old, new = ("--baseline-where", VERSION.format(1)), ("--candidate-where", VERSION.format(2))
    for flags in ((*old, *new), new, old):
        same = cli("compare", "prod", "run:prod", "--unpaired", *flags, "--format", "json")
        assert same.json["causes"] == ran.json["causes"]
    text = deploy().out
    assert "Cause 2: tool lookup_order fails more often" in text and "-> tool lookup_order repeats" in text
    assert "before 2026-05-28 22:06:40 UTC" in text and "four times" in text
    assert cli("diff", "last").out.count("candidate trace") == 9
    cli("diff", "last", "--case", "x").refused("populations")
    assert "unpaired" in cli("history").out and sql("FROM comparisons")[0]["causes"] == 2
    markdown = re.sub(r"(?s)```.*?```|`.*?`", "", deploy("--format", "markdown").out)
    assert "Effect: tool lookup" in markdown and "@team" not in markdown and "<script>" not in markdown
    assert ElementTree.fromstring(deploy("--format", "junit").out).get("failures") == "3"
    html = deploy("--format", "html").out
    assert html.count("<figure") == 3 and "<script>alert" not in html
    assert cli("export", "last", "--output", "out.json").code == 0
    exported = json.loads(Path("out.json").read_text())["resourceSpans"][0]["scopeSpans"][0]["spans"]
    _, _, error, effect = exported
    assert (error["name"], effect["parentSpanId"]) == ("cause tool lookup_order", error["spanId"])
    assert error["links"][0]["spanId"] == example["span_id"]


@pytest.mark.slow
def test_the_function_gives_a_table_and_the_example_trials(production):
    result = otelreplay.compare("prod", "prod", unpaired=True, split_at=datetime.fromtimestamp(DEPLOYED, UTC))
    assert not result and result.causes.select("kind", "name", "change", "nature").rows() == CAUSES
    error = result.causes.row(1, named=True)
    assert (
        error["low"] < error["candidate"] - error["baseline"] < error["high"] and len(error["timeline"]) == 8
    )
    assert "timed out" in repr(result.trial(error["example_case"]))
    assert "fails more often" in repr(result) and 'class="plot"' in result._repr_html_()
    with pytest.raises(otelreplay.OtelreplayError, match="ask for the other side"):
        result.trial(error["example_case"], side="baseline")


@pytest.mark.slow
def test_the_same_code_passes_and_a_plain_comparison_points_here():
    ingest("old", traffic(40))
    ingest("new", traffic(40, 1))
    assert cli("compare", "old", "new", "--unpaired").code == 0
    assert cli("compare", "old.jsonl", "new.jsonl", "--unpaired").code == 0
    assert "--unpaired" in cli("compare", "old", "new").out
    assert "--unpaired" not in cli("compare", "old", "old").out
    for same in (("old", "old"), ("old", "new", "--case", "Lamp*")):
        assert cli("compare", *same, "--unpaired").code == 3
    open_store(".otelreplay").run("new").note("loss", "3 spans were dropped")
    lossy = cli("compare", "old", "new", "--unpaired")
    assert lossy.code == 3 and "3 spans were dropped" in lossy.out


@pytest.mark.slow
def test_only_new_trials_are_read_again_and_a_damaged_cache_is_rebuilt(production, monkeypatch):
    first, read, columns_of = deploy("--format", "json").json["causes"], [], parts.columns_of

    def counting(trials, masks):
        read.extend(trials := list(trials))
        return columns_of(trials, masks)

    monkeypatch.setattr(parts, "columns_of", counting)
    assert deploy("--format", "json").json["causes"] == first and not read
    for path in Path(".otelreplay").glob("runs/*/cache/*.counts"):
        path.write_bytes(path.read_bytes()[:-3])
    assert deploy("--format", "json").json["causes"] == first and len(read) == 200
    read.clear()
    cli("ingest", save("one.jsonl", traffic(1, 9, start=DEPLOYED)), "--run", "prod")
    assert deploy("--format", "json").json["populations"]["candidate"]["trials"] == 101 and len(read) == 1


@pytest.mark.slow
def test_a_paired_comparison_takes_parts_too():
    prices = (120, "1"), (120, "2"), (250, "3")
    ingest("all", [spans(ticket(price, **version(at)), NOW + 60 * int(at)) for price, at in prices])
    for candidate, code in ((2, 0), (3, 1)):
        flags = "--baseline-where", VERSION.format(1), "--candidate-where", VERSION.format(candidate)
        assert cli("compare", "all", *flags).code == code
    late = ("--split-at", "2026-05-28T22:29+02:00", "--format", "json")
    (compared,) = cli("compare", "all", "all", *late).json["cases"]
    assert (compared["baseline_trials"], compared["candidate_trials"]) == (2, 1)


@pytest.mark.parametrize("mode", [(), ("--unpaired",)])
def test_a_condition_takes_only_its_own_trial_from_a_trace_of_several(mode):
    job = agent("job", case(tool("pay"), name="a"), case(tool("ship"), name="b"))
    job.attributes = {"cicd.pipeline.name": "nightly"}
    ingest("all", [spans(job)])
    flags = "--baseline-where", "name LIKE '%pay'", "--candidate-where", "name LIKE '%ship' AND run = 'all'"
    found = cli("compare", "all", *flags, *mode, "--format", "json").json
    if mode:
        assert [found["populations"][side]["trials"] for side in ("baseline", "candidate")] == [1, 1]
    else:
        assert [(it["baseline_trials"], it["candidate_trials"]) for it in found["cases"]] == [(1, 0), (0, 1)]


@pytest.mark.slow
@pytest.mark.parametrize("mode", [(), ("--unpaired",)])
def test_a_bad_time_or_condition_is_refused(mode):
    ingest("all", [spans(ticket())])
    cli("compare", "all", *mode, "--split-at", "Tuesday").refused("--split-at", "not a time")
    cli("compare", "all", *mode, "--split-at", "2020-01-01").refused("no trial", "before 2020")
    for condition in ("nope = 1", "", "1; DROP VIEW spans", "name::INT > 0", "true, false"):
        cli("compare", "all", *mode, "--candidate-where", condition).refused("--candidate-where")


@pytest.mark.slow
def test_the_web_ui_plots_each_cause_and_a_point_opens_its_trace(production, site, page):  # noqa: F811
    address = f"/comparisons/{deploy('--format', 'json').json['id']}"
    page.goto(f"{site.http}/comparisons")
    page.click(f"a[href='{address}']")
    plot = page.locator("#cause-2 > .plot")
    old, new = (
        plot.locator(f".{side} circle.reach").first.bounding_box() for side in ("baseline", "candidate")
    )
    assert new["x"] > old["x"] and new["y"] < old["y"] - 30
    page.set_viewport_size({"width": 380, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 380
    plot.locator(".candidate a").first.click()
    assert "/trace?" in page.url and "timed out" in page.inner_text("main")
    cli("delete", "prod")
    gone = get(site, address).text
    assert "cannot be opened" in gone and "/trace?" not in gone


@pytest.mark.slow
def test_the_web_ui_starts_a_comparison_of_populations(production, site, page):  # noqa: F811
    page.goto(f"{site.http}/compare")
    for side in ("baseline", "candidate"):
        page.select_option(f"[name={side}]", "run:prod")
    page.select_option("[name=unpaired]", "1")
    page.fill("[name=split_at]", SPLIT)
    page.click("button.primary")
    assert "fails more often" in page.inner_text("#cause-2") and page.input_value("[name=split_at]") == SPLIT
    page.locator("#cause-2 > .plot .candidate a").first.click()
    assert "timed out" in page.inner_text("main")
    assert "No comparisons" in get(site, "/comparisons").text
    form = {"baseline": "run:prod", "candidate": "run:prod", "unpaired": 1}
    for mistake, said in (
        ({"split_at": "Tuesday"}, "is not a time"),
        ({"baseline": "prod.jsonl"}, "is not a source"),
        ({"baseline": "trace:1:prod"}, "as a population"),
    ):
        answer = get(site, "/compare", **form | mistake)
        assert answer.status == 400 and said in answer.text


def test_spans_that_are_no_steps_are_explained():
    ingest("web", [spans(Node("GET /", {"http.route": "/"}))])
    ran = cli("compare", "web", "web", "--unpaired")
    assert ran.code == 3 and "no span of 'web' is a step" in ran.out
