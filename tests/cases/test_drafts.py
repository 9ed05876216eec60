# ruff: noqa: F811
"""`otelreplay draft`."""

import json
from pathlib import Path

import pytest
from hypothesis import Phase, example, given, settings
from hypothesis import strategies as st

import otelreplay
from otelreplay.cases.drafts import draft_case
from otelreplay.cases.schema import parse_cases
from otelreplay.demo.agent import TICKETS, answer, build_agent
from otelreplay.settings import Settings
from tests.support.checks import edit, fresh_imports, lines, refund, trial, write  # noqa: F401
from tests.support.commands import cli, column
from tests.support.replays import provider  # noqa: F401
from tests.support.traces import case, llm, save, ticket, tool

SUPPORT = """
    from otelreplay.demo import agent

    def answer(ticket):
        return agent.answer(agent.build_agent(broken=True), ticket)
"""
_TRICKY = st.sampled_from(
    ["<<", "=", "no", "~", "1e3", "0o7", "2026-01-05", "a: b", "# x", "a\n b\n", "\x85"]
)
_TEXT = st.text() | _TRICKY
_JSON = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-(2**63), 2**63 - 1)
    | st.floats(allow_nan=False, allow_infinity=False)
    | _TEXT,
    lambda inner: st.lists(inner) | st.dictionaries(_TEXT, inner),
    max_leaves=8,
)


def drafted(subject, **options):
    draft = draft_case(subject, Settings(), **options)
    return draft, parse_cases(draft.text, Path("c.yaml"))[0]


@pytest.mark.slow
def test_a_langgraph_trace_becomes_a_case_that_passes(model_url, fresh_imports):
    with otelreplay.record("production"):
        answer(build_agent(), TICKETS[0])
    write("support.py", SUPPORT)
    (trace,) = column("SELECT DISTINCT trace_id FROM steps")
    path = cli("draft", trace[:8], "--agent", "support:answer", "--format", "json").json["file"]
    code, found = lines()
    assert (code, found.count("pass tool_called"), "pass no_fabricated_numbers" in found) == (0, 3, True)
    assert lines("--live")[1].count("fail tool_called") == 1
    edit(path, "refund_percent: 100", "refund_percent: 10")
    assert lines()[1][0] == "fail replay"
    cli("draft", "production").refused(path, "exists already")


def test_how_a_trace_is_named():
    cli("ingest", save("t.jsonl", [ticket(1, "a"), ticket(2, "b"), ticket(3, "b")]), "--run", "main")
    (step,) = column("SELECT span_id FROM steps WHERE output = '{\"eur\":2}'")
    assert "{eur: 2}" in cli("draft", step[:8], "--output", "-").out
    assert "{eur: 3}" in cli("draft", "t.jsonl", "--case", "b", "--output", "-").out
    cli("draft", "main").refused("has 2 cases", "--case")
    cli("draft", "main", "--case", "zzz").refused("no such case")
    cli("draft", "abcdef12").refused("no stored trace")
    cli("draft", step, "--agent", "app.py").refused("module:name")
    cli("draft", save("empty.jsonl", case(answer="Hi"))).refused("no model or tool call")
    assert not Path("cases").exists()


@pytest.mark.parametrize("name", ["../../x: y/" + "😀" * 300, "退款", "a\nb"])
def test_any_name_gives_a_short_safe_file(name):
    path = Path(cli("draft", save("t.jsonl", ticket(name=name)), "--format", "json").json["file"])
    assert (path.parent.name, path.name.isascii(), len(path.name) < 70) == ("cases", True, True)
    assert parse_cases(path.read_text("utf-8"), path)[0].name == name


@pytest.mark.slow
@example({":0": "\x85", "<<": {"a?": "b, c"}})
@settings(max_examples=25, phases=[Phase.explicit, Phase.generate])  # shrinking takes minutes here
@given(st.dictionaries(_TEXT, _JSON, min_size=1))
def test_any_value_is_read_back_as_it_was(value):
    subject = trial(tool("get"))
    subject.steps[1].input = subject.steps[1].output = value
    (found,) = drafted(subject)[1].tools
    assert (found.args, found.returns) == (value, value)


def test_a_draft_says_what_the_trace_lacks_or_fails():
    steps = tool("a", {}, None), tool("b", {"key": "sk-proj-" + "a1B2" * 12}, children=[tool("inner")])
    draft, found = drafted(
        trial(*steps, tool("c", error="Timeout"), llm("Hi", None, error="429"), asked="Hi")
    )
    assert [(it.tool, it.raises) for it in found.tools] == [("b", None), ("c", "Timeout")]
    assert "# The trace fails this: it ended with an error: 429\n  - completion" in draft.text
    assert "a1B2" not in draft.text
    assert ["add the answer to a()" in draft.warnings[0], "secrets" in draft.warnings[1]] == [True, True]


def test_a_model_proposes_checks_but_no_code_or_host(provider):
    proposals = [
        {"arg_lte": {"tool": "refund", "arg": "amount", "value": 100}},
        {"judge": {"rubric": "It confirms the refund."}},
        {"custom": {"use": "bot:Check"}},
        {"judge": {"rubric": "Good.", "base_url": "http://127.0.0.1:9"}},
        {"call_count": {"tool": "refund"}},
        7,
    ]
    provider.answers = [json.dumps({"checks": proposals}), 401]
    draft, found = drafted(refund(), model="gpt-4o-mini")
    assert [type(it.check).__name__ for it in found.checks[-3:]] == ["NoFabricatedNumbers", "ArgLte", "Judge"]
    assert (len(draft.warnings), len(provider.requests)) == (4, 1)
    draft, found = drafted(refund(), model="gpt-4o-mini")
    assert ("proposed no checks" in draft.warnings[0], len(found.checks)) == (True, 6)
