"""Rebuilds an answer from a step, for a call that is known only from a trace."""

import ast
import builtins
import re

from otelreplay.content import typed
from otelreplay.content.values import parse, plain
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire_rebuild import APIS, rebuilt_body, rebuilt_events, said
from otelreplay.conventions.writing import MCP_ERROR
from otelreplay.model.call import Answer, Call
from otelreplay.model.step import Step

_STATUS = re.compile(r"Error code: ([45]\d\d)(?: - (.*))?", re.DOTALL)  # as both providers' SDKs word it
_RAISED = re.compile(r"([A-Za-z_]\w*)(?:: (.*))?", re.DOTALL)
# Errors that a framework turns into a message for the model, so their class decides what happens next.
_HANDLED = {"ToolException": "langchain_core.tools.base", "ModelRetry": "pydantic_ai.exceptions"}


def reconstructed(step: Step, call: Call) -> Answer | None:
    """Returns `None` for an API whose answers cannot be rebuilt."""
    if step.paused:
        return None
    if call.kind == "tool" and step.error == MCP_ERROR:
        return Answer(value=typed.encode({MCP_ERROR: step.output or ""}))
    if call.kind == "tool":
        return _raised(step.error) if step.error is not None else Answer(value=typed.encode(step.output))
    if call.name not in (*APIS, wire.LANGCHAIN):
        return None
    if step.error is not None and (step.finish is None or step.output is None):
        return _refused(step.error, call)
    is_stream = bool(call.request.get("stream"))
    if call.name == wire.LANGCHAIN:
        text, asked = said(step)
        calls = [{"name": c["name"], "args": c["arguments"], "id": c["id"]} for c in asked]
        message = typed.encode({"content": text, "tool_calls": calls})
        return Answer(chunks=[message]) if is_stream else Answer(value=message)
    body = rebuilt_body(step, call.name)
    return (
        Answer(status=200, events=rebuilt_events(body, call.name))
        if is_stream
        else Answer(status=200, body=body)
    )


def _refused(error: str, call: Call) -> Answer:
    if call.name == wire.LANGCHAIN or not (found := _STATUS.search(error)):
        return _raised(error)
    body = parse(found[2] or "")
    try:
        body = plain(ast.literal_eval(body)) if isinstance(body, str) and body.startswith("{") else body
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        body = str(body)
    return Answer(status=int(found[1]), body={"error": {"message": body}} if isinstance(body, str) else body)


def _raised(error: str) -> Answer:
    found = _RAISED.fullmatch(error)
    name, message = (found[1], found[2] or "") if found else ("Exception", error)
    home = "builtins" if hasattr(builtins, name) else _HANDLED.get(name, "")
    classes = [f"{home}:{name}", "builtins:Exception"]
    return Answer(
        error={typed.TYPE: "error", "value": message, "classes": classes, "fields": {"message": message}}
    )
