"""Builds small traces by hand, in OpenTelemetry's GenAI conventions, and compares them."""

import json
import random
from dataclasses import dataclass, field
from pathlib import Path

from otelreplay.comparison.digests import digest_trial
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.formats.otlp.json_codec import encode_spans
from otelreplay.model.span import STATUS_ERROR, Scope, Span
from otelreplay.model.step import Side
from otelreplay.settings import Settings

NOW = 1_780_000_000  # 2026-05-28T20:26:40Z
TICK = 10_000_000
_ids = random.Random(0)


@dataclass
class Node:
    name: str
    attributes: dict
    children: list = field(default_factory=list)
    error: str | None = None
    scope: str = "test"


class Together(list):
    """Branches that run side by side; a branch is a node, or a list of nodes in order."""


def together(*branches):
    return Together(branches)


def text(role, content):
    return {"role": role, "parts": [{"type": "text", "content": content}]}


def asks(*calls):
    """The assistant's message that asks for (id, name, arguments) calls."""
    return {
        "role": "assistant",
        "parts": [{"type": "tool_call", "id": i, "name": n, "arguments": a} for i, n, a in calls],
    }


def answers(call_id, response):
    return {"role": "tool", "parts": [{"type": "tool_call_response", "id": call_id, "response": response}]}


def _messages(value, role):
    items = value if isinstance(value, list) else [value]
    return json.dumps([text(role, item) if isinstance(item, str) else item for item in items])


def llm(asked, answer, system=None, model="gpt-4o-mini", tokens=None, error=None, children=(), **extra):
    attributes = {
        "gen_ai.operation.name": "chat",
        "gen_ai.provider.name": "openai",
        "gen_ai.request.model": model,
    }
    if asked is not None:
        attributes["gen_ai.input.messages"] = _messages(asked, "user")
    if answer is not None:
        attributes["gen_ai.output.messages"] = _messages(answer, "assistant")
    if system:
        attributes["gen_ai.system_instructions"] = json.dumps([{"type": "text", "content": system}])
    if tokens:
        attributes["gen_ai.usage.input_tokens"], attributes["gen_ai.usage.output_tokens"] = tokens
    return Node(f"chat {model}", attributes | extra, list(children), error)


def tool(name, arguments=None, result="ok", call_id=None, error=None, children=(), **extra):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    attributes["gen_ai.tool.call.arguments"] = json.dumps(arguments or {})
    if error is None and result is not None:
        attributes["gen_ai.tool.call.result"] = result if isinstance(result, str) else json.dumps(result)
    if call_id:
        attributes["gen_ai.tool.call.id"] = call_id
    return Node(f"execute_tool {name}", attributes | extra, list(children), error)


def retrieval(query, documents):
    attributes = {"gen_ai.operation.name": "retrieval", "gen_ai.data_source.id": "docs"}
    attributes |= {"gen_ai.retrieval.query.text": query, "gen_ai.retrieval.documents": json.dumps(documents)}
    return Node("retrieval docs", attributes)


def agent(name, *children, asked=None, answer=None, case=None, outcome=None, error=None, **extra):
    attributes = {"gen_ai.operation.name": "invoke_agent", "gen_ai.agent.name": name}
    optional = {
        "gen_ai.input.messages": asked and _messages(asked, "user"),
        "gen_ai.output.messages": answer and _messages(answer, "assistant"),
        "otelreplay.case": case,
        "test.case.result.status": outcome,
    }
    attributes |= {key: value for key, value in optional.items() if value}
    return Node(f"invoke_agent {name}", attributes | extra, list(children), error)


def case(*children, name="case", **options):
    return agent("bot", *children, case=name, **options)


def ticket(price=120, name="case", **extra):
    return case(
        llm("Price?", "Looking.", tokens=(10, 2)),
        tool("get_price", {"city": "Paris"}, {"eur": price}),
        name=name,
        **extra,
    )


def spans(root, at=NOW):
    """One trace. A step takes a tick, or as long as its children."""
    trace_id, made = f"{_ids.getrandbits(128):032x}", []

    def place(node, parent, start):
        if isinstance(node, Together):
            return max(place(branch, parent, start + n * 1000) for n, branch in enumerate(node))
        if isinstance(node, list):
            for item in node:
                start = place(item, parent, start)
            return start
        span = Span(
            trace_id, f"{_ids.getrandbits(64):016x}", parent, node.name, start, None, dict(node.attributes)
        )
        span.scope = Scope(node.scope)
        made.append(span)
        if node.error:
            span.status_code, span.status_message = STATUS_ERROR, node.error
        span.end_ns = place(node.children, span.span_id, start + 1000) if node.children else start + TICK
        return span.end_ns + 1000

    place(root, None, at * 10**9)
    return made


def traces_of(source, at=NOW):
    """A node, a trace, or a list of either, as a list of traces."""
    items = source if isinstance(source, list) and not (source and isinstance(source[0], Span)) else [source]
    return [spans(item, at + n) if isinstance(item, Node) else item for n, item in enumerate(items)]


def trials(source, at=NOW):
    return list(derive_trials(sorted(traces_of(source, at), key=lambda trace: len(trace) == 1)))


def side(name, found, rules):
    digests = [digest_trial(trial, rules.masks) for trial in found]
    by_id = {trial.info.id: trial for trial in found}
    return Side(name, digests, lambda ids: [by_id[trial_id] for trial_id in ids])


def compared(baseline, candidate, later=0, **settings):
    """The comparison itself, with no store. The candidate runs `later` seconds after the baseline."""
    rules = Rules(Settings(**settings))
    return compare_sides(
        side("baseline", trials(baseline), rules),
        side("candidate", trials(candidate, NOW + later), rules),
        rules,
    )


def story(comparison):
    """Each divergence but the containers around others, as "name change role-or-link"."""
    return [f"{d.name} {d.change} {d.link or 'ROOT'}" for d in comparison.divergences if d.link != "parent"]


def blamed(comparison, name):
    """The names of the root causes behind the last divergence of that name."""
    names = {d.span_id: d.name for d in comparison.divergences}
    return sorted(
        names[cause] for cause in [d for d in comparison.divergences if d.name == name][-1].caused_by
    )


def save(path, source):
    Path(path).write_text("".join(json.dumps(encode_spans(trace)) + "\n" for trace in traces_of(source)))
    return str(path)
