"""A support agent that classifies a ticket, uses tools and responds. It contains no tracing code.

`python -m otelreplay.demo.agent` runs it against the server in `OPENAI_BASE_URL`. With `--broken`,
the refund policy tool returns 50 percent instead of 100. `--async` and `--stream` make it use
LangGraph's asynchronous and streaming calls.
"""

import asyncio
import sys
import uuid
from datetime import UTC, datetime
from typing import Annotated, Any, TypedDict

from langchain_core.messages import AnyMessage, HumanMessage, SystemMessage
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.prebuilt import ToolNode

TICKETS = ("Order A-1042 arrived broken. Please refund it.", "Where is my order A-2077?")


class State(TypedDict, total=False):
    messages: Annotated[list[AnyMessage], add_messages]
    topic: str


def build_agent(base_url: str | None = None, broken: bool = False) -> Any:
    @tool
    def lookup_order(order_id: str) -> dict[str, Any]:
        """An order's item and total, in dollars."""
        return {"item": "desk lamp", "total": 84, "fetched_at": datetime.now(UTC).isoformat()}

    @tool
    def get_refund_policy(order_id: str) -> dict[str, Any]:
        """How much of an order may be refunded."""
        return {"refund_percent": 50 if broken else 100}

    @tool
    def track_parcel(order_id: str) -> dict[str, Any]:
        """Where an order's parcel is."""
        return {"status": "in transit", "days": 2}

    @tool
    def issue_refund(order_id: str, amount: int) -> dict[str, Any]:
        """Pay an amount in dollars back to the customer."""
        return {"refunded": amount, "refund_id": str(uuid.uuid4())}

    tools = [lookup_order, get_refund_policy, track_parcel, issue_refund]
    model = ChatOpenAI(model="gpt-4o-mini", temperature=0, base_url=base_url)

    def classify(state: State) -> State:
        prompt = SystemMessage("Classify the ticket as billing or shipping. Answer with one word.")
        return {"topic": model.invoke([prompt, *state["messages"]]).text}

    def plan(state: State) -> State:
        prompt = SystemMessage(f"Resolve this {state['topic']} ticket with the tools.")
        return {"messages": [model.bind_tools(tools).invoke([prompt, *state["messages"]])]}

    def respond(state: State) -> State:
        prompt = SystemMessage("Tell the customer, in one sentence, what was done.")
        return {"messages": [model.invoke([prompt, *state["messages"]])]}

    def route(state: State) -> str:
        return "tools" if getattr(state["messages"][-1], "tool_calls", None) else "respond"

    graph = StateGraph(State)
    graph.add_node(classify).add_node(plan).add_node("tools", ToolNode(tools)).add_node(respond)
    graph.add_edge(START, "classify").add_edge("classify", "plan").add_edge("tools", "plan")
    graph.add_conditional_edges("plan", route, ["tools", "respond"])
    return graph.compile(name="support")


def answer(agent: Any, ticket: str, style: str = "") -> str:
    asked = {"messages": [HumanMessage(ticket)]}
    if style == "--async":
        return str(asyncio.run(agent.ainvoke(asked))["messages"][-1].text)
    if style == "--stream":
        pieces = agent.stream(asked, stream_mode="messages")
        return "".join(piece.text for piece, place in pieces if place["langgraph_node"] == "respond")
    return str(agent.invoke(asked)["messages"][-1].text)


def main(arguments: list[str]) -> None:
    style = next((word for word in arguments if word in ("--async", "--stream")), "")
    agent = build_agent(broken="--broken" in arguments)
    for ticket in TICKETS:
        print(f"  > {ticket}\n    {answer(agent, ticket, style)}")


if __name__ == "__main__":
    main(sys.argv[1:])
