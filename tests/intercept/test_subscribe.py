"""The events that a subscriber receives."""

import asyncio
import itertools
import sys
import threading
from contextlib import contextmanager, suppress

import openai
import pytest
from langchain_core.tools import tool

import otelreplay
from otelreplay import GuardError
from tests.support.commands import APPS
from tests.support.replays import ask, provider, recorded, replayed
from tests.support.runaways import STYLES, calling, drive, graph_for

__all__ = ["provider"]
TURN = ["agent start", "llm start", "llm end", "tool start", "tool end", "llm start", "llm end", "agent end"]


@otelreplay.tool
def echo(text):
    return text


@contextmanager
def heard():
    events = []
    with otelreplay.subscribe(events.append):
        yield events


def told(events):
    return [f"{event.kind} {event.phase}" for event in events]


@pytest.mark.parametrize("style", STYLES)
def test_a_langgraph_turn_with_its_calls(style):
    with calling("search", times=1) as url, heard() as events, otelreplay.case("find"):
        drive(graph_for(url, []), style)
    assert told(events) == TURN
    turn, _, model, _, searched, *_ = events
    assert (turn.name, turn.parent_id, turn.input) == (
        "researcher",
        None,
        {"messages": [["user", "Find it."]]},
    )
    assert {(event.parent_id, event.case_name) for event in events[1:-1]} == {(turn.id, "find")}
    assert (model.name, model.id, model.output[0]["parts"][0]["name"]) == (
        "gpt-4o-mini",
        events[1].id,
        "search",
    )
    assert min(model.input_tokens, model.output_tokens, model.cost_usd, model.duration_ns) > 0
    assert (searched.name, searched.input, searched.output) == ("search", {}, "see the page")


@pytest.mark.parametrize("framework", ["pydantic-ai", "openai-agents", "openai-agents, streamed"])
def test_a_turn_of_another_framework(framework):
    import agents
    import pydantic_ai
    from pydantic_ai.models.openai import OpenAIChatModel
    from pydantic_ai.providers.openai import OpenAIProvider

    def search() -> str:
        if framework != "pydantic-ai":  # this SDK tells the model, and goes on
            raise OSError("down")
        return "nothing"

    async def run(client):
        if framework == "pydantic-ai":
            model = OpenAIChatModel("gpt-4o-mini", provider=OpenAIProvider(openai_client=client))
            return await pydantic_ai.Agent(model, name="finder", tools=[search]).run("Find it.")
        model = agents.OpenAIChatCompletionsModel("gpt-4o-mini", client)
        agent = agents.Agent("finder", model=model, tools=[agents.function_tool(search)])
        if framework == "openai-agents":
            return await agents.Runner.run(agent, "Find it.")
        return [event async for event in agents.Runner.run_streamed(agent, "Find it.").stream_events()]

    with calling("search", times=1) as url, heard() as events:
        asyncio.run(run(openai.AsyncOpenAI(base_url=url)))
    assert told(events) == [*TURN[:4], "tool end" if framework == "pydantic-ai" else "tool error", *TURN[5:]]
    assert (events[-1].name, events[-1].input, events[-1].output) == ("finder", "Find it.", "Done.")
    assert {event.parent_id for event in events[1:-1]} == {events[0].id}


def test_failures_and_a_guards_stop():
    with calling("broken") as url, heard() as events, suppress(GuardError), otelreplay.guard(max_steps=2):
        drive(graph_for(url, []))
    errors = [(event.kind, event.error.partition(":")[0]) for event in events if event.phase == "error"]
    assert errors == [("tool", "ZeroDivisionError"), ("llm", "GuardError"), ("agent", "GuardError")]


def test_an_agent_inside_a_tool_and_a_stream_that_is_left():
    with calling("search", times=1) as url, heard() as events:
        graph = graph_for(url, [])
        otelreplay.tool(name="delegate")(lambda: drive(graph))()
        stream = graph.stream({"messages": ["Go."]})
        next(stream), echo("the reader's own"), stream.close()
    assert [event.parent_id for event in events[:3]] == [None, events[0].id, events[1].id]
    assert [(event.name, event.phase, event.parent_id) for event in events[-2:]] == [
        ("echo", "end", None),
        ("researcher", "end", None),
    ]


def test_a_tool_that_passes_its_call_to_an_mcp_server_is_one_call():
    from mcp import ClientSession, StdioServerParameters, stdio_client

    async def agent():
        server = StdioServerParameters(command=sys.executable, args=[str(APPS / "weather_server.py")])
        async with stdio_client(server) as streams, ClientSession(*streams) as session:
            await session.initialize()

            @tool
            async def forecast(city: str) -> str:
                """Tomorrow's weather."""
                return (await session.call_tool("forecast", {"city": city})).content[0].text

            await forecast.ainvoke({"city": "Paris"})

    with heard() as events, otelreplay.guard(max_steps=1):
        asyncio.run(agent())
    assert told(events) == ["tool start", "tool end"]


def test_a_subscriber_that_raises_changes_its_event_or_calls_a_tool_does_no_harm(provider, caplog):
    calls = itertools.count()

    def careless(event):
        next(calls)
        echo("from the subscriber")
        event.input.clear()
        raise KeyError("oops")

    with otelreplay.subscribe(careless):
        assert recorded(lambda: (ask("Hello"), echo([1]))) == ("Answer 1.", [1])
        assert next(calls) == 4
        assert replayed(lambda: (ask("Hello"), echo([1])))[0] == ("Answer 1.", [1])
    assert caplog.text.count("KeyError: 'oops'") == 1


def test_it_hears_every_thread_until_it_is_closed():
    threads = []
    subscription = otelreplay.subscribe(lambda event: threads.append(threading.current_thread()))
    (worker := threading.Thread(target=echo, args=[1])).start()
    worker.join()
    subscription.close()
    echo(2)
    assert threads == [worker, worker]


def test_an_async_function_or_a_non_function_is_refused():
    with pytest.raises(otelreplay.OtelreplayError, match="takes a function"):
        otelreplay.subscribe("tool")
    with pytest.raises(otelreplay.OtelreplayError, match="put_nowait"):
        otelreplay.subscribe(asyncio.Queue().put)
