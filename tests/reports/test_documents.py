"""Markdown and JUnit, read back by real parsers."""

import sys

import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from junitparser import Error, Failure, JUnitXml
from markdown_it import MarkdownIt

from otelreplay.model.comparison import ReplayStats
from otelreplay.reports import markdown
from otelreplay.reports.junit import JUnitCase, comparison_junit, junit_xml
from otelreplay.reports.terminal import safe
from otelreplay.store.opening import open_store
from otelreplay.store.sql.history import save_comparison
from tests.support.commands import cli, program
from tests.support.hostile import HOSTILE, hostile_case
from tests.support.traces import case, compared, llm, save, ticket, tool

GFM = MarkdownIt("commonmark").enable(["table", "strikethrough"])
NASTY = st.text("`|\\*_[]()<>!#@&~$:-+=1. \n\x1bab/", max_size=30)


def results(xml):
    (suite,) = JUnitXml.fromstring(xml.encode())
    return {test.name: test.result[0] if test.result else None for test in suite}


def inlines(text):
    return [child for token in GFM.parse(text) for child in token.children or ()]


def test_markdown_names_the_cause_and_keeps_the_exit_code(runs):
    ran = cli("compare", "main", "pr/4 81", "--format", "markdown")
    assert ran.code == 1
    assert ran.out.startswith("## ❌ FAIL: `main` → `pr/4 81`\n")
    assert "### Root cause: tool `get_price` changed its output\n\n```text\neur: 120 -> 250\n```" in ran.out
    assert cli("diff", "last", "--format", "markdown").out == ran.out
    assert cli("compare", "main", "main", "--format", "markdown").out.startswith("## ✅ PASS")


@pytest.mark.slow
def test_replay_prints_the_report_alone(runs):
    ran = cli("replay", "main", "--format", "junit", "--", sys.executable, program("print('chatter')"))
    assert ran.code == 3 and ran.out.startswith("<?xml")
    assert "has no steps" in ran.out and "chatter" not in ran.out


def test_junit_has_a_test_for_each_case():
    blind = case(llm(None, None), name="blind")
    old = save("old.jsonl", [ticket(name="same"), ticket(name="dear"), blind])
    new = save("new.jsonl", [ticket(name="same"), ticket(250, name="dear"), blind])
    ran = cli("compare", old, new, "--format", "junit")
    found = results(ran.out)
    assert (ran.code, found.keys(), found["same"]) == (1, {"same", "dear", "blind"}, None)
    assert isinstance(found["dear"], Failure) and isinstance(found["blind"], Error)
    assert found["dear"].message == "tool get_price changed its output"
    assert "eur: 120 -> 250" in found["dear"].text
    assert 'tests="3" failures="1" errors="1"' in ran.out


def test_a_reason_against_the_whole_run_makes_junit_red():
    more = case(
        llm("Price?", "Looking.", tokens=(900, 2)), tool("get_price", {"city": "Paris"}, {"eur": 120})
    )
    found = results(comparison_junit(compared(ticket(), more, budgets={"tokens": "10%"})))
    assert found["case"] is None and isinstance(found["the run as a whole"], Failure)
    assert "over the budget" in found["the run as a whole"].message
    assert isinstance(results(comparison_junit(compared([], [])))["the run as a whole"], Error)


@pytest.mark.parametrize(("verdict", "kind"), [("fail", Failure), ("inconclusive", Error)])
def test_junit_is_never_greener_than_the_verdict(verdict, kind):
    comparison = compared(ticket(), ticket())
    assert results(comparison_junit(comparison)) == {"case": None}
    comparison.verdict = verdict
    assert isinstance(results(comparison_junit(comparison))["the run as a whole"], kind)


@given(st.text(st.characters(exclude_categories=())))
@example(HOSTILE + "\ud83d")
def test_any_text_gives_well_formed_junit(text):
    (failure,) = results(junit_xml(text, [JUnitCase(text, "fail", text, text)], {text: text})).values()
    assert isinstance(failure, Failure)


def test_hostile_content_stays_text_in_markdown_and_junit():
    comparison = compared([hostile_case(1200), ticket()], [hostile_case(2500), ticket()])
    comparison.baseline = HOSTILE
    comparison.reasons = comparison.warnings = comparison.suggested_masks = [HOSTILE]
    comparison.replay = ReplayStats(mode="locked", misses=[HOSTILE])
    text, xml = markdown.comparison_markdown(comparison), comparison_junit(comparison)
    assert not set(text + xml) & set("\x1b\x00\x07\u202e")
    assert {token.type for token in inlines(text)} <= {"text", "code_inline", "strong_open", "strong_close"}
    assert [token.content.strip() for token in GFM.parse(text) if token.type == "html_block"] == [
        "<details><summary>Cases that did not match: 1</summary>",
        "</details>",
    ]
    assert "h1" not in {token.tag for token in GFM.parse(text)}
    outside_code = "".join(token.content for token in inlines(text) if token.type == "text")
    assert not any(word in outside_code for word in ("@team", "#12", "http://"))
    assert any(name.startswith("<script>") for name in results(xml))


@given(NASTY.filter(str.strip))
def test_escaped_text_reads_back_as_it_was(text):
    cells = inlines(markdown.table(["a", "b"], [[markdown.code(text), "end"]]))[2:]
    assert [(cell.type, cell.content) for cell in cells] == [("code_inline", safe(text)), ("text", "end")]
    (block,) = GFM.parse(markdown.fenced(text))
    assert block.content == text.replace("\x1b", "\\x1b") + "\n"
    line = markdown.prose(text)
    assert [token.type for token in GFM.parse(line)] == ["paragraph_open", "inline", "paragraph_close"]
    assert {token.type for token in inlines(line)} <= {"text", "code_inline"}
    shown = "".join(token.content for token in inlines(line))
    assert shown.replace("`", "") == safe(text).strip().replace("`", "")


@pytest.mark.slow
def test_markdown_fits_a_comment_and_says_what_it_leaves_out():
    def side(word):
        return [case(tool(f"{'🙂' * 50}{n}", {}, word * 3000), name=f"{n}{'🙂' * 200}") for n in range(60)]

    comparison = compared(side("😀 "), side("😡 "))
    comparison.reasons = [f"{n} {'🙂' * 300}" for n in range(100)]
    text = markdown.comparison_markdown(comparison)
    assert 60_000 < len(text.encode()) <= 65_536
    assert text.startswith("## ❌ FAIL") and "left out, to fit a comment" in text.splitlines()[-1]


def test_diff_of_one_case_drops_a_smallest_set_that_names_other_causes(workspace):
    def side(result):
        return [case(tool(name, {}, result), name=name) for name in "ab"]

    comparison = compared(side(1), side(2))
    comparison.smallest_set = [0, 1]
    save_comparison(open_store(workspace / ".otelreplay"), comparison)
    assert "**Undo:** 1 (a), 2 (b)" in cli("diff", "last", "--format", "markdown").out
    ran = cli("diff", "last", "--case", "b", "--format", "markdown")
    assert ran.code == 0 and "tool `b`" in ran.out and "Undo" not in ran.out
