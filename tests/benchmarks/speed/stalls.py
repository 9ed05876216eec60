"""Measures the slowest calls of `span.end()`, against the SDK's BatchSpanProcessor and plain content."""

import threading
import time

from tests.benchmarks.secret_contents import contents
from tests.benchmarks.speed.bench import Row
from tests.benchmarks.speed.capture import _counting_server
from tests.benchmarks.speed.data import short_trace

_LEAKED = 19_500
_MOST_SPANS = 40_000
_SIZES = (500_000, 2_000_000)
_ROUNDS = 3


def end_spans(processor, target, count, leaked):
    """Returns the times of `span.end()` in ms. For our processor, only the calls during a flush count."""
    from opentelemetry.sdk.trace import TracerProvider

    provider = TracerProvider()
    if processor == "stock":
        from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
        from opentelemetry.sdk.trace.export import BatchSpanProcessor

        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(target), max_queue_size=count + 512))
    else:
        from otelreplay import ParquetSpanProcessor
        from otelreplay.capture import sink

        sink._FLUSH_BYTES = min(sink._FLUSH_BYTES, count * 1000)  # so that a small run flushes too
        provider.add_span_processor(ParquetSpanProcessor(target, "main"))
    tracer = provider.get_tracer("benchmark")
    for _ in range(leaked):
        tracer.start_span("chat", attributes={"gen_ai.operation.name": "chat"})
    wall, cpu = [], []
    for number in range(count // 10):
        for name, attributes in short_trace(number):
            span = tracer.start_span(name, attributes=attributes)
            start, start_cpu = time.perf_counter(), time.thread_time()
            span.end()
            took, took_cpu = time.perf_counter() - start, time.thread_time() - start_cpu
            if processor == "stock" or any(it.name == "otelreplay-flush" for it in threading.enumerate()):
                wall.append(took * 1e3)
                cpu.append(took_cpu * 1e3)
    provider.shutdown()
    wall.sort()
    return {"slowest": wall[-1], "tail": wall[len(wall) * 999 // 1000], "cpu": max(cpu), "calls": len(wall)}


def end_with_contents(store, size):
    """Returns, for each content, the ms of CPU in `span.end()`, until the span is stored, and for prose."""
    from opentelemetry.sdk.trace import TracerProvider

    from otelreplay import ParquetSpanProcessor
    from otelreplay.capture import sink
    from otelreplay.content.redaction.backlog import finish_backlogs
    from otelreplay.content.redaction.memory import PROCESS

    sink._FLUSH_BYTES = 1 << 40  # the rows above measure a flush
    provider = TracerProvider()
    provider.add_span_processor(ParquetSpanProcessor(store, "main"))

    def cost(text):
        PROCESS.forget()  # so that no content pays for the secrets of the one before
        span = provider.get_tracer("benchmark").start_span(
            "chat", attributes={"gen_ai.operation.name": "chat"}
        )
        span.set_attribute("gen_ai.prompt", text)
        start, start_all = time.thread_time(), time.process_time()
        span.end()
        took = time.thread_time() - start
        finish_backlogs()
        return took * 1e3, (time.process_time() - start_all) * 1e3

    texts, figures = contents(size), {}
    for label, text in texts.items():
        rounds = [(*cost(text), cost(texts["prose"])[0]) for _ in range(_ROUNDS)]
        figures[label] = [min(column) for column in zip(*rounds, strict=True)]
    provider.shutdown()
    return {"contents": figures}


def _content_rows(bench):
    for size in _SIZES if bench.spans >= _MOST_SPANS else _SIZES[:1]:
        figures = bench.run(end_with_contents, bench.folder / f"contents{size}", size)["contents"]
        for label, (own, stored, plain) in list(figures.items())[1:]:
            how = f"{own:.2f} and {plain:.2f} ms; {stored:,.0f} ms of CPU until stored"
            yield Row(f"span.end() / prose's, {size / 1e6:g} MB: {label}", own / plain, how, at_most=5)


def rows(bench):
    count = min(bench.spans, _MOST_SPANS)
    with _counting_server() as (url, _):
        stock = bench.run(end_spans, "stock", url, count, 0)
    for leaked in (0, _LEAKED):
        ours = bench.run(end_spans, "ours", bench.folder / f"stall{leaked}", count, leaked)
        during = f"during a flush, {leaked:,} spans open" if leaked else "during a flush"
        for work, key in (("slowest", "slowest"), ("99.9th percentile", "tail"), ("most CPU", "cpu")):
            how = f"stock processor {stock[key]:.2f} ms; of {ours['calls']:,} and {stock['calls']:,} calls"
            yield Row(f"span.end(): ms, {work}, {during}", ours[key], how)
    yield from _content_rows(bench)
