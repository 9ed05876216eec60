"""Each of the guard's rules, with an agent that breaks it and one that does not."""

import asyncio
import itertools
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import anthropic
import openai
import pytest
from google import genai
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.errors import GraphInterrupt

import otelreplay
from otelreplay import GuardError, guard
from tests.support.replays import ask, provider
from tests.support.runaways import STYLES, calling, drive, graph_for

__all__ = ["provider"]
HELLO = [{"role": "user", "content": "Hello"}]


@otelreplay.tool
def echo(text):
    return text


@otelreplay.tool
def flaky(number, fails=True):
    if fails:
        raise OSError(f"failure {number}")


@contextmanager
def stopped(rule, **limits):
    with pytest.raises(GuardError) as raised, guard(**limits) as used:
        yield used
    assert raised.value.rule == rule, raised.value


@pytest.mark.parametrize("style", STYLES)
def test_a_langgraph_agent_that_alternates_between_two_tools_is_stopped_though_it_catches_tool_errors(style):
    ran = []
    with calling("search", "fetch") as url, pytest.raises(GuardError) as raised, guard():
        drive(graph_for(url, ran), style)
        pytest.fail("the graph ended by itself")
    assert ran == ["search", "fetch"] * 3
    assert str(raised.value).startswith("search -> fetch went round 3 times")
    assert pickle.loads(pickle.dumps(raised.value)).rule == "cycles"


@pytest.mark.slow
@pytest.mark.parametrize("style", ["invoke", "astream"])
def test_polling_whose_answers_change_is_no_loop(style):
    ran = []
    with calling("status", "search", times=14) as url, guard() as used:
        drive(graph_for(url, ran), style)
    assert (len(ran), used.steps) == (14, 29)


@pytest.mark.slow
def test_a_tool_that_may_repeat_does_so_and_its_model_too():
    ran = []
    with calling("search", times=8) as url:
        with guard(may_repeat="sea*"):
            drive(graph_for(url, ran))
        with stopped("repeats"):
            drive(graph_for(url, ran))
    assert len(ran) == 8 + 5


@pytest.mark.parametrize(
    ("calls", "rule"),
    [("aaaaaa", "repeats"), ("xabababa", "cycles"), ("abcabcabca", "cycles"), ("aabaabaaba", "cycles")],
)
def test_the_call_that_would_repeat_the_loop_is_refused(calls, rule):
    with stopped(rule) as used:
        list(map(echo, calls))
    assert used.steps == len(calls) - 1


@pytest.mark.parametrize("calls", ["aaaaabaaaaa", "abababc", "abcabcabcb", "abcd" * 5, "abacadaeafag"])
def test_an_agent_that_moves_on_is_left_alone(calls):
    with guard() as used:
        list(map(echo, calls))
    assert used.steps == len(calls)


def test_a_rule_at_zero_is_off_and_no_other_takes_its_place():
    with guard(max_repeats=0) as used:
        list(map(echo, "a" * 20))
    with guard(max_cycles=0, max_errors=0) as other:
        list(map(echo, "ab" * 10))
        for number in range(10):
            with suppress(OSError):
                flaky(number)
    assert (used.steps, other.steps) == (20, 30)


def test_a_loop_with_tools_that_no_adapter_covers_shows_in_the_model_calls():
    messages = list(HELLO)
    with calling("search") as url, stopped("repeats") as used:
        client = openai.OpenAI(base_url=url)
        for _ in range(20):
            said = client.chat.completions.create(model="gpt-4o-mini", messages=messages).choices[0].message
            messages += [said, {"role": "tool", "tool_call_id": said.tool_calls[0].id, "content": "nothing"}]
    assert used.steps == 6


def test_one_question_with_other_answers_is_no_loop(provider):
    client = openai.OpenAI()
    with guard() as used:
        for _ in range(8):
            ask("Once more", client)
    assert used.steps == 8


@pytest.mark.slow
def test_runs_of_an_agent_are_a_loop_only_on_the_same_input():
    with calling("search", times=1) as url:
        graph = graph_for(url, [])
        with guard():
            for number in range(7):
                drive(graph, question=f"Question {number}")
        with stopped("cycles"):
            for _ in range(7):
                drive(graph)


def test_repeated_tool_errors_are_stopped_though_the_model_calls_between_succeed():
    ran = []
    with calling("broken") as url, stopped("errors", max_errors=3):
        drive(graph_for(url, ran))
    assert ran == ["broken"] * 3


def test_a_success_resets_the_error_count_and_a_pause_is_not_an_error():
    pause = otelreplay.tool(name="approve")(lambda number: (_ for _ in ()).throw(GraphInterrupt()))
    with guard() as used:
        for number in range(20):
            with suppress(OSError):
                flaky(number, fails=number % 5 < 4)
        for number in range(6):
            with suppress(GraphInterrupt):
                pause(number)
    assert used.steps == 26


def models(url):
    """Each SDK's call, whole and streamed, with its own retries on."""
    chat, claude = openai.OpenAI(max_retries=9), anthropic.Anthropic(max_retries=9)
    gemini = genai.Client(api_key="unused", http_options={"base_url": url})
    asked = {"model": "claude-sonnet-4-5", "max_tokens": 9, "messages": HELLO}
    return [
        lambda: ask("Hello", chat),
        lambda: list(ask("Hello", chat, stream=True)),
        lambda: list(chat.responses.create(model="gpt-4o-mini", input="Hello", stream=True)),
        lambda: claude.messages.create(**asked),
        lambda: list(claude.messages.create(**asked, stream=True)),
        lambda: list(gemini.models.generate_content_stream(model="gemini-2.5-flash", contents="Hello")),
    ]


@pytest.mark.slow
def test_tokens_are_counted_for_each_sdk_and_none_retries_or_wraps_the_stop(provider):
    for model in models(provider.url):
        provider.requests.clear()
        with stopped("tokens", max_tokens=200) as used:
            model(), model()
            with pytest.raises(Exception) as seen:
                model()
        assert isinstance(seen.value, GuardError)
        assert (used.tokens, len(provider.requests)) == (220, 2)
        assert used.cost_usd > 0


def test_an_sdks_own_retries_count_as_errors(provider):
    provider.answers = [500] * 9
    with stopped("errors") as used:
        ask("Hello", openai.OpenAI(max_retries=9))
    assert (len(provider.requests), used.tokens) == (5, 0)


@pytest.mark.slow
def test_budgets_allow_all_that_they_name(provider):
    with guard(max_steps=3, max_tokens=221, max_cost_usd=0.000043) as used:
        ask("One"), ask("Two"), echo("three")
    assert (used.steps, used.tokens, used.cost_usd) == (3, 220, pytest.approx(2 * 0.000021))
    with stopped("cost", max_cost_usd=0.00004) as used:
        ask("One"), ask("Two"), ask("Three")
    with stopped("steps", max_steps=0):
        ask("None")
    assert len(provider.requests) == 4


def test_an_answer_without_counts_is_estimated_and_says_so(provider, monkeypatch, caplog):
    usual = provider.reply

    def reply(path, request):
        status, events = usual(path, request)
        events[-2]["data"].pop("usage")
        return status, events

    monkeypatch.setattr(provider, "reply", reply)
    with stopped("tokens", max_tokens=150) as used:
        for _ in range(3):
            list(ask("word " * 80, stream=True))
    assert 200 <= used.tokens <= 220
    assert caplog.text.count("include_usage") == 1


def test_an_abandoned_stream_counts_too(provider):
    with guard() as used, ask("word " * 80, stream=True) as stream:
        next(stream)
    assert used.tokens >= 100


def test_a_langchain_model_without_http_gives_its_counts():
    usage = {"input_tokens": 30, "output_tokens": 4, "total_tokens": 34}
    model = GenericFakeChatModel(
        messages=(AIMessage(str(n), usage_metadata=usage) for n in itertools.count())
    )
    with stopped("tokens", max_tokens=60) as used:
        model.batch(["a", "b"]), asyncio.run(model.ainvoke("c"))
    assert (used.tokens, used.cost_usd) == (68, None)


def test_a_dollar_budget_on_a_model_with_no_price_says_so_at_the_first_call(provider, caplog):
    def unpriced():
        openai.OpenAI().chat.completions.create(model="our-own-7b", messages=HELLO)

    with pytest.raises(otelreplay.OtelreplayError, match=r"'our-own-7b' has no known price.*max_tokens"):  # noqa: SIM117
        with guard(max_cost_usd=1):
            unpriced()
    assert not provider.requests
    with guard(max_cost_usd=1, max_tokens=1000) as used:
        unpriced()
        assert "'our-own-7b' has no known price" in caplog.text
    assert used.cost_usd is None


def test_a_swallowed_stop_is_raised_again_and_ends_an_endless_loop():
    with stopped("steps", max_steps=1), suppress(GuardError):
        echo(1), echo(2)
    with stopped("steps", max_steps=1) as used:
        for number in itertools.count():
            with suppress(Exception):
                echo(number)
    assert used.steps == 1
    assert echo("after the block") == "after the block"


def test_agents_in_two_threads_have_their_own_budgets():
    meeting = threading.Barrier(2)

    def agent(budget):
        with stopped("steps", max_steps=budget) as used:
            meeting.wait(30)
            with ThreadPoolExecutor(4) as pool:
                calls = [pool.submit(echo, number) for number in range(12)]
            meeting.wait(30)
        return used.steps, sum(call.exception() is None for call in calls)

    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(agent, [3, 7])) == [(3, 3), (7, 7)]


def test_agents_in_two_tasks_have_their_own_budgets():
    async def agent(graph, budget):
        with suppress(GuardError), guard(max_steps=budget) as used:
            await graph.ainvoke({"messages": ["Go."]})
            return "done", used.steps
        return "stopped", used.steps

    async def both(graph):
        return await asyncio.gather(agent(graph, 4), agent(graph, 7))

    with calling("status", times=3) as url:
        assert asyncio.run(both(graph_for(url, []))) == [("stopped", 4), ("done", 7)]


def test_an_inner_block_counts_towards_the_outer_and_its_stop_is_its_own():
    with guard(max_steps=10) as outer:
        with stopped("steps", max_steps=1):
            echo(1), echo(2)
        echo(3)
    assert outer.steps == 3


def test_a_loop_is_seen_above_the_calls_inside_its_tool():
    inner = itertools.count()

    @tool
    def delegate() -> str:
        """Asks another agent."""
        echo(next(inner))
        return "no luck"

    with stopped("repeats") as used:
        for _ in range(9):
            delegate.invoke({})
    assert used.steps == 10


@pytest.mark.slow
@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents"])
def test_other_frameworks_are_stopped(framework):
    import agents
    import pydantic_ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    ran = []

    def search() -> str:
        ran.append("search")
        return "nothing"

    with calling("search") as url, stopped("repeats"):
        client = openai.AsyncOpenAI(base_url=url)
        if framework == "pydantic-ai":
            model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client))
            asyncio.run(pydantic_ai.Agent(model, tools=[search]).run("Find it."))
        else:
            model = agents.OpenAIChatCompletionsModel("gpt-4o-mini", client)
            agent = agents.Agent("finder", model=model, tools=[agents.function_tool(search)])
            asyncio.run(agents.Runner.run(agent, "Find it."))
    assert len(ran) == 5


@pytest.mark.parametrize(
    "wrong",
    [
        {"max_steps": -1},
        {"max_steps": 2.5},
        {"max_steps": True},
        {"max_cost_usd": float("nan")},
        {"may_repeat": 3},
    ],
)
def test_a_wrong_limit_is_named(wrong):
    with pytest.raises(
        otelreplay.OtelreplayError, match=rf"guard\(\): {next(iter(wrong))} cannot be .*; give"
    ):
        guard(**wrong)


def test_a_guard_is_for_one_block():
    with (limits := guard()), pytest.raises(otelreplay.OtelreplayError, match="each block"), limits:
        pass
