"""A support agent: a plain tool loop on the OpenAI SDK. docs/tutorial.md tests it step by step."""

import json

from model import scripted_model
from openai import OpenAI

SYSTEM = "You are a support agent. Look the order up before you refund it."


def lookup_order(order_id):
    """Gives an order's total in dollars."""
    return {"order_id": order_id, "total": 84}


def issue_refund(order_id, amount):
    """Pays an amount in dollars back to the customer."""
    print(f"PAID ${amount} for {order_id}")
    return {"refunded": amount}


def definition(tool, **parameters):
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in parameters.items()}}
    function = {"name": tool.__name__, "description": tool.__doc__, "parameters": schema}
    return {"type": "function", "function": function}


TOOLS = {"lookup_order": lookup_order, "issue_refund": issue_refund}
DEFINITIONS = [
    definition(lookup_order, order_id="string"),
    definition(issue_refund, order_id="string", amount="number"),
]


def answer(client, ticket):
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": ticket}]
    while True:
        response = client.chat.completions.create(model="gpt-4o-mini", messages=messages, tools=DEFINITIONS)
        message = response.choices[0].message
        if not message.tool_calls:
            return message.content
        messages.append(message)
        for call in message.tool_calls:
            result = TOOLS[call.function.name](**json.loads(call.function.arguments))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": json.dumps(result)})


if __name__ == "__main__":
    with scripted_model() as url:
        print(answer(OpenAI(base_url=url, api_key="unused"), "Order A-1042 arrived broken."))
