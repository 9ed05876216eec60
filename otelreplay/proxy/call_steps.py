"""Reads a call that has ended as a step, and writes a step as a span."""

from contextlib import suppress
from typing import Any

from otelreplay.content import typed
from otelreplay.content.values import to_text
from otelreplay.conventions import names
from otelreplay.conventions.messages import tool_result
from otelreplay.conventions.providers import wire
from otelreplay.conventions.providers.wire_answers import read_answer
from otelreplay.conventions.writing import MCP_ERROR, attributes_for, span_name
from otelreplay.model.span import STATUS_ERROR, Resource, Scope, Span
from otelreplay.model.step import Step
from otelreplay.playback.steps import step_of
from otelreplay.proxy.call_log import Entry, error_of

_SCOPE = Scope(names.OWN_SCOPE)


def step_for(entry: Entry) -> Step:
    """The step has no place in a trace yet. Its error is written as `KIND: MESSAGE`."""
    call, answer = entry.call, entry.call.answer
    step = step_of(call)
    step.start_ns, step.end_ns = call.start_ns, call.end_ns or None
    if call.kind == "tool":
        step.call_id = next(iter(call.handles), None)
    else:
        step.provider = wire.provider_of(call.name)
    if answer is None:
        return step
    if answer.error:
        step.error = ": ".join(error_of(answer))
    elif call.kind == "tool":
        _read_result(step, typed.untyped(answer.value), entry.is_mcp)
    elif (answer.status or 0) >= 300:
        step.error = f"{answer.status}: {to_text(answer.body)}"
    else:
        with suppress(AttributeError, TypeError, KeyError, ValueError):  # the exact call is then compared
            read_answer(step, call.name, answer.body, answer.events)
        if answer.left:  # the program stopped reading, which says nothing about how the answer ended
            step.finish = None
    return step


def _read_result(step: Step, value: Any, is_mcp: bool) -> None:
    if is_mcp and isinstance(value, dict):
        if value.get("isError"):
            step.error = f"{MCP_ERROR}: "
        value = (
            tool_result(value["content"]) if value.get("content") else value.get("structuredContent", value)
        )
    step.output = "null" if value is None else value


def span_for(step: Step, resource: Resource) -> Span:
    span = Span(
        step.trace_id,
        step.span_id,
        step.parent_span_id,
        span_name(step),
        step.start_ns,
        step.end_ns,
        attributes_for(step),
        resource=resource,
        scope=_SCOPE,
    )
    if step.error:
        span.attributes["error.type"], _, span.status_message = step.error.partition(": ")
        span.status_code = STATUS_ERROR
    return span
