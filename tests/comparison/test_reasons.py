"""With several trials, each reason is true of the traces, and each failed case opens on a pair."""

import json
import random
import re
import subprocess
import sys
from collections import Counter

import pytest

from tests.comparison.test_noise import live
from tests.support.commands import cli
from tests.support.traces import asks, case, compared, llm, save, spans, tool

COUNT = r"(once|\d+ times)"
NEW = "in a candidate trial"
STATEMENTS = {
    "count": rf"(is called|fails or is cut short) {COUNT} {NEW}, and {COUNT} in every baseline trial",
    "fewer": rf"is called {COUNT} {NEW}, and {COUNT} in a baseline trial; a call that is in .*",
    "new": rf"has (.*) {NEW}, and in no baseline trial",
    "missing": rf"has (.*) in (every|\d+) (?:baseline trial|of the baseline's trials), but not {NEW}",
}


def attempt(chance, odd):
    """One trial as plain data: a list of calls. `odd` is how often it departs from the usual."""

    def rare():
        return chance.random() < odd

    found = {"hits": chance.randrange(3), "index": "new" if rare() else "old"}
    calls = [{"name": "search", "input": {"q": chance.choice("ab")}, "output": found}]
    for order in range(3 - (rare() or rare())):
        output = {"id": order, "eur": 7 if rare() else 5} | ({"late": True} if rare() else {})
        calls.append({"name": "get", "input": {"id": order}, "output": output})
    for _ in range(1 + rare()):
        paid = {"eur": 420 if rare() else 42, "note": chance.choice("xyz"), "to": "Ann"}
        calls.append(
            {"name": "pay", "input": paid} | ({"error": "busy"} if rare() else {"output": {"ok": 1}})
        )
    return calls + [{"name": "audit", "input": {}, "output": {"ok": 1}}] * rare()


def as_trace(calls, has_model):
    steps = []
    for at, call in enumerate(calls):
        if has_model:
            steps.append(llm("q", asks((f"c{at}", call["name"], call["input"]))))
        steps.append(tool(call["name"], call["input"], call.get("output"), f"c{at}", call.get("error")))
    return spans(case(*steps))


def number(words):
    return 1 if words == "once" else int(words.split()[0])


def has(calls, what):
    path, _, text = what.removeprefix("the field ").partition(" = ")
    facet, _, field = path.partition(".")
    values = [call[facet] for call in calls if facet in call]
    values = [value[field] for value in values if field in value] if field else values
    return json.loads(text) in values if text else bool(values)


def checked(reason, olds, news, old, new):
    """Checks a reason against the calls alone, for the trials `old` and `new`. Returns its kind."""
    _, name, rest = reason.split(" ", 2)
    old, new, *olds = ([call for call in calls if call["name"] == name] for calls in (old, new, *olds))
    kind, said = next(
        (k, found.groups()) for k, form in STATEMENTS.items() if (found := re.fullmatch(form, rest))
    )
    if kind == "count":
        counts = [sum(said[0] == "is called" or "error" in call for call in calls) for calls in (new, *olds)]
        assert counts == [number(said[1])] + [number(said[2])] * len(olds) and counts[0] != counts[1]
    elif kind == "fewer":
        assert number(said[0]) == len(new) < len(old) == number(said[1])
    elif kind == "new":
        assert has(new, said[0]) and not any(has(calls, said[0]) for calls in olds)
    else:
        assert has(old, said[0]) and not has(new, said[0])
        assert sum(has(calls, said[0]) for calls in olds) == (
            len(olds) if said[1] == "every" else int(said[1])
        )
    return kind


@pytest.mark.slow
def test_each_reason_is_true_of_the_pair_that_its_case_opens_on():
    kinds = Counter()
    for seed in range(300):
        chance = random.Random(seed)
        olds, news = ([attempt(chance, odd) for _ in range(chance.randint(2, 3))] for odd in (0.01, 0.04))
        sides = [[as_trace(calls, seed % 3 == 0) for calls in side] for side in (olds, news)]
        by_trace = {
            trace[0].trace_id: calls for trace, calls in zip(sides[0] + sides[1], olds + news, strict=True)
        }
        # In a second case the number of calls varies, so that a missing call shows only in its values.
        other = [lookups(*[0] * calls, say="Done.", name="other") for calls in (1, 2) if seed % 2]
        comparison = compared(*(side + other for side in sides))
        result = comparison.cases[0]
        assert result.verdict == comparison.verdict, seed
        if result.verdict != "fail":
            continue
        failing = [d for d in comparison.divergences if d.fails]
        rows = {tuple(step and step.span_id for step in (row.baseline, row.candidate)) for row in result.rows}
        assert (failing[0].baseline_span_id, failing[0].candidate_span_id) in rows, seed
        if result.reason:
            pair = by_trace[failing[0].baseline_trace_id], by_trace[failing[0].candidate_trace_id]
            kinds[checked(result.reason, olds, news, *pair)] += 1
            assert failing[0].name == result.reason.split()[1], seed
    assert len(kinds) >= 3 and kinds.total() >= 15, kinds


def lookups(*ids, say, name="case"):
    calls = (tool("get", {"id": n}, {"id": n, "eur": 5}) for n in ids)
    return case(llm("q", say), *calls, name=name)


def one_call_fewer():
    varied = [lookups(1, say="Hm.", name="other"), lookups(1, 1, say="Ah.", name="other")]
    return (
        [lookups(1, 2, say="One."), lookups(1, 2, say="Two."), *varied],
        [lookups(1, 2, say="One."), lookups(1, say="Two."), *varied],
    )


def test_one_call_fewer_is_not_called_a_changed_output_and_opens_in_each_report():
    old, new = map(save, ("old.jsonl", "new.jsonl"), one_call_fewer())
    said = " ".join(cli("compare", old, new).out.split())
    assert "tool get is called once in a candidate trial, and 2 times in a baseline trial" in said
    assert "--level actions" in said and "otelreplay diff" in said
    assert "tool get: only in the baseline's trial" in cli("diff", "last", "--case", "case").out
    assert "not in the candidate" in cli("diff", "last", "--format", "html").out


@pytest.mark.slow
@pytest.mark.parametrize("change", [{"checks": 0.3}, {"errors": 0.5}, {"amount": 420}, {"passes": 0.4}])
def test_each_case_that_a_shift_fails_opens_on_a_pair(change):
    comparison = compared(live(1, passes=0.9), live(2, **{"passes": 0.9} | change), level="actions")
    failed = [result for result in comparison.cases if result.verdict == "fail"]
    assert failed and all(result.rows for result in failed)
    steps = [d for d in comparison.divergences if d.fails]
    assert {d.case_name for d in steps} == {result.case_name for result in failed}
    if "checks" in change:
        assert {(d.name, d.change, d.cause) for d in steps} == {("check", "removed", 0)}
    assert not comparison.warnings


@pytest.mark.slow
def test_cases_that_differ_within_noise_are_not_called_the_same():
    steady = [case(tool("greet"), name="steady")] * 2
    old, new = (save(f"{seed}.jsonl", live(seed) + steady) for seed in (1, 2))
    ran = cli("compare", old, new, "--level", "actions")
    assert ran.code == 0 and re.search(r"(?m)^Same +1 step$", ran.out) and "Noise " in ran.out
    assert "New " not in ran.out
    reasons = {it["case_name"]: it["reason"] for it in cli("diff", "last", "--format", "json").json["cases"]}
    assert reasons.pop("steady") is None and set(reasons.values()) == {"its trials differ only within noise"}


def test_a_case_with_too_few_trials_is_as_undecided_as_the_headline():
    comparison = compared(live(1, cases=1, trials=3), live(2, cases=1, trials=3), level="actions")
    assert (comparison.verdict, comparison.cases[0].verdict) == ("inconclusive", "inconclusive")


@pytest.mark.slow
def test_actions_is_suggested_only_if_the_baseline_varies():
    assert "--level actions" in compared(live(1), live(2)).warnings[0]
    assert not compared([case(tool("greet"))] * 2, [case(tool("greet")), case(tool("wave"))]).warnings


@pytest.mark.slow
def test_each_failed_case_of_real_trials_opens(shared):
    folder = shared / "trials"
    for name, trials in (("old", "01"), ("new", "23")):
        with open(f"{name}.jsonl", "w") as file:
            command = [sys.executable, folder / "to_otlp.py", folder / "airline.json", *trials, "--outcomes"]
            subprocess.run(command, stdout=file, check=True)
    result = cli("compare", "old.jsonl", "new.jsonl", "--format", "json").json
    failed = {it["case_name"]: it for it in result["cases"] if it["verdict"] == "fail"}
    assert len(failed) == 10 and all(it["rows"] for it in failed.values())
    assert {d["case_name"] for d in result["divergences"] if d["fails"]} == set(failed)
    assert "get_reservation_details is called" in failed["task-28"]["reason"]
