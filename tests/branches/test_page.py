"""The Branches page, with the agent of examples/branches, and a case of several trials, in a browser."""

import runpy
import sys
from pathlib import Path

import pytest
from playwright.sync_api import expect

import otelreplay
from tests.comparison.test_reasons import one_call_fewer
from tests.support.browser import browser, page  # noqa: F401
from tests.support.commands import ROOT, cli, column
from tests.support.traces import save
from tests.support.ui import site  # noqa: F401

pytestmark = pytest.mark.slow
EXAMPLE = ROOT / "examples" / "branches"
FRESH = {"total": 84, "percent": 100}
FIRM = "Refund in full, then stop."


@pytest.fixture
def agent(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLE)

    def agent(*flags):
        monkeypatch.setattr(sys, "argv", ["agent.py", *flags])
        runpy.run_path(str(EXAMPLE / "agent.py"), run_name="__main__")

    yield agent
    sys.modules.pop("model", None)


@pytest.fixture
def record(agent):
    def record(run, *flags, trials=1):
        with otelreplay.record(run):
            for _ in range(trials):
                agent(*flags)

    return record


@pytest.fixture
def fork(agent):
    def fork(name, at="get_policy", parent="failed", **change):
        with otelreplay.fork(parent, at=at, name=name, live="tools", **change):
            agent("--stale")

    return fork


@pytest.fixture
def tab(page, site):  # noqa: F811
    def tab():
        page.goto(f"{site.http}/branches")
        return page

    return tab


def row(shown, name):
    return shown.get_by_role("row").filter(has=shown.get_by_role("link", name=name, exact=True))


def span_ids(kind):
    return column(f"SELECT span_id FROM steps WHERE run = 'failed' AND {kind} ORDER BY start_time")


def test_the_page_says_which_attempt_nearly_worked_and_against_what(record, fork, tab):
    record("good")
    record("failed", "--stale")
    fork("bigger", model="gpt-4o")
    fork("firm", system=FIRM)
    fork("fresh", answer=FRESH)
    expect(tab().locator(".badge")).to_have_count(0)
    cli("rank", "--baseline", "good", "--level", "actions")
    cli("compare", "failed", "fresh")
    cli("compare", "bigger", "bigger")
    shown = tab()
    expect(shown.locator(".limb > a")).to_have_text(["failed", "fresh", "firm", "bigger"])
    for name, verdict, score in (
        ("fresh", "pass", "100%"),
        ("firm", "fail", "85%"),
        ("bigger", "fail", "71%"),
    ):
        expect(row(shown, name).locator(".badge")).to_contain_text(verdict)
        expect(row(shown, name)).to_contain_text(f"{score} close")
        expect(row(shown, name)).to_contain_text("against good at level actions")
    expect(row(shown, "firm")).to_contain_text("send_receipt")
    expect(row(shown, "bigger")).to_contain_text("issue_refund")
    assert "fail against good at level actions: 85% close" in cli("branch", "list").out
    for name, verdict in (("fresh", "pass"), ("bigger", "fail")):
        for link in ("against good", "what changed"):
            row(tab(), name).get_by_role("link", name=link).click()
            expect(shown.locator(".badge").first).to_contain_text(verdict)

    Path("paid.yaml").write_text(
        "otelreplay: 1\nagent: app:run\nchecks: [tool_called: issue_refund, tool_called: send_receipt]\n"
    )
    cli("rank", "--checks", "paid.yaml")
    expect(row(tab(), "bigger").locator(".badge")).to_contain_text("pass")
    expect(row(shown, "firm")).to_contain_text("1 of 2 checks, ranked 3 of 3 by the checks of paid.yaml")
    expect(row(shown, "firm")).to_contain_text("First failing check: tool_called")


def test_what_changed_is_about_the_one_trial_that_was_forked(agent, fork, tab):
    with otelreplay.record("failed"):
        agent("--stale")
        agent()
    fork("fresh", at=span_ids("name = 'get_policy'")[0], answer=FRESH)
    shown = tab()
    shown.get_by_role("link", name="what changed").click()
    expect(shown.get_by_role("heading", name="6 steps differ")).to_be_visible()
    shown.get_by_role("link", name="tool issue_refund").click()
    expect(shown.locator("#detail")).to_contain_text("84")


def test_forks_at_different_model_calls_are_told_apart(record, fork, tab):
    record("failed", "--stale")
    for number, span_id in enumerate(span_ids("kind = 'llm'")[:3], 1):
        fork(f"try{number}", at=span_id, model="gpt-4o")
    shown, listed = tab(), cli("branch", "list").out
    for number in (1, 2, 3):
        expect(row(shown, f"try{number}")).to_contain_text(f"call {number} of 4")
        assert f"call {number} of 4" in listed


def test_a_long_change_is_cut_with_a_mark_and_the_conversation_has_the_new_prompt(
    record, fork, tab, monkeypatch
):
    record("failed", "--stale")
    prompt = "Be kind. " * 30 + FIRM
    fork("firm", system=prompt)
    monkeypatch.setenv("COLUMNS", "160")
    assert "..." in cli("branch", "list").out
    shown = tab()
    expect(row(shown, "firm")).to_contain_text("… · what changed")
    shown.get_by_role("link", name="what changed").click()
    expect(shown.locator("dd pre")).to_have_text(f"system {prompt}")
    shown.get_by_role("link", name="llm").last.click()
    shown.get_by_role("link", name="Conversation").click()
    turns = shown.locator(".turn.by-llm")
    expect(turns.nth(0)).to_contain_text("Resolve the ticket.")  # before the fork point
    expect(turns.nth(1)).to_contain_text(FIRM)


@pytest.mark.parametrize("fate", ["deleted", "recorded again"])
def test_a_parent_that_is_gone_does_not_pose_as_the_parent(record, fork, tab, fate):
    record("failed", "--stale")
    fork("fresh", answer=FRESH)
    if fate == "deleted":
        cli("delete", "failed")
    else:
        record("failed", "--stale")
        fork("later", answer=FRESH)
    shown = tab()
    root = shown.get_by_role("row").nth(1)
    expect(root).to_contain_text(f"failed {fate}")
    expect(root.get_by_role("link")).to_have_count(0)
    expect(row(shown, "fresh").get_by_role("link")).to_have_text(["fresh", "what changed"])
    if fate == "recorded again":
        expect(shown.locator(".limb > a")).to_have_text(["fresh", "failed", "later"])
    assert f"failed ({fate})" in cli("branch", "list").out
    row(shown, "fresh").get_by_role("link", name="what changed").click()
    expect(shown.locator("article").first).to_contain_text("get_policy ↗ changed its output")
    for link in shown.locator("main a").all():
        assert shown.request.get(link.evaluate("link => link.href")).ok


def test_a_case_that_fails_over_several_trials_opens_on_a_pair_that_leads_to_its_spans(page, site):  # noqa: F811
    for run, trials in zip(("old", "new"), one_call_fewer(), strict=True):
        assert cli("ingest", save(f"{run}.jsonl", trials), "--run", run).code == 0
    page.goto(f"{site.http}/compare?baseline=run:old&candidate=run:new")
    opened = page.locator("details.case[open]")
    expect(opened).to_contain_text("tool get is called once in a candidate trial")
    step = opened.locator(".row").filter(has_text="not in the candidate")
    step.get_by_role("link").first.click()
    expect(page.locator("#detail")).to_contain_text('"id": 2')
