"""Seeded agent traffic for the speed benchmark. No two cases share a tool result.

Only the standard library is imported at the top, so that a peer's environment can make the same data.
"""

import json
import random
import uuid
from dataclasses import dataclass

START_NS = 1_780_000_000 * 10**9
MODELS = ("gpt-4o-mini", "gpt-4o", "gpt-4.1")
_TOOLS = ("search_orders", "read_policy", "get_customer", "list_invoices", "check_stock")
_seed = random.Random(0)
_WORDS = ["".join(_seed.choices("etaoinshrdlucmfwyp", k=_seed.randint(2, 9))) for _ in range(5000)]
_PROSE = " ".join(_seed.choices(_WORDS, [1 / rank for rank in range(1, 5001)], k=400_000))
SYSTEM = _PROSE[:600]


def prose(rng, size):
    """Joins random pieces of a long text, which is faster than drawing each word."""
    starts = [rng.randrange(len(_PROSE) - 60) for _ in range(size // 60)]
    return "".join(_PROSE[at : at + 60] for at in starts)


@dataclass
class Call:
    id: str
    name: str
    arguments: dict
    result: str


def conversation(number, calls, side):
    """Returns the question, the calls and the answer.

    Side 1 has new ids, and every tenth case diverges there: one result changes, and with it the next
    call's arguments and the answer.
    """
    rng, fresh = random.Random(number), random.Random(f"{number} {side}")
    changed = rng.randrange(calls - 1)
    diverges = side == 1 and number % 10 == 0
    made, order = [], rng.randrange(10**5, 10**6)
    for at in range(calls):
        arguments = {"order": order, "query": prose(rng, 60)}
        order = rng.randrange(10**5, 10**6) + (diverges and at == changed)
        result = {
            "request": str(uuid.UUID(int=fresh.getrandbits(128), version=4)),
            "next_order": order,
            "notes": [prose(rng, 600) for _ in range(3)],
            "total": round(rng.uniform(1, 900), 2),
        }
        call_id = f"call_{fresh.getrandbits(96):024x}"
        made.append(Call(call_id, rng.choice(_TOOLS), arguments, json.dumps(result)))
    return prose(rng, 180), made, prose(rng, 240) + " It is late." * diverges


def openai_messages(number, calls, side):
    question, made, answer = conversation(number, calls, side)
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question}]
    for call in made:
        function = {"name": call.name, "arguments": json.dumps(call.arguments)}
        asked = [{"id": call.id, "type": "function", "function": function}]
        messages.append({"role": "assistant", "content": "", "tool_calls": asked})
        messages.append({"role": "tool", "tool_call_id": call.id, "content": call.result})
    return [*messages, {"role": "assistant", "content": answer}]


def _message(role, **part):
    return json.dumps({"role": role, "parts": [part]})


def chat_attributes(model, history, answer):
    asked = f"[{', '.join(history)}]"
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
        "gen_ai.system_instructions": json.dumps([{"type": "text", "content": SYSTEM}]),
        "gen_ai.input.messages": asked,
        "gen_ai.output.messages": f"[{answer}]",
        "gen_ai.usage.input_tokens": len(asked) // 4 + sum(asked[-99:].encode()) % 200,
        "gen_ai.usage.output_tokens": 20 + sum(answer.encode()) % 100,
    }


def _agent_attributes(number):
    return {
        "gen_ai.operation.name": "invoke_agent",
        "gen_ai.agent.name": "support",
        "otelreplay.case": f"case {number}",
    }


def long_trace(number, calls, side):
    """Yields each span's name and attributes, the root first. Each prompt holds the full history."""
    question, made, answer = conversation(number, calls, side)
    model, history = MODELS[number % 3], [_message("user", type="text", content=question)]
    yield "invoke_agent support", _agent_attributes(number)
    for call in made:
        asks = _message("assistant", type="tool_call", id=call.id, name=call.name, arguments=call.arguments)
        yield f"chat {model}", chat_attributes(model, history, asks)
        attributes = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": call.name,
            "gen_ai.tool.call.id": call.id,
            "gen_ai.tool.call.arguments": json.dumps(call.arguments),
            "gen_ai.tool.call.result": call.result,
        }
        yield f"execute_tool {call.name}", attributes
        history += asks, _message("tool", type="tool_call_response", id=call.id, response=call.result)
    yield f"chat {model}", chat_attributes(model, history, _message("assistant", type="text", content=answer))


def short_trace(number):
    """Yields ten spans of about 2 KB."""
    rng = random.Random(number)
    yield "invoke_agent support", _agent_attributes(number)
    for _ in range(9):
        model = rng.choice(MODELS)
        asked = _message("user", type="text", content=prose(rng, rng.randrange(300, 1500)))
        answer = _message("assistant", type="text", content=prose(rng, 360))
        yield f"chat {model}", chat_attributes(model, [asked], answer)


def as_spans(traces, side=0):
    from otelreplay.model.span import Resource, Scope, Span

    ids = random.Random(f"ids {side}")
    resource, scope = Resource({"service.name": "support"}), Scope("benchmark")
    for number, trace in enumerate(traces):
        trace_id, root, steps = f"{ids.getrandbits(128):032x}", f"{ids.getrandbits(64):016x}", list(trace)
        start = START_NS + side * 3600 * 10**9 + number * 10**8
        for at, (name, attributes) in enumerate(steps):
            own = (f"{ids.getrandbits(64):016x}", root) if at else (root, None)
            times = start + at * 10**7, start + (at + 1 if at else len(steps) + 1) * 10**7 - 1000
            kind = 3 if name.startswith("chat") else 1
            yield Span(trace_id, *own, name, *times, attributes, kind, resource=resource, scope=scope)
