"""Tools of each framework: a replayed body does not run, and its value or error comes back."""

import asyncio
import sys
import threading
from pathlib import Path
from typing import Annotated

import pytest
from langchain.agents import create_agent
from langchain_core.messages import HumanMessage, ToolMessage
from langchain_core.tools import BaseTool, InjectedToolCallId, ToolException, tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedState
from langgraph.types import Command
from pydantic import BaseModel

import otelreplay
from tests.support.commands import APPS, column, sql
from tests.support.replays import as_trace, ask, missed, provider, recorded, replayed, round_trip

__all__ = ["provider"]


class Weather(BaseModel):
    sky: str
    degrees: tuple[int, int]


class Declined(Exception):
    def __init__(self, card, code):
        super().__init__(f"{card} was declined")
        self.code = code


def test_a_plain_function_is_a_step_and_keeps_its_type_and_error():
    ran = []

    @otelreplay.tool
    def weather(city, days=1):
        ran.append(city)
        return Weather(sky="clear", degrees=(3, 9))

    @otelreplay.tool(name="charge")
    async def pay(card):
        ran.append(card)
        raise Declined(card, 51)

    def agent():
        with pytest.raises(Declined, match="visa was declined") as raised:
            asyncio.run(pay("visa"))
        return weather("Paris"), raised.value.code

    assert round_trip(agent, calls=2) == (Weather(sky="clear", degrees=(3, 9)), 51)
    assert ran == ["visa", "Paris"]
    assert sql("SELECT name, input, output, error FROM steps WHERE run = 'main' ORDER BY name") == [
        {
            "name": "charge",
            "input": '{"card":"visa"}',
            "output": None,
            "error": "Declined: visa was declined",
        },
        {
            "name": "weather",
            "input": '{"city":"Paris","days":1}',
            "output": '{"degrees":[3,9],"sky":"clear"}',
            "error": None,
        },
    ]
    assert weather("Oslo").sky == "clear" and ran[-1] == "Oslo"


def test_the_decorator_refuses_what_it_cannot_record():
    with pytest.raises(otelreplay.OtelreplayError, match="name="):
        otelreplay.tool("lookup")
    with pytest.raises(otelreplay.OtelreplayError, match="generator"):
        otelreplay.tool(lambda: (yield))


def test_a_value_that_is_not_plain_data_is_a_miss_with_a_fix():
    lock = otelreplay.tool(name="lock")(lambda: threading.Lock())
    recorded(lock)
    assert 'return plain data, or run it with live="tool:lock"' in missed(lock)
    assert replayed(lock, live="tool:lock")[1].live_calls == 1


@pytest.mark.parametrize("family", ["traceloop", "official", "openinference", "none"])
@pytest.mark.parametrize("style", ["sync", "async"])
def test_a_langchain_agent_under_each_instrumentation(provider, monkeypatch, family, style):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", family)
    ran = []

    @tool
    def forecast(city: str, days: int = 1) -> dict:
        """Tomorrow's weather."""
        ran.append(city)
        return {"sky": "clear"}

    def agent():
        graph, asked = create_agent(ChatOpenAI(model="gpt-4o-mini"), [forecast]), {"messages": ["Weather?"]}
        state = graph.invoke(asked) if style == "sync" else asyncio.run(graph.ainvoke(asked))
        return [message.text for message in state["messages"]]

    said = round_trip(agent, provider, calls=3)
    assert said == ["Weather?", "", '{"sky": "clear"}', "Answer 2."]
    steps = "SELECT origin FROM steps WHERE run = 'v1-replay' AND kind IN ('llm', 'tool')"
    assert column(steps) == ["replayed"] * 3
    assert replayed(agent, as_trace())[0] == said
    assert (ran, len(provider.requests)) == (["Paris"], 2)


def test_langchain_subclasses_artifacts_and_handled_errors():
    ran = []

    class Search(BaseTool):
        name: str = "search"
        description: str = "Search."
        response_format: str = "content_and_artifact"

        def _run(self, query: str, run_manager=None):
            ran.append(query)
            return "found", {"rows": {1, 2}}

    @tool
    @otelreplay.tool
    def fail(why: str) -> str:
        """Fail."""
        ran.append(why)
        raise ToolException(why)

    fail.handle_tool_error = True

    def agent():
        call = {"type": "tool_call", "id": "1", "name": "search", "args": {"query": "tea"}}
        return asyncio.run(Search().ainvoke(call)).artifact, fail.invoke("closed")

    assert round_trip(agent, calls=2) == ({"rows": {1, 2}}, "closed")
    assert ran == ["tea", "closed"]


def test_steps_beneath_a_replayed_tool_are_not_exercised_until_it_is_live(provider):
    ran = []

    @tool
    def research(topic: str) -> str:
        """Ask a sub-agent."""
        ran.append(topic)
        return ChatOpenAI(model="gpt-4o-mini").invoke(topic).text

    def agent():
        return research.invoke("tea")

    assert round_trip(agent, provider, calls=1) == "Answer 1."
    assert "not exercised" in repr(replayed(agent)[1].result)
    value, playback = replayed(agent, live="tool:research")
    assert (value, playback.hits, playback.live_calls) == ("Answer 1.", 1, 1)
    assert (ran, len(provider.requests)) == (["tea", "tea"], 1)


@pytest.mark.parametrize("live", [(), "model"])
def test_a_handoff_keeps_its_control_flow(provider, live):
    ran = []

    @tool
    def to_billing(
        state: Annotated[dict, InjectedState], call_id: Annotated[str, InjectedToolCallId]
    ) -> Command:
        """Hand over."""
        ran.append(call_id)
        messages = [*state["messages"], ToolMessage("Handed over.", tool_call_id=call_id)]
        return Command(goto="billing", update={"messages": messages}, graph=Command.PARENT)

    def agent():
        graph = StateGraph(MessagesState)
        graph.add_node(
            "front", create_agent(ChatOpenAI(model="gpt-4o-mini"), [to_billing]), destinations=("billing",)
        )
        graph.add_node("billing", lambda state: {"messages": [("ai", "Billing here.")]})
        messages = (
            graph.add_edge(START, "front").compile().invoke({"messages": [HumanMessage("Bill?")]})["messages"]
        )
        assert messages[1].tool_calls[0]["id"] == messages[2].tool_call_id
        return [message.text for message in messages]

    provider.arguments = {}
    assert recorded(agent) == ["Bill?", "", "Handed over.", "Billing here."]
    assert replayed(agent, live=live)[0] == ["Bill?", "", "Handed over.", "Billing here."]
    assert len(ran) == 1


@pytest.mark.parametrize("style", ["whole", "streamed"])
def test_pydantic_ai(provider, style):
    from pydantic_ai import Agent

    ran = []

    def forecast(city: str, days: int = 1) -> Weather:
        ran.append(city)
        return Weather(sky="clear", degrees=(3, 9))

    async def agent():
        made = Agent("openai-chat:gpt-4o-mini", instructions="Be brief.", tools=[forecast])
        if style == "whole":
            return (await made.run("Weather?")).output
        async with made.run_stream("Weather?") as result:
            return await result.get_output()

    assert round_trip(lambda: asyncio.run(agent()), provider, calls=3) == "Answer 2."
    assert column("SELECT origin FROM steps WHERE run = 'v1-replay' AND kind <> 'agent'") == ["replayed"] * 3
    assert replayed(lambda: asyncio.run(agent()), as_trace())[0] == "Answer 2."
    assert ran == ["Paris"]


@pytest.mark.parametrize("style", ["whole", "streamed"])
def test_openai_agents_with_a_handoff(provider, style):
    import agents
    import openai

    agents.set_tracing_disabled(True)
    ran = []

    @agents.function_tool
    def forecast(city: str) -> dict:
        ran.append(city)
        return {"sky": "clear"}

    async def run(agent):
        if style == "whole":
            return await agents.Runner.run(agent, agent.name)
        result = agents.Runner.run_streamed(agent, agent.name)
        async for _ in result.stream_events():
            pass
        return result

    async def both():
        model = agents.OpenAIResponsesModel("gpt-4o-mini", openai.AsyncOpenAI())
        weather = agents.Agent("weather", model=model, tools=[forecast])
        results = [await run(weather), await run(agents.Agent("front", model=model, handoffs=[weather]))]
        return [(result.final_output, result.last_agent.name) for result in results]

    with otelreplay.record("main"):
        expected = asyncio.run(both())
    assert expected == [("Answer 2.", "weather"), ("Answer 4.", "weather")]
    assert column("SELECT count(DISTINCT trial) FROM steps") == [2]
    for source in ("main", as_trace()):
        with otelreplay.replay(source) as playback:
            assert asyncio.run(both()) == expected
        assert (playback.hits, playback.live_calls, ran, len(provider.requests)) == (5, 0, ["Paris"], 4)


def test_a_real_mcp_server_over_stdio(provider):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    server = StdioServerParameters(command=sys.executable, args=[str(APPS / "weather_server.py"), "ran.txt"])

    async def agent():
        with open("errors.txt", "w") as errors:
            async with stdio_client(server, errors) as streams, ClientSession(*streams) as session:
                await session.initialize()
                found = await session.call_tool("forecast", {"city": "Paris"})
                lost = await session.call_tool("forecast", {"city": "Atlantis"})
        return found, lost.is_error, ask(found.content[0].text)

    found, failed, _ = round_trip(lambda: asyncio.run(agent()), provider, calls=3)
    assert (found.structured_content, failed) == ({"city": "Paris", "sky": "clear"}, True)
    again = replayed(lambda: asyncio.run(agent()), as_trace())[0]
    assert (again[0].structured_content, again[1]) == (found.structured_content, True)
    assert Path("ran.txt").read_text().split() == ["Paris", "Atlantis"]
