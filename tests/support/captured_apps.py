"""The source of a small app that captures its spans."""

TOOL = {
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.call.arguments": "{}",
    "gen_ai.tool.call.result": "ok",
}
APP = f"""
import os, signal, sys, time
from opentelemetry.sdk.trace import TracerProvider
import otelreplay
provider = TracerProvider()
provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
tracer = provider.get_tracer("app")
def span(name, **more):
    return tracer.start_as_current_span(name, attributes={TOOL} | more)
def call(name, **more):
    with span(name, **more):
        pass
"""
