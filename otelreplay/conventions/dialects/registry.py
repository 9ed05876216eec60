"""The list of dialects, and the look-ups that are built from it."""

from collections.abc import Iterable

from otelreplay.conventions.dialects import (
    adk,
    agentcore,
    any_agent,
    braintrust,
    claude_code,
    genai,
    langfuse,
    langsmith,
    logfire,
    mcp,
    mlflow,
    monocle,
    openinference,
    traceloop,
    vercel,
    vercel7,
)
from otelreplay.conventions.dialects.base import Dialect
from otelreplay.conventions.names import CASE
from otelreplay.model.span import Span
from otelreplay.model.step import Step

# The first dialect that claims a span reads it. Frameworks come first, because a span processor may
# have added another dialect's attributes to their spans. `genai` claims every span, so it is last.
DIALECTS: tuple[Dialect, ...] = (
    vercel.DIALECT,
    vercel7.DIALECT,
    claude_code.DIALECT,
    adk.DIALECT,
    monocle.DIALECT,
    openinference.DIALECT,
    langsmith.DIALECT,
    langfuse.DIALECT,
    traceloop.DIALECT,
    mcp.DIALECT,
    any_agent.DIALECT,
    mlflow.DIALECT,
    braintrust.DIALECT,
    agentcore.DIALECT,
    logfire.DIALECT,
    genai.DIALECT,
)

_BY_NAME = {dialect.name: dialect for dialect in DIALECTS}
_READERS = [(dialect.claims, dialect.read) for dialect in DIALECTS if dialect.read]
_OVERLAYS = [(dialect.claims, dialect.read_over) for dialect in DIALECTS if dialect.read_over]
_JOINS = [dialect.join for dialect in DIALECTS if dialect.join]
# The order is reversed so that `gen_ai.`, the most common prefix, is tried first.
_PREFIXES = (*(prefix for dialect in reversed(DIALECTS) for prefix in dialect.prefixes), "test.case.")
_SCOPES = tuple(scope for dialect in DIALECTS for scope in dialect.scopes)
KINDS_BY_NAME = {scope: kind for dialect in DIALECTS for scope, kind in dialect.kinds_by_name.items()}


def read(span: Span) -> Step | None:
    """Returns `None` for a span that is not a step."""
    step = None
    for claims, read_span in _READERS:
        if claims(span):
            step = read_span(span)
            break
    for claims, read_over in _OVERLAYS:
        if claims(span):
            step = read_over(span, step)
    return step


def with_calls_joined(spans: list[Span]) -> list[Span]:
    for join in _JOINS:
        spans = join(spans)
    return spans


def dialect_of(step: Step) -> Dialect:
    """A step that was not read from a span counts as plain `gen_ai.*`."""
    return _BY_NAME.get(step.dialect, genai.DIALECT)


def is_genai(keys: Iterable[str]) -> bool:
    """Returns whether a span with these attribute names belongs to an agent's run or to a test case."""
    for key in keys:  # noqa: SIM110  (this runs on every span of an app, and `any` takes three times as long)
        if key.startswith(_PREFIXES) or key == CASE:
            return True
    return False


def is_genai_scope(name: str) -> bool:
    """Recognises the producers that add their attributes only after a span has started."""
    return name.startswith(_SCOPES)
