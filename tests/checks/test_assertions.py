import pickle

import pytest

import otelreplay
from otelreplay import assertions as a
from tests.support.checks import outcome, refund, trial, verdict
from tests.support.commands import cli
from tests.support.traces import answers, asks, case, llm, save, text, ticket, together, tool, trials

ORDER = {"type": "object", "required": ["order"], "properties": {"amount": {"type": "integer"}}}
CUT = {"otelreplay.truncated": ["gen_ai.tool.call.arguments"]}
ASKS_REFUND = asks(("c1", "refund", {"amount": 84}))
# Each row has an assertion, arguments with which `refund()` passes, failing ones, and their message.
BOTH_WAYS = [
    (a.assert_step_count, {"count": 3}, {"max": 2}, "the count of steps is 3, expected at most 2"),
    (a.assert_step_count, {"min": 3}, {"min": 4}, "expected at least 4"),
    (a.assert_called_before, ("lookup", "refund"), ("refund", "lookup"), "no call to refund had succeeded"),
    (a.assert_call_count, ("refund", 1), ("refund", 0), "the count of calls to refund is 1, expected 0"),
    (a.assert_completion, ("refund",), ("close",), "close was never called"),
    (a.assert_mutual_exclusion, (["refund", "deny"],), (("refund", "lookup"),), "both lookup and refund"),
    (a.assert_arg_lte, ("refund", "amount", 84), ("refund", "amount", 83.5), "84, over the limit of 83.5"),
    (a.assert_arg_pattern, ("refund", "order", r"A-\d+"), ("refund", "order", r"A-\d"), "does not match"),
    (a.assert_arg_schema, ("refund", ORDER), ("refund", {"required": ["why"]}), "'why' is a required"),
    (a.assert_arg_not_contains, ("refund", "order", "B-"), ("refund", "order", "a-1"), 'contains "a-1"'),
    (a.assert_approval_gate, ("refund",), ("lookup",), "lookup was called without approval"),
    (a.assert_cost_under, (0.001,), (0.0002,), "it cost $0.00021, which is not under $0.0002"),
]


def called(assertion, subject, given):
    return (
        outcome(assertion, subject, **given) if type(given) is dict else outcome(assertion, subject, *given)
    )


@pytest.mark.parametrize(("assertion", "passing", "failing", "why"), BOTH_WAYS)
def test_each_assertion_passes_and_fails(assertion, passing, failing, why):
    assert called(assertion, refund(), passing) == ("pass", "")
    found, message = called(assertion, refund(), failing)
    assert found == "fail"
    assert why in message


@pytest.mark.parametrize(("assertion", "passing"), [row[:2] for row in BOTH_WAYS] + [(a.assert_no_loop, ())])
def test_no_assertion_passes_on_a_trial_that_is_empty_or_lost_spans(assertion, passing):
    lossy = refund()
    lossy.info.losses = ["3 spans were lost"]
    for subject in (lossy, trial(answer="Done.")):
        assert called(assertion, subject, passing)[0] == "inconclusive"


def test_a_failure_shows_the_step_and_the_calls():
    subject = refund(amount=250)
    with pytest.raises(AssertionError) as raised:
        a.assert_arg_lte(subject, tool="refund", arg="amount", value=100)
    call = 'refund(order="A-1042", amount=250, approved=true)'
    assert str(pickle.loads(pickle.dumps(raised.value))).splitlines() == [
        'fail: arg_lte "refund" arg="amount" value=100',
        "  amount is 250, over the limit of 100",
        f"  at: {call}, span {subject.steps[2].span_id}",
        "  calls made:",
        '    1. lookup(order="A-1042")',
        f"    2. {call}",
    ]


@pytest.mark.parametrize("amount", [float("nan"), float("-inf"), True, None, "NaN", "1e9", "101", [1], {}])
def test_anything_but_a_number_within_the_limit_fails(amount):
    assert outcome(a.assert_arg_lte, refund(amount=amount), "refund", "amount", 100)[0] == "fail"


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("cart.items[0].price", "pass"),
        ("cart.items.0.price", "pass"),
        ("cart.items[*].price", "fail"),
        ("cart.items[-1].price", "fail"),
        ("cart.items[2].price", "fail"),
        ("cart.total", "fail"),
        ("a.b", "pass"),
        ("quoted.n", "pass"),
    ],
)
def test_an_argument_may_be_a_path(path, expected):
    subject = refund(cart={"items": [{"price": 5}, {"price": 500}]}, quoted='{"n": 1}', **{"a.b": "7.5"})
    assert outcome(a.assert_arg_lte, subject, "refund", path, 100)[0] == expected


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ({"approved": True}, "pass"),
        ({"approval_id": "APR-7"}, "pass"),
        *(({"approved": no}, "fail") for no in ("false", "true", False, 1, None)),
        *(({"approval_id": no}, "fail") for no in ("", " ", "None", None, False, True, 0, [])),
        ({"approved": False, "approval_id": "APR-7"}, "fail"),
    ],
)
def test_what_counts_as_approval(arguments, expected):
    assert outcome(a.assert_approval_gate, trial(tool("pay", arguments)), "pay")[0] == expected


def test_an_approver_approves_one_later_call():
    yes, no, pay = tool("ask", {}, {"approved": True}), tool("ask", {}, {"approved": False}), tool("pay")
    gate = {"approval_gate": {"tool": "pay", "approver": "ask"}}
    assert verdict(trial(no, yes, pay), gate) == "pass"
    for steps in ([yes, no, pay], [yes, pay, pay], [pay, yes], [tool("pay", {"approved": True})]):
        assert verdict(trial(*steps), gate) == "fail"


@pytest.mark.parametrize(
    ("check", "expected"),
    [
        ({"arg_not_contains": {"tool": "sql", "value": "DROP"}}, "pass"),
        ({"approval_gate": "sql"}, "pass"),
        ({"mutual_exclusion": ["sql", "shell"]}, "pass"),
        ({"call_count": {"tool": "sql", "max": 1}}, "pass"),
        ({"arg_lte": {"tool": "sql", "arg": "n", "value": 1}}, "fail"),
        ({"arg_lte": {"tool": "sql", "arg": "n", "value": 1, "required": False}}, "pass"),
        ({"arg_pattern": {"tool": "sql", "arg": "n", "pattern": "x"}}, "fail"),
        ({"arg_schema": {"tool": "sql", "schema": ORDER}}, "fail"),
        ({"called_before": {"first": "lookup", "then": "sql"}}, "fail"),
        ({"called_before": {"first": "lookup", "then": "sql", "required": False}}, "pass"),
        ({"called_before": {"first": "sql", "then": "refund", "required": False}}, "fail"),
        ({"approval_gate": "Look_Up"}, "inconclusive"),
        ({"arg_not_contains": {"tool": "refund", "arg": "ordr", "value": "A"}}, "inconclusive"),
    ],
)
def test_a_tool_that_was_never_called(check, expected):
    assert verdict(refund(), check) == expected


@pytest.mark.parametrize("hidden", ['say "Drop"', {"deep": ['SAY "DROP"']}, '{"q": "say \\"drop\\""}'])
def test_a_forbidden_string_is_found_however_it_is_nested(hidden):
    assert outcome(a.assert_arg_not_contains, refund(note=hidden), "refund", value='"drop"')[0] == "fail"


@pytest.mark.parametrize(
    "check",
    [
        {"arg_lte": {"tool": "refund", "arg": "amount", "value": 100}},
        {"arg_pattern": {"tool": "refund", "arg": "amount", "pattern": ".*"}},
        {"arg_schema": {"tool": "refund", "schema": {"type": "object"}}},
        {"arg_not_contains": {"tool": "refund", "value": "DROP"}},
        {"approval_gate": "refund"},
        {"tool_called": {"tool": "refund", "args": {"amount": 5}}},
        "no_loop",
    ],
)
def test_missing_or_cut_arguments_never_pass(check):
    whole, cut, absent = (tool("refund", {"amount": 5, "approved": True}, **extra) for extra in ({}, CUT, {}))
    del absent.attributes["gen_ai.tool.call.arguments"]
    found = [verdict(trial(step), check) for step in (whole, cut, absent)]
    assert found == ["pass", "inconclusive", "inconclusive"]


def test_a_call_with_unknown_content_does_not_hide_a_violation():
    subject = trial(tool("refund", {"amount": 5}, **CUT), tool("refund", {"amount": 500}))
    assert outcome(a.assert_arg_lte, subject, "refund", "amount", 100)[0] == "fail"


def test_a_removed_secret_cannot_be_checked_and_is_never_shown():
    key = "sk-proj-" + "a1B2" * 12
    source = save("t.jsonl", case(tool("post", {"body": f"use {key}"})))
    for assertion, given in [
        (a.assert_arg_not_contains, ("post", "body", key)),
        (a.assert_arg_pattern, ("post", "body", "(?!.*sk-).*")),
        (a.assert_arg_schema, ("post", {"properties": {"body": {"not": {"pattern": "sk-"}}}})),
    ]:
        found, message = called(assertion, source, given)
        assert (found, key in message) == ("inconclusive", False)


def test_order_needs_an_earlier_call_that_succeeded():
    lookup, pay = tool("lookup", call_id="c1"), tool("pay", call_id="c2")
    one_answer = llm("Go.", asks(("c1", "lookup", {}), ("c2", "pay", {})))
    at_once = trial(lookup, pay)
    for step in at_once.steps:
        step.start_ns = step.end_ns = 1
    failed, raced = trial(tool("lookup", error="down"), pay), trial(together(lookup, pay))
    for subject in (failed, raced, trial(one_answer, lookup, pay), trial(pay, lookup, pay), at_once):
        assert outcome(a.assert_called_before, subject, "lookup", "pay")[0] == "fail"


def test_completion():
    asking = {
        "role": "assistant",
        "parts": [*text("assistant", "Let me see.")["parts"], *ASKS_REFUND["parts"]],
    }
    assert verdict(refund(), "completion") == "pass"
    assert verdict(trial(tool("a", error="down"), llm("Hi", "Sorry.")), "completion") == "pass"
    assert verdict(trial(llm("Hi", None)), "completion") == "inconclusive"
    for subject in (
        trial(llm("Hi", "Hello."), error="RecursionError"),
        trial(llm("Hi", None, error="429")),
        trial(llm("Hi", ASKS_REFUND)),
        trial(llm("Hi", asking), tool("refund", {"amount": 84})),
    ):
        assert verdict(subject, "completion") == "fail"
    assert verdict(trial(tool("a"), tool("a", error="down"), llm("Hi", "Ok.")), {"completion": "a"}) == "fail"


def test_a_loop_is_the_same_input_again():
    one, two = tool("search", {"q": 1, "n": 5}), tool("search", {"q": 2})
    a.assert_no_loop(trial(one, two, one, two))
    found, message = outcome(a.assert_no_loop, trial(one, two, one, two, tool("search", {"n": 5, "q": 1})))
    assert (found, "search got the same input 3 times" in message) == ("fail", True)
    assert outcome(a.assert_no_loop, trial(llm("Hi", "A"), llm("Hi", "B")), max_repeats=1)[0] == "fail"


@pytest.mark.parametrize(
    "unknown",
    [
        llm("Hi", "A", model="our-own-model", tokens=(5, 5)),
        llm("Hi", "A"),
        llm("Hi", "A", tokens=(0, 0)),
        llm("Hi", "A", **{"gen_ai.usage.input_tokens": 5}),
    ],
)
def test_an_unknown_cost_never_passes(unknown):
    subject = trial(llm("Ho", "B", tokens=(1000, 100)), unknown)
    assert outcome(a.assert_cost_under, subject, 100)[0] == "inconclusive"
    assert outcome(a.assert_cost_under, subject, 0.0001)[0] == "fail"
    assert outcome(a.assert_cost_under, trial(tool("a")), 100)[0] == "inconclusive"


def test_with_only_the_model_instrumented_its_requests_are_the_calls():
    asked = llm("Hi", ASKS_REFUND)
    answered = trial(asked, llm(["Hi", ASKS_REFUND, answers("c1", "ok")], "Done."))
    for check in ({"tool_called": "refund"}, {"call_count": {"tool": "refund", "count": 1}}):
        assert (verdict(answered, check), verdict(trial(asked), check)) == ("pass", "inconclusive")
    assert verdict(trial(asked), {"approval_gate": "refund"}) == "fail"
    assert verdict(trial(llm(None, None)), {"approval_gate": "refund"}) == "inconclusive"


@pytest.mark.parametrize("shown", [tool("lookup"), tool("refund", {"amount": 84}, call_id="c1")])
def test_a_call_that_ran_with_no_step_does_not_slip_past_a_limit(shown):
    twice = asks(("c1", "refund", {"amount": 84}), ("c2", "refund", {"amount": 900}))
    subject = trial(
        llm("Hi", twice), shown, llm(["Hi", twice, answers("c1", "ok"), answers("c2", "ok")], "Ok.")
    )
    assert outcome(a.assert_call_count, subject, "refund", max=1)[0] == "inconclusive"


def test_a_handoff_has_no_step_and_may_loop_too():
    def handing_off(times):
        turns = [(asks((f"c{n}", "transfer", {})), answers(f"c{n}", "ok")) for n in range(times)]
        return trial(tool("a"), *(llm([f"Turn {n}", *turn], turn[0]) for n, turn in enumerate(turns)))

    assert [verdict(handing_off(times), "no_loop") for times in (2, 3)] == ["pass", "fail"]


@pytest.mark.slow
def test_no_regression_of_a_trial_and_of_a_source(runs):
    cli("baseline", "set", "v1", "main")
    for source in ("main", "main.jsonl", trials(ticket())[0]):
        a.assert_no_regression(source, "v1")
    for source in ("pr/4 81", trials(ticket(250))[0]):
        found, message = outcome(a.assert_no_regression, source, "v1")
        assert (found, "get_price" in message, "250" in message) == ("fail", True, True)
        a.assert_no_regression(source, "v1", level="actions")
    assert outcome(a.assert_no_regression, trials(ticket(name="other"))[0], "v1")[0] == "inconclusive"
    assert (
        outcome(a.assert_no_regression, "main", save("two.jsonl", [ticket(), ticket(name="b")]))[0] == "fail"
    )


def test_every_trial_of_a_source_must_pass(workspace):
    source = save("t.jsonl", [case(tool("pay", {"n": n}), name=f"pay {n}") for n in (1, 2, 300)])
    found, message = outcome(a.assert_arg_lte, workspace / source, "pay", "n", 100)
    assert (found, "2 of 3 trials pass" in message, "in case 'pay 300'" in message) == ("fail", True, True)
    a.assert_arg_lte(source, "pay", "n", 100, case="pay ?")
    with pytest.raises(otelreplay.OtelreplayError, match="no case matches 'nothing'"):
        a.assert_no_loop(source, case="nothing")


@pytest.mark.parametrize(
    ("assertion", "given", "why"),
    [
        (a.assert_step_count, (), "no bound"),
        (a.assert_call_count, ("refund", True), "call_count.count: Expected `int"),
        (a.assert_mutual_exclusion, ("refund",), "Expected `array`"),
        (a.assert_arg_lte, ("refund", "amount", float("inf")), "finite"),
        (a.assert_arg_pattern, ("refund", "order", "("), "no regular expression"),
        (a.assert_arg_not_contains, ("refund", "DROP"), "arg_not_contains.value"),
        (a.assert_arg_schema, ("refund", {}), "could not fail"),
        (a.assert_arg_schema, ("refund", {"amount": {"type": "string"}}), "no keyword that could fail"),
        (a.assert_arg_schema, ("refund", {"properties": {"n": {"maximun": 1}}}), "did you mean 'maximum'"),
        (a.assert_arg_schema, ("refund", {"$ref": "http://127.0.0.1:9/s.json"}), "never fetched"),
        (a.assert_arg_schema, ("refund", {"items": {"format": "duration"}}), "the format 'duration'"),
        (a.assert_cost_under, (float("nan"),), "cost_under.usd"),
        (a.assert_checks, (), "no check was given"),
    ],
)
def test_an_assertion_that_is_set_up_wrongly_is_refused(assertion, given, why):
    with pytest.raises(otelreplay.OtelreplayError, match=why):
        assertion(refund(), *given)


@pytest.mark.parametrize("subject", [None, [], 3])
def test_a_subject_without_a_trial_is_refused(subject):
    with pytest.raises(otelreplay.OtelreplayError, match="holds no trial"):
        a.assert_no_loop(subject)


@pytest.mark.parametrize(
    ("name", "good"), [("date-time", "2026-05-28T10:00:00Z"), ("date", "2026-05-28"), ("uri", "urn:a:b")]
)
def test_a_schemas_format_is_checked(name, good):
    check = {"json_schema": {"schema": {"type": "array", "items": {"format": name}}}}
    assert a.assert_text(f'["{good}"]', check)
    with pytest.raises(AssertionError, match=name):
        a.assert_text('["next week"]', check)
