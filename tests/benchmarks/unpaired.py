"""Measures `compare --unpaired`: its false alarms, the planted changes that it names, and its speed.

python -m tests.benchmarks.unpaired alarms [TAU_BENCH_FOLDER] | planted | speed

Each pool of trials is derived once, and every comparison draws its sides from the pools.
"""

import json
import shutil
import statistics
import sys
import tempfile
import time
import tracemalloc
from collections import Counter
from pathlib import Path
from unittest.mock import patch

import duckdb
import numpy as np

from otelreplay.content.masking.masks import Masks
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.otlp.json_codec import decode_spans
from otelreplay.runner import populations
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.opening import open_store
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.unpaired.facts.cached import cached_parts
from tests.benchmarks.trials import Trials
from tests.support.traffic import PLANTED, drawn, judged, named, pool, size_of, traffic

SIDE = 1000
USAGE = ("latency", "tokens", "cost")


def split_alarms(part, splits, side, groups=None):
    """Counts the verdicts of random splits. With `groups`, the trials of one group stay together."""
    verdicts = Counter()
    groups = np.arange(size_of(part)) if groups is None else np.unique(groups, return_inverse=True)[1]
    for seed in range(splits):
        order = np.random.default_rng(seed).permutation(groups.max() + 1)
        sides = {at: np.isin(groups, order[at * side : (at + 1) * side]) for at in (0, 1)}
        comparison = judged(drawn(part, sides))
        verdicts[comparison.verdict] += 1
        verdicts["with any shift"] += bool(comparison.causes)
    return dict(verdicts)


def tau_bench(folder):
    trials = Trials(folder)
    return pool([list(decode_spans(trials._converter.trace(row, True))) for row in trials.rows.values()])


def alarms(folder=None):
    generated = pool(traffic(6 * SIDE))
    print("generated, 1,000 a side:", split_alarms(generated, 200, SIDE))
    print("generated, 100 a side:", split_alarms(generated, 200, 100))
    if folder:
        real = tau_bench(Path(folder))
        print("tau-bench, 50 trials a side:", split_alarms(real, 200, 50))
        print("tau-bench, 12 tasks a side:", split_alarms(real, 200, 12, real.read("ids").cases))


def is_named_alone(comparison, wanted):
    """No other cause may be listed, except what the change does to the usage of a step."""
    others = [it for it in named(comparison.causes) if it != wanted and it[2] not in USAGE]
    return wanted in named(comparison.causes) and not others


def planted(*kinds, runs=40):
    unchanged = pool(traffic(4 * SIDE))
    for number, kind in enumerate(kinds or PLANTED, 1):
        deploy, wanted = PLANTED[kind]
        changed, alone, extras = pool(traffic(2 * SIDE, number, deploy)), 0, Counter()
        for seed in range(runs):
            chance = np.random.default_rng(seed)
            old, new = (chance.choice(size_of(part), SIDE, replace=False) for part in (unchanged, changed))
            comparison = judged(drawn(unchanged, {0: old}), drawn(changed, {1: new}))
            alone += is_named_alone(comparison, wanted)
            extras.update(" ".join(it) for it in named(comparison.causes) if it != wanted)
        print(f"{kind}: named alone in {alone} of {runs}", dict(extras) or "", flush=True)


def _cpu(work):
    times = []
    for _ in range(3):
        start = time.process_time()
        work()
        times.append(time.process_time() - start)
    return statistics.median(times)


def speed(trials=4000, spans=1_000_000):
    """Each run is derived once, and its segments are then listed as often as it takes to reach `spans`."""
    folder = tempfile.mkdtemp()
    settings, files, parts, count = Settings(store=folder), {}, {}, {}
    changes = {
        "before": {},
        "same": {},
        "after": {"errors": 0.1, "retries": True, "prompt": "Be brief, {name}."},
    }
    for seed, (name, change) in enumerate(changes.items()):
        run = open_store(folder).run(name)
        made = [span for trace in traffic(trials, seed, **change) for span in trace]
        add_spans(run, made, Redactor(settings.redact))
        start, snapshot = time.process_time(), Snapshot.of(run)
        with patch("otelreplay.runtime.workers.cores", lambda: 1):
            files[name] = [str(path) for path in Derived(snapshot).step_files(with_content=False)]
            derived = time.process_time()
            parts[name], count[name] = cached_parts(snapshot, Masks(settings)), len(made)
        ratio = (time.process_time() - derived) / (derived - start)
        sizes = Counter()
        for path in (run.path / "cache").iterdir():
            sizes[path.suffix in (".counts", ".texts", ".ids")] += path.stat().st_size
        print(f"{name}: facts take {ratio:.2f} of deriving's CPU, {sizes[True] / len(made):.0f} bytes a span")
    for candidate in ("same", "after"):
        for size in (spans // 10, spans):
            copies = round(size / (count["before"] + count[candidate]))
            paths = (files["before"] + files[candidate]) * copies
            query = f"SELECT name, count(*), avg(duration_ns) FROM read_parquet({paths}) GROUP BY name"

            def listed(snapshot, masks, copies=copies):
                cached_parts(snapshot, masks)
                return parts[snapshot.run.name] * copies

            def compare(candidate=candidate):
                return populations.compare_unpaired("before", candidate, settings)

            with duckdb.connect() as connection, patch.object(populations, "cached_parts", listed):
                plain = _cpu(lambda connection=connection, query=query: connection.sql(query).fetchall())
                own = _cpu(compare)
                tracemalloc.start()
                causes, peak = len(compare().causes), tracemalloc.get_traced_memory()[1]
                tracemalloc.stop()
            figures = {"spans": copies * (count["before"] + count[candidate]), "causes": causes}
            figures |= {
                "group-by s": round(plain, 3),
                "unpaired s": round(own, 3),
                "ratio": round(own / plain, 1),
            }
            print(candidate, json.dumps(figures | {"peak MB": round(peak / 1e6, 1)}))
    shutil.rmtree(folder)


if __name__ == "__main__":
    {"alarms": alarms, "planted": planted, "speed": speed}[sys.argv[1]](*sys.argv[2:])
