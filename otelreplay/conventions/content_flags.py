"""The environment variables that make producers record or hide content, and the advice that names them."""

from collections.abc import Iterator, Mapping

from otelreplay.conventions.dialects import genai
from otelreplay.conventions.dialects.registry import DIALECTS, dialect_of
from otelreplay.model.step import Step

OFFICIAL_CONTENT = genai.CONTENT_VARIABLE
CONTENT_ON = {name: value for dialect in DIALECTS for name, value in dialect.content_on.items()}
HIDE_PREFIXES = tuple(prefix for dialect in DIALECTS for prefix in dialect.hide_prefixes)

# The families of instrumentors that the `instrumentation` setting chooses from, in order of
# preference, each with the start of its packages' module paths.
FAMILIES = {
    "traceloop": "opentelemetry.instrumentation.",
    "official": "opentelemetry.instrumentation.genai.",
    "openinference": "openinference.",
}


def family_of(module: str) -> str:
    return max(
        (name for name, start in FAMILIES.items() if module.startswith(start)),
        key=lambda name: len(FAMILIES[name]),
        default="",
    )


def hiding_variables(environ: Mapping[str, str]) -> Iterator[tuple[str, str]]:
    """Yields each variable that turns content off, with its effect. The values must be in lower case."""
    for name, on in CONTENT_ON.items():
        if on == "true" and (environ.get(name) or on) != on:
            yield name, "spans hold no messages"
    for name, value in environ.items():
        if name.startswith(HIDE_PREFIXES) and value == "true":
            yield name, "content is hidden"


def not_recorded(step: Step) -> str:
    """Says that a step has no content, and how to make its producer record it."""
    dialect = dialect_of(step)
    by_scope = (fix for scope, fix in dialect.scope_fixes.items() if step.producer.startswith(scope))
    return f"its content was not recorded; {next(by_scope, dialect.content_fix)}"
