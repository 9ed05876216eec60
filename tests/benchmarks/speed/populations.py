"""Measures `compare --unpaired` on trials that are all distinct: its CPU, and how its memory grows."""

import statistics
import tracemalloc
from pathlib import Path

import duckdb

from otelreplay.content.masking.masks import Masks
from otelreplay.runner.populations import compare_unpaired
from otelreplay.runner.selection import selections
from otelreplay.runtime import workers
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.files import unique_name
from otelreplay.store.opening import open_store
from otelreplay.store.spans import parquet
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.unpaired.facts.cached import cached_parts
from tests.benchmarks.speed.bench import ROUNDS, Row, timed
from tests.support import traces
from tests.support.traffic import PROMPT, traffic

_SPANS_A_TRIAL, _TRIALS_A_FILE = 4.8, 3000
_DEPLOY = {"errors": 0.1, "retries": True, "prompt": PROMPT.replace("thorough", "brief")}
_RUNS = {"before": {}, "after": _DEPLOY}


def write_file(task):
    store, run, first, count = task
    traces._ids.seed(seed := f"{run} {first}")
    made = traffic(count, seed, start=traces.NOW + 60 * first, **_RUNS[run])
    path = open_store(store).run(run).folder("spans") / f"{unique_name()}.parquet"
    return parquet.write_spans(path, (span for trace in made for span in trace))


def prepare(store, spans):
    """Writes and derives two runs, which together hold about `spans`."""
    trials = round(spans / 2 / _SPANS_A_TRIAL) + 1
    firsts = range(0, trials, _TRIALS_A_FILE)
    tasks = [(store, run, at, min(_TRIALS_A_FILE, trials - at)) for run in _RUNS for at in firsts]
    with workers.pool() as pool:
        written = sum(pool.map(write_file, tasks))
    with timed() as deriving, workers.pool():
        snapshots = [Derived(Snapshot.of(run)).snapshot for run in open_store(store).runs()]
    with timed() as counting, workers.pool():
        for snapshot in snapshots:
            cached_parts(snapshot, Masks(Settings()))
    files = [it for end in ("counts", "texts", "ids") for it in open_store(store).path.rglob(f"*.{end}")]
    size = sum(path.stat().st_size for path in files)
    return {
        "deriving": 1e6 * deriving["cpu"] / written,
        "facts": 1e6 * counting["cpu"] / written,
        "bytes": size / written,
    }


def speed(store):
    """Each round times both, after one round that only loads the libraries."""
    derived = [Derived(Snapshot.of(open_store(store).run(run))) for run in _RUNS]
    paths = [str(path) for own in derived for path in own.step_files(with_content=False)]
    query = f"SELECT name, count(*), avg(duration_ns) FROM read_parquet({paths}) GROUP BY name"
    rounds = []
    with duckdb.connect() as connection:
        for _ in range(ROUNDS + 1):
            with timed() as plain:
                groups = connection.sql(query).fetchall()
            with timed() as own:
                comparison = compare_unpaired("before", "after", Settings(store=store))
            rounds.append((own["cpu"], plain["cpu"]))
    assert len(comparison.causes) == 2, comparison.causes
    own, plain = map(statistics.median, zip(*rounds[1:], strict=True))
    return {"own": own, "plain": plain, "spans": sum(count for _, count, _ in groups)}


def memory(store, where):
    """The second comparison is traced, so that loading the libraries does not count for the heap."""
    arguments = "before", "after", Settings(store=store), None, selections(where, where, None)
    compare_unpaired(*arguments)
    peak = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
    tracemalloc.start()
    compare_unpaired(*arguments)
    return {"process": int(peak) * 1024 / 1e6, "heap": tracemalloc.get_traced_memory()[1] / 1e6}


def rows(bench):
    small, large = (str(bench.folder / f"populations-{size}") for size in ("small", "large"))
    bench.run(prepare, small, bench.spans // 10)
    costs = bench.run(prepare, large, bench.spans)
    found = bench.run(speed, large)
    how = "{own:.2f} s of CPU against {plain:.3f} s, for {spans:,} spans".format(**found)
    yield Row(
        "--unpaired with two causes / one DuckDB group-by", found["own"] / found["plain"], how, at_most=50
    )
    how = "{facts:.0f} against {deriving:.0f} µs a span; they take {bytes:.0f} bytes a span".format(**costs)
    yield Row("The facts that a first --unpaired caches / deriving", costs["facts"] / costs["deriving"], how)
    for where, label in ((None, "whole runs"), ("status_code < 3", "with conditions")):
        old, new = (bench.run(memory, store, where) for store in (small, large))
        how = f"{old['process']:.0f} to {new['process']:.0f} MB; "
        how += f"in Python and NumPy, {old['heap']:.1f} to {new['heap']:.1f} MB"
        ratio = new["process"] / old["process"]
        yield Row(f"--unpaired's memory at ten times the trials, {label}", ratio, how, at_most=1.2)
