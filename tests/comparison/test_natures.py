"""Tells changes from variations, and follows what a changed decision leads to."""

import json
import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelreplay.comparison.diff.reordering import is_reordering
from otelreplay.comparison.merging import merged
from otelreplay.model.comparison import Comparison
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.junit import comparison_junit
from otelreplay.reports.markdown import comparison_markdown
from otelreplay.reports.otlp import as_telemetry
from otelreplay.reports.outline import Outline
from otelreplay.reports.terminal import plain_text
from otelreplay.store.sql import tables
from tests.benchmarks import real_changes
from tests.comparison.test_attribution import react
from tests.support.traces import answers, asks, blamed, case, compared, llm, story, tool


def natures(comparison):
    assert all(d.nature == comparison.causes[d.cause].nature for d in comparison.divergences if not d.link)
    assert all(d.nature is None for d in comparison.divergences if d.link)
    return [f"{cause.name} {cause.change} {cause.nature}" for cause in comparison.causes]


def text_of(comparison, in_full=False):
    return " ".join(plain_text(comparison_text(comparison, 100, in_full)).split())


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "bot output variation"),
        ({"gen_ai.response.model": "gpt-4o-mini-2030"}, "bot model change"),
        ({"otelreplay.origin": "replayed"}, "bot output change"),
        ({"asked": None}, "bot output change"),
        ({"error": "overloaded"}, "bot error change"),
    ],
)
def test_another_answer_is_a_variation_unless_something_shows_more(options, expected):
    usual = {"asked": "Hello", "answer": "Yes.", "gen_ai.response.model": "gpt-4o-mini-2024"}
    comparison = compared(case(llm(**usual)), case(llm(**usual | {"answer": "No."} | options)))
    assert (comparison.verdict, natures(comparison)) == ("fail", [expected])


def test_a_baseline_that_never_varies_there_makes_it_a_change():
    baseline = [case(llm("Hello", "Yes.")) for _ in range(3)]
    assert natures(compared(baseline, case(llm("Hello", "No.")))) == ["bot output change"]


def test_words_that_vary_in_the_baseline_stay_a_variation_beside_a_change():
    def run(greeting, eur):
        return case(llm("Hello", greeting), tool("pay", {"eur": 1, **eur}))

    baseline = [run(greeting, {}) for greeting in ("Hi.", "Hey.", "Good day.")]
    comparison = compared(baseline, [run("Howdy.", {"rush": True}) for _ in range(3)], level="actions")
    assert natures(comparison) == ["pay input change", "bot output variation"]


def test_a_decision_that_shifts_over_trials_is_a_change():
    def run(name):
        return case(*react((name, {}, "ok")))

    baseline = [run("search" if n < 11 else "guess") for n in range(12)]
    comparison = compared(baseline, [run("guess") for _ in range(12)], level="actions")
    assert comparison.verdict == "fail"
    assert {cause.nature for cause in comparison.causes} == {"change"}


@pytest.mark.slow
def test_answers_that_lean_one_way_over_many_cases_are_a_change():
    def runs(label):
        return [case(llm(f"Ticket {n}", label(n)), name=f"c{n}") for n in range(30)]

    labels = ["billing", "shipping", "technical"]
    baseline = runs(lambda n: labels[n % 3])
    assert natures(compared(baseline, runs(lambda n: labels[(n + 1) % 3]))) == ["bot output variation"]
    refusing = runs(lambda n: "sorry")
    assert natures(compared(baseline, refusing)) == ["bot output change"]
    parts = [compared(old, new) for old, new in zip(baseline, refusing, strict=True)]
    assert natures(parts[0]) == ["bot output variation"] and natures(merged(parts)) == ["bot output change"]


@pytest.mark.parametrize("seed", range(5))
def test_an_unchanged_model_that_words_freely_shows_no_change(seed):
    chance, words = random.Random(seed), [f"word{letter}" for letter in "abcdefghijklmnop"]

    def runs():
        said = (" ".join(chance.choices(words, k=chance.randint(1, 12))) for _ in range(40))
        return [case(llm(f"Ticket {n}", answer), name=f"c{n}") for n, answer in enumerate(said)]

    assert natures(compared(runs(), runs())) == ["bot output variation"]


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"to": ["ann", "bob"]}, {"to": ["bob", "ann"]}, True),
        ("to:\n- ann\n- bob\nat: 9", "to:\n- bob\n- ann\nat: 9", True),
        ("{'to': {'ann', 'bob'}}", "{'to': {'bob', 'ann'}}", True),
        ("a.txt\nb.txt", "b.txt\na.txt", True),
        ({"to": ["ann"], "cc": ["bob"]}, {"to": ["bob"], "cc": ["ann"]}, False),
        ("to:\n- ann\ncc:\n- bob", "to:\n- bob\ncc:\n- ann", False),
        ("- id: 1\n  eur: 5\n- id: 2\n  eur: 7", "- id: 1\n  eur: 7\n- id: 2\n  eur: 5", False),
        ("id: 1\neur: 5\nid: 2\neur: 7", "id: 1\neur: 7\nid: 2\neur: 5", False),
        ("Ann pays Bob, today", "Bob pays Ann, today", False),
        ("a: 1 # paid\nb: 2 # open", "a: 1 # open\nb: 2 # paid", False),
        ("a: 1\nb: x", "a:  1\nb: 'x'", False),
        (["a", "a", "b"], ["a", "b", "b"], False),
    ],
)
def test_only_items_that_move_within_their_list_are_a_reordering(old, new, expected):
    assert is_reordering(old, new) == expected


@given(st.lists(st.text("ab1:-#&*!%[]{},'\"?|> \t\x00", max_size=8), min_size=2, max_size=5))
def test_any_text_can_be_checked_for_a_reordering(lines):
    old, new = "\n".join(lines), "\n".join(reversed(lines))
    assert is_reordering(old, new) == is_reordering(new, old)
    assert not is_reordering(old, new + "\nmore")


def test_a_reordered_result_is_a_variation_unless_an_action_follows_from_it():
    def run(guests, invited):
        return case(*react(("guests", {}, guests), ("invite", {"who": invited}, "sent")))

    old = run(["ann", "bob"], "ann")
    comparison = compared(old, run(["bob", "ann"], "ann"))
    assert (comparison.verdict, natures(comparison)) == ("fail", ["guests output variation"])
    assert natures(compared(old, run(["bob", "ann"], "bob"))) == ["guests output change"]


def test_a_tool_that_repeats_how_the_model_spelt_a_number_is_a_variation():
    old, new, other = (
        case(*react(("pay", {"eur": eur}, f"Paid {said} now")))
        for eur, said in ((10.0, 10.0), (10, 10), (10.0, 10))
    )
    assert natures(compared(old, new)) == ["pay output variation"]
    assert natures(compared(old, other)) == ["pay output change"]


@pytest.mark.parametrize(
    ("earlier", "reader", "old", "new", "follows"),
    [
        ("send_money", "get_balance", {"eur": 900}, {"eur": 865}, True),
        ("addToCart", "view_cart", {"state": "empty"}, {"state": "open"}, True),
        ("save_note", "history", "Nothing else.", "Nothing else. blue lamp", True),
        ("cancel_order", "track", "On its way", KeyError("no such order"), True),
        ("cancel_order", "track", "On its way", TimeoutError("timed out"), False),
        ("get_rates", "get_balance", {"eur": 900}, {"eur": 865}, False),
        ("send_money", "get_weather", "It is sunny", "It is rainy", False),
        ("save_note", "list_notes", "Buy milk and then call the plumber about it", "No results.", False),
    ],
)
def test_a_tool_that_answers_differently_after_a_changed_write(earlier, reader, old, new, follows):
    target = {"order": "A7"} if reader == "track" else {}
    write = earlier, {"n": 35, "text": "blue lamp"} | target, "ok"
    comparison = compared(case(*react((reader, target, old))), case(*react(write, (reader, target, new))))
    changes = [cause.name for cause in comparison.causes if cause.nature == "change"]
    assert changes == ([] if follows else [reader])
    assert not follows or blamed(comparison, reader) == ["bot"]


def talk(tools, reminder=(), examples=()):
    history, steps = [*examples, "Help me."], []
    for n, name in enumerate(tools):
        steps += [llm(list(history), asks((f"c{n}", name, {}))), tool(name, call_id=f"c{n}")]
        history += [asks((f"c{n}", name, {})), answers(f"c{n}", "ok"), *reminder]
    return case(*steps, llm(history, "Done."))


@pytest.mark.parametrize("tools", ["a", "ab", "axb", "xab", "abxyz"])
def test_a_longer_or_shorter_path_is_a_cascade_and_hides_no_added_message(tools):
    assert natures(compared(talk("ab"), talk(tools))) == ([] if tools == "ab" else ["bot output variation"])
    for sides in (
        (talk("ab"), talk(tools, ["Remember the task."])),
        (talk(tools, ["Remember."]), talk("ab")),
    ):
        assert [it for it in natures(compared(*sides)) if it.endswith("change")] == ["bot input change"]


def test_the_same_calls_in_fewer_turns_keep_their_verdict():
    both = asks(("1", "a", {}), ("2", "b", {}))
    history = ["Help me.", both, answers("1", "ok"), answers("2", "ok")]
    batched = case(
        llm(history[0], both), tool("a", call_id="1"), tool("b", call_id="2"), llm(history, "Done.")
    )
    comparison = compared(talk("ab"), batched, level="meaning")
    assert (comparison.verdict, natures(comparison)) == ("pass", ["bot output variation"])


def test_examples_put_before_a_conversation_add_and_remove_no_call():
    examples = ["Hi", {"role": "assistant", "parts": [{"type": "text", "content": "Hello"}]}]
    assert story(compared(talk("ab"), talk("ab", examples=examples)))[0] == "bot input ROOT"
    assert natures(compared(talk("ab"), talk("ab", examples=examples))) == ["bot input change"]


def noisy(eur):
    """Three cases in which the model's words vary, and one of them has a price."""
    chance = random.Random(eur)
    return [
        case(llm("Hi", f"Hello {chance.random()}"), tool("price", result={"eur": n or eur}), name=f"c{n}")
        for n in range(3)
    ]


def test_every_report_puts_changes_first_and_variations_on_one_line():
    comparison = compared(noisy(120), noisy(250))
    comparison.created = "2026-01-01T00:00:00+00:00"
    assert natures(comparison) == ["price output change", "bot output variation"]
    for report in (text_of(comparison), comparison_markdown(comparison)):
        assert "1 root cause, 1 variation" in report and report.count("Root cause") == 1
        assert report.index("eur: 120 -> 250") < report.index("llm bot answered the same request differently")
        assert "Hello" not in report and "Only variations" not in report
    assert "Variation 2: llm bot changed its output" in text_of(comparison, in_full=True)
    assert 'message="tool price changed its output; 1 variation"' in comparison_junit(comparison)
    assert tables.causes_table(comparison)["nature"].to_pylist() == ["change", "variation"]
    assert set(tables.divergences_table([comparison])["nature"].to_pylist()) >= {"change", "variation"}
    spans, _ = as_telemetry(comparison)
    assert spans[0].attributes["otelreplay.comparison.natures"] == ["change", "variation"]
    assert [span.attributes["otelreplay.divergence.nature"] for span in spans[2:4]] == ["change", "variation"]


def test_with_only_variations_every_report_says_what_to_do():
    old, new = case(llm("Hi", "Hello")), case(llm("Hi", "Hey"))
    comparison = compared(old, new)
    for report in (text_of(comparison), comparison_markdown(comparison), comparison_junit(comparison)):
        for expected in ("Only variations were found", "otelreplay replay", "--trials", "--level actions"):
            assert expected in report
        assert '"Hello" -' in report and "Root cause" not in report
    passing = text_of(compared(old, new, level="actions"))
    assert "only variations were found" in passing and "--trials" not in passing


def test_a_comparison_stored_without_natures_reads_as_changes():
    stored = msgspec.to_builtins(compared(case(llm("Hi", "Hello")), case(llm("Hi", "Hey"))))
    for row in (*stored["causes"], *stored["divergences"]):
        del row["nature"]
    assert natures(msgspec.json.decode(json.dumps(stored), type=Comparison)) == ["bot output change"]


def test_no_two_causes_read_the_same():
    def run(model="gpt-4o-mini", rule=""):
        prompts = (f"You work at the billing desk of a large shop, and {job}." for job in ("plan", "write"))
        return case(*(llm(prompt[-6:], "ok", prompt + rule, model) for prompt in prompts))

    assert natures(compared(run(), run("gpt-4o"))) == ["bot model change"]
    titles = [story.title for story in Outline(compared(run(), run(rule=" Be brief."))).stories()]
    assert titles == [
        f'llm bot changed its prompt, with the prompt "...large shop, and {job}."'
        for job in ("plan", "write")
    ]


def test_unknown_tokens_and_added_numbers_are_not_misread():
    report = text_of(
        compared(*(case(llm("q", "a"), tool("get", result=it)) for it in ({"a": 100}, {"b": 50})))
    )
    assert "tokens unknown" in report and "a: removed 100 b: added 50" in report


@pytest.mark.slow
def test_a_changed_tool_is_found_among_real_variations(shared):
    counts = real_changes.scores(real_changes.suites(shared / "real-changes", "tool*"))["all"]
    assert counts["right"] == counts["pairs"] > 30 and counts["true_cause_first"] == 1
