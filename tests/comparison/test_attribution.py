"""Tests attribution for every role, link and kind of change."""

import json

import pytest

from tests.support.commands import cli
from tests.support.traces import (
    agent,
    answers,
    asks,
    blamed,
    case,
    compared,
    llm,
    retrieval,
    save,
    story,
    together,
    tool,
)

DEFINITIONS = "gen_ai.tool.definitions"


def react(*turns, question="Help me.", system="You help.", final="Done."):
    """A model that calls one tool a turn; each turn is (name, arguments, result or an exception)."""
    history, steps = [question], []
    for n, (name, arguments, result) in enumerate(turns):
        asked = asks((f"c{n}", name, arguments))
        error = str(result) if isinstance(result, Exception) else None
        steps += [llm(list(history), asked, system), tool(name, arguments, result, f"c{n}", error)]
        history += [asked, answers(f"c{n}", f"Tool failed, try again: {error}" if error else result)]
    return [*steps, llm(history, final, system)]


@pytest.mark.parametrize(
    ("options", "change", "path"),
    [
        ({"system": "Be very brief."}, "prompt", "prompt"),
        ({"model": "gpt-4o"}, "model", "model"),
        ({"gen_ai.response.model": "gpt-4o-mini-2030"}, "model", "model"),
        ({"gen_ai.request.temperature": 1}, "parameters", "parameters.temperature"),
        ({DEFINITIONS: '[{"name": "get", "description": "Gets more."}]'}, "tools", "tools.get.description"),
        ({"asked": "Hello there"}, "input", "input[0].content"),
        ({"error": "timeout", "answer": None}, "error", "error"),
        ({"answer": "No."}, "output", "output.content"),
    ],
)
def test_each_change_of_a_model_step(options, change, path):
    usual = {
        "asked": "Hello",
        "answer": "Yes.",
        "system": "Be brief.",
        "gen_ai.response.model": "gpt-4o-mini-2024",
    }
    usual[DEFINITIONS] = '[{"name": "get", "description": "Gets."}]'
    (root,) = compared(case(llm(**usual)), case(llm(**usual | options))).divergences
    assert (root.role, root.change, root.fields[0].path) == ("root_cause", change, path)


def test_a_swapped_model_keeps_its_steps_name():
    comparison = compared(llm("q", "a"), llm("q", "b", model="gpt-4o"))
    assert [(cause.name, cause.change) for cause in comparison.causes] == [("gpt-4o-mini", "model")]


@pytest.mark.parametrize(
    "glue",
    [
        lambda r: json.dumps(r),
        lambda r: f'The customer is "{r["name"]}".',
        lambda r: r["name"].upper(),
        lambda r: r["note"][:38],
        lambda r: f"Owes ${r['owes']:,.2f}",
        lambda r: f"Tier: {r['tier']}",
    ],
    ids=["whole", "quoted", "re-cased", "cut", "reformatted", "picked"],
)
def test_a_value_is_traced_however_it_travels(glue):
    old = {
        "name": "Ada Byron",
        "note": "asked twice about the late parcel and its refund",
        "owes": 1250,
        "tier": 2,
    }
    new = {
        "name": "Tom Reed",
        "note": "asked twice about a broken lamp and its repair",
        "owes": 99000,
        "tier": 3,
    }

    def run(result, weather):
        return case(tool("lookup", result=result), tool("weather", result=weather), llm(glue(result), "ok"))

    comparison = compared(run(old, "sunny"), run(new, "rainy"))
    assert story(comparison) == ["lookup output ROOT", "weather output ROOT", "bot input data"]
    assert blamed(comparison, "bot") == ["lookup"]


def test_two_causes_each_with_its_cascade_and_a_step_that_reads_both():
    def run(price, stock):
        branches = (
            agent("x", tool("price", result={"eur": price}), tool("tax", {"of": price})),
            agent("y", tool("stock", result={"left": stock}), tool("reserve", {"n": stock})),
        )
        return case(together(*branches), llm(f"It costs {price} and {stock} are left.", "ok"))

    comparison = compared(run(120, 7), run(250, 0))
    assert [blamed(comparison, name) for name in ("tax", "reserve", "bot")] == [
        ["price"],
        ["stock"],
        ["price", "stock"],
    ]


def test_a_fault_in_one_branch_is_never_blamed_for_another():
    def run(n):
        return case(
            together(
                agent("x", tool("price", result={"eur": n})),
                agent("y", tool("wait"), tool("wait", {"again": 1}), tool("pay", {"eur": n})),
            )
        )

    assert story(compared(run(120), run(250))) == ["price output ROOT", "pay input ROOT"]


@pytest.mark.parametrize(
    "edit", [{"system": "Be formal."}, {"template": "Price {}. Reply in French and keep it short."}]
)
def test_a_step_can_be_a_cascade_and_a_cause(edit):
    def run(price, system="Be kind.", template="Price {}."):
        return case(
            tool("price", result={"eur": price}),
            llm(template.format(price), f"Say {price}", system),
            tool("send", {"text": f"Say {price}"}),
        )

    comparison = compared(run(120), run(250, **edit))
    assert [(d.name, d.role) for d in comparison.divergences] == [
        ("price", "root_cause"),
        ("bot", "root_cause"),
        ("send", "cascade"),
    ]
    assert (blamed(comparison, "bot"), blamed(comparison, "send")) == (["price"], ["bot", "price"])


def test_a_value_in_a_system_prompt_is_data_not_an_edit():
    def run(tier):
        return case(
            tool("lookup", result={"tier": tier}), llm("Hi", "ok", f"The customer has {tier} status.")
        )

    assert story(compared(run("gold"), run("silver"))) == ["lookup output ROOT", "bot prompt data"]


def test_a_computed_value_is_inferred_but_a_new_field_is_a_cause():
    def run(price, **more):
        return case(tool("price", result={"eur": price}), tool("pay", {"cents": price * 110} | more))

    assert story(compared(run(120), run(250))) == ["price output ROOT", "pay input inferred"]
    assert story(compared(run(120), run(250, rush=True))) == ["price output ROOT", "pay input ROOT"]


def test_nothing_is_inferred_across_an_input_that_did_not_change():
    def run(n):
        return case(
            tool("price", result={"eur": n}),
            agent("other", tool("page", {"size": n * 3}), asked="List orders."),
        )

    assert story(compared(run(10), run(20))) == ["price output ROOT", "page input ROOT"]


def test_a_change_is_shown_once_and_the_report_says_where_it_stops():
    def run(price):
        return case(*react(("price", {}, {"eur": price}), ("weather", {}, "sunny")))

    comparison = compared(run(120), run(250))
    assert [(d.name, len(d.fields), d.dies_out) for d in comparison.divergences] == [
        ("price", 1, False),
        ("bot", 0, True),
        ("bot", 0, True),
    ]
    assert "the change stops here" in cli("compare", save("a.jsonl", run(120)), save("b.jsonl", run(250))).out


def test_a_prompt_edit_in_a_loop_is_one_cause_shown_as_a_word_diff():
    text = "You are the support agent of a furniture shop. {} Answer in the customer's own language."
    old, new = (
        case(*react(("a", {}, "1"), ("b", {}, "2"), system=text.format(rule)))
        for rule in ("Always confirm refunds.", "Never confirm refunds.")
    )
    assert story(compared(old, new)) == ["bot prompt ROOT", "bot prompt repeat", "bot prompt repeat"]
    assert "[-Always-]{+Never+} confirm" in cli("compare", save("a.jsonl", old), save("b.jsonl", new)).out


@pytest.mark.parametrize(
    "reformat", [str.upper, lambda s: f"Label: {s}", lambda s: f"**{s}**", lambda s: json.dumps({"label": s})]
)
def test_the_same_reformatting_again_is_a_repeat(reformat):
    old, new = (
        case(*(llm(f"about {label}", style(label), "Classify.") for label in ("billing", "general")))
        for style in (str, reformat)
    )
    assert story(compared(old, new)) == ["bot output ROOT", "bot output repeat"]


def test_another_change_of_the_same_step_is_another_root():
    old, new = (
        case(llm("one", a, "Classify."), llm("two", b, "Classify."))
        for a, b in (("billing", "general"), ("refund", "spam"))
    )
    comparison = compared(old, new)
    assert (story(comparison), len(comparison.causes)) == (["bot output ROOT"] * 2, 1)


def test_a_loop_that_runs_longer_follows_the_answer_that_changed():
    old, new = case(*react(("poll", {}, "done"))), case(*react(("poll", {}, "pending"), ("poll", {}, "done")))
    assert story(compared(old, new)) == [
        "poll output ROOT",
        "bot input data",
        "poll added control",
        "bot added control",
    ]
    assert story(compared(new, old)) == [
        "poll output ROOT",
        "bot input data",
        "poll removed control",
        "bot removed control",
    ]


def test_a_retry_follows_the_error():
    once, twice = case(tool("get"), tool("use")), case(tool("get", error="timeout"), tool("get"), tool("use"))
    assert story(compared(once, twice)) == ["get error ROOT", "get added control"]
    assert story(compared(twice, once)) == ["get error ROOT", "get removed control"]
    by_model = case(*react(("get", {}, ValueError("timeout")), ("get", {}, "ok")))
    assert story(compared(case(*react(("get", {}, "ok"))), by_model)) == [
        "get error ROOT",
        "bot input data",
        "get added control",
        "bot added control",
    ]


def test_an_error_that_ends_the_run_explains_what_never_ran():
    crashed = case(tool("get", error="boom"), error="boom")
    assert story(compared(case(tool("get"), llm("q", "a"), tool("send")), crashed)) == [
        "get error ROOT",
        "bot removed control",
        "send removed control",
    ]


def test_a_tool_that_the_model_asked_for_and_never_got_is_a_cause():
    steps = react(("refund", {}, "ok"))
    assert story(compared(case(*steps), case(steps[0], steps[2]))) == ["refund removed ROOT"]


def test_a_changed_branch_of_a_graph():
    def run(label):
        team = agent(
            f"{label}_team",
            llm("ticket", f"The {label} team will write.", f"You handle {label}."),
            tool(f"open_{label}"),
        )
        return case(agent("classify", llm("ticket", label, "Classify.")), team, tool("close"))

    comparison = compared(run("billing"), run("technical"))
    assert [cause.name for cause in comparison.causes] == ["classify"]
    assert {d.link for d in comparison.divergences if d.change in ("added", "removed")} == {"control"}
    assert len(story(comparison)) == 5


def test_a_changed_branch_in_a_flat_trace_is_not_taken_for_a_prompt_edit():
    prompts = {"billing": "Sort out invoices politely.", "technical": "Debug the product step by step."}

    def run(name, label):
        return case(llm(name, label, "Classify."), llm(name, "ok", prompts[label]), name=name)

    comparison = compared(
        [run("a", "billing"), run("b", "technical")], [run("a", "technical"), run("b", "technical")]
    )
    assert story(comparison) == ["bot output ROOT", "bot prompt control"]


def test_a_handoff_to_another_agent():
    def run(target):
        asked = asks(("1", f"transfer_to_{target}", {}))
        triage = agent("triage", llm("Help", asked, "Route."), tool(f"transfer_to_{target}", call_id="1"))
        return case(
            triage,
            agent(target, llm(["Help", asked, answers("1", "ok")], f"I am {target}.", f"You do {target}.")),
        )

    comparison = compared(run("sales"), run("refunds"))
    assert [(cause.name, cause.change) for cause in comparison.causes] == [("triage", "output")]
    assert blamed(comparison, "refunds") == blamed(comparison, "sales") == ["triage"]


def test_a_cause_inside_a_sub_agent_reaches_its_caller():
    def run(days):
        found = f"It takes {days} days."
        inner = agent(
            "researcher",
            retrieval("shipping time", [f"Shipping takes {days} days."]),
            llm(f"Shipping takes {days} days.", found),
            asked="How long?",
            answer=found,
        )
        first, call, last = react(("research", {"q": "How long?"}, found), final=found)
        call.children = [inner]
        return case(first, call, last, asked="Help me.", answer=found)

    comparison = compared(run(3), run(30))
    assert [(cause.kind, cause.change) for cause in comparison.causes] == [("retrieval", "output")]
    assert [(d.name, d.link) for d in comparison.divergences] == [
        ("bot", "parent"),
        ("researcher", "parent"),
        ("docs", None),
        ("researcher", "data"),
        ("research", "data"),
        ("bot", "data"),
    ]
    assert all(blamed(comparison, name) == ["docs"] for name in ("bot", "research", "researcher"))


def test_a_node_that_only_passes_changed_state_on_is_left_out():
    def run(eur):
        relay = agent("relay", tool("ping"), asked=f"It costs {eur}", answer="pong")
        return case(tool("price", result={"eur": eur}), relay, answer=f"It costs {eur}")

    assert [(d.name, d.link) for d in compared(run(120), run(250)).divergences] == [
        ("bot", "parent"),
        ("price", None),
    ]


def test_glue_code_in_a_container_is_a_cause():
    old, new = (case(llm("q", "Yes"), asked="q", answer=answer) for answer in ("Yes", "No"))
    assert story(compared(old, new)) == ["bot output ROOT"]


def test_a_changed_question_is_the_cause_of_what_read_it():
    old, new = (
        case(llm(f"Answer: {q}", "ok"), asked=q) for q in ("Where is order 4471?", "Where is order 9000?")
    )
    assert [(d.kind, d.change, d.link) for d in compared(old, new).divergences] == [
        ("agent", "input", None),
        ("llm", "input", "data"),
    ]


@pytest.mark.slow
def test_1000_failing_cases_with_two_causes_read_as_two_entries():
    def run(n, broken):
        price = tool("price", {"n": n}, {"eur": n + 1000 * (broken and n % 4 > 0)})
        return case(price, tool("pay", error="declined" if broken and n % 4 == 0 else None), name=f"c{n}")

    ran = cli(
        "compare",
        *(save(f"{broken}.jsonl", [run(n, broken) for n in range(1000)]) for broken in (False, True)),
    )
    causes = [line for line in ran.out.splitlines() if line.startswith("Root cause")]
    assert causes == [
        "Root cause 1: tool price changed its output (in 750 cases)",
        "Root cause 2: tool pay failed (in 250 cases)",
    ]
    assert len(ran.out.splitlines()) <= 16
