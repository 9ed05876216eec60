"""Measures the CPU that capture adds to an app, against the SDK's BatchSpanProcessor with OTLP/HTTP."""

import threading
import time
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.benchmarks.speed.bench import Row, timed
from tests.benchmarks.speed.data import short_trace

_ROUNDS = 3


def emit(processor, target, count, is_prepared):
    """Runs an app that only makes spans. `app` is its thread's CPU time, and `cpu` that of all threads."""
    from opentelemetry.sdk.trace import TracerProvider
    from opentelemetry.trace import SpanKind

    provider = TracerProvider()
    if processor == "stock":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(target), max_queue_size=count + 512))
    elif processor == "ours":
        from otelreplay import ParquetSpanProcessor

        provider.add_span_processor(ParquetSpanProcessor(target, "main"))
    tracer = provider.get_tracer("benchmark")
    traces = (list(short_trace(number)) for number in range(count // 10))
    traces = list(traces) if is_prepared else traces
    with timed() as figures:
        start = time.thread_time()
        for (name, attributes), *calls in traces:
            with tracer.start_as_current_span(name, attributes=attributes):
                for name, attributes in calls:
                    with tracer.start_as_current_span(name, kind=SpanKind.CLIENT, attributes=attributes):
                        pass
        figures["app"] = time.thread_time() - start
        provider.force_flush(600_000)
        provider.shutdown()
    return figures


@contextmanager
def _counting_server():
    from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

    counts = []

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"

        def do_POST(self):
            body = self.rfile.read(int(self.headers["content-length"]))
            (by_resource,) = ExportTraceServiceRequest.FromString(body).resource_spans
            counts.append(len(by_resource.scope_spans[0].spans))
            self.send_response_only(200)
            self.send_header("content-length", "0")
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}/v1/traces", counts
        server.shutdown()


def _stored(store):
    import pyarrow.parquet as pq

    return sum(pq.read_metadata(path).num_rows for path in store.rglob("*.parquet"))


@cache
def large_store(bench):
    """Captures a large store in one process, and returns the store and that process's figures."""
    store = bench.folder / "captured"
    figures = bench.run(emit, "ours", store, bench.spans, False)
    assert _stored(store) == bench.spans // 10 * 10
    return store, figures


def rows(bench):
    count, found = bench.spans // 100 * 10, {"none": [], "stock": [], "ours": []}
    for number in range(_ROUNDS):
        found["none"].append(bench.run(emit, "none", None, count, True))
        with _counting_server() as (url, counts):
            found["stock"].append(bench.run(emit, "stock", url, count, True))
        found["ours"].append(bench.run(emit, "ours", store := bench.folder / f"app{number}", count, True))
        assert sum(counts) == _stored(store) == count

    def added(name, clock):
        return (min(run[clock] for run in found[name]) - min(r["cpu"] for r in found["none"])) / count * 1e6

    stock = added("stock", "cpu")
    for work, clock, aim in (("until journalled", "app", 0.5), ("with the flush", "cpu", 0.75)):
        ours = added("ours", clock)
        how = f"{ours:.0f} and {stock:.0f} µs a span"
        yield Row(f"capture: CPU added {work} / stock exporter's", ours / stock, how, at_most=aim)
    yield Row(f"capture: MB for {bench.spans:,} spans", large_store(bench)[1]["megabytes"], "", at_most=300)
