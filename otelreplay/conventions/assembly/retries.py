"""Drops requests that failed with a transient error, if a retry of the same request succeeded."""

import re

from otelreplay.content.values import digest
from otelreplay.model.step import Step

# This matches the errors that providers' SDKs retry, as the span of an HTTP request reports them. An
# exception that reached the agent starts with its class name, so it does not match and stays an error.
_TRANSIENT = re.compile(
    r"(?:408|409|429|5\d\d|(?:Connect|Read|Write|Pool)(?:Error|Timeout)|RemoteProtocolError)(?::|$)"
)


def is_transient(step: Step) -> bool:
    return step.kind in ("llm", "embedding") and step.error is not None and bool(_TRANSIENT.match(step.error))


def without_retried(steps: list[Step]) -> list[Step]:
    if not any(map(is_transient, steps)):
        return steps
    answered: set[bytes] = set()
    kept = []
    for step in reversed(steps):
        if step.kind in ("llm", "embedding"):
            request = digest([step.parent_span_id, step.model, step.input, step.parameters])
            if is_transient(step) and request in answered:
                continue
            (answered.add if step.error is None else answered.discard)(request)
        kept.append(step)
    return kept[::-1]
