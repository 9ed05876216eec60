"""Passes W3C context to child processes in the variables `TRACEPARENT`, `TRACESTATE` and `BAGGAGE`."""

import os
import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import Any

from opentelemetry import baggage, trace
from opentelemetry.baggage.propagation import W3CBaggagePropagator
from opentelemetry.context import Context, get_current
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from otelreplay.conventions.names import BAGGAGE

# A multiprocessing.Process has no environment of its own, so it gets the variables in this attribute.
PROCESS_ATTRIBUTE = "_otelreplay_carrier"
_PROPAGATORS = (TraceContextTextMapPropagator(), W3CBaggagePropagator())
# `baggage.get_all` reads this entry of a context through five calls, which is too slow for every span.
(_BAGGAGE_KEY,) = baggage.set_baggage("any", "", Context())


def outgoing() -> dict[str, str]:
    """Returns the variables that a child process needs to continue the current trace and case."""
    carrier: dict[str, str] = {}
    context = None
    for key, value in inherited_labels().items():
        if baggage.get_baggage(key) is None:
            context = baggage.set_baggage(key, value, context)
    for propagator in _PROPAGATORS:
        propagator.inject(carrier, context)
    return {key.upper(): value for key, value in carrier.items()}


def inherited_parent() -> trace.SpanContext | None:
    parent = trace.get_current_span(_incoming()).get_span_context()
    return parent if parent.is_valid else None


def labels_in(context: Context | None) -> dict[str, str]:
    """Reads the case, trial, user and session from a context's baggage."""
    found: Any = (get_current() if context is None else context).get(_BAGGAGE_KEY)
    return {key: str(found[key]) for key in BAGGAGE if key in found} if found else {}


def inherited_labels() -> dict[str, str]:
    """Returns the labels that this process inherited from its parent."""
    return labels_in(_incoming())


def _incoming() -> Context:
    variables: Mapping[str, str] = os.environ
    if process := sys.modules.get("multiprocessing.process"):
        variables = getattr(process.current_process(), PROCESS_ATTRIBUTE, None) or variables
    return _extracted(variables.get("TRACEPARENT"), variables.get("TRACESTATE"), variables.get("BAGGAGE"))


@lru_cache(maxsize=4)
def _extracted(traceparent: str | None, tracestate: str | None, bags: str | None) -> Context:
    carrier = {"traceparent": traceparent, "tracestate": tracestate, "baggage": bags}
    context = Context()
    for propagator in _PROPAGATORS:
        context = propagator.extract({key: value for key, value in carrier.items() if value}, context)
    return context
