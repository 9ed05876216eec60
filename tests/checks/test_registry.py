"""Tests how a check is added, and the advice for an argument of the wrong type."""

from pathlib import Path

import pytest

from otelreplay.assertions import assert_text
from otelreplay.checks.base import BadArgument, Check, Count, name_of
from otelreplay.checks.registry import CHECKS, build_check
from tests.support.commands import cli


class MaxWords(Check):
    limit: Count

    def evaluate(self, trial):
        words = len(trial.answer.split())
        return self.passed() if words <= self.limit else self.failed(f"the answer has {words} words")


def test_a_new_check_is_one_class_and_one_registry_entry(monkeypatch):
    monkeypatch.setitem(CHECKS, name_of(MaxWords), MaxWords)
    assert assert_text("one two", {"max_words": 2})[0].label == "max_words 2"
    Path("case.yaml").write_text("otelreplay: 1\ntext: one two three\nchecks:\n  - max_words: {limit: 2}\n")
    ran = cli("test", "case.yaml")
    assert ran.code == 1
    assert "the answer has 3 words" in ran.out


@pytest.mark.parametrize(
    ("name", "given", "fix"),
    [
        ("contains", 84, "put it in quotes"),
        ("contains", ["a", 84], "put it in quotes"),
        ("tool_called", ["a"], "put it in quotes"),
        ("tool_called", {"tool": None}, "give it a value, or remove it"),
        ("contains", "", "see docs/checks.md"),
        ("no_loop", "many", "see docs/checks.md"),
    ],
)
def test_an_argument_of_the_wrong_type_gets_advice_that_would_work(name, given, fix):
    with pytest.raises(BadArgument) as raised:
        build_check(name, given)
    assert raised.value.fix == fix
