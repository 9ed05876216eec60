"""Generated traffic of a support agent, in which no two requests are alike, and changes to plant in it."""

import json
import random
from dataclasses import dataclass, replace

import numpy as np

from otelreplay.comparison.rules import Rules
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.settings import Settings
from otelreplay.unpaired.doubts import Origin
from otelreplay.unpaired.engine import compare_populations
from otelreplay.unpaired.facts.parts import HeldPart, columns_of
from otelreplay.unpaired.tally import NEITHER, Portion
from tests.support.traces import NOW, agent, asks, llm, spans, tool

WORDS = "lamp kettle chair blue late broken missing cracked gift box courier rain screen cable shoes coat"
NAMES = ("Ada", "Bruno", "Chen", "Dara", "Emeka", "Farid", "Greta", "Hana", "Ivo", "Jun", "Kofi", "Lena")
ARTICLES = (
    "Parcels that arrive damaged are replaced within five working days at no cost.",
    "Gift cards never expire and cannot be exchanged for cash in any shop.",
    "A courier tries twice before the parcel goes back to the depot.",
    "Shoes can be returned for thirty days if they have not been worn outside.",
)
PROMPT = "You are helping {name} on {date}. Check the order before any refund.\n{article}\nBe thorough."


@dataclass(frozen=True)
class Deploy:
    prompt: str = PROMPT
    names: tuple = NAMES
    articles: tuple = ARTICLES
    model: str = "gpt-4o-mini"
    temperature: float = 0.2
    description: str = "Look up an order."
    errors: float = 0.02
    error: str = "orders API timed out after {number} ms"
    retries: bool = False
    total: type | None = int
    empty: float = 0.02
    policy_checks: float = 0.3
    currency: str = "USD"
    cents: bool = False
    loops: float = 0.01
    refusals: float = 0.02
    cuts: float = 0.01
    failures: float = 0.1
    refund_requests: float = 0.5
    lookup_ms: int = 80
    output_tokens: int = 30


# Each planted change, with the kind, name and change of the cause that must be named.
PLANTED = {
    "prompt": (Deploy(prompt=PROMPT.replace("before", "after")), ("llm", "bot", "prompt")),
    "model": (Deploy(model="gpt-4o"), ("llm", "bot", "model")),
    "parameter": (Deploy(temperature=0.7), ("llm", "bot", "parameters")),
    "tool definition": (Deploy(description="Look up an open order."), ("llm", "bot", "tools")),
    "error rate": (Deploy(errors=0.1), ("tool", "lookup_order", "error")),
    "error kind": (Deploy(errors=0.06, error="403 Forbidden"), ("tool", "lookup_order", "error")),
    "field gone": (Deploy(total=None), ("tool", "lookup_order", "output")),
    "field type": (Deploy(total=str), ("tool", "lookup_order", "output")),
    "empty results": (Deploy(empty=0.1), ("tool", "lookup_order", "output")),
    "tool called more": (Deploy(policy_checks=0.45), ("tool", "check_policy", "added")),
    "tool dropped": (Deploy(policy_checks=0), ("tool", "check_policy", "removed")),
    "argument value": (Deploy(currency="EUR"), ("tool", "issue_refund", "input")),
    "argument size": (Deploy(cents=True), ("tool", "issue_refund", "input")),
    "loops": (Deploy(loops=0.08), ("tool", "lookup_order", "added")),
    "refusals": (Deploy(refusals=0.1), ("llm", "bot", "output")),
    "cut answers": (Deploy(cuts=0.08), ("llm", "bot", "output")),
    "outcomes": (Deploy(failures=0.22), ("outcome", "outcome", "output")),
    "latency": (Deploy(lookup_ms=160), ("tool", "lookup_order", "latency")),
    "tokens": (Deploy(output_tokens=150), ("llm", "bot", "tokens")),
    "input mix": (Deploy(refund_requests=0.75), ("input", "mix", "input")),
}


def trace(deploy, chance, at, **attributes):
    order, wants_refund = f"A-{chance.randint(1000, 999999)}", chance.random() < deploy.refund_requests
    asked = " ".join(chance.sample(WORDS.split(), chance.randint(2, 6))).capitalize()
    asked += f". Please refund {order}." if wants_refund else f". Where is {order}?"
    date = np.datetime64(at, "s").astype("datetime64[D]")
    prompt = deploy.prompt.format(
        name=chance.choice(deploy.names), date=date, article=chance.choice(deploy.articles)
    )
    definitions = json.dumps(
        [{"type": "function", "name": "lookup_order", "description": deploy.description}]
    )
    request = {"gen_ai.request.temperature": deploy.temperature, "gen_ai.tool.definitions": definitions}

    def model(answer, **extra):
        tokens = chance.randint(150, 250), chance.randint(deploy.output_tokens // 2, deploy.output_tokens * 2)
        return llm(asked, answer, prompt, deploy.model, tokens, **request, **extra)

    total = chance.randint(5, 400)
    result = {"order_id": order, "items": [{"sku": f"S{chance.randint(1, 9999)}"}]}
    result |= {"total": deploy.total(total)} if deploy.total else {}
    error = (
        deploy.error.format(number=chance.randint(1000, 9000)) if chance.random() < deploy.errors else None
    )
    lookup = {"order_id": order}
    steps = [model(asks(("c1", "lookup_order", lookup)))]
    steps.append(tool("lookup_order", lookup, [] if chance.random() < deploy.empty else result, "c1", error))
    again = 3 if chance.random() < deploy.loops else 1 if error and deploy.retries else 0
    steps += [tool("lookup_order", lookup, result) for _ in range(again)]
    if chance.random() < deploy.policy_checks:
        steps.append(tool("check_policy", {"topic": chance.choice(["refunds", "delivery"])}, "Thirty days."))
    if wants_refund:
        amount = total * 100 if deploy.cents else total
        steps.append(tool("issue_refund", lookup | {"amount": amount, "currency": deploy.currency}))
    answer = (
        "I'm sorry, but I can't help with that." if chance.random() < deploy.refusals else f"See {order}."
    )
    reason = "length" if chance.random() < deploy.cuts else "stop"
    steps.append(model(answer, **{"gen_ai.response.finish_reasons": [reason]}))
    outcome = "fail" if chance.random() < deploy.failures else "pass"
    made = spans(agent("bot", *steps, asked=asked, answer=answer, outcome=outcome, **attributes), at)
    now = made[0].start_ns
    for span in made[1:]:
        typical = deploy.lookup_ms if span.name.endswith("lookup_order") else 50
        span.start_ns, now = now + 1000, now + 1000 + int(typical * 1e6 * chance.lognormvariate(0, 0.6))
        span.end_ns = now
    made[0].end_ns = now + 1000
    return made


def traffic(count, seed=0, deploy=None, start=NOW, attributes=None, **changes):
    """A trace a minute, as lists of spans."""
    chance, deploy = random.Random(seed), replace(deploy or Deploy(), **changes)
    return [trace(deploy, chance, start + 60 * at, **attributes or {}) for at in range(count)]


def pool(traces, **settings):
    """Derives the traces once, so that many comparisons can draw their trials from them."""
    return HeldPart(columns_of(derive_trials(traces), Rules(Settings(**settings)).masks))


def size_of(part):
    return len(part.read("ids").cases)


def drawn(part, rows_by_side):
    sides = np.full(size_of(part), NEITHER)
    for side, rows in rows_by_side.items():
        sides[rows] = side
    return Portion(part, lambda _: sides)


def judged(*portions, **settings):
    origins = [Origin(name, name) for name in ("before", "after")]
    return compare_populations(origins, portions, Rules(Settings(**settings)))


def between(old, new, **settings):
    """Compares all the trials of two pools."""
    return judged(drawn(old, {0: slice(None)}), drawn(new, {1: slice(None)}), **settings)


def named(causes):
    return [(cause.kind, cause.name, cause.change) for cause in causes]
