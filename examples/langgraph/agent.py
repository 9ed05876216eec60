"""A LangGraph agent that settles expense claims. It contains no tracing or otelreplay code."""

import os

from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from model import scripted_model


@tool
def get_limit(category: str) -> dict:
    """The most that is paid back for one expense of a category, in dollars."""
    dollars = {"meal": 60, "hotel": 200}[category]
    if os.environ.get("PLANT_REGRESSION"):
        return {"limit": dollars * 100}  # the service has moved to cents
    return {"limit": dollars}


@tool
def reimburse(amount: int) -> dict:
    """Pay an amount in dollars to the employee."""
    return {"paid": amount}


TOOLS = [get_limit, reimburse]


def decide(state: MessagesState) -> dict:
    model = ChatOpenAI(model="gpt-4o-mini", base_url=scripted_model(), api_key="unused")
    prompt = SystemMessage("Pay the claim back, up to the limit of its category.")
    return {"messages": [model.bind_tools(TOOLS).invoke([prompt, *state["messages"]])]}


graph = StateGraph(MessagesState).add_node(decide).add_node("tools", ToolNode(TOOLS))
graph.add_edge(START, "decide").add_conditional_edges("decide", tools_condition).add_edge("tools", "decide")
expenses = graph.compile(name="expenses")


def settle(claim: str) -> str:
    return expenses.invoke({"messages": [HumanMessage(claim)]})["messages"][-1].text


async def settle_async(claim: str) -> str:
    return (await expenses.ainvoke({"messages": [HumanMessage(claim)]}))["messages"][-1].text
