"""`test --since` excuses a failure that is the same or better, and no other."""

import json
from pathlib import Path

import pytest

from tests.support.checks import fresh_imports, write  # noqa: F401
from tests.support.commands import cli

pytestmark = pytest.mark.usefixtures("fresh_imports")
AGENT = """
    import json, uuid, otelreplay
    from otelreplay.assertions import Check

    def answer(question):
        *calls, said = json.load(open("plan.json"))
        for name, value in calls:
            otelreplay.tool(name=name)(lambda value: "ok")(str(uuid.uuid4()) if value == "ID" else value)
        return said

    def judge(rubric, given, answer):
        return len(answer) / 10, answer

    class Short(Check):
        def evaluate(self, trial):
            return self.failed(f"it has {len(trial.answer)} letters")
"""
LIMIT = {"arg_lte": {"tool": "pay", "arg": "value", "value": 100}}
PATTERN = {"arg_pattern": {"tool": "pay", "arg": "value", "pattern": "A-[0-9]+"}}
SCHEMA = {"json_schema": {"required": ["a", "b", "c"], "properties": {"a": {"maximum": 5}}}}
A, B = ["a", 1], ["b", 1]


def pays(*values):
    return [*(["pay", value] for value in values), "Done."]


def says(text):
    return [A, text]


# Each entry has a check, the earlier behaviour, later behaviours that are excused, and ones that are not.
STORIES = {
    "overshoot": (LIMIT, pays(150), [pays(120), pays(5, 150)], [pays(9000), pays(150, 150), pays("all")]),
    "two over": (LIMIT, pays(150, 120), [pays(120)], [pays(150, 140), pays(150, 120, 101)]),
    "pattern": (PATTERN, pays("x"), [pays("A-1", "x")], [pays("y"), pays("x", "x")]),
    "new ids": (PATTERN, pays("ID"), [], [pays("ID", "ID")]),
    "count": (
        {"call_count": {"tool": "pay", "count": 1}},
        pays(1, 2, 3),
        [pays(1, 2)],
        [pays(1, 2, 3, 4), says("")],
    ),
    "steps": ({"step_count": {"min": 4}}, pays(1, 2), [pays(1, 2, 3)], [pays(1)]),
    "loop": ("no_loop", pays(1, 1, 1, 1), [pays(1, 1, 1)], [pays(1, 1, 1, 1, 1)]),
    "approval": ({"approval_gate": "pay"}, pays(1, 2), [pays(1)], [pays(1, 2, 3)]),
    "before": ({"called_before": {"first": "a", "then": "pay"}}, pays(1), [], [pays(1, 2)]),
    "exclusion": ({"mutual_exclusion": ["a", "b", "c"]}, [A, B, ""], [], [[A, B, ["c", 1], ""]]),
    "forbidden": ({"arg_not_contains": {"tool": "pay", "value": ["x", "y"]}}, pays("x"), [], [pays("xy")]),
    "text": ({"contains": ["a", "b", "c"]}, says("a"), [says("ab"), says("a!")], [says("b"), says("?")]),
    "numbers": (
        "no_fabricated_numbers",
        says("$7 or $8"),
        [says("Just $8.")],
        [says("$7, $8, $9"), says("$70")],
    ),
    "schema": (SCHEMA, says('{"a": 7, "b": 1}'), [], [says('{"a": 7}'), says("No.")]),
    "judge": ({"judge": {"rubric": "R", "function": "bot:judge"}}, says("abc"), [says("wxyz")], [says("a")]),
    "custom": ({"custom": {"use": "bot:Short"}}, says("abc"), [says("xyz")], [says("abcd")]),
}


def results(plan, *arguments):
    write("plan.json", json.dumps(plan))
    return cli("test", "--live", "--format", "json", *arguments)


def begin(check, plan):
    write("bot.py", AGENT)
    write("c.yaml", f"otelreplay: 1\nagent: bot:answer\ninput: Go.\nchecks: [{json.dumps(check)}]\n")
    ran = results(plan)
    assert ran.code == 1, ran
    return ran.json


def codes(earlier, plans):
    write("earlier.json", json.dumps(earlier))
    return [results(plan, "--since", "earlier.json").code for plan in plans]


@pytest.mark.slow
@pytest.mark.parametrize("has_faults", [True, False], ids=["with faults", "as version 0.1 stored them"])
@pytest.mark.parametrize("story", STORIES)
def test_only_the_same_or_better_is_excused(story, has_faults):
    check, before, better, worse = STORIES[story]
    earlier = begin(check, before)
    if not has_faults:
        earlier["cases"][0]["checks"][0]["faults"] = []
    assert codes(earlier, [before, *better, *worse]) == [0] * (1 + len(better)) + [1] * len(worse)


def test_a_limit_in_a_schema_has_a_size():
    earlier = begin(SCHEMA, says('{"a": 7}'))
    assert codes(earlier, [says('{"a": 6, "b": 1}'), says('{"a": 8, "b": 1, "c": 1}')]) == [0, 1]


def test_stored_faults_hold_no_secret():
    secret = "ghp_" + "a1B2c3" * 6
    assert secret not in json.dumps(begin({"contains": secret}, says("Hello.")))


@pytest.mark.slow
@pytest.mark.parametrize("has_sizes", [True, False], ids=["with sizes", "as version 0.1 stored them"])
def test_a_known_regression_does_not_excuse_another_value_in_the_same_step(has_sizes):
    write("bot.py", AGENT)
    write("c.yaml", "otelreplay: 1\nagent: bot:answer\ninput: Go.\nbaseline: v1\n")
    write("plan.json", json.dumps(pays(84)))
    assert cli("test", "--record").code == 0
    earlier = results(pays(90)).json
    (line,) = earlier["cases"][0]["checks"]
    if not has_sizes:
        line["faults"] = [it for it in line["faults"] if "(by " not in it and " as its " not in it]
    assert codes(earlier, [pays(90), pays(8400)]) == [0, 1]


def test_results_that_powershell_saved_as_utf_16_are_read():
    write("a.yaml", "otelreplay: 1\ntext: Café\nchecks: [contains: tea]\n")
    first = cli("test", "--format", "json")
    Path("old.json").write_text(first.out, "utf-16")
    assert (first.code, cli("test", "--since", "old.json").code) == (1, 0)
    Path("old.json").write_text(json.dumps(first.json, ensure_ascii=False), "cp1252")
    cli("test", "--since", "old.json").refused("old.json", "save it as UTF-8")
