"""Measures what one new trace adds to a query of a large run. The app's processor writes it, underived."""

import subprocess
import sys
import time
from pathlib import Path

from tests.benchmarks.speed import comparing
from tests.benchmarks.speed.bench import ENVIRONMENT, ROUNDS, Row, middle, timed
from tests.benchmarks.speed.capture import large_store
from tests.benchmarks.speed.data import as_spans, short_trace
from tests.benchmarks.speed.querying import COST


def _add_trace(store):
    """Writes a file as the span processor's flush does."""
    from otelreplay.store.files import unique_name
    from otelreplay.store.spans.parquet import write_spans

    fresh = time.time_ns() % 10**5 + 2  # this gives new ids and a new case
    spans = as_spans([short_trace(-fresh)], fresh)
    write_spans(Path(store, "runs/run=main/spans", f"{unique_name()}.parquet"), spans)


def _rounds(store, work):
    """Returns the CPU seconds before and after a new trace, of the round with the median ratio."""

    def seconds():
        with timed() as figures:
            work()
        return figures["cpu"]

    work()
    rounds = []
    for _ in range(ROUNDS):
        before = seconds()
        _add_trace(store)
        rounds.append({"before": before, "after": seconds()})
    return middle(rounds, lambda own: own["after"] / own["before"])


def in_commands(store, *words):
    command = [sys.executable, "-m", "otelreplay", *words, "--store", store]
    return _rounds(store, lambda: subprocess.run(command, env=ENVIRONMENT, capture_output=True, check=True))


def in_one_process(store):
    from otelreplay import Store

    _add_trace(store)  # so that the first query imports all that deriving needs
    return _rounds(store, lambda: Store(store).sql(COST))


def on_first_page(store):
    from tests.support.receivers import receiver

    def show():
        assert server.request("/", method="GET").status == 200

    with receiver(store=store) as server:
        return _rounds(store, show)


def rows(bench):
    store, _ = large_store(bench)
    first = bench.run(comparing.derive, store, "main")
    how = f"{first['cpu']:.1f} s, and {first['megabytes']:.0f} MB in {first['processes']} processes"
    yield Row(
        f"arrival: µs of CPU to derive and hash each of {bench.spans:,} spans",
        first["cpu"] / bench.spans * 1e6,
        how,
    )
    for work, job, words in (
        ("`sql` on steps", in_commands, ["sql", COST]),
        ("`list`", in_commands, ["list"]),
        ("the UI's first page", on_first_page, []),
        ("`Store.sql` on steps", in_one_process, []),
    ):
        found = bench.run(job, store, *words)
        how = f"{found['after'] * 1000:.0f} and {found['before'] * 1000:.0f} ms"
        yield Row(
            f"arrival: CPU of {work}, after one new trace / before",
            found["after"] / found["before"],
            how,
            at_most=2,
        )
