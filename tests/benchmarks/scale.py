"""Prints the costs in docs/scale.md: `python -m tests.benchmarks.scale [PART...]`. Needs `weed` and Ray."""

import os
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from otelreplay import Store
from otelreplay.settings import Settings
from otelreplay.store.files import unique_name
from otelreplay.store.opening import open_store
from otelreplay.store.spans.compaction import compact
from otelreplay.store.spans.parquet import write_spans
from otelreplay.store.spans.snapshot import Snapshot
from tests.benchmarks.speed import comparing, receiving
from tests.benchmarks.speed.bench import Bench, timed
from tests.benchmarks.speed.data import as_spans, short_trace
from tests.support import buckets, clusters

SPANS, CASES, FILES = 200_000, 1000, 10_000


def say(work, figures, count, unit="span"):
    each = f"{figures['cpu'] / count * 1e6:,.1f} µs of CPU a {unit}"
    print(f"{work:<44}{each:>32}{figures['cpu']:>8.2f} s of CPU{figures['wall']:>8.1f} s", flush=True)


def bucket(folder):
    """The server's own CPU is not counted."""
    bodies = receiving._requests(as_spans(map(short_trace, range(SPANS // 10))))
    with buckets.seaweed(folder):
        os.environ["OTELREPLAY_SPOOL"] = str(folder / "writer")
        for store in ("folder", url := f"s3://{buckets.BUCKET}/store"):
            wall, cpu = receiving._received(store, bodies)
            say(f"receive into {store}", {"wall": wall, "cpu": cpu}, SPANS)
        os.environ["OTELREPLAY_SPOOL"] = str(folder / "reader")
        run = open_store(url).run("main")
        sizes = [found.size for found in run.store_root.backend.bucket.list("runs").values() if found.size]
        print(f"{sum(map(len, bodies)) / SPANS:,.0f} bytes a span as OTLP, {sum(sizes) / SPANS:,.0f} stored")
        print(f"{SPANS / len(sizes):,.0f} spans an object")
        with timed() as figures:
            snapshot = Snapshot.of(run)
        assert len(snapshot.finished_keys()) == SPANS
        say("fetch on another machine", figures, SPANS)
        with timed() as figures:
            compact(run)
        say("compact the bucket", figures, SPANS)


def small_files(folder):
    """One file of ten spans for each short process."""
    run, spans = open_store("small").run("main"), as_spans(map(short_trace, range(FILES)))
    for _ in range(FILES):
        write_spans(run.folder("spans") / f"{unique_name()}.parquet", [next(spans) for _ in range(10)])

    def query():
        assert Store("small").sql("SELECT count(DISTINCT trace_id) FROM spans").item() == FILES

    for work, do in (("query them", query), ("compact", partial(compact, run)), ("query again", query)):
        with timed() as figures:
            do()
        say(f"{FILES:,} files: {work}", figures, FILES, "file")


def _with_seconds(function, argument):
    start = time.process_time()
    return function(argument), time.process_time() - start


def on_ray(store, variables):
    """Splits the CPU into the driver's, while it compares, and the workers', inside their tasks."""
    os.environ.update(variables)
    from otelreplay.runner.cluster import ray_cluster, ray_engine

    spent, plain = [], ray_cluster.Cluster.map

    def counted(self, function, arguments):
        for result, seconds in plain(self, partial(_with_seconds, function), arguments):
            spent.append(seconds)
            yield result

    ray_cluster.Cluster.map = counted
    import ray  # noqa: F401  # before the clock starts

    with timed() as figures:
        comparison = ray_engine.compare_on_ray("a", "b", Settings(store=store))
    return figures | {"workers": sum(spent), "failed": sum(c.verdict == "fail" for c in comparison.cases)}


def ray(folder):
    bench = Bench(folder, folder, CASES, SPANS)
    for cases in (CASES // 10, CASES):
        store = folder / f"ray-{cases}"
        spans = sum(bench.run(comparing.fill, store, cases, comparing.CALLS, n)["spans"] for n in (0, 1))
        with clusters.two_nodes() as cluster:
            spread = bench.run(on_ray, store, cluster.variables)
        local = bench.run(comparing.compare, store, "exact")
        assert spread["failed"] == local["failed"] == cases // 10
        say(f"{cases:,} cases, {spans:,} spans: local", local, spans)
        say("  Ray, the workers", spread | {"cpu": spread["workers"]}, spans)
        say(f"  Ray, the driver, in {spread['megabytes']:.0f} MB", spread, spans)


def main(names):
    parts = {part.__name__: part for part in (bucket, small_files, ray)}
    for name in names or parts:
        with tempfile.TemporaryDirectory(prefix="otelreplay-scale-") as folder:
            os.chdir(folder)
            parts[name](Path(folder))
    print(f"load {os.getloadavg()[0]:.1f}")


if __name__ == "__main__":
    from tests.benchmarks import scale  # a job is found by its module's name

    scale.main(sys.argv[1:])
