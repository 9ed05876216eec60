"""`otelreplay.case()`, which labels the spans of a block as one trial of a case."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

from opentelemetry import baggage, context

from otelreplay.capture import propagation
from otelreplay.conventions import names
from otelreplay.model.errors import OtelreplayError


@contextmanager
def case(name: str, *, user: str | None = None, session: str | None = None) -> Iterator[None]:
    """Record everything that runs inside the block as one trial of the named case.

    The name, user and session travel as W3C baggage: into threads, tasks, pools and subprocesses, and to
    other services wherever the app propagates OpenTelemetry's context.
    """
    if not isinstance(name, str) or not name.strip():
        raise OtelreplayError(f'{name!r} cannot name a case; give some text, as in case("refund")')
    propagation.install()
    labels = {names.CASE: name, names.TRIAL: os.urandom(16).hex(), names.USER: user, names.SESSION: session}
    current = context.get_current()
    for key, value in labels.items():
        if value is not None:
            current = baggage.set_baggage(key, str(value), current)
    token = context.attach(current)
    try:
        yield
    finally:
        context.detach(token)
