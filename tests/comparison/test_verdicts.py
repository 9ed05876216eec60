"""Pairing cases, the levels, and budgets."""

import pytest

from tests.support.commands import cli
from tests.support.traces import agent, asks, case, compared, llm, save, story, tool

LEVELS = ["exact", "meaning", "actions", "effects"]
LOOK, REFUND = tool("lookup", {"id": 1}), tool("refund", {"eur": 42})
SAID = llm("q", "I have refunded $42, due in 3 days.")


def verdicts(old, new):
    return "".join(compared(old, new, level=level, effects=["refund*"]).verdict[0] for level in LEVELS)


@pytest.mark.parametrize(
    ("candidate", "expected"),
    [
        ([LOOK, REFUND, SAID], "pppp"),
        ([LOOK, REFUND, llm("q", "I've refunded $42. It is due in 3 days.")], "fppp"),
        ([tool("lookup", {"id": 1}, "other"), REFUND, SAID], "fppp"),
        ([LOOK, REFUND, llm("q", "I have not refunded $42, due in 30 days.")], "ffpp"),
        ([LOOK, REFUND], "ffpp"),
        ([REFUND, LOOK, SAID], "fffp"),
        ([REFUND, SAID], "fffp"),
        ([tool("lookup", {"id": 2}), REFUND, SAID], "fffp"),
        ([LOOK, tool("refund", {"eur": 1}, error="too low"), REFUND, SAID], "fffp"),
        ([LOOK, REFUND, llm("q", None, error="overloaded")], "fffp"),
        ([LOOK, REFUND, REFUND, SAID], "ffff"),
        ([LOOK, tool("refund", {"eur": 420}), SAID], "ffff"),
        ([LOOK, tool("refund", {"eur": 42}, error="declined"), SAID], "ffff"),
        ([LOOK, SAID], "ffff"),
        ([LOOK, REFUND, llm(None, None)], "iipp"),
        ([LOOK, tool("refund", **{"gen_ai.tool.call.arguments": None}), SAID], "iiii"),
    ],
    ids=[
        "same",
        "reworded",
        "other result",
        "not refunded",
        "no answer",
        "reordered",
        "no lookup",
        "other lookup",
        "failed first try",
        "model error",
        "refunded twice",
        "other amount",
        "refund failed",
        "no refund",
        "answer unknown",
        "arguments unknown",
    ],
)
def test_what_fails_at_each_level(candidate, expected):
    assert verdicts(case(LOOK, REFUND, SAID), case(*candidate)) == expected


def test_with_only_the_model_instrumented_its_requests_are_the_actions():
    old, new = (case(llm("q", asks(("1", "refund", {"eur": eur})))) for eur in (42, 420))
    assert verdicts(old, new) == "ffff"


def test_a_level_that_passes_still_names_the_cause():
    comparison = compared(case(llm("q", "a", "Old.")), case(llm("q", "a", "New.")), level="actions")
    assert (comparison.verdict, [(c.change, c.fails) for c in comparison.causes]) == (
        "pass",
        [("prompt", False)],
    )


def test_an_outcome_that_goes_from_pass_to_fail_fails_at_every_level():
    assert verdicts(case(REFUND, outcome="pass"), case(REFUND, outcome="fail")) == "ffff"
    assert verdicts(case(REFUND, outcome="fail"), case(REFUND, outcome="pass")) == "pppp"


def test_an_empty_side_is_inconclusive():
    assert verdicts(case(REFUND), []) == verdicts([], case(REFUND)) == verdicts([], []) == "iiii"


def test_effects_needs_a_pattern_that_matches():
    name = save("t.jsonl", case(LOOK, llm("q", "a", **{"gen_ai.tool.definitions": '[{"name": "refund"}]'})))
    cli("compare", name, name, "--level", "effects").refused("--effect")
    ran = cli("compare", name, name, "--level", "effects", "--effect", "refnud")
    assert (ran.code, "lookup, refund" in " ".join(ran.out.split())) == (3, True)
    assert cli("compare", name, name, "--level", "effects", "--effect", "x", "--effect", "ref*").code == 0


@pytest.mark.slow
def test_a_lost_case_fails_and_a_new_one_is_listed():
    a, b, c = (case(LOOK, name=name) for name in "abc")
    assert [(case.case_name, case.verdict) for case in compared([a, b], [a, c]).cases] == [
        ("a", "pass"),
        ("b", "fail"),
        ("c", "pass"),
    ]
    old, new = save("old.jsonl", [a, b]), save("new.jsonl", [a, c])
    assert "New      'c'" in cli("compare", old, new).out
    assert [cli("compare", old, new, "--case", glob).code for glob in ("a", "[ab]", "c", "z")] == [0, 1, 3, 3]


def test_unnamed_leftovers_pair_by_their_input_and_the_report_says_so():
    def runs(*questions):
        return [agent("bot", llm(question, "ok"), asked=question) for question in questions]

    old = runs("Where is my order 4471?", "Please cancel my subscription", "Is the shop open?")
    new = runs("Please cancel my subscription now", "Where is my order 4472?", "How do I reset a password")
    assert {
        case.case_name: case.paired_with for case in compared(old, new).cases if case.baseline_trials
    } == {
        "Where is my order 4471?": "Where is my order 4472?",
        "Please cancel my subscription": "Please cancel my subscription now",
        "Is the shop open?": None,
    }
    assert (
        "by similar input"
        in cli("compare", save("a.jsonl", runs("One")), save("b.jsonl", runs("Quite another"))).out
    )


@pytest.mark.parametrize(
    ("budget", "code"),
    [
        ("tokens=10%", 1),
        ("tokens=20%", 0),
        ("tokens=19", 1),
        ("cost=5%", 1),
        ("steps=0", 1),
        ("steps=1", 0),
        ("time=0.005", 1),
        ("time=1", 0),
    ],
)
def test_budgets(budget, code):
    old, new = (
        case(llm("q", "a", tokens=(90, 10))),
        case(llm("q", "a", tokens=(90, 10)), llm("r", "b", tokens=(18, 2))),
    )
    assert (
        cli(
            "compare", save("a.jsonl", old), save("b.jsonl", new), "--level", "actions", "--budget", budget
        ).code
        == code
    )


def test_a_budget_on_what_is_unknown_is_inconclusive_and_a_wrong_one_is_refused():
    name = save("t.jsonl", case(llm("q", "a", model="our-own")))
    assert [cli("compare", name, name, "--budget", budget).code for budget in ("cost=1%", "tokens=1%")] == [
        3,
        3,
    ]
    for budget in ("money=1", "cost", "cost=-1"):
        cli("compare", name, name, "--budget", budget).refused("budget")


def test_a_replayed_step_counts_its_recorded_cost_and_no_time():
    replayed = llm("q", "a", tokens=(90, 10), **{"otelreplay.origin": "replayed"})
    comparison = compared(llm("q", "a", tokens=(90, 10)), replayed)
    assert (comparison.candidate_totals.cost_usd, comparison.candidate_totals.duration_ns) == (
        comparison.baseline_totals.cost_usd,
        0,
    )


def test_steps_beneath_a_replayed_tool_are_not_removed():
    old = case(tool("ask", children=[agent("inner", llm("q", "a"), LOOK)]))
    comparison = compared(old, case(tool("ask", **{"otelreplay.origin": "replayed"})))
    assert (comparison.verdict, comparison.not_exercised) == ("pass", 2)
    assert story(compared(old, case(tool("ask"))))[0] == "inner removed ROOT"


@pytest.mark.parametrize("extra", [REFUND, tool("refund", {"eur": 7})], ids=["the same", "another"])
def test_one_more_tool_call_as_a_trace_of_its_own_never_passes(extra):
    assert verdicts([SAID, REFUND], [SAID, REFUND, extra]) == "iiii"
    assert verdicts([SAID, REFUND], [SAID, REFUND] * 3) == "pppp"
