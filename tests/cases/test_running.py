# ruff: noqa: F811
"""`otelreplay init` and `otelreplay test`."""

import re
import runpy
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
from junitparser import JUnitXml

from otelreplay.checks.registry import CHECKS
from tests.support.checks import edit, fresh_imports, lines, write  # noqa: F401
from tests.support.commands import ROOT, cli, column, run
from tests.support.replays import provider  # noqa: F401

CASE, AGENT = "cases/example.yaml", "cases/example_agent.py"
PASSES = ["pass contains", "pass called_before", "pass arg_lte", "pass no_fabricated_numbers"]
WEATHER = """
    import openai, otelreplay

    @otelreplay.tool
    def weather(city, unit="C"):
        open("ran", "a").close()
        return {"degrees": 21}

    def answer(city):
        messages = [{"role": "user", "content": f"Put into words: {weather(city)}"}]
        reply = openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)
        return reply.choices[0].message.content
"""
SCORE = '{"score": 1}'

pytestmark = pytest.mark.usefixtures("fresh_imports")


@pytest.fixture
def example():
    assert cli("init").code == 0


def change(path, old, new):
    edit(path, old, new)
    sys.modules.pop(Path(path).stem, None)


@pytest.mark.slow
def test_init_then_test_with_an_agent_that_prints(example):
    edit(AGENT, "    order_id = ", "    print('noise'); __import__('os').write(1, b'noise')\n    order_id = ")
    ran = run("otelreplay", "test", "--format", "json", OTELREPLAY_INSTRUMENTATION="none")
    assert (ran.code, ran.json["verdict"], ran.err.count("noise")) == (0, "pass", 2)
    assert column("SELECT origin FROM steps WHERE run = 'test' AND kind = 'tool'") == ["reconstructed"] * 2


def test_init_keeps_what_is_there():
    Path("pyproject.toml").write_bytes(b'[project]\r\nname = "shop"')
    write(CASE, "mine")
    assert cli("init", "--format", "json").json == {
        "pyproject.toml": "changed",
        CASE: "kept",
        AGENT: "created",
    }
    assert set(cli("init", "--format", "json").json.values()) == {"kept"}
    settings = tomllib.loads(Path("pyproject.toml").read_text())
    assert (settings["project"], settings["tool"]["otelreplay"]["level"]) == ({"name": "shop"}, "exact")
    assert Path(CASE).read_text() == "mine"


@pytest.mark.slow
def test_a_failure_in_each_report(example):
    edit(CASE, "value: 100", "value: 50")
    ran = cli("test", "--junit", "out/report.xml", "--controls")
    assert ran.code == 1
    assert (
        'fail  arg_lte "issue_refund" arg="amount" value=50\n        amount is 84, over the limit' in ran.out
    )
    assert "EU AI Act article 15: 1 failed (arg_lte)" in ran.out
    assert "no claim of compliance" in ran.out
    assert ran.out.endswith("FAIL  1 case, 4 checks: 3 passed, 1 failed\n")
    (suite,) = JUnitXml.fromfile("out/report.xml")
    assert [test.is_passed for test in suite] == [True, True, False, True]
    assert "cases/example.yaml:18: fail" in cli("test", "--format", "junit").out
    assert "cases/example.yaml:18: fail: arg_lte" in cli("test", "--format", "markdown").out
    edit(CASE, "checks:", "chekcs:")
    cli("test", "--junit", "out/report.xml").refused("chekcs")
    assert Path("out/report.xml").read_text() == ""
    cli("test", "--junit", CASE).refused("would overwrite")


def test_a_call_with_no_answer_fails_even_if_the_agent_goes_on(example):
    swallow = "    try:\n        lookup_order('B-1')\n    except Exception:\n        pass\n    refund = "
    change(AGENT, "    refund = ", swallow)
    ran = cli("test")
    assert ran.code == 1
    assert 'no recorded call matches lookup_order(order_id="B-1")' in ran.out
    assert "add the answer under `tools`" in ran.out
    assert lines("--live") == (0, PASSES)


@pytest.mark.parametrize(
    "ending", ["ValueError('no')", "SystemExit(0)", "__import__('asyncio').CancelledError"]
)
def test_an_agent_that_raises_fails(example, ending):
    change(AGENT, "    return f", f"    raise {ending}\n    return f")
    code, found = lines()
    assert (code, found[:2]) == (1, ["fail agent", "fail contains"])


def test_an_agent_that_leaves_no_step_is_inconclusive():
    write("c.yaml", "otelreplay: 1\nagent: json:dumps\ninput: Hi\nchecks: [{approval_gate: pay}]")
    assert lines() == (3, ["inconclusive agent", "inconclusive approval_gate"])


def test_an_async_stream_a_tools_error_and_ones_own_check():
    write(
        "bot.py",
        """
        import otelreplay
        from otelreplay.assertions import Check

        @otelreplay.tool
        async def stock(item): ...

        async def answer(order):
            try:
                await stock(order["item"])
            except TimeoutError as error:
                yield f"{error}; "
            yield f"{await stock(order['item'])} left"

        class Says(Check):
            text: str
            def evaluate(self, trial):
                return self.passed() if trial.answer == self.text else self.failed(trial.answer)

        def judge(rubric, given, answer):
            return "lamp" in given
        """,
    )
    write(
        "cases/stock.yaml",
        """
        otelreplay: 1
        agent: bot:answer
        input: {item: lamp}
        tools:
          - {tool: stock, args: {item: lamp}, raises: "TimeoutError: slow"}
          - {tool: stock, args: {item: lamp}, returns: 3}
        checks:
          - custom: {use: "bot:Says", args: {text: slow; 3 left}}
          - custom: {use: "bot:Says", args: {text: none left}}
          - judge: {rubric: Right item., function: "bot:judge"}
        """,
    )
    assert lines() == (1, ["pass says", "fail says", "pass judge"])


@pytest.mark.slow
def test_every_trial_must_pass(provider):
    write("bot.py", WEATHER)
    tools = "tools: [{tool: weather, args: {city: Oslo}, returns: {degrees: -3}}]\n"
    write("c.yaml", "otelreplay: 1\nagent: bot:answer\ninput: Oslo\n", tools, "checks: [{contains: cold}]")
    provider.answers = ["It is cold.", "It is warm.", "It is cold."]
    ran = cli("test", "--trials", 3)
    assert (ran.code, "(2 of 3 trials pass)" in ran.out, Path("ran").exists()) == (1, True, False)
    assert "-3" in provider.requests[0]["messages"][0]["content"]
    assert column("SELECT count(DISTINCT trial) FROM steps") == [3]
    provider.answers = ["It is warm."] * 3
    assert lines("--trials", 3, "--since", "test", "--run", "worse") == (1, ["fail contains"])


@pytest.mark.slow
def test_record_pass_offline_break_and_accept(provider):
    write("bot.py", WEATHER)
    judge = "checks: [{judge: {rubric: Plain., model: gpt-4o-mini}}, {step_count: 2}, {cost_under: 0.01}]"
    write("c.yaml", "otelreplay: 1\nagent: bot:answer\ninput: Oslo\nbaseline: v1\n", judge)
    checks = ["pass judge", "pass step_count", "pass cost_under"]
    provider.answers = ["It is mild.", 401]
    assert (lines("--record")[0], Path("baselines").exists()) == (3, False)
    provider.answers = ["It is mild.", SCORE]
    assert lines("--record") == (0, ["pass record", *checks])
    Path("ran").unlink()
    assert lines("--trials", 2) == (0, ["pass no_regression", *checks])
    assert (len(provider.requests), Path("ran").exists(), cli("baseline", "verify").code) == (4, False, 0)

    edit("c.yaml", "Plain.", "Short.")
    assert lines()[0] == 3
    change("bot.py", "message.content", "message.content.upper()")
    assert lines()[1][0] == "fail no_regression"
    change("bot.py", "Put into words", "Say")
    assert lines()[1][:2] == ["fail replay", "fail no_regression"]
    assert len(provider.requests) == 4
    provider.answers = ["Mild.", SCORE]
    assert (lines("--record")[0], lines()[0]) == (0, 0)
    edit("c.yaml", "{judge: {rubric: Short., model: gpt-4o-mini}}, ", "")
    assert (lines("--record")[0], lines()[0], cli("baseline", "verify").code) == (0, 0, 0)


@pytest.mark.slow
def test_a_trace_file_stands_in_for_a_baseline(provider):
    import openai

    import otelreplay

    with otelreplay.record("production"):
        openai.OpenAI().chat.completions.create(model="gpt-4o", messages=[{"role": "user", "content": "Hi"}])
    write("bot.py", WEATHER.replace('f"Put into words: {weather(city)}"', "city").replace("-mini", ""))
    write("cases/c.yaml", "otelreplay: 1\nagent: bot:answer\ninput: Hi\nbaseline: incident.jsonl\n")
    cli("export", "production", "--output", "cases/incident.jsonl")
    assert (lines(), len(provider.requests)) == ((0, ["pass no_regression"]), 1)
    change("bot.py", "gpt-4o", "gpt-5")
    assert lines()[0] == 1


@pytest.mark.slow
def test_a_judge_that_swallows_a_miss_does_not_pass(provider):
    write(
        "bot.py",
        WEATHER,
        """
        def judge(rubric, given, text):
            try:
                answer(text)
            finally:
                return 1
        """,
    )
    write(
        "c.yaml", "otelreplay: 1\ntext: A\nbaseline: v1\nchecks: [judge: {rubric: R, function: 'bot:judge'}]"
    )
    assert (lines("--record")[0], lines()[0]) == (0, 0)
    edit("c.yaml", "text: A", "text: B")
    assert lines() == (3, ["inconclusive judges", "pass judge"])


def test_only_what_newly_fails_gates():
    head = "otelreplay: 1\nname: greeting\ntext: Hello.\nchecks:\n  - contains: Hello\n  - contains: Bye\n"
    write("c.yaml", head)
    write("before.json", cli("test", "--run", "main", "--format", "json").out)
    shutil.copy(ROOT / "tests/fixtures/case-results-1.json", "old.json")
    for earlier in ("main", "before.json", "old.json"):
        assert lines("--since", earlier) == (0, ["pass contains", "known contains"])
    write("c.yaml", head.replace("Hello.", "Hi."))
    assert lines("--since", "main") == (1, ["fail contains", "known contains"])
    write("c.yaml", head.replace("greeting", "new"))
    assert lines("--since", "main")[0] == 1
    write("c.yaml", head + "  - no_loop\n")
    assert (lines("--run", "unsure")[0], lines("--since", "unsure")[0]) == (1, 3)
    cli("test", "--since", "test").refused("another --run")
    cli("test", "--since", "mian").refused("did you mean 'main'")
    cli("test", "--since", "gone.json").refused("gone.json")
    cli("test", "--since", write("empty.json")).refused("holds no results")
    cli("test", "--since", write("next.json", '{"format": 2}')).refused("upgrade")
    cli("test", "--record").refused("none does")


@pytest.mark.slow
def test_a_second_regression_is_not_excused_by_the_first(example):
    write(CASE, re.sub(r"(?s)tools:.*", "baseline: v1\nmode: full\n", Path(CASE).read_text()))
    assert lines("--record")[0] == 0
    change(AGENT, "We have", "I have")
    assert (lines("--run", "main")[0], lines("--since", "main")) == (1, (0, ["known no_regression"]))
    change(AGENT, '"total": 84', '"total": 90')
    assert lines("--since", "main") == (1, ["fail no_regression"])


def test_two_folders_may_each_have_an_agent_of_one_name(example):
    shutil.copytree("cases", "other")
    edit("other/example.yaml", "name: refund", "name: deny")
    edit("other/example_agent.py", "have refunded", "have denied")
    assert lines() == (1, [*PASSES, "fail contains", *PASSES[1:]])


def test_the_manuals_samples_run(example):
    page = (ROOT / "docs/checks.md").read_text()
    write(CASE, re.search(r"(?s)```yaml\n(.*?)```", page)[1])
    assert lines()[0] == 0
    first, second = re.findall(r"(?s)```python\n(.*?)```", page)
    runpy.run_path(write("samples.py", first, second))
    assert [name for name in CHECKS if f"`{name}`" not in page] == []
    edit(CASE, "value: 100", "valeu: 100")
    cli("test").refused(re.search(r"refund.yaml(:11: .*)", page)[1])
