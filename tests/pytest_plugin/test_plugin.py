"""The pytest plugin, through real sessions."""

import shlex
from pathlib import Path

import pytest

from tests.support.commands import cli, sql
from tests.support.sessions import OFFLINE, RECORD, TWO, cassettes, edit, model, project, session, tool_runs
from tests.support.traces import save, ticket

__all__ = ["model"]


def test_record_pass_offline_break_read_and_accept():
    project(TWO)
    missing = session()
    assert set(missing.outcomes.values()) == {"failure"} and not tool_runs()
    assert "pytest --otelreplay-record test_shop.py::test_lamp" in missing.texts["test_lamp"]
    assert cli("diff", "last", "--format", "json").json["verdict"] == "inconclusive"

    recorded = session(RECORD)
    assert recorded.code == 0 and "Baselines: 2 new" in recorded.out, recorded.out
    assert sorted(path.name for path in Path("baselines").iterdir()) == ["furniture", "test_shop"]
    before = cassettes()

    offline = session(**OFFLINE)
    assert offline.code == 0 and "2 pass; 5 replayed and 1 live calls" in offline.out, offline.out
    assert tool_runs() == ["lamp", "desk", "desk"]

    edit("shop.py", "Quote the price.", "Quote the price, politely.")
    broken = session(**OFFLINE)
    text = broken.texts["test_lamp"]
    for expected in (
        "Root cause: llm",
        "changed its prompt",
        "politely",
        "-> tool get_price",
        "--otelreplay-mode selective",
    ):
        assert expected in " ".join(text.split())
    assert (broken.code, cassettes()) == (1, before)
    whole = cli("diff", "last", "--format", "json").json
    assert [(cause["change"], cause["cases"]) for cause in whole["causes"]] == [("prompt", 2)]

    accepted = session(*shlex.split(text.partition("If the change is intended: pytest")[2]))
    assert accepted.code == 0 and "1 changed" in accepted.out and "politely" in accepted.out, accepted.out
    assert session(**OFFLINE).outcomes == {"test_lamp": "passed", "test_desk": "failure"}


def test_the_mode_is_overridden_and_a_test_keeps_its_own_failure():
    project(TWO)
    session(RECORD)
    edit("shop.py", "PRICE = 120", "PRICE = 250")
    before = cassettes()
    full = session("--otelreplay-mode=selective", "--otelreplay-live=tool:get_price")
    for text in full.texts.values():
        assert "Root cause: tool get_price changed its output" in text and "120 -> 250" in text
    assert "assert 'It costs $250.' == 'It costs $120.'" in full.texts["test_desk"]
    off = session("--otelreplay-mode=off")
    assert off.outcomes == {"test_lamp": "passed", "test_desk": "failure"} and "Root cause" not in off.out
    assert cassettes() == before
    assert session(RECORD, "--otelreplay-mode=off").code == pytest.ExitCode.USAGE_ERROR


def test_only_a_test_that_passed_becomes_a_baseline_and_each_trial_has_its_outcome():
    project("""
    import unittest
    pytestmark = pytest.mark.otelreplay

    @pytest.fixture
    def dirty():
        yield
        raise RuntimeError

    def test_good(): quote("a")
    def test_asserts(): assert not quote("b")
    def test_teardown(dirty): quote("c")
    def test_skips(): pytest.skip(quote("d"))
    def test_no_agent(): pass

    @pytest.mark.xfail
    def test_expected(): assert not quote("e")

    def test_sub(subtests):
        with subtests.test():
            assert not quote("f")

    class TestOld(unittest.TestCase):
        def test_unit(self): self.assertFalse(quote("g"))
    """)
    ran = session(RECORD)
    assert list(cassettes()) == ["test_shop.py::test_good"] and "1 new, 7 not saved" in ran.out, ran.out
    assert "cannot be a baseline: no model or tool call" in ran.texts["test_no_agent"]
    rows = sql(
        "select distinct attributes['otelreplay.case'] as name, "
        "attributes['test.case.result.status'] as outcome from spans where run = 'pytest'"
    )
    failed = dict.fromkeys(["asserts", "teardown", "expected", "sub", "unit"], "fail")
    assert {r["name"].split("::test_")[1]: r["outcome"] for r in rows} == failed | {
        "good": "pass",
        "skips": None,
    }
    assert [row["run"] for row in sql("select run from runs")] == ["pytest"]

    before = cassettes()
    edit("test_shop.py", 'quote("a")', 'assert not quote("z")')
    assert (session(RECORD, "-k", "good").code, cassettes()) == (1, before)


def test_nothing_but_a_pass_passes():
    project("""
    import os, unittest
    from opentelemetry import trace
    pytestmark = pytest.mark.otelreplay
    LATER = "LATER" in os.environ

    def test_swallows():
        try:
            quote("other" if LATER else "lamp")
        except Exception:
            pass

    def test_skips_when_the_model_is_away():
        try:
            quote("other" if LATER else "lamp")
        except Exception:
            pytest.skip("no model")

    class TestOld(unittest.TestCase):
        def test_unit_fails(self):
            self.assertTrue(quote("lamp") and (LATER or quote("desk")) and not LATER)

        def test_unit_skips(self):
            try:
                quote("other" if LATER else "lamp")
            except Exception:
                self.skipTest("no model")

    def test_does_nothing():
        LATER or quote("lamp")

    def test_damaged():
        quote("lamp")

    def test_loses_content():
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "look"}
        if not LATER:
            attributes |= {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": "1"}
        trace.get_tracer("app").start_span("look", attributes=attributes).end()

    @pytest.mark.otelreplay(mod="full")
    def test_typo(): quote("typo")

    @pytest.mark.otelreplay("../up")
    def test_bad_name(): quote("typo")

    @pytest.mark.otelreplay(level="strict")
    def test_bad_level(): quote("typo")
    """)
    session(RECORD)
    (damaged,) = Path("baselines/test_shop").glob("*damaged*")
    edit(damaged, "120", "121")
    ran = session(LATER="1", **OFFLINE)
    expected = {
        "test_swallows": 'expected "lamp", got "other"',
        "test_skips_when_the_model_is_away": "no recorded call matches",
        "test_unit_fails": "was removed",
        "test_unit_skips": "no recorded call matches",
        "test_does_nothing": "INCONCLUSIVE",
        "test_damaged": "was changed; restore it from git",
        "test_loses_content": "INCONCLUSIVE",
        "test_typo": "no argument 'mod'; did you mean 'mode'?",
        "test_bad_name": "cannot name a baseline",
        "test_bad_level": "no level 'strict'",
    }
    assert set(ran.outcomes.values()) == {"failure", "error"} and "typo" not in tool_runs()
    for name, words in expected.items():
        assert words in ran.texts[name], ran.texts[name]


def test_the_fixture_gives_the_trial_so_far_the_comparison_and_the_statistics():
    project("""
    from otelreplay.assertions import assert_call_count

    @pytest.mark.otelreplay
    def test_reads(otelreplay_trial):
        with pytest.raises(otelreplay.OtelreplayError, match="no model or tool call"):
            otelreplay_trial.trial
        quote("lamp")
        assert [step.kind for step in otelreplay_trial.trial.steps] == ["llm", "tool", "llm"]
        is_live = otelreplay_trial.mode == "record"
        assert otelreplay_trial.comparison.verdict == ("pass" if is_live else "fail")
        quote("desk")
        assert otelreplay_trial.comparison and otelreplay_trial.comparison.divergences.is_empty()
        assert (otelreplay_trial.hits, otelreplay_trial.live_calls) == ((0, 6) if is_live else (6, 0))

    def test_unmarked(otelreplay_trial):
        assert get_price("pen") == otelreplay_trial.trial.steps[0].output
        assert_call_count(otelreplay_trial, "get_price", 1)
        assert_call_count("main", "get_price", 1)  # the store's runs are in reach
        with pytest.raises(otelreplay.OtelreplayError, match="add @pytest.mark.otelreplay"):
            otelreplay_trial.comparison
    """)
    cli("ingest", save("main.jsonl", ticket()), "--run", "main")
    for ran in (session(RECORD), session(**OFFLINE)):
        assert ran.code == 0, ran.out
    assert list(cassettes()) == ["test_shop.py::test_reads"]
    assert session("--otelreplay-mode=off").outcomes == {"test_reads": "skipped", "test_unmarked": "passed"}
