"""Attribute names that several layers share."""

from typing import Any

CASE = "otelreplay.case"
TRIAL = "otelreplay.trial"
ORIGIN = "otelreplay.origin"  # live, replayed or reconstructed
CLOCK = "otelreplay.clock"  # [start_ns, end_ns] of the recording that a replayed step came from
UTC_OFFSET = "otelreplay.utc_offset"  # on a resource: its local time's offset from UTC, in seconds
DEPLOYMENT = "otelreplay.deployment"  # the model or deployment that a request's URL names
REAL = "otelreplay.real."  # prefixes `input` or `output`: the data of objects that a span shows as a repr
TRUNCATED = "otelreplay.truncated"  # the keys that a length limit cut
LOSS = "otelreplay.loss"  # on an exported resource: why its run is incomplete
OWN_SCOPE = "otelreplay"  # the scope of the spans that otelreplay makes for uninstrumented calls
TEST_CASE = "test.case.name"
TEST_STATUS = "test.case.result.status"
USER = "user.id"
SESSION = "session.id"
COMMIT = "vcs.ref.head.revision"

# The readers of LangSmith runs and Langfuse observations store their fields under these prefixes.
LANGSMITH_RUN = "langsmith.run."
LANGFUSE = "langfuse.observation."

BAGGAGE = (CASE, TRIAL, USER, SESSION)


def labels(metadata: dict[str, Any]) -> dict[str, Any]:
    """Returns the case, trial and outcome labels in a tracing tool's free-form metadata."""
    return {key: metadata[key] for key in (CASE, TRIAL, TEST_CASE, TEST_STATUS) if key in metadata}
