"""Measures the CPU that capture adds to an app, against the SDK's BatchSpanProcessor with OTLP/HTTP."""

import shutil
import threading
import time
from collections import defaultdict, deque
from contextlib import contextmanager
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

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
    elif processor == "floor":
        provider.add_span_processor(_floor(target, provider.resource))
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


def _floor(store, sdk_resource):
    """Returns a processor that does only what a journal needs: pack, search for secrets, sum and write.

    It writes a span as it starts and as it ends. It decides nothing, takes no lock and copies nothing. It
    leaves out the status, events, links and labels, and a start has no attributes and is not searched.
    """
    from msgspec.msgpack import Encoder
    from opentelemetry.sdk.trace import SpanProcessor

    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.model.span import Resource, Scope, Span
    from otelreplay.store.journal import ENDED, STARTED, Journal
    from otelreplay.store.opening import open_store

    journal, pack, search = Journal(open_store(store).run("main")), Encoder().encode, Redactor().may_change
    resource, scope = Resource(dict(sdk_resource.attributes)), Scope("benchmark")

    def packed(span, attributes):
        context, parent = span._context, span._parent
        ids = f"{context[0]:032x}", f"{context[1]:016x}", parent and f"{parent[1]:016x}"
        times = span._start_time, span._end_time
        return pack(Span(*ids, span._name, *times, attributes, resource=resource, scope=scope))

    class Floor(SpanProcessor):
        def on_start(self, span, parent_context=None):
            journal.append(STARTED, packed(span, {}))

        def on_end(self, span):
            search(whole := packed(span, span._attributes._dict))
            journal.append(ENDED, whole)

    return Floor()


def flush_floor(store):
    """Measures the least that a flush costs: importing Arrow, decoding each span, and writing Parquet.

    It leaves out the checksums, the starts, and the building of Arrow's columns.
    """
    import msgspec

    from otelreplay.model.span import Span
    from otelreplay.store import journal

    (path,) = Path(store).rglob("*.journal")
    with path.open("rb") as file:
        ended = [packed for kind, packed in journal.frames(file, path, None) if kind == journal.ENDED]
    with timed() as reading:
        from otelreplay.store.spans import parquet

        deque(map(msgspec.msgpack.Decoder(Span).decode, ended), 0)
    batches = list(parquet.batches(journal.read_journal(path)))
    with timed() as writing:
        parquet.write_batches(path.with_suffix(".parquet"), iter(batches))
    return {"cpu": reading["cpu"] + writing["cpu"]}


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
    count, found = bench.spans // 100 * 10, defaultdict(list)
    for number in range(_ROUNDS):
        found["none"].append(bench.run(emit, "none", None, count, True))
        with _counting_server() as (url, counts):
            found["stock"].append(bench.run(emit, "stock", url, count, True))
        found["ours"].append(bench.run(emit, "ours", store := bench.folder / f"app{number}", count, True))
        assert sum(counts) == _stored(store) == count
        found["floor"].append(bench.run(emit, "floor", store := bench.folder / "floor", count, True))
        found["flush"].append(bench.run(flush_floor, store))
        shutil.rmtree(store)

    def added(name, clock):
        return (min(run[clock] for run in found[name]) - min(r["cpu"] for r in found["none"])) / count * 1e6

    stock = added("stock", "cpu")
    for work, clock, aim in (("until journalled", "app", 0.5), ("with the flush", "cpu", 0.75)):
        ours = added("ours", clock)
        how = f"{ours:.0f} and {stock:.0f} µs a span"
        yield Row(f"capture: CPU added {work} / stock exporter's", ours / stock, how, at_most=aim)
    floor, flush = added("floor", "app"), min(run["cpu"] for run in found["flush"]) / count * 1e6
    for work, least in (("until journalled", floor), ("with the flush", floor + flush)):
        yield Row(f"capture: the floor {work} / stock exporter's", least / stock, f"{least:.0f} µs a span")
    yield Row(f"capture: MB for {bench.spans:,} spans", large_store(bench)[1]["megabytes"], "", at_most=300)
