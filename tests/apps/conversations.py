"""Agents whose conversations span several traces, with no `case()` block. The first argument picks one.

SKY changes what the tool returns, and SCALE what the glue code does with a payment.
"""

import json
import os
import sys

import otelreplay

CITIES = ("Oslo", "Lima", "Pune")
SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}


def forecast(city):
    return {"city": city, "sky": os.environ.get("SKY", "clear")}


def chat(run=forecast):
    import openai

    client = openai.OpenAI()
    tools = [{"type": "function", "function": {"name": "forecast", "parameters": SCHEMA, "strict": False}}]
    for city in CITIES:
        messages = []
        for question in (f"Weather in {city}?", "Thanks."):
            messages.append({"role": "user", "content": question})
            while True:
                answer = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools)
                messages.append(said := answer.choices[0].message)
                if not said.tool_calls:
                    break
                for call in said.tool_calls:
                    result = json.dumps(run(**json.loads(call.function.arguments)))
                    messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


def decorated():
    chat(otelreplay.tool(forecast))


def responses():
    import openai

    create = openai.OpenAI().responses.create
    tools = [{"type": "function", "name": "forecast", "parameters": SCHEMA}]
    for city in CITIES:
        first = create(model="gpt-4o-mini", input=f"Weather in {city}?", tools=tools)
        (call,) = first.output
        result = json.dumps(forecast(**json.loads(call.arguments)))
        given = [{"type": "function_call_output", "call_id": call.call_id, "output": result}]
        create(model="gpt-4o-mini", input=given, tools=tools, previous_response_id=first.id)


def claude():
    import anthropic

    client = anthropic.Anthropic()
    request = {"model": "claude-haiku-4-5", "max_tokens": 2000}
    request |= {"tools": [{"name": "forecast", "input_schema": SCHEMA}]}
    request |= {"thinking": {"type": "enabled", "budget_tokens": 1024}}
    for city in CITIES:
        messages = [{"role": "user", "content": f"Weather in {city}?"}]
        blocks = client.messages.create(messages=messages, **request).content
        result = json.dumps(forecast(**blocks[-1].input))
        given = [{"type": "tool_result", "tool_use_id": blocks[-1].id, "content": result}]
        messages += [{"role": "assistant", "content": blocks}, {"role": "user", "content": given}]
        client.messages.create(messages=messages, **request)


def gemini():
    from google import genai
    from google.genai import types

    client = genai.Client(api_key="unused", http_options={"base_url": os.environ["ANTHROPIC_BASE_URL"]})
    config = {"tools": [{"function_declarations": [{"name": "forecast", "parameters_json_schema": SCHEMA}]}]}
    for city in CITIES:
        talk = client.chats.create(model="gemini-2.5-flash", config=config)
        (call,) = talk.send_message(f"Weather in {city}?").function_calls
        talk.send_message(types.Part.from_function_response(name=call.name, response=forecast(**call.args)))


def approvals():
    from langchain_core.tools import tool
    from langchain_openai import ChatOpenAI
    from langgraph.checkpoint.memory import InMemorySaver
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.types import Command, interrupt

    @tool
    def pay(amount: int) -> str:
        """Pays a fare."""
        return "paid"

    def plan(state):
        return {"messages": [ChatOpenAI(model="gpt-4o-mini").invoke(state["messages"])]}

    def approve(_):
        interrupt("Pay?")

    def settle(state):
        fare = ord(state["messages"][0].content[-2])
        pay.invoke({"amount": fare * int(os.environ.get("SCALE", 1))})

    graph = StateGraph(MessagesState).add_sequence([plan, approve, settle]).add_edge(START, "plan")
    app = graph.compile(checkpointer=InMemorySaver())
    for city in CITIES:
        app.invoke({"messages": [("user", f"Fly me to {city}.")]}, {"configurable": {"thread_id": city}})
    for city in CITIES:
        app.invoke(Command(resume=True), {"configurable": {"thread_id": city}})


globals()[sys.argv[1]]()
