"""The pages that write lose nothing. These run in headless Chromium, most with and without JavaScript."""

from pathlib import Path

import pytest
from playwright.sync_api import Error, expect

from otelreplay.server.app import LoopbackAccess
from otelreplay.server.ui import jobs
from tests.support import receivers
from tests.support.browser import browser, page  # noqa: F401
from tests.support.commands import cli
from tests.support.traces import save, spans, ticket
from tests.support.ui import CASE, write_agent

# ruff: noqa: F811

pytestmark = pytest.mark.slow
FILE = Path("cases/a.yaml")
MINE, THEIRS = CASE.replace("euros", "dollars"), CASE.replace("input: Paris", "input: Rome")
BROKEN = f"{CASE}  - completon\n"


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """One server for all tests. It finds `cases/` and `baselines/` in each test's own working folder."""
    store = str(tmp_path_factory.mktemp("store"))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(receivers, "Access", LoopbackAccess)
        with receivers.receiver(store=store) as endpoint:
            patch.undo()
            endpoint.store = store
            yield endpoint


@pytest.fixture(autouse=True)
def case_file(workspace):
    FILE.parent.mkdir()
    FILE.write_text(CASE)


@pytest.fixture(params=["script", "no script"])
def tab(request, browser):
    if request.param == "script":
        yield request.getfixturevalue("page")
        return
    with browser.new_context(java_script_enabled=False) as context:
        yield context.new_page()


def opened(tab, server, text=None, file="a.yaml"):
    tab.goto(f"{server.http}/case?file={file}")
    if text:
        tab.fill("#text", text)


def press(tab, name):
    with tab.expect_response(lambda it: it.status != 303 and is_press(it.request)):
        tab.get_by_role("button", name=name).first.click()


def is_press(request):
    return "do=check" not in (request.post_data or "") and request.resource_type in ("fetch", "document")


def shows(tab, selector, text):
    expect(tab.locator(selector).first).to_contain_text(text, timeout=30_000)


def holds(tab, text):
    expect(tab.locator("#text")).to_have_value(text)


def accepted_prompts(tab):
    prompts = []
    tab.on("dialog", lambda dialog: (prompts.append(dialog.type), dialog.accept()))
    return prompts


def ingest(server, run, *traces):
    assert cli("ingest", save("t.jsonl", list(traces)), "--run", run, "--store", server.store).code == 0


def test_refused_text_survives_leaving_and_reloading(page, server):
    prompts = accepted_prompts(page)
    opened(page, server)
    expect(page.locator("#unsaved")).to_be_hidden()
    page.fill("#text", BROKEN)
    expect(page.locator("#unsaved")).to_be_visible()
    press(page, "Save")
    shows(page, "#refusal", "Not saved")
    page.get_by_role("link", name="Traces").click()
    page.wait_for_url("**/traces")
    assert prompts == ["beforeunload"]
    opened(page, server)
    holds(page, BROKEN)
    FILE.write_text(THEIRS)
    page.reload()
    holds(page, BROKEN)
    shows(page, "#conflict", "Rome")
    page.get_by_role("link", name="Discard mine").click()
    holds(page, THEIRS)
    page.fill("#text", MINE)
    press(page, "Save")
    expect(page.locator("#unsaved")).to_be_hidden()
    prompts.clear()
    page.reload()
    assert (prompts, FILE.read_text()) == ([], MINE)


def test_without_a_script_the_server_keeps_refused_text(browser, server):
    with browser.new_context(java_script_enabled=False) as context:
        opened(tab := context.new_page(), server, BROKEN)
        press(tab, "Save")
        expect(tab.locator("#unsaved")).to_be_visible()
        opened(tab, server)
        assert "completon" in tab.locator("details pre").text_content()


def test_text_survives_a_restart_of_the_server(page):
    accepted_prompts(page)
    with receivers.served() as first:
        opened(page, first)
    page.fill("#text", BROKEN)
    shows(page, "#fault", "does not answer")
    page.get_by_role("button", name="Save and run").click()
    shows(page, "#refusal", "Not saved")
    with page.expect_event("framenavigated"), pytest.raises(Error, match="REFUSED"):
        page.reload()
    with receivers.served("--port", first.http.rpartition(":")[2]) as second:
        opened(page, second)
        holds(page, BROKEN)
        shows(page, "#fault", "completon")


def test_text_survives_stop_and_errors(tab, server):
    write_agent("import time\ndef answer(_):\n    time.sleep(300)")
    opened(tab, server)
    press(tab, "Save and run")
    shows(tab, "#result", "Running")
    tab.fill("#text", MINE)
    press(tab, "Stop")
    shows(tab, "#result", "was stopped")
    holds(tab, MINE)
    FILE.write_bytes(b"caf\xe9")
    press(tab, "Save")
    shows(tab, "#refusal", "not UTF-8")
    holds(tab, MINE)
    FILE.write_text(CASE)
    Path("pyproject.toml").write_text("[tool.otelreplay]\nlevle = 1")
    press(tab, "Save and run")
    shows(tab, "#refusal", "levle")
    holds(tab, MINE)


@pytest.mark.parametrize("typed", [MINE, None], ids=["edited", "untouched"])
def test_a_conflict_shows_both_texts_and_only_a_choice_ends_it(tab, server, typed):
    opened(tab, server, typed)
    FILE.write_text(THEIRS)
    for _ in range(2):
        press(tab, "Save and run")
        shows(tab, "#conflict .lines del", "input: Rome")
    tab.get_by_role("button", name="Save and run").dblclick()
    tab.wait_for_load_state("networkidle")
    shows(tab, "#conflict .lines ins", "input: Paris")
    assert (FILE.read_text(), FILE.absolute() in jobs.jobs) == (THEIRS, False)
    FILE.write_text(later := f"{THEIRS}# later\n")
    press(tab, "Replace the file")
    shows(tab, "#conflict .lines", "# later")
    assert FILE.read_text() == later
    tab.get_by_text("Choose again").click()
    press(tab, "Replace the file")
    shows(tab, "#fault", "Saved.")
    assert FILE.read_text() == (typed or CASE)


def test_a_new_file_never_replaces_one(tab, server):
    tab.goto(f"{server.http}/cases")
    for name, said in (("a", "exists already"), ("../b", "not a valid name")):
        tab.get_by_label("New file").fill(name)
        press(tab, "Write a case")
        shows(tab, "[role=alert]", said)
        expect(tab.get_by_label("New file")).to_have_value(name)
    opened(tab, server, MINE, "b.yaml")
    Path("cases/b.yaml").write_text(THEIRS)
    press(tab, "Save")
    shows(tab, "#conflict", "exists already")
    assert not tab.get_by_role("button", name="Replace").count()
    press(tab, "Keep both")
    shows(tab, "h1", "b-2.yaml")
    assert [Path(f"cases/{name}.yaml").read_text() for name in ("b", "b-2")] == [THEIRS, MINE]


def test_drafts_get_names_of_their_own_and_a_clash_is_found(page, server):
    ingest(server, "drafts", trace := spans(ticket(name="trip")))
    for _ in range(2):
        page.goto(f"{server.http}/draft?run=drafts&id={trace[0].trace_id}")
        press(page, "Save")
        shows(page, "#fault", "Saved.")
    text = Path("cases/trip-2.yaml").read_text()
    assert "name: trip (2)\n" in text
    assert "name: trip (3)\n" in cli("draft", "t.jsonl", "--output", "-").out
    page.fill("#text", clashing := text.replace("trip (2)", "trip"))
    press(page, "Save")
    shows(page, "#fault", "cases/trip.yaml:3 has this name too")
    assert Path("cases/trip-2.yaml").read_text() == text
    Path("cases/trip-2.yaml").write_text(clashing)
    accepted_prompts(page)
    page.goto(f"{server.http}/cases")
    expect(page.locator("td .error")).to_have_count(2)


def test_an_open_quote_and_a_misspelt_baseline_are_named(page, server):
    cli("baseline", "set", "support", save("t.jsonl", ticket()))
    opened(page, server, CASE.replace("input: Paris", 'input: "Lunch, $25'))
    shows(page, "#fault", "Line 3: this is not valid YAML: the quote")
    page.fill("#text", "otelreplay: 1\nagent: shop:answer\nbaseline: suport\n")
    shows(page, "#fault", "there is no baseline 'suport'; did you mean 'support'?")
    press(page, "Save")
    cli("test").refused("a.yaml:3", "there is no baseline 'suport'")


def test_only_the_previewed_name_is_saved_and_a_replacement_says_so(tab, server):
    cli("baseline", "set", "exp", save("t.jsonl", ticket()))
    before = [path.read_bytes() for path in sorted(Path("baselines/exp").iterdir())]
    ingest(server, run := f"worse-{Path.cwd().name}", ticket(250))
    tab.goto(f"{server.http}/promote?run={run}&name=exp")
    shows(tab, ".notice", "Saving replaces it")
    tab.get_by_label("Baseline's name").fill("exp-v2")
    press(tab, "Replace the baseline exp")
    shows(tab, "[role=alert]", "Not saved")
    tab.get_by_role("button", name="Save the baseline exp-v2").click()
    assert not Path("baselines/exp-v2").exists()
    tab.get_by_label("I have read").check()
    with tab.expect_request(lambda it: it.method == "POST") as sent:
        press(tab, "Save the baseline exp-v2")
    shows(tab, ".notice", "exp-v2 is saved")
    again = server.request("/promote", sent.value.post_data, origin=server.http)  # as a double click does
    assert again.status == 303
    assert [path.read_bytes() for path in sorted(Path("baselines/exp").iterdir())] == before


def test_a_double_click_saves_a_baseline_and_says_so(page, server):
    ingest(server, "twice", ticket())
    page.goto(f"{server.http}/promote?run=twice&name=v1")
    page.get_by_role("button", name="Save the baseline").dblclick(delay=20)
    shows(page, ".notice", "v1 is saved")


def test_a_changed_case_always_shows_what_differs(page, server):
    Path("pyproject.toml").write_text('[tool.otelreplay]\nlevel = "actions"\n')
    cli("baseline", "set", "v1", save("t.jsonl", [ticket(name=name) for name in ("more", "price", "torn")]))
    next(Path("baselines/v1").glob("torn*")).write_text("{")
    ingest(
        server, "changed", ticket(name="more"), ticket(name="more"), ticket(250, "price"), ticket(name="torn")
    )
    page.goto(f"{server.http}/promote?run=changed&name=v1")
    for said in ("trials goes from 1 to 2", "get_price goes from 120 to 250", "damaged"):
        shows(page, ".facts", said)


def test_a_refused_promotion_keeps_the_form_and_names_no_flag(page, server):
    ingest(server, "failed", ticket(**{"test.case.result.status": "fail"}))
    for name, said in (("a b", "cannot name a baseline"), ("v1", "record the run again")):
        page.goto(f"{server.http}/promote?run=failed&name={name}")
        shows(page, "[role=alert]", said)
        expect(page.get_by_label("Baseline's name")).to_have_value(name)
        assert "--force" not in page.content()


def test_a_wrong_sign_in_ends_on_a_page(browser):
    with receivers.receiver(token="s3cret") as site:
        for password, heading in (("wrong", "Sign in"), ("s3cret", "Runs")):
            with browser.new_context(http_credentials={"username": "me", "password": password}) as context:
                (tab := context.new_page()).goto(site.http)
                shows(tab, "h1", heading)
        assert "token" in site.post(b"", accept="text/html", content_type="application/json").json["message"]
