"""The readers of trace files, with one module for each tool that exports them."""

from otelreplay.formats.reader import Reader
from otelreplay.formats.readers import flat, jaeger, langfuse, langsmith, otlp

# The first reader that claims a record reads it.
READERS: list[type[Reader]] = [
    otlp.OtlpReader,
    otlp.OtlpLogsReader,
    jaeger.JaegerReader,
    langsmith.LangSmithReader,
    langfuse.LangfuseReader,
    flat.FlatReader,  # this one stays last, because it claims almost anything that has a span id
]
