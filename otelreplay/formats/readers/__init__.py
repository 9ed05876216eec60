"""The readers of trace files, with one module for each tool that exports them."""

from otelreplay.formats.reader import Reader
from otelreplay.formats.readers import (
    braintrust,
    cloudwatch,
    flat,
    jaeger,
    langfuse,
    langsmith,
    logfire,
    mlflow,
    otlp,
)

# The first reader that claims a record reads it.
READERS: list[type[Reader]] = [
    otlp.OtlpReader,
    otlp.OtlpLogsReader,
    mlflow.MlflowReader,
    braintrust.BraintrustReader,
    logfire.LogfireReader,
    cloudwatch.CloudWatchReader,
    jaeger.JaegerReader,
    langsmith.LangSmithReader,
    langfuse.LangfuseReader,
    flat.FlatReader,  # this one stays last, because it claims almost anything that has a span id
]
