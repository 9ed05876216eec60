"""Measures the receiver against a bare decode loop and Phoenix, and the size of spans on disk."""

import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from itertools import islice
from pathlib import Path
from unittest import mock

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from otelreplay.formats.otlp.json_codec import encode_spans
from otelreplay.formats.otlp.proto_codec import decode_spans
from otelreplay.server.refusals import JSON
from otelreplay.store.cache import cache_files, manifest
from otelreplay.store.opening import open_store
from tests.benchmarks.speed import comparing, phoenix, querying
from tests.benchmarks.speed.bench import Row, bytes_in, children_seconds, middle
from tests.benchmarks.speed.data import as_spans, long_trace, short_trace
from tests.support.receivers import in_parquet, served

_BATCH, _SENDERS, _ROUNDS = 500, 8, 3
_PHOENIX_BATCHES = 6  # Phoenix needs half a minute for this many batches
_LONG_TRACES = 200


def _request(spans):
    request = ExportTraceServiceRequest()
    by_resource = request.resource_spans.add()
    by_resource.resource.attributes.add(key="service.name").value.string_value = "support"
    by_scope = by_resource.scope_spans.add()
    by_scope.scope.name = "benchmark"
    for span in spans:
        made = by_scope.spans.add(name=span.name, kind=span.kind)
        made.trace_id, made.span_id = bytes.fromhex(span.trace_id), bytes.fromhex(span.span_id)
        made.parent_span_id = bytes.fromhex(span.parent_span_id or "")
        made.start_time_unix_nano, made.end_time_unix_nano = span.start_ns, span.end_ns
        for key, value in span.attributes.items():
            field = "string_value" if isinstance(value, str) else "int_value"
            setattr(made.attributes.add(key=key).value, field, value)
    return request.SerializeToString()


def _requests(spans):
    return tuple(map(_request, iter(lambda: list(islice(spans, _BATCH)), [])))


@cache
def _bodies(bench):
    return _requests(as_spans(map(short_trace, range(bench.spans // 10 // _BATCH * _BATCH // 10))))


def _bare(bodies):
    """Parses each request and reads each span's ids, name, times and attributes. It keeps nothing."""
    start = time.process_time()
    for body in bodies:
        for by_resource in ExportTraceServiceRequest.FromString(body).resource_spans:
            for by_scope in by_resource.scope_spans:
                for span in by_scope.spans:
                    _ = span.trace_id.hex(), span.span_id.hex(), span.parent_span_id.hex(), span.name
                    _ = span.start_time_unix_nano, span.end_time_unix_nano
                    _ = {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in span.attributes}
    return time.process_time() - start


def _as_json(body):
    return json.dumps(encode_spans(decode_spans(ExportTraceServiceRequest.FromString(body)))).encode()


def _received(store, bodies, protocol="http"):
    """Returns the seconds from the first request until every span is in Parquet, and all the CPU seconds."""
    before, folder = children_seconds(), open_store(store).path
    with served("--store", store, "--run", "main") as server:
        ticks = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
        before += sum(map(int, ticks)) / os.sysconf("SC_CLK_TCK")
        senders = {"http": server.post, "grpc": server.call, "json": partial(server.post, content_type=JSON)}
        start = time.perf_counter()
        with ThreadPoolExecutor(_SENDERS) as pool:
            list(pool.map(senders[protocol], bodies))
        server.process.terminate()
        while any(folder.glob("runs/*/journal/*.journal")) and server.process.poll() is None:
            time.sleep(0.005)
        seconds = time.perf_counter() - start
        server.process.wait()  # it derives what is left before it exits
        return seconds, children_seconds() - before


def _phoenix(bench):
    bodies = _bodies(bench)[:_PHOENIX_BATCHES]
    return phoenix.measured(bench, bodies, len(bodies) * _BATCH)


def rows(bench):
    bodies, rates = _bodies(bench), {}
    count = len(bodies) * _BATCH
    # The bare loop decodes protobuf, so the JSON row shows what JSON costs and has no target of its own.
    as_json = [_as_json(body) for body in bodies]
    for protocol, sent, aim in (("http", bodies, 0.2), ("grpc", bodies, 0.2), ("json", as_json, None)):
        stores = [bench.folder / f"{protocol}{number}" for number in range(_ROUNDS)]
        # A shared machine's speed drifts, so each round has a bare loop of its own.
        rounds = [(_bare(bodies), *_received(store, sent, protocol)) for store in stores]
        bare_seconds, wall, cpu = middle(rounds, lambda own: own[0] / own[1])
        assert all(len(in_parquet(store)) == count for store in stores)
        rate, bare = count / wall, count / bare_seconds
        rates[protocol] = rate
        how = f"{rate:,.0f} and {bare:,.0f} a second; {cpu:.1f} s of CPU with deriving"
        yield Row(
            f"receiver: spans a second, {protocol} / bare decode loop's", rate / bare, how, at_least=aim
        )
    peer = _phoenix(bench)[0]
    how = f"{rates['http']:,.0f} and {peer:,.0f} a second"
    yield Row("receiver: spans a second / Phoenix's", rates["http"] / peer, how, at_least=50)


def _sizes(bench, name, bodies, count):
    """Returns the bytes per span including derived data, and a note with the least and greatest size."""
    store = bench.folder / name
    _received(store, bodies)
    assert len(in_parquet(store)) == count
    spans = bytes_in(store / "runs/run=main/spans") / count
    bench.run(comparing.derive, store, "main")
    bench.run(querying.ask, store, querying.COST)
    derived = _lasting_bytes(store) / count
    bench.run(querying.ask, store, "SELECT max(length(input)) FROM steps")
    return _lasting_bytes(
        store
    ) / count, f"ours: {spans:,.0f} as spans alone, {derived:,.0f} until SQL reads content"


def _lasting_bytes(store):
    """Leaves out the segments that were replaced, which are kept ten minutes for their readers."""
    with mock.patch.object(cache_files, "GRACE_SECONDS", 0):
        manifest.sweep(open_store(store).run("main"))
    return bytes_in(store)


def disk_rows(bench):
    bodies = _bodies(bench)[:_PHOENIX_BATCHES]
    (ours, more), peer = _sizes(bench, "short", bodies, len(bodies) * _BATCH), _phoenix(bench)[1]
    how = f"{ours:,.0f} and {peer:,.0f} bytes; {more}"
    yield Row("disk: bytes a span, with all that is derived / Phoenix's", ours / peer, how, at_most=0.25)
    yield long_row(bench)


def long_row(bench):
    long = list(as_spans(long_trace(n, comparing.CALLS, 0) for n in range(min(bench.cases, _LONG_TRACES))))
    bodies = _requests(iter(long))
    (ours, more), raw = _sizes(bench, "long", bodies, len(long)), sum(map(len, bodies)) / len(long)
    how = f"{raw:,.0f} and {ours:,.0f} bytes; {more}"
    return Row("disk: long conversations, raw bytes / stored and derived", raw / ours, how)
