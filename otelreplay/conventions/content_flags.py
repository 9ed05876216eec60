"""The variables that make each producer record content, or hide it."""

OFFICIAL_CONTENT = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"
TRACELOOP_CONTENT = "TRACELOOP_TRACE_CONTENT"
ANTHROPIC_CONTENT = "ANTHROPIC_OPEN_TELEMETRY_TRACES_CONTENT_MODE"
OPENINFERENCE_HIDE = "OPENINFERENCE_HIDE_"

CUT = "its content was cut; unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT, or use `otelreplay record`"
_MENDS = {
    "openinference": f"unset {OPENINFERENCE_HIDE}*",
    "adk": "set ADK_CAPTURE_MESSAGE_CONTENT_IN_SPANS=true",
    "vercel": "leave recordInputs and recordOutputs on in the AI SDK's telemetry settings",
    "langsmith": "unset LANGSMITH_HIDE_INPUTS and LANGSMITH_HIDE_OUTPUTS, and export whole runs",
    "langfuse": "export the observations with their input and output",
    "monocle": "export Monocle's spans with their events",
    "mcp": "instrument the framework that calls the MCP tool, or use `otelreplay record`",
    "any-agent": "any-agent keeps only the first prompt, so compare with --level actions",
}

CONTENT_ON = {OFFICIAL_CONTENT: "SPAN_ONLY", TRACELOOP_CONTENT: "true", ANTHROPIC_CONTENT: "content"}

# The start of each family's module path, in the order in which one is chosen.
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


def content_mend(dialect: str, scope: str) -> str:
    """How to make the producer of a span record its content."""
    if dialect in _MENDS:
        return _MENDS[dialect]
    if scope.startswith("pydantic"):
        return "set include_content=True in pydantic-ai's InstrumentationSettings"
    if scope.startswith("com.anthropic"):
        variable = ANTHROPIC_CONTENT
    else:
        variable = TRACELOOP_CONTENT if dialect == "traceloop" else OFFICIAL_CONTENT
    return f"set {variable}={CONTENT_ON[variable]}"
