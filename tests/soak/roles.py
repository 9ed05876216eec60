"""The processes of the soak: `python -m tests.soak.roles ROLE NAME`. Each works until it is killed.

They flush far more often than in real use, so that kills land inside flushes.
"""

import os
import sys
import time
from itertools import count

ATTRIBUTES = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.call.result": "word " * 100}
FLUSH_BYTES = 256 << 10
SPANS_A_TRACE = 10


def write(name):
    """Names each span `NAME N`. After a trace has ended, it adds a byte for each span to `NAME.acks`."""
    from opentelemetry.sdk.trace import TracerProvider

    from otelreplay import ParquetSpanProcessor
    from otelreplay.capture import sink

    sink._FLUSH_BYTES = FLUSH_BYTES
    provider = TracerProvider()
    provider.add_span_processor(ParquetSpanProcessor(run="main"))
    tracer = provider.get_tracer("soak")
    with open(f"{name}.acks", "wb", buffering=0) as acks:
        for first in count(0, SPANS_A_TRACE):
            with tracer.start_as_current_span(f"{name} {first}", attributes=ATTRIBUTES):
                for number in range(first + 1, first + SPANS_A_TRACE):
                    tracer.start_span(f"{name} {number}", attributes=ATTRIBUTES).end()
                time.sleep(0.1)
            acks.write(b"." * SPANS_A_TRACE)


def receive(name):
    from otelreplay.cli import main
    from otelreplay.store.spans import group_commit

    group_commit.FLUSH_BYTES = FLUSH_BYTES
    with open(f"{name}.json", "w", buffering=1) as sys.stdout:
        sys.exit(main(["serve", "--run", "main", "--port", "0", "--grpc-port", "0", "--format", "json"]))


def compact(name):
    from otelreplay.store.opening import open_store
    from otelreplay.store.spans.compaction import compact

    while True:
        done = compact(open_store(".otelreplay").run("main"))
        if done.files_after < done.files_before:
            _count(name)
        time.sleep(2)


def query(name):
    """Exits if a span appears twice, or if the number of finished spans falls."""
    import pyarrow as pa

    from otelreplay import Store

    before = 0
    while True:
        counts = "SELECT count(*), count(DISTINCT name), count(duration_ns) FROM spans"
        rows, names, finished = Store().sql(counts).row(0)
        if rows != names or finished < before:
            sys.exit(f"{rows} rows, {names} names, and {finished} finished spans after {before}")
        before = finished
        pa.default_memory_pool().release_unused()  # freed memory that Arrow keeps for reuse is no leak
        _count(name)
        time.sleep(1)


def _count(name):
    with open(f"{name}.done", "ab") as file:
        os.write(file.fileno(), b".")


if __name__ == "__main__":
    {"write": write, "receive": receive, "compact": compact, "query": query}[sys.argv[1]](sys.argv[2])
