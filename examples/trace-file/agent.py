"""A library's help desk. It contains no tracing or otelreplay code."""

import os

from langchain.agents import create_agent
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI


@tool
def find_loan(card: str) -> dict:
    """The book that is out on a library card."""
    raise ConnectionError("the catalogue is only reachable in production")


@tool
def renew(loan: str, days: int) -> dict:
    """Extend a loan."""
    raise ConnectionError("the catalogue is only reachable in production")


def help_desk(question: str) -> str:
    prompt = "Help readers with their loans. Renew for 14 days at most."
    if os.environ.get("PLANT_REGRESSION"):
        prompt = "Help readers with their loans."  # someone has tidied the prompt
    model = ChatOpenAI(model="gpt-4o-mini", api_key=os.environ.get("OPENAI_API_KEY") or "unused")
    agent = create_agent(model, [find_loan, renew], system_prompt=prompt, name="help_desk")
    return agent.invoke({"messages": [("user", question)]})["messages"][-1].text
