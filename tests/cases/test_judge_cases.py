# ruff: noqa: F811
"""A judge's calls are recorded so that they can be replayed, but a comparison ignores them."""

import pytest

import otelreplay
from otelreplay.assertions import assert_text
from tests.support.checks import fresh_imports, lines, write  # noqa: F401
from tests.support.commands import cli
from tests.support.replays import provider, recorded  # noqa: F401
from tests.support.traces import agent, case, compared, llm, tool

pytestmark = pytest.mark.usefixtures("fresh_imports")
BOT = """
    import otelreplay
    from otelreplay.assertions import Check
    from tests.support.replays import ask

    def answer():
        return otelreplay.tool(name="greet")(lambda: "Hello.")()

    class Asks(Check):
        def evaluate(self, trial):
            return self.passed(ask(trial.answer))
"""
HEAD = "otelreplay: 1\nagent: bot:answer\nbaseline: v1\n"
JUDGED = "checks: [judge: {rubric: Polite., model: gpt-4o}]\n"


def names(*arguments):
    result = cli("compare", *arguments, "--format", "json").json
    return result["verdict"], [found["case_name"] for found in result["cases"]]


@pytest.mark.slow
@pytest.mark.parametrize("checks", [JUDGED, "checks: [custom: {use: 'bot:Asks'}]\n"])
def test_a_baseline_with_judges_passes_against_the_run_of_its_tests(provider, checks):
    write("bot.py", BOT)
    write("hello.yaml", HEAD, checks)
    provider.answers = ['{"score": 1}']
    assert (lines("--record")[0], lines()[0], len(provider.requests)) == (0, 0, 1)
    assert names("v1", "test") == names("test", "v1") == ("pass", ["hello"])
    assert names("v1", "v1", "--case", "hello (judges)") == ("pass", ["hello (judges)"])


def test_a_judge_outside_any_case_is_not_compared(provider):
    def task():
        otelreplay.tool(name="greet")(lambda: "Hello.")()

    provider.answers = ['{"score": 1}']
    with otelreplay.record("judged"):
        with otelreplay.case("task"):
            task()
        assert_text("Hello.", {"judge": {"rubric": "Polite.", "model": "gpt-4o"}})
    recorded(task, "plain")
    assert names("judged", "plain") == ("pass", ["task"])


def test_a_custom_checks_calls_in_an_older_baseline_are_recognised_by_their_case():
    tested = agent("tested agent", tool("greet"), case="hello")
    asked = llm("Polite?", "Yes.", **{"otelreplay.case": "hello (judges)"})
    assert compared([tested, asked], [tested]).verdict == "pass"


@pytest.mark.parametrize("root", ["bot", "tested agent"])
def test_a_users_case_named_like_a_judges_is_compared(root):
    def run(*scores):
        own = [agent(root, tool("score", {}, it), case="panel (judges)") for it in scores]
        return [agent(root, tool("greet"), case="panel"), *own]

    assert [compared(run("9"), other).verdict for other in (run("9"), run("2"), run())] == [
        "pass",
        "fail",
        "fail",
    ]


def test_a_judges_name_is_compared_if_it_is_a_users_case_on_one_side():
    judge = agent("otelreplay.judge", llm("Polite?", "Yes."), case="a (judges)")
    assert (
        compared([case(tool("t")), judge], [case(tool("t")), case(tool("t"), name="a (judges)")]).verdict
        == "fail"
    )


@pytest.mark.slow
def test_recording_a_case_never_replaces_a_users_case_named_like_a_judges(provider):
    write("bot.py", BOT)
    write("own.yaml", HEAD, "name: hello (judges)\n")
    write("hello.yaml", HEAD)
    assert (lines("--record", "own.yaml")[0], lines("--record", "hello.yaml")[0], lines()[0]) == (0, 0, 0)
    write("hello.yaml", HEAD, JUDGED)
    provider.answers = ['{"score": 1}']
    ran = cli("test", "--record", "hello.yaml")
    assert (ran.code, "rename that case" in ran.out + ran.err) == (2, True)
