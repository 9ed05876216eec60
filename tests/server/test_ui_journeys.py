"""The web UI's main journeys, in headless Chromium."""

import json
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from playwright.sync_api import expect

from tests.support.browser import browser, page  # noqa: F401
from tests.support.commands import cli
from tests.support.hostile import HOSTILE, hostile_case
from tests.support.receivers import served
from tests.support.traces import case, llm, save, spans, ticket, tool
from tests.support.ui import CASE, site, write_agent  # noqa: F401

# ruff: noqa: F811

WAIT = 90_000


def click(page, name, role="link"):
    page.get_by_role(role, name=name).first.click()


def shows(page, selector, text):
    expect(page.locator(selector).first).to_contain_text(text, timeout=WAIT)


def test_a_trace_arrives_is_read_and_becomes_a_baseline(page):
    with served("--run", "live") as server:
        page.goto(f"{server.http}/traces")
        shows(page, "main", "No traces yet")
        server.send(spans(ticket(name="Paris trip")))
        click(page, "Paris trip")  # with no reload
        click(page, "get_price")
        shows(page, "#detail", '"eur": 120')
        page.reload()  # a step has its own address
        shows(page, "#detail", '"eur": 120')
        click(page, "Waterfall")
        shows(page, "#detail", "gen_ai.agent.name")
        click(page, "Conversation")
        shows(page, ".turn", "Looking.")
        click(page, "live")
        click(page, "Promote to a baseline")
        page.get_by_label("Baseline's name").fill("v1")
        click(page, "Preview", "button")
        shows(page, ".facts", "Paris trip")
        click(page, "Save the baseline", "button")
        shows(page, ".notice", "v1 is saved")
    assert len(list(Path("baselines/v1").glob("*.jsonl"))) == 1


def test_two_runs_are_compared_and_a_cascade_is_opened(page, site):
    for run, price in (("main", 1200), ("pr/4 81", 2500)):
        steps = tool("get_price", {}, {"eur": price}), tool("convert", {"amount": price}, price * 2)
        cli("ingest", save("run.jsonl", case(*steps, llm("Total?", "Done."))), "--run", run)
    page.goto(site.http)
    page.get_by_label("Tick main").check()
    page.get_by_label("Tick pr/4 81").check()
    click(page, "Compare the two ticked", "button")
    shows(page, "h1", "main → pr/4 81")
    shows(page, ".cause h3", "get_price")
    page.locator(".row.cascade summary").first.click()
    expect(page.locator(".row.cascade .opened").first).to_be_visible()
    shows(page, ".row.cascade .opened", "Follows from get_price")


def test_a_case_is_drafted_edited_and_run(page, site):
    write_agent()
    site.send(spans(case(tool("get_price", {"city": "Paris"}, {"eur": 120}), name="trip", asked="Paris")))
    page.goto(f"{site.http}/traces")
    click(page, "trip")
    click(page, "Draft a case")
    editor = page.get_by_label("The case, as YAML")
    text = editor.input_value().replace("my_agent:", "shop:")
    line = str(text.count("\n") + 1)
    editor.fill(f"{text}  - contians: 99 euros\n")
    shows(page, "#fault", f"Line {line}:")  # as it is typed
    shows(page, "#gutter .fail", line)
    click(page, f"Line {line}")
    assert "contians" in editor.evaluate("it => it.value.slice(it.selectionStart, it.selectionEnd)")
    editor.fill(f"{text}  - contains: 99 euros\n")
    click(page, "Save and run", "button")
    shows(page, ".outcome h2", "fail")
    shows(page, ".check:has(.pass)", "get_price")
    shows(page, ".check:has(.fail)", "99 euros")
    shows(page, "#gutter .fail", line)
    editor.fill(f"{text}  - contains: 120 euros\n")
    shows(page, "#result", "has changed since this result")
    click(page, "Save and run", "button")
    shows(page, ".outcome h2", "pass")
    click(page, "Cases")
    shows(page, "tr:has(td)", "pass")
    assert Path("cases/trip.yaml").read_text().endswith("contains: 120 euros\n")


def test_another_sites_page_can_neither_read_nor_save(page, site):
    class Other(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            fields = f"<textarea name=text>{CASE}</textarea><button>Go</button>"
            form = f"<form method=post action='{site.http}/case?file=a.yaml'>{fields}</form>"
            self.wfile.write(f"<!doctype html>{form}".encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Other) as other:
        Thread(target=other.serve_forever, daemon=True).start()
        page.goto(f"http://127.0.0.1:{other.server_port}")
        read = page.evaluate("at => fetch(at).then(it => it.text(), () => 'refused')", f"{site.http}/cases")
        with page.expect_response(lambda answer: answer.request.method == "POST") as posted:
            click(page, "Go", "button")
        other.shutdown()
    assert (read, posted.value.status, Path("cases").exists()) == ("refused", 403, False)


def test_hostile_content_stays_text_on_every_page(page, site):
    run = "<img src=x onerror=document.title='run'>"
    cli("ingest", save("old.jsonl", hostile_case(1200)), "--run", run)
    cli("ingest", save("new.jsonl", trace := spans(hostile_case(2500))), "--run", "new")
    stored = cli("compare", run, "new", "--format", "json").json["id"]
    one = f"/trace?run=new&id={trace[0].trace_id}"
    write_agent()
    fields = {
        "name": HOSTILE,
        "agent": "shop:answer",
        "input": HOSTILE,
        "checks": [{"contains": HOSTILE * 2}],
    }
    fields["tools"] = [{"tool": "get_price", "args": {"city": "Paris"}, "returns": {"eur": HOSTILE}}]
    for name, more in ((run, {}), ("broken", {HOSTILE: 1})):
        Path("cases").mkdir(exist_ok=True)
        Path(f"cases/{name}.yaml").write_text(json.dumps({"otelreplay": 1} | fields | more))
    page.goto(f"{site.http}/case?file={run}.yaml")
    click(page, "Save and run", "button")
    shows(page, ".check:has(.fail)", "<script>")
    for address in (
        *("/cases", f"/case?file={run}.yaml", "/case?file=broken.yaml", one.replace("trace", "draft", 1)),
        *("/", "/traces", "/traces?text=<script>", f"/traces?run={run}x", "/comparisons"),
        *(f"{one}&view={view}&span={trace[1].span_id}" for view in ("tree", "waterfall", "conversation")),
        *(f"/comparisons/{stored}", f"/compare?baseline=run:{run}&candidate=run:new"),
        f"/promote?run={run}&name=v1",
    ):
        page.goto(site.http + address)
        text = page.locator("main").text_content()
        assert "<img src=x onerror=" in text, address
        assert page.title() != "run", address
        for editor in page.locator("textarea").all():  # it holds the file as it is
            text = text.replace(editor.text_content(), "")
        assert not {*text} & {*"\x1b\x00\u202e"}, address
        assert page.locator("body :is(img, script, [onerror], [href^=javascript])").count() == 0, address
