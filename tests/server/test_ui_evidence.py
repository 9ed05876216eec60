"""From a cause to its evidence, and the lists that lead there, in real browsers."""

import re
from collections import defaultdict
from contextlib import closing
from pathlib import Path

import pytest
from playwright.sync_api import expect

from otelreplay.model.span import Span
from otelreplay.server.ui import catalog
from otelreplay.server.ui.pages import trace_list
from otelreplay.store import journal
from otelreplay.store.opening import open_store
from otelreplay.store.spans import parquet
from tests.support import buckets
from tests.support.browser import browser, page  # noqa: F401
from tests.support.commands import cli
from tests.support.firefox import FIREFOX, firefox
from tests.support.receivers import receiver
from tests.support.traces import NOW, agent, case, llm, save, spans, text, ticket, tool
from tests.support.ui import get, site  # noqa: F401

# ruff: noqa: F811

pytestmark = pytest.mark.slow
PHONE = {"width": 380, "height": 700}
QUESTION = "Please look into the late delivery of order 4471, " * 3


def ingest(run, source):
    assert cli("ingest", save("run.jsonl", source), "--run", run).code == 0


def cells(page, title):
    row = page.locator("tr", has=page.get_by_role("link", name=title))
    return dict(zip(page.locator("th").all_inner_texts(), row.locator("td").all_inner_texts(), strict=False))


def titles(page):
    return page.locator('td a[href^="/trace?"]').all_inner_texts()


def conversation(price):
    """Two traces, of which the second continues the first. Nothing but their messages relates them."""
    first = [text("user", "Is there a room in Paris?")]
    second = [*first, text("assistant", "There is one."), text("user", "What does it cost?")]
    later = llm(second, "Looking."), tool("get_price", {}, {"eur": price})
    return [spans(agent("bot", llm(first, "There is one."))), spans(agent("bot", *later), NOW + 5)]


def long_trace(count):
    return spans(case(*(tool(f"step{n}", {"n": n}) for n in range(1, count)), name="long"))


@pytest.fixture
def no_deriving(monkeypatch):
    """Makes every run count as too large to derive for a list."""
    for module in (catalog, trace_list):
        monkeypatch.setattr(module, "MOST_SPANS", 0)


def test_each_planted_cause_lists_exactly_its_cases_and_each_case_its_causes(page, site, shared):
    for side in ("baseline", "candidate"):
        cli("ingest", shared / f"planted/{side}.jsonl", "--run", side)
    result = cli("compare", "baseline", "candidate", "--format", "json").json
    truth = defaultdict(set)
    for root in result["divergences"]:
        if root["cause"] is not None:
            truth[root["cause"] + 1].add(root["case_name"])
    page.goto(f"{site.http}/comparisons/{result['id']}")
    found = page.evaluate("""() => {
      const all = (within, selector) => [...within.querySelectorAll(selector)];
      const number = (id) => Number(id.split("-").at(-1));
      const filter = document.querySelector("[data-filter]");
      const filtered = (value) => {
        filter.value = value;
        filter.dispatchEvent(new Event("input", { bubbles: true }));
        return all(document, "[data-causes]:not([hidden]) .name").map((it) => it.textContent);
      };
      return all(document, ".cause").map((card) => ({
        number: number(card.id),
        title: card.querySelector("h3").textContent.replace(/^.*\\n/, "").replace(" ↗", ""),
        listed: all(card, ".its-cases a").map((it) => it.textContent),
        linking: all(document, `.case:has([href="#${card.id}"]) .name`).map((it) => it.textContent),
      })).map((it) => ({ ...it, byNumber: filtered(`cause ${it.number}`), byTitle: filtered(it.title) }));
    }""")
    assert {card["number"] for card in found} == truth.keys() and len(found) > 5
    for card in found:
        for way in ("listed", "linking", "byNumber"):
            assert sorted(card[way]) == sorted(truth[card["number"]]), (card["title"], way)
        alike = [other["number"] for other in found if other["title"] == card["title"]]
        assert set(card["byTitle"]) == set().union(*(truth[number] for number in alike)), card["title"]
    name = found[0]["listed"][0]
    page.goto(f"{site.http}/traces?run=candidate")
    page.get_by_label("Text").fill(name)
    page.get_by_role("button", name="Search").click()
    expect(page.locator('td a[href^="/trace?"]')).to_have_text([name])


@pytest.mark.parametrize("old", ["run:main", "baseline:v1"])
def test_every_step_of_a_comparison_leads_to_its_span(page, site, old):
    for run, price in (("main", 120), ("pr/4 81", 250)):
        ingest(run, [*conversation(price), spans(ticket(name="unchanged"), NOW + 9)])
    cli("baseline", "set", "v1", "main")
    stored = cli("compare", old, "pr/4 81", "--format", "json").json["id"]
    page.goto(f"{site.http}/compare?baseline={old}&candidate=run:pr/4 81")
    read = "all => all.map(it => [it.parentElement.firstChild.nextSibling.data.trim(), it.href])"
    steps = page.locator(".side .to-span").evaluate_all(read)
    assert len(steps) == page.locator(".side:not(.absent)").count() == 10
    page.goto(f"{site.http}/comparisons/{stored}")
    assert page.locator(".side .to-span").evaluate_all(read) == steps
    passed = page.locator(".passed .to-trace").evaluate_all("all => all.map(it => it.href)")
    page.get_by_role("link", name="Baseline trace").first.click()
    expect(page.locator("main")).to_contain_text("5 spans in 2 traces")
    details = []
    for name, address in steps:
        page.goto(address)
        assert name in page.locator(".line[aria-current]").inner_text()
        details.append(page.locator("#detail").inner_text())
        assert address.rpartition("span=")[2] in details[-1]
    assert '"eur": 120' in details[-2] and '"eur": 250' in details[-1]
    assert len(passed) == 2
    for address in passed:
        page.goto(address)
        expect(page.locator("h1")).to_have_text("unchanged")


def test_a_stored_comparison_says_why_its_traces_cannot_be_opened(page, site, runs):
    stored = cli("compare", "main", "pr.jsonl", "--format", "json").json["id"]
    cli("delete", "main")
    ingest("main", ticket(7))
    page.goto(f"{site.http}/comparisons/{stored}")
    expect(page.locator(".omitted")).to_contain_text(["main no longer holds", "pr.jsonl is not a run"])
    assert page.locator('[href^="/trace?"]').count() == 0


def test_a_stored_comparison_is_made_again_at_level_effects_with_its_tools(page, site):
    for run, price in (("main", 120), ("pr", 250)):
        ingest(run, case(tool("get_price", {"n": price}), tool("pay"), tool("refund")))
    page.goto(f"{site.http}/comparisons/{cli('compare', 'main', 'pr', '--format', 'json').json['id']}")
    tools = page.get_by_label("Tools that change things")
    expect(tools).to_be_hidden()
    page.get_by_label("Level").select_option("effects")
    for given, selector, said in (
        ("", ".notice", "needs the tools"),
        ("pay, ref*", "h1", "pass"),
        ("pay get_*", "h1", "fail"),
    ):
        tools.fill(given)
        page.get_by_role("button", name="Compare").click()
        expect(page.locator(selector).last).to_contain_text(said)
    page.get_by_role("link", name="Swap").click()
    expect(page.locator("h1")).to_contain_text("fail pr → main")
    expect(tools).to_have_value("pay get_*")


def test_a_flush_does_not_swap_the_sides_and_a_button_does(page, site):
    site.send(spans(ticket()))
    site.send(spans(ticket(250), NOW + 30), x_otelreplay_run="pr-481")
    ingest("archive", spans(ticket(), NOW - 999))  # written last, but the oldest
    [written] = (open_store(".otelreplay").run("main").path / "journal").glob(f"*{journal.SUFFIX}")
    parquet.flushed_path(written).parent.mkdir(exist_ok=True)
    parquet.write_spans(parquet.flushed_path(written), journal.read_journal(written))
    page.goto(site.http)
    assert page.locator("td.wide a").all_inner_texts() == ["pr-481", "main", "archive"]
    for run in ("pr-481", "main"):
        page.get_by_label(f"Tick {run}").check()
    expect(page.locator(".picked output")).to_have_text("Baseline main → candidate pr-481")
    page.get_by_role("button", name="Swap").click()
    expect(page.locator(".picked output")).to_have_text("Baseline pr-481 → candidate main")
    page.get_by_role("button", name="Compare the two ticked").click()
    expect(page.locator("h1")).to_contain_text("pr-481 → main")


@pytest.mark.parametrize("size", [None, PHONE])
def test_a_clicked_step_stays_where_it_is_and_a_link_finds_a_late_one(page, site, size):
    site.send(trace := long_trace(260))
    if size:
        page.set_viewport_size(size)
    address = f"{site.http}/trace?run=main&id={trace[0].trace_id}"
    page.goto(address)
    for number in (70, 73):
        line = page.locator(".line").nth(number)
        line.evaluate("it => it.scrollIntoView({block: 'center'})")
        top = line.bounding_box()["y"]
        line.click()
        expect(page.locator("#detail")).to_contain_text(f'"n": {number}')
        expect(page.locator("#detail h2")).to_be_in_viewport()
        assert line.bounding_box()["y"] == pytest.approx(top, abs=2)
    for ending in ("", "&view=waterfall", "&page=1#detail"):
        page.goto(f"{address}&span={trace[230].span_id}{ending}")
        for selector in (".line[aria-current]", "#detail h2"):
            expect(page.locator(selector)).to_contain_text("step230")
            expect(page.locator(selector)).to_be_in_viewport()


def test_without_scripts_a_clicked_step_stays_in_sight(browser, site):
    site.send(trace := long_trace(86))
    with browser.new_page(java_script_enabled=False) as tab:
        tab.goto(f"{site.http}/trace?run=main&id={trace[0].trace_id}")
        tab.get_by_role("link", name="step70").click()
        for selector in (".line[aria-current]", "#detail h2"):
            expect(tab.locator(selector)).to_contain_text("step70")
            expect(tab.locator(selector)).to_be_in_viewport()


def test_the_next_page_repeats_no_row_while_traces_arrive(page, site):
    def send(numbers):
        site.send([span for n in numbers for span in spans(case(tool("a"), name=f"t{n}"), NOW + n)])

    send(range(60))
    page.goto(f"{site.http}/traces")
    page.get_by_label("Tick t59").check()  # This stops the list from refreshing.
    seen = titles(page)
    for start in (60, 67):
        send(range(start, start + 7))
        with page.expect_navigation():
            page.get_by_role("link", name="Next").click()
        seen += titles(page)
    assert seen == [f"t{n}" for n in reversed(range(60))]
    with page.expect_navigation():
        page.get_by_role("link", name="Previous").click()
    assert titles(page) == seen[25:50]


def test_a_row_is_a_trial_with_true_figures(page, site):
    for trace in conversation(120):
        site.send(trace)
    for name in ("first_tool", "second_tool"):
        site.send(spans(tool(name, **{"otelreplay.trial": "t", "otelreplay.case": "joined"}), NOW + 10))
    resent = spans(case(llm("a", "b", tokens=(10, 2)), llm("c", "d"), name="resent"), NOW + 20)
    for _ in range(2):
        site.send(resent)
    page.goto(f"{site.http}/traces")
    assert titles(page) == ["resent", "joined", "Is there a room in Paris?"]
    figures = [(row["Spans"], row["Tokens"]) for row in (cells(page, title) for title in titles(page))]
    assert figures == [("3", "≥ 12"), ("2", "0"), ("5", "?")]
    page.get_by_label("Tool").fill("GET_Price")
    page.get_by_role("button", name="Search").click()
    expect(page.locator("td.wide")).to_have_text(["Is there a room in Paris? · 2 traces"])
    page.get_by_role("link", name="Paris").click()
    expect(page.locator("main")).to_contain_text("tokens unknown")
    page.goto(site.http)
    assert cells(page, "main")["Spans"] == "10"


@pytest.mark.parametrize("is_large_run", [False, True])
def test_a_large_trace_and_a_long_name_are_listed_and_found(page, site, request, is_large_run):
    if is_large_run:
        request.getfixturevalue("no_deriving")
    site.send(long_trace(2101))
    site.send([Span("a" * 32, "b" * 16, None, "GET /cart", 1, 2 * 10**9 + 1)])
    for ending in ("today.", "tomorrow."):
        site.send(spans(llm(QUESTION + ending, "Yes."), NOW + 99))
    page.goto(f"{site.http}/traces")
    assert [cells(page, "long")[column] for column in ("Spans", "Time")] == ["2,101", "21.00s"]
    assert cells(page, "GET /cart")["Time"] == "2.00s"
    name = titles(page)[0]
    assert re.search(" #[0-9a-f]{8}$", name)
    page.get_by_label("Text").fill(name)
    with page.expect_navigation():
        page.get_by_role("button", name="Search").click()
    assert name in titles(page) and len(titles(page)) == (2 if is_large_run else 1)


def test_a_large_run_joins_its_conversations_once_it_has_been_compared(site, no_deriving):
    first, second = conversation(120)
    site.send(first + second)
    assert get(site, "/traces").text.count('href="/trace?') == 2
    assert "eur" in get(site, "/trace", run="main", id=first[0].trace_id, span=second[-1].span_id).text
    get(site, "/compare", baseline="run:main", candidate="run:main")
    assert get(site, "/traces").text.count('href="/trace?') == 1


def test_a_mistyped_address_has_a_way_back(page, site):
    assert page.goto(f"{site.http}/no/such page").status == 404
    expect(page.get_by_role("alert")).to_contain_text("no page at")
    page.get_by_role("link", name="Runs").first.click()
    expect(page.locator("h1")).to_have_text("Runs")
    page.goto(f"{site.http}/traces/?text=a")
    expect(page.get_by_label("Text")).to_have_value("a")
    assert (get(site, "/v1/traces").status, site.request("/v1/trace", b"").status) == (405, 404)


@pytest.mark.skipif(not buckets.WEED, reason="SeaweedFS is not on PATH")
def test_the_pages_work_on_a_bucket(page, workspace, monkeypatch):
    store = f"s3://{buckets.BUCKET}/ui"
    (workspace / "weed").mkdir()
    with buckets.seaweed(workspace / "weed") as (port, _), closing(buckets.Gate(port)) as gate:
        buckets.point_at(gate.url, monkeypatch)
        monkeypatch.setenv("OTELREPLAY_STORE", store)
        monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / "writer"))
        ingest("old", ticket())
        ingest("new", ticket(250))
        cli("compare", "old", "new")
        monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / "reader"))
        with receiver(store=store) as server:
            page.goto(server.http)
            for run in ("old", "new"):
                page.get_by_label(f"Tick {run}").check()
            assert not list(Path("reader").glob("**/*.parquet"))
            page.get_by_role("button", name="Compare the two ticked").click()
            expect(page.locator("h1")).to_contain_text("fail old → new")
            page.get_by_role("link", name="History").click()
            page.get_by_role("link", name="old → new").click()
            page.get_by_role("link", name="Open the span of cause 1").click()
            expect(page.locator("#detail")).to_contain_text('"eur": 250')
            page.goto(f"{server.http}/traces?tool=get_price&text=250")
            assert page.locator("td.run").all_inner_texts() == ["new"]


@pytest.mark.skipif(not FIREFOX, reason="Firefox is not on PATH")
def test_the_sign_in_and_the_main_pages_work_in_firefox(workspace):
    for run, price in (("main", 120), ("pr", 250)):
        steps = [tool(f"step{n}") for n in range(80)]
        long = case(*steps, tool("get_price", {}, {"eur": price}), name="long")
        ingest(run, [long, *(ticket(name=f"city {n}") for n in range(6))])
    cli("compare", "main", "pr")
    with receiver(token="s3cret") as server, firefox(workspace / "profile") as tab:
        tab.passwords = ["wrong", "s3cret"]
        tab.goto(server.http)
        tab.shows("h1", "Runs")
        assert not tab.passwords
        for run in ("main", "pr"):
            tab.click(f'[aria-label="Tick {run}"]')
        tab.shows(".picked", "Baseline main → candidate pr")
        tab.click('[name="ticked"]')
        tab.shows(".cause .diff", "120 → 250")
        tab.type("[data-filter]", "city 3")
        tab.shows(".cases output", "1 of 7")
        tab.click(".cause .to-span")
        tab.shows("#detail", '"eur": 250')
        in_sight = "(y => y >= 0 && y < innerHeight)(document.querySelector('%s').getBoundingClientRect().y)"
        assert tab.evaluate(in_sight % ".line[aria-current]") and tab.evaluate(in_sight % "#detail")
        tab.click(".line:nth-of-type(72)")
        tab.shows("#detail", "step70")
        assert tab.evaluate(in_sight % ".line[aria-current]") and tab.evaluate("scrollY") > 0
        tab.click(".tabs a:nth-child(2)")
        tab.shows("#detail", "gen_ai.agent.name")
        tab.click(".tabs a:nth-child(3)")
        tab.shows(".turn", "step0")
        tab.resize(**PHONE)
        for path, said in (
            ("/traces", "city 5"),
            ("/comparisons", "main → pr"),
            ("/compare?baseline=run:main&candidate=run:pr", "get_price"),
            ("/branches", "Branches"),
            ("/cases", "Cases"),
            ("/nowhere", "no page at"),
        ):
            tab.goto(server.http + path)
            tab.shows("main", said)
            assert tab.evaluate("document.documentElement.scrollWidth") <= PHONE["width"], path
