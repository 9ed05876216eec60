import asyncio
import dataclasses
import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import anthropic
import openai
import pytest

import otelreplay
from otelreplay import OtelreplayError, TrajectoryDivergenceError
from otelreplay.demo import agent as support
from otelreplay.demo.model import serving, support_script
from tests.support import shop
from tests.support.commands import cli, column, program
from tests.support.replays import provider, recorded

__all__ = ["provider"]


@pytest.fixture
def heard():
    """Records the shop with a wrong price as `pr`, and gives the model's requests from then on."""
    with shop.model_server() as heard:
        with otelreplay.record("pr"):
            shop.shop("price")
        heard.clear()
        shop.ran.clear()
        yield heard


def fork(name, source="pr", at="get_price", agent=lambda: shop.shop("price"), **options):
    with otelreplay.fork(source, at=at, name=name, **options):
        return agent()


def ids(kind, run="pr"):
    return column(f"SELECT span_id FROM steps WHERE run = '{run}' AND kind = '{kind}' ORDER BY start_time")


def runs():
    return sorted(column("SELECT run FROM runs"))


def record_files(run):
    folder = Path(f".otelreplay/runs/run={run}")
    return {path: path.read_bytes() for part in ("spans", "calls") for path in (folder / part).iterdir()}


@pytest.mark.slow
@pytest.mark.parametrize("source", ["pr", "baseline:saved", "pr.jsonl"])
def test_a_fork_replays_up_to_its_step_and_goes_on_from_another_answer(heard, source):
    cli("baseline", "set", "saved", "pr")
    cli("export", "pr", "--output", "pr.jsonl")
    before = record_files("pr")
    with otelreplay.fork(source, at="get_price", name="b", answer={"price": 99}, live="tool:charge") as made:
        assert shop.shop("price") == "Done: charged 99"
    assert (shop.ran, len(heard), made.hits, made.live_calls) == (["charge"], 2, 2, 3)
    assert made.result.causes["name"].to_list() == ["get_price"]
    assert record_files("pr") == before
    root, branch = cli("branch", "list", "--format", "json").json
    assert root["name"] == branch["parent"] == source.removeprefix("baseline:")
    assert (branch["at"]["span_id"], branch["change"]) == (ids("tool")[1], 'answer {"price":99}')
    with otelreplay.replay("b"):
        assert shop.shop("price") == "Done: charged 99"


def test_a_tool_that_was_not_allowed_stops_the_branch_even_if_the_agent_hides_that(heard):
    def agent():
        with pytest.raises(TrajectoryDivergenceError):
            shop.shop("price")

    with pytest.raises(TrajectoryDivergenceError, match="--live tool:charge"):
        fork("b", agent=agent, answer={"price": 99})
    branch = cli("branch", "list", "--format", "json").json[1]
    assert (shop.ran, branch["verdict"]) == ([], "fail") and "charge(amount=99)" in branch["stopped"]


@pytest.mark.slow
def test_a_model_or_parameter_holds_from_there_on_and_a_prompt_only_where_it_was(heard):
    assert fork("model", model="o1", parameters={"seed": 7}, live="tools") == "Done: charged 500"
    assert [(it["model"], it["seed"]) for it in heard] == [("o1", 7)] * 2 and shop.ran == ["charge"]
    heard.clear()
    assert fork("prompt", at=ids("llm")[0], system="Price double.", live="tools") == "Done: charged 500"
    assert [it["messages"][0]["content"] for it in heard] == ["Price double.", "Confirm."]
    heard.clear()
    assert fork("late", at=ids("llm")[1][:8], model="o1") == "Done: charged 250"
    assert [it["model"] for it in heard] == ["o1"]


@pytest.mark.slow
def test_a_child_inherits_only_the_changes_made_before_its_fork_point(heard):
    fork("parent", at=ids("llm")[0], model="o1", live="tools")
    heard.clear()
    fork("child", "parent", "charge", answer="declined")
    fork("grandchild", "child", ids("llm", "child")[1], parameters={"seed": 1})
    assert [it["model"] for it in heard] == ["o1", "o1"]
    assert fork("early", "child", "get_price", answer={"price": 5}, live="tools") == "Done: charged 5"
    tree = cli("branch", "list", "--format", "json").json
    assert [(it["name"], it["depth"]) for it in tree[1:]] == [
        ("parent", 1),
        ("child", 2),
        ("grandchild", 3),
        ("early", 3),
    ]


@pytest.mark.slow
def test_with_no_change_the_step_runs_again(heard):
    fork("again", at=ids("llm")[0])
    assert (len(heard), shop.ran) == (1, [])
    assert fork("fresh", agent=shop.shop, live="tools") == "Done: charged 120"
    assert shop.ran == ["get_price", "charge"]


def test_no_other_trial_answers_for_the_forked_one(heard):
    with otelreplay.record("pr", append=True):
        shop.shop()
    with pytest.raises(OtelreplayError, match="could be 2 steps"):
        fork("b", answer={"price": 120})
    shop.ran.clear()
    fork("b", at=ids("tool")[1], answer={"price": 120}, live="tool:charge")
    assert shop.ran == ["charge"] and len(heard) == 4


def test_nothing_goes_live_and_no_branch_is_left_if_the_agent_strays_before_the_fork_point(heard):
    with pytest.raises(OtelreplayError, match=r"did not get to charge.*no recorded call matches"):
        fork("b", at="charge", agent=lambda: shop.shop("double"), answer="x", live=["model", "tools"])
    with pytest.raises(OtelreplayError, match="did not get to charge"):
        fork("b", at="charge", agent=lambda: None, answer="x")
    with pytest.raises(ZeroDivisionError):
        fork("b", at="charge", agent=lambda: 1 / 0, answer="x")
    assert (heard, shop.ran, runs()) == ([], [], ["pr"])


@pytest.mark.slow
@pytest.mark.parametrize("style", ["--async", "--stream"])
def test_one_case_of_a_langgraph_agent_is_forked_and_the_other_replayed(style):
    heard = []
    with serving(lambda request: heard.append(request) or support_script(request)) as url:

        def agent():
            graph = support.build_agent(url, broken=True)
            return [support.answer(graph, ticket, style) for ticket in support.TICKETS]

        with otelreplay.record("pr"):
            old = agent()
        heard.clear()
        answer, live = {"refund_percent": 25}, "tool:issue_refund"
        new = fork("b", at="get_refund_policy", agent=agent, answer=answer, live=live)
        assert new == [old[0].replace("$42", "$21"), old[1]] and len(heard) == 3
        asked = {"tool_calls": [{"name": "issue_refund", "arguments": {"order_id": "A-1042", "amount": 7}}]}
        assert (
            cli("rank", "b", "--baseline", "pr", "--format", "json").json[0]["failed_step"]["kind"] == "tool"
        )
        cli("fork", "pr", "--at", "tools", "--name", "c", "--", "true").refused("only holds other steps")
        assert "$7 " in fork("c", at=ids("llm")[2], agent=agent, answer=asked, live=live)[0]


def with_anthropic(system):
    messages = [{"role": "user", "content": "Hi"}]
    said = anthropic.Anthropic().messages.create(model="m", max_tokens=9, system=system, messages=messages)
    return said.content[0].text


def with_responses(system):
    return asyncio.run(
        openai.AsyncOpenAI().responses.create(model="m", instructions=system, input="Hi")
    ).output_text


@pytest.mark.slow
@pytest.mark.parametrize(("ask", "key"), [(with_anthropic, "system"), (with_responses, "instructions")])
def test_other_apis_take_an_answer_and_a_prompt_in_place_of_one_with_the_time(provider, ask, key):
    def agent():
        with otelreplay.case("task"):
            return ask(f"It is {datetime.now(UTC).isoformat()}.")

    with otelreplay.record("pr"):
        agent()
    assert fork("said", at="m", agent=agent, answer='{"content": 1}') == '{"content": 1}'
    fork("told", at="m", agent=agent, system="Be brief.")
    assert [request[key] for request in provider.requests[1:]] == ["Be brief."]


@dataclasses.dataclass
class Quote:
    rate: int


def test_a_step_inside_a_tool_needs_that_tool_and_an_answer_keeps_its_class():
    def agent():
        with otelreplay.case("task"):
            return shop.tool("outer", lambda: shop.tool("inner", lambda: Quote(1))())()

    recorded(agent, "pr")
    with pytest.raises(OtelreplayError, match="--live tool:outer"):
        fork("b", at="inner", agent=agent, answer={"rate": 2})
    assert fork("b", at="inner", agent=agent, answer={"rate": 2}, live="tool:outer") == Quote(2)


def test_a_secret_in_a_change_is_sent_and_not_stored(heard):
    key = "sk-proj-" + "Ab3dE6gH9jK2mN5pQ8sT1vW4yZ7bC0eF"
    fork("b", system=f"Price it with {key}.")
    assert key in json.dumps(heard)
    assert not any(key.encode() in it.read_bytes() for it in Path(".otelreplay").rglob("*") if it.is_file())
    with pytest.raises(OtelreplayError, match="secret"):
        fork("c", "b", "charge", answer="x")


@pytest.mark.slow
def test_bad_input_is_refused_and_changes_nothing(heard):
    for words, said in (
        ("pr --at get_prize --name b --answer 1", "did you mean 'get_price'"),
        ("pr --at gpt-4o-mini --name b", "could be 2 steps"),
        ("pr --at get_price --name pr --answer 1", "in use"),
        ("pr --at get_price --name b", "nothing would change"),
        ("pr --at get_price --name b --answer {price:1}", 'as in {"price":250}'),
        ("pr --at get_price --name b --parameter seed", "NAME=VALUE"),
        ("pr --at get_price --name b --parameter seed=NaN", "not JSON"),
        ("pr --at get_price --name b --system \udcff", "UTF-8"),
        ("pr --at get_price --name b --parameter messages=[]", "not a parameter"),
        ("pr --at get_price --name b --answer 1 --live tool", "did you mean 'tools'"),
        ("pr --at get_price --name b --answer 1 --case sell", "no case"),
        (f'pr --at {ids("llm")[0]} --name b --answer {{"tool_calls":[1]}}', "not understood"),
        ("--at get_price --name b --answer 1", "SOURCE is missing"),
    ):
        cli("fork", *words.split(), "--", "touch", "ran").refused(said)
    cli("fork", "pr", "--at", "get_price", "--name", "b").refused("command is missing")
    assert runs() == ["pr"] and not Path("ran").exists()


@pytest.mark.slow
def test_the_command_keeps_a_branch_whose_agent_crashes(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    app = program("import otelreplay; print(int(otelreplay.tool(name='count')(lambda: '1')()) / 0)")
    with otelreplay.record("pr"):
        otelreplay.tool(name="count")(lambda: "1")()
    words = ["--at", "count", "--answer", "2", "--name", "b", "--format", "json"]
    ran = cli("fork", *words, "pr", "--", sys.executable, app)
    assert (ran.code, ran.json["stopped"]) == (1, "the agent exited with status 1")
    assert ran.json["comparison"]["divergences"][0]["fields"][0]["candidate"] == "2"
