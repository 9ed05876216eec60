"""Reads the request of a call as a step."""

from otelreplay.conventions.providers import wire
from otelreplay.model.call import Call
from otelreplay.model.step import Step


def step_of(call: Call) -> Step:
    """The step has the call's input and no output."""
    if call.kind != "tool":
        return wire.asked(call.name, call.request)
    return Step(
        trace_id="", span_id="", kind="tool", name=call.name, start_ns=0, end_ns=0, input=call.request
    )
