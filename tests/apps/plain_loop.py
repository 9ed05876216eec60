"""An agent with no framework and no decorator. The first release recorded it as a fixture."""

import json

import openai

RAN = []
TOOLS = [{"type": "function", "function": {"name": "forecast", "parameters": {"type": "object"}}}]


def forecast(city, unit="C"):
    RAN.append(city)
    return {"city": city, "degrees": DEGREES, "unit": unit}


DEGREES = 21


def loop(run_tool, tools=TOOLS):
    client, messages = openai.OpenAI(max_retries=0), [{"role": "user", "content": "How warm is Paris?"}]
    while True:
        answer = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=tools)
        if not (message := answer.choices[0].message).tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = run_tool(call.function.name, json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


def main():
    return loop(lambda name, arguments: globals()[name](**arguments))
