"""Aligning two trials: each hard case is a named pair of traces."""

import pytest

from otelreplay.comparison.alignment import matching
from tests.support.traces import agent, answers, asks, case, compared, llm, spans, story, together, tool

A, B, C, D = (tool(name) for name in "ABCD")


def test_the_same_calls_flat_and_nested():
    nested = case(agent("outer", A, agent("inner", llm("q", "a"))), B)
    assert compared(case(A, llm("q", "a"), B), nested).divergences == []
    assert compared(nested, case(A, llm("q", "a"), B)).divergences == []


def test_a_new_child_is_one_added_step():
    assert story(compared(case(tool("X")), case(tool("X", children=[tool("Y")])))) == ["Y added ROOT"]


def test_only_the_second_place_differs():
    assert story(compared(case(A, B, C, A), case(A, D, C, A))) == ["B removed ROOT", "D added ROOT"]


def test_a_diverged_case_keeps_both_trees_aligned():
    (result,) = compared(case(agent("x", A, B), C), case(agent("x", A), D, C)).cases
    rows = [
        tuple(step and (step.name, step.depth) for step in (row.baseline, row.candidate))
        for row in result.rows
    ]
    assert rows == [
        (("bot", 0),) * 2,
        (("x", 1),) * 2,
        (("A", 2),) * 2,
        (("B", 2), None),
        (None, ("D", 1)),
        (("C", 1),) * 2,
    ]


def test_the_right_one_of_equal_calls_is_the_removed_one():
    baseline = spans(case(A, B, A, C, A))
    (removed,) = compared(baseline, case(A, B, C, A)).divergences
    assert (removed.change, removed.baseline_span_id) == ("removed", baseline[3].span_id)


def test_serial_steps_keep_their_order():
    assert story(compared(case(A, B, C, D), case(B, C, D, A))) == ["A order ROOT"]
    assert story(compared(case(agent("x", A), agent("y", B)), case(agent("y", B), agent("x", A)))) == [
        "A order ROOT"
    ]


def test_a_long_step_beside_a_sequence_does_not_hide_its_order():
    beside = agent("background", tool("E"), tool("F"), tool("G"))
    assert story(compared(case(together(beside, [A, B])), case(together(beside, [B, A])))) == ["A order ROOT"]


def test_concurrent_steps_have_no_order():
    assert compared(case(together(A, B), C), case(B, A, C)).divergences == []
    slow, quick = ([tool("wait", {"n": n}) for n in range(size)] for size in (3, 1))
    branches = (
        [agent("x", *slow, A), agent("y", *quick, B)],
        [agent("x", *slow, A), agent("y", *quick, B)][::-1],
    )
    assert compared(case(together(*branches[0])), case(together(*branches[1]))).divergences == []


def test_tools_that_one_answer_asked_for_have_no_order_even_if_they_ran_in_turn():
    def run(first, second):
        asked = asks(("1", "A", {}), ("2", "B", {}))
        calls = {"A": tool("A", call_id="1", result="a"), "B": tool("B", call_id="2", result="b")}
        told = {"A": answers("1", "a"), "B": answers("2", "b")}
        return case(
            llm("q", asked), calls[first], calls[second], llm(["q", asked, told[first], told[second]], "done")
        )

    assert compared(run("A", "B"), run("B", "A")).divergences == []


def test_answers_swapped_between_calls_are_noticed():
    def polls(*results):
        return [tool("poll", result=result) for result in results]

    assert story(compared(case(*polls("1", "2")), case(*polls("2", "1")))) == ["poll output ROOT"] * 2
    assert compared(case(together(*polls("1", "2"))), case(together(*polls("2", "1")))).divergences == []
    by_node = [case(together(agent("x", *polls(x)), agent("y", *polls(y)))) for x, y in ("12", "21")]
    assert compared(*by_node).verdict == "fail"


def test_a_wrong_parent_is_tolerated():
    candidate = spans(case(agent("x", A), agent("y", B, C)))
    candidate[-1].parent_span_id = candidate[1].span_id
    assert compared(case(agent("x", A), agent("y", B, C)), candidate).divergences == []


def test_a_renamed_node_is_no_divergence_and_hides_none():
    def run(node, answer):
        return case(agent(node, llm("q", answer, system="Classify."), asked="q", answer=answer), B)

    assert compared(run("classify", "a"), run("triage", "a")).divergences == []
    assert story(compared(run("classify", "a"), run("triage", "b"))) == ["triage output ROOT"]


def test_a_node_with_no_calls_is_a_step_of_its_own():
    clean = agent("sanitise", asked="a", answer="b")
    assert story(compared(case(A), case(A, clean))) == ["sanitise added ROOT"]


@pytest.mark.slow
def test_two_trials_of_5000_steps():
    def run(changed):
        return case(
            *(tool(f"t{n % 50}", {"n": n}, {"value": -1 if n in changed else n}) for n in range(5000))
        )

    assert story(compared(run(()), run((10, 4021)))) == ["t10 output ROOT", "t21 output ROOT"]


@pytest.mark.slow
def test_a_chain_of_2000_changed_steps_has_one_cause():
    def run(start):
        return case(
            tool("first", result=f"v{start}"),
            *(llm(f"v{n}", f"v{n + 1}") for n in range(start, start + 2000)),
        )

    comparison = compared(run(10_000), run(50_000))
    assert [cause.name for cause in comparison.causes] == ["first"]
    assert len(comparison.divergences) == 2001


@pytest.mark.slow
def test_2000_identical_calls_in_a_loop():
    assert story(compared(case(*[A] * 2000), case(*[A] * 1999))) == ["A removed ROOT"]
    assert story(compared(case(*[A] * 2000), case(*[A] * 1000, tool("A", result="no"), *[A] * 999))) == [
        "A output ROOT"
    ]
    assert [cause.change for cause in compared(case(*[A] * 1000), case(*[A] * 2000)).causes] == ["added"]


def test_alignment_says_when_it_falls_back(monkeypatch):
    monkeypatch.setattr(matching, "BUDGET", 10)
    old, new = (case(together(*(tool("t", {"n": n + shift}) for n in range(9)))) for shift in (0, 100))
    comparison = compared(old, new)
    assert (comparison.verdict, len(comparison.divergences)) == ("fail", 9)
    assert "work budget" in comparison.warnings[0]


@pytest.mark.slow
def test_nesting_2000_deep():
    def run(result):
        chain = [spans(agent(f"a{n}", asked="q", answer=result))[0] for n in range(2000)] + spans(
            tool("t", result=result)
        )
        for depth, (parent, span) in enumerate(zip([None, *chain], chain, strict=False)):
            span.trace_id, span.parent_span_id = chain[0].trace_id, parent and parent.span_id
            span.start_ns, span.end_ns = span.start_ns + depth, span.end_ns - depth
        return chain

    assert story(compared(run("one"), run("two"))) == ["t output ROOT"]


def test_a_parent_cycle():
    def run(result):
        trace = spans(case(agent("x", tool("t", result=result)), B))
        trace[0].parent_span_id, trace[3].parent_span_id = trace[1].span_id, trace[3].span_id
        return trace

    assert compared(run("one"), run("one")).verdict == "pass"
    assert "t output ROOT" in story(compared(run("one"), run("two")))


@pytest.mark.slow
@pytest.mark.parametrize("filler", ["word 12 ", "x", '{"a":'])
def test_a_message_of_10_mb(filler):
    def run(word):
        text = f"start {filler * (5_000_000 // len(filler))} {word} {filler * (5_000_000 // len(filler))}"
        return case(tool("read", result=text), llm(text, "ok"))

    comparison = compared(run("before"), run("after"))
    assert story(comparison) == ["read output ROOT", "bot input data"]
    assert " after " in comparison.divergences[0].fields[0].candidate
    assert len(comparison.divergences[0].fields[0].candidate) < 1000


def test_json_nested_2000_deep_in_a_result():
    old, new = (
        case(tool("t", result="[" * 2000 + n + "]" * 2000), tool("u", result="[" * 300 + n + "]" * 300))
        for n in "12"
    )
    assert story(compared(old, new)) == ["t output ROOT", "u output ROOT"]


@pytest.mark.parametrize(
    ("served", "expected"),
    [
        ("gpt-4o", ["bot model ROOT"]),
        ("gpt-4o-2024-08-06", ["bot model ROOT"]),
        ("gpt-4o-mini-2024-07-18", []),
        ("openai/gpt-4o-mini", []),
        ("unknown", []),
    ],
)
def test_a_fallback_to_another_model_is_a_change_but_a_fuller_name_is_none(served, expected):
    old, new = (case(llm("q", "a", **{"gen_ai.response.model": name})) for name in ("gpt-4o-mini", served))
    assert story(compared(old, new)) == story(compared(new, old)) == expected
