"""A real agent with a sub-agent, a retriever, a pause and a chain, under each instrumentation."""

import asyncio
import datetime
import uuid

import pytest
from langchain.agents import create_agent
from langchain_core.documents import Document
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.retrievers import BaseRetriever
from langchain_core.tools import create_retriever_tool, tool
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command, interrupt

import otelreplay
from otelreplay.demo.model import call, serving


def script(request):
    system, last = request["messages"][0]["content"], request["messages"][-1]["content"]
    told = [message["content"] for message in request["messages"] if message["role"] == "tool"]
    if system == "Summarise.":
        return {"content": f"Summary: {last}"}
    if system == "You research.":
        return {"content": f"Found: {last}"} if told else {"tool_calls": [call("docs", query="shipping")]}
    if not told:
        return {"tool_calls": [call("ask", question="How long?"), call("ping")]}
    return {"tool_calls": [call("refund", amount=5)]} if len(told) == 2 else {"content": f"Done. {told[0]}"}


def run_agent(days=3, manner="", is_async=False, streaming=False):
    class Shelf(BaseRetriever):
        def _get_relevant_documents(self, query):
            return [Document(f"Shipping takes {days} days", id=str(uuid.uuid4()))]

    model = ChatOpenAI(model="gpt-4o-mini", streaming=streaming, stream_usage=True)
    docs = create_retriever_tool(Shelf(), "docs", "The docs.")
    researcher = create_agent(model, [docs], system_prompt="You research.", name="researcher")

    @tool
    def ask(question: str) -> str:
        """Ask the researcher."""
        return researcher.invoke({"messages": [("user", question)]})["messages"][-1].text

    @tool
    def ping() -> None:
        """Takes nothing, and gives nothing."""

    @tool
    def refund(amount: int) -> dict:
        """Refund, once a person agrees."""
        return {
            "ok": interrupt({"approve": amount}),
            "id": uuid.uuid4().hex,
            "at": str(datetime.datetime.now()),
        }

    prompt = f"You help{manner}. It is {datetime.datetime.now(datetime.UTC):%Y-%m-%d %H:%M}."
    agent = create_agent(model, [ask, ping, refund], system_prompt=prompt, checkpointer=InMemorySaver())
    config = {"configurable": {"thread_id": str(uuid.uuid4())}}
    with otelreplay.case("help"):
        for given in ({"messages": [("user", "Hi")]}, Command(resume=True)):
            state = asyncio.run(agent.ainvoke(given, config)) if is_async else agent.invoke(given, config)
        summary = ChatPromptTemplate.from_messages([("system", "Summarise."), ("user", "{text}")])
        (summary | model | StrOutputParser()).invoke({"text": state["messages"][-1].text})


@pytest.mark.parametrize("family", ["traceloop", "official", "openinference"])
def test_reruns_pass_and_each_change_is_one_cause(family, monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", family)
    found = []
    with serving(script) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        with otelreplay.record("main"):
            run_agent()
        for change in ({"is_async": True}, {"streaming": True}, {"days": 30}, {"manner": " briefly"}):
            with otelreplay.record("pr"):
                run_agent(**change)
            result = otelreplay.compare("main", "pr")
            found.append((result.verdict, result.causes.select("kind", "change").rows()))
    finder = "tool" if family == "official" else "retrieval"  # it makes no span for a retriever inside a tool
    assert found == [
        ("pass", []),
        ("pass", []),
        ("fail", [(finder, "output")]),
        ("fail", [("llm", "prompt")]),
    ]
