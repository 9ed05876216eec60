"""The demo's LangGraph agent under OpenTelemetry's own instrumentation, which sends spans and log records.

The argument is a JSON list of jobs. Each has the arguments of `work`, where `to` lists protocols and URLs.
"""

import json
import multiprocessing
import os
import sys
from importlib import import_module

from opentelemetry.instrumentation.genai.langchain import LangChainInstrumentor
from opentelemetry.sdk.logs import LoggerProvider
from opentelemetry.sdk.logs.export import BatchLogRecordProcessor
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from otelreplay.demo.agent import main


def work(run, broken, to):
    resource = Resource({"service.name": "support", "otelreplay.run": run})
    traces, logs = TracerProvider(resource=resource), LoggerProvider(resource=resource)
    for protocol, url in to:
        os.environ["OTEL_EXPORTER_OTLP_ENDPOINT"] = url
        package = f"opentelemetry.exporter.otlp.proto.{protocol}"
        spans = import_module(f"{package}.trace_exporter").OTLPSpanExporter()
        records = import_module(f"{package}.log_exporter").OTLPLogExporter()
        traces.add_span_processor(BatchSpanProcessor(spans))
        logs.add_log_record_processor(BatchLogRecordProcessor(records))
    LangChainInstrumentor().instrument(tracer_provider=traces, logger_provider=logs)
    main(["--broken"] if broken else [])
    traces.shutdown()
    logs.shutdown()


if __name__ == "__main__":
    os.environ["OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"] = "SPAN_AND_EVENT"
    for job in json.loads(sys.argv[1]):
        # A process can be instrumented once. A fork for each job saves importing LangGraph again.
        process = multiprocessing.get_context("fork").Process(target=work, kwargs=job)
        process.start()
        process.join()
        if process.exitcode:
            sys.exit(1)
