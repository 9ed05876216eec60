"""Attribute names that several layers need, and the quick test for a GenAI span."""

from typing import Any

CASE = "otelreplay.case"
TRIAL = "otelreplay.trial"
ORIGIN = "otelreplay.origin"  # live, replayed or reconstructed
CLOCK = "otelreplay.clock"  # [start_ns, end_ns] of the recording that a replayed step came from
UTC_OFFSET = "otelreplay.utc_offset"  # on a resource: how many seconds its clock is ahead of UTC
DEPLOYMENT = "otelreplay.deployment"  # the model or deployment that a request's URL names
REAL = "otelreplay.real."  # before `input` or `output`: the content of the values that print as a repr
TRUNCATED = "otelreplay.truncated"  # the keys that a length limit cut
LOSS = "otelreplay.loss"  # on an exported resource: why its run is incomplete
OWN_SCOPE = "otelreplay"  # of the spans that otelreplay makes where no instrumentation does
TEST_CASE = "test.case.name"
TEST_STATUS = "test.case.result.status"
USER = "user.id"
SESSION = "session.id"
COMMIT = "vcs.ref.head.revision"

# The prefixes under which the fields of records that are no OTel spans are stored.
LANGSMITH_RUN = "langsmith.run."
LANGFUSE = "langfuse.observation."

BAGGAGE = (CASE, TRIAL, USER, SESSION)


def labels(metadata: dict[str, Any]) -> dict[str, Any]:
    """What a tool's free-form metadata says about the case and its outcome."""
    return {key: metadata[key] for key in (CASE, TRIAL, TEST_CASE, TEST_STATUS) if key in metadata}
