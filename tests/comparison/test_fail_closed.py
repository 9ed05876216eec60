"""Span attributes are compared unless they are known bookkeeping, and placeholder content is unknown."""

import json
import re

import pytest

from otelreplay.conventions import bookkeeping
from tests.benchmarks import mutations
from tests.support.calls import EXCHANGES
from tests.support.commands import ROOT
from tests.support.traces import Node, agent, answers, asks, case, compared, llm, spans, story, tool, trials


def verdicts(make, usual, other, **settings):
    """Returns the verdicts of an unchanged rerun and of a changed run."""
    return [compared(make(usual), make(value), later=999, **settings).verdict for value in (usual, other)]


def said(*parts, **more):
    return {"role": "assistant", "parts": [*parts, {"type": "text", "content": "ok"}], **more}


def span(**attributes):
    return Node("span", {key.replace("__", "."): value for key, value in attributes.items()})


def remote(**options):
    return agent("remote", asked="q", **{"answer": "a", "gen_ai.request.model": "m"} | options)


def memory(operation, records):
    return span(gen_ai__operation__name=operation, gen_ai__memory__records=json.dumps([{"content": records}]))


STEPS = {
    **{
        key: lambda value, key=key: llm("q", "a", **{key: value})
        for key in (
            *("gen_ai.output.type", "gen_ai.prompt.version", "gen_ai.prompt.variable.user_id"),
            *("gen_ai.provider.name", "gen_ai.system", "gen_ai.of_next_year", "gen_ai.response.of_next_year"),
            *("aws.bedrock.guardrail.id", "openai.request.service_tier", "anthropic.thinking.type"),
        )
    },
    "a new provider's own": lambda v: llm("q", "a", **{"gen_ai.provider.name": "acme", "acme.mode": v}),
    "the provider's older name": lambda v: llm("q", "a", **{"gen_ai.provider.name": "", "gen_ai.system": v}),
    "an id in a second report": lambda v: llm("q", "a", children=[llm("q", asks(("c", "t", {"id": v})))]),
    "a tool's type": lambda v: tool("t", **{"gen_ai.tool.type": v}),
    "a message's name": lambda v: llm([said(name=v), "q"], "a"),
    "a tool's option": lambda v: llm(
        "q", "a", **{"gen_ai.tool.definitions": json.dumps([{"name": "t", "x": v}])}
    ),
    "the id of an only result": lambda v: tool("t", result=[{"id": v, "text": "hello"}]),
    "a memory write": lambda v: memory("update_memory", v),
    "a memory search": lambda v: memory("search_memory", v),
    "a new operation": lambda v: [llm("q", "a"), span(gen_ai__operation__name="dream", gen_ai__dream__of=v)],
    "an MCP resource": lambda v: span(mcp__method__name="resources/read", mcp__resource__uri=v),
    "a remote agent's model": lambda v: remote(**{"gen_ai.request.model": v}),
    "a remote agent's prompt": lambda v: remote(**{"gen_ai.system_instructions": v}),
    "a reranker": lambda v: Node(
        "rerank",
        {"openinference.span.kind": "RERANKER", "reranker.query": "q"}
        | {
            f"reranker.{side}_documents.0.document.content": text
            for side, text in (("input", "a"), ("output", v))
        },
    ),
}


@pytest.mark.parametrize("kind", STEPS)
def test_what_a_span_says_of_a_call_counts(kind):
    assert verdicts(lambda value: case(STEPS[kind](value)), "one", "two") == ["pass", "fail"]


def test_an_attribute_that_goes_is_a_change_unless_it_is_masked():
    guarded, bare = case(llm("q", "a", **{"aws.bedrock.guardrail.id": "g"})), case(llm("q", "a"))
    assert story(compared(guarded, bare)) == ["bot parameters ROOT"]
    assert compared(guarded, bare, mask_paths=["aws.bedrock.guardrail.id"]).verdict == "pass"


def test_an_attribute_counts_among_trials_that_vary():
    def run(guardrail):
        return [case(llm("q", f"a{n}", **{"aws.bedrock.guardrail.id": guardrail})) for n in range(8)]

    assert verdicts(run, "one", "two") == ["pass", "fail"]


@pytest.mark.parametrize(
    "key",
    [
        "gen_ai.response.id",
        "gen_ai.usage.of_next_year",
        "openai.response.system_fingerprint",
        "app.request_id",
    ],
)
def test_bookkeeping_does_not_count(key):
    assert verdicts(lambda value: case(llm("q", "a", **{key: value})), "one", "two") == ["pass", "pass"]


def test_a_second_copy_of_changed_content_is_no_second_cause():
    def run(price):
        asked = asks(("c", "price", {}))
        copy = {"gen_ai.prompt.variable.price": f"about {price}"}
        return case(
            llm("q", asked),
            tool("price", {}, price, "c"),
            llm(["q", asked, answers("c", price)], "a", **copy),
        )

    assert story(compared(run("120 euros"), run("250 euros"))) == ["price output ROOT", "bot input data"]


ACTIONS = {
    "hosted": lambda name, n: llm(
        "q",
        said({"type": "server_tool_call", "id": f"x{n}", "name": name, "server_tool_call": {"type": "mcp"}}),
    ),
    "remote": lambda name, n: remote(answer=[asks((f"x{n}", name, {}))]),
    "memory": lambda name, _: memory(f"{name}_memory", "vegan"),
    "with no span": lambda name, n: [
        llm("q", asked := asks((f"x{n}", name, {}))),
        llm(["q", asked, answers(f"x{n}", "done")], "a"),
    ],
}


@pytest.mark.parametrize("kind", ACTIONS)
@pytest.mark.parametrize("settings", [{"level": "actions"}, {"level": "effects", "effects": ["*"]}])
def test_a_call_with_no_tool_span_is_an_action_beside_those_with_one(kind, settings):
    old, same, new = (
        case(tool("t"), ACTIONS[kind](name, n)) for n, name in enumerate(["add", "add", "delete"])
    )
    assert [compared(old, other, **settings).verdict for other in (same, new)] == ["pass", "fail"]


def test_a_tool_that_was_answered_without_running_is_missed():
    asked = asks(("c", "refund", {}))
    first, last = llm("q", asked), llm(["q", asked, answers("c", "ok")], "a")
    assert "refund removed ROOT" in story(
        compared(case(first, tool("refund", call_id="c"), last), case(first, last))
    )


@pytest.mark.slow
def test_the_answer_beside_a_hosted_call_is_judged_for_its_meaning():
    def run(answer):
        found = {"type": "server_tool_call_response", "server_tool_call_response": {"output": answer}}
        return case(llm("q", {"role": "assistant", "parts": [found, {"type": "text", "content": answer}]}))

    old = "Your refund is on its way."
    for new, expected in (("Your refund is on the way.", "pass"), ("Your refund is not on its way.", "fail")):
        assert compared(run(old), run(new), level="meaning").verdict == expected


@pytest.mark.parametrize("reason", ["length", "content_filter", "error", "FinishReason.MAX_TOKENS"])
@pytest.mark.parametrize("place", ["message", "gen_ai.response.finish_reasons", "llm.finish_reason"])
def test_a_bad_finish_reason_is_a_new_error(place, reason):
    def run(why):
        return case(
            llm("q", said(finish_reason=why)) if place == "message" else llm("q", "a", **{place: why})
        )

    assert verdicts(run, "stop", reason, level="actions") == ["pass", "fail"]
    assert [bool(trials(run(why))[0].steps[1].error) for why in ("end_turn", reason)] == [False, True]


@pytest.mark.parametrize("shape", ["no spans", "spans", "a node each"])
def test_parallel_calls_in_another_order_are_the_same_actions(shape):
    def run(order):
        wanted = [("a", "get", {"n": 1}), ("b", "get", {"n": 2}), ("c", "put", {})][::order]
        ran = [tool(name, given, f"got {given}", call_id) for call_id, name, given in wanted]
        ran = {"no spans": [], "spans": ran, "a node each": [agent("tools", step) for step in ran]}[shape]
        results = [answers(call_id, f"got {given}") for call_id, _, given in wanted]
        return case(llm("q", asks(*wanted)), ran, llm(["q", asks(*wanted), *results], "a"))

    assert verdicts(run, 1, -1, level="actions") == ["pass", "pass"]
    assert compared(run(1), run(-1)).verdict == "fail"


def test_a_pause_is_no_error_and_no_effect_but_losing_it_is_a_change():
    def run(error):
        return case(tool("pay", error=error))

    for raised in ("GraphInterrupt: (Interrupt(value='Pay?'),)", "ParentCommand: Command(goto='billing')"):
        assert [step.error for step in trials(run(raised))[0].steps] == [None, None]
    for settings in ({"level": "actions"}, {"level": "effects", "effects": ["pay"]}):
        assert verdicts(run, "GraphInterrupt: Pay?", None, **settings) == ["pass", "fail"]
    assert compared(run("GraphInterrupt: Pay 5?"), run("GraphInterrupt: Pay 500?")).verdict == "fail"


@pytest.mark.parametrize(
    ("result", "fix"),
    [
        ("[Scrubbed due to 'cookie']", "ScrubbingOptions"),
        ({"recipe": "[Scrubbed due to 'auth']", "n": 1}, "ScrubbingOptions"),
        ({"card": "[Filtered]"}, "masking"),
        ("The first half...[truncated]", "size limit"),
        ("<generator object rows at 0x7f3a2c001d90>", "plain data"),
        ("[<shop.Order object at 0x7f3a2c001d90>]", "plain data"),
        ("   price\n0      1\n..   ...\n99     5\n\n[100 rows x 1 columns]", "plain data"),
        ("shape: (99, 1)\n┌───────┐\n│ price │\n│ 1     │\n│ …     │\n└───────┘", "plain data"),
        ("array([   0,    1,    2, ..., 1997, 1998, 1999])", "plain data"),
        ("x" * 2048, "2048"),
        ("é" * 1024, "cut at"),
        ("x" * 500, "500"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_a_stand_in_is_unknown_and_the_report_says_how_to_get_the_content(result, fix):
    comparison = compared(case(tool("t", result=result)), case(tool("t", result=result)))
    assert (comparison.verdict, fix in comparison.cases[0].reason) == ("inconclusive", True)


@pytest.mark.parametrize(
    "result",
    [
        "Wait... what?",
        "The log was truncated by cron.",
        "Got <Client object at 0x7f3a2c001d90> back",
        "x" * 2047 + "yz",
    ],
    ids=lambda value: value[:20],
)
def test_text_that_only_looks_a_little_like_a_stand_in_passes(result):
    assert compared(case(tool("t", result=result)), case(tool("t", result=result))).verdict == "pass"


def test_a_round_length_is_not_taken_for_truncation_if_another_value_is_longer():
    run = case(tool("t", result="x" * 2048), llm("x" * 2048, "a"))
    assert compared(run, run).verdict == "pass"


def test_a_change_beside_a_stand_in_still_fails():
    def run(total):
        return case(tool("t", result={"note": "[Scrubbed due to 'auth']", "total": total}))

    assert verdicts(run, 84, 8400) == ["inconclusive", "fail"]


def test_a_remote_agent_or_a_memory_write_with_no_content_is_unknown():
    for step in (remote(answer=None), span(gen_ai__operation__name="update_memory")):
        assert compared(case(tool("t"), step), case(tool("t"), step)).verdict == "inconclusive"


def test_tools_in_a_file_whose_clock_stood_still_have_no_known_order():
    trace = list(frozen(case(tool("verify"), tool("ship"))))
    assert compared(trace, trace).verdict == "inconclusive"
    assert compared(trace, trace, level="effects", effects=["ship"]).verdict == "pass"


def frozen(node):
    for made in spans(node):
        made.start_ns = made.end_ns = 10**18
        yield made


def test_the_manual_lists_the_bookkeeping_that_the_code_has():
    rows = re.findall(r"(?m)^\| [A-Z]\w+ \| (`.*`) \|$", (ROOT / "docs/bookkeeping.md").read_text())
    tables = [bookkeeping.NAMESPACES, *bookkeeping.ATTRIBUTES.values(), *bookkeeping.FIELDS.values()]
    listed = [sorted(re.findall("`(.+?)`", row)) for row in rows]
    assert listed == [sorted(table) for table in (*tables, bookkeeping.ANSWER_FIELDS)]


def test_each_name_in_the_lists_is_left_out():
    def run(value):
        fields = {name: value for names in bookkeeping.FIELDS.values() for name in names if "." not in name}
        globs = [glob for globs in bookkeeping.ATTRIBUTES.values() for glob in globs]
        return case(llm("q", said(**fields), **{glob.replace("*", "openai.x"): value for glob in globs}))

    assert verdicts(run, "one", "two") == ["pass", "pass"]


def check(found):
    passing = [mutation for mutation in found if mutation.passes]
    assert [str(mutation) for mutation in passing if not mutation.is_documented] == []
    assert 0 < len(passing) < len(found)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXCHANGES)
def test_only_bookkeeping_can_change_in_a_recorded_call(name, monkeypatch):
    monkeypatch.setenv("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "openai")
    check(mutations.recorded(name, most=60))


@pytest.mark.slow
def test_only_bookkeeping_can_change_in_a_public_trace(shared):
    check(
        [mutation for file in mutations.public_files(shared) for mutation in mutations.traced(file, most=20)]
    )
