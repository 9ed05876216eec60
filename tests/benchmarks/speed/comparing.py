"""Measures a comparison of two runs against agentevals' strict match, and how its cost grows."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from itertools import groupby
from pathlib import Path
from shutil import rmtree

from tests.benchmarks.speed.bench import ROUNDS, Row, middle, timed
from tests.benchmarks.speed.data import as_spans, long_trace, openai_messages

CALLS = 20
_PEER_PAIRS = 2000  # agentevals' cost per pair does not depend on the number of pairs
_VOLATILE = r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}|call_[0-9a-f]{24}|\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d"


def fill(store, cases, calls, side):
    """Writes a run without deriving it. The figures leave out the making of the data."""
    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.store.opening import open_store
    from otelreplay.store.spans.ingest import add_spans

    def made():
        return as_spans((long_trace(number, calls, side) for number in range(cases)), side)

    with timed() as making:
        count = sum(1 for _ in made())
    with timed() as figures:
        assert add_spans(open_store(store).run("ab"[side]), made(), Redactor())[0] == count
    return {"spans": count, "cpu": figures["cpu"] - making["cpu"]}


def _import_all():
    """A process pays for these once, however large the runs are."""
    import genai_prices.data  # noqa: F401

    import otelreplay.runner.comparing
    import otelreplay.store.cache.update  # noqa: F401


def derive(store, *runs):
    """Does what the receiver, `ingest` and `record` do after they write."""
    from otelreplay.runner.deriving import derive_run
    from otelreplay.store.opening import open_store

    _import_all()
    with timed() as figures:
        for run in runs:
            derive_run(open_store(store).run(run))
    return figures


def compare(store, level, on_one_core=False):
    from otelreplay import compare

    if on_one_core:
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    _import_all()
    with timed() as figures:
        result = compare("a", "b", store=store, level=level)
    comparison = result._comparison
    roots = {d.case_name for d in comparison.divergences if d.role == "root_cause" and d.kind == "tool"}
    failed = sum(case.verdict == "fail" for case in comparison.cases)
    return figures | {"failed": failed, "attributed": len(roots)}


def hash_in_polars(store):
    """Reads every attribute, masks ids and times with one pattern, and hashes each trace."""
    import polars as pl

    masked = pl.col("attributes").struct.field("value").str.replace_all(_VOLATILE, "<id>")
    traces = 0
    with timed() as figures:
        for path in Path(store).glob("runs/*/spans/*.parquet"):
            spans = pl.scan_parquet(path, hive_partitioning=False).select("trace_id", "attributes")
            entries = spans.with_columns(pl.col("attributes").map.entries()).explode("attributes")
            traces += entries.group_by("trace_id").agg(masked.hash().sum()).collect(engine="streaming").height
    return figures | {"traces": traces}


def call_libraries(store):
    """Makes only the library calls that deriving needs, on each distinct text once, and applies no rule.

    It reads the spans into Python, parses their JSON, screens it for stand-ins and for values to mask,
    hashes it, and packs and compresses it.
    """
    import pyarrow.parquet as pq

    from otelreplay.content.masking.volatile import may_be_volatile
    from otelreplay.content.values import digest, parse
    from otelreplay.conventions.stand_ins import _may_be_marked
    from otelreplay.store.cache.cache_files import packed
    from otelreplay.store.spans.columns import from_batch

    def new_texts(trace):
        history = ""
        for text in (text for span in trace for text in span.attributes.values() if type(text) is str):
            if not text.startswith('[{"role": "user"'):
                yield text
            else:
                yield "[" + text[len(history) :] if history and text.startswith(history[:-1]) else text
                history = text

    with timed() as figures:
        for file in map(pq.ParquetFile, Path(store).glob("runs/*/spans/*.parquet")):
            groups = (file.read_row_group(at, use_threads=False) for at in range(file.num_row_groups))
            spans = (span for group in groups for batch in group.to_batches() for span in from_batch(batch))
            for _, trace in groupby(spans, lambda span: span.trace_id):
                values = []
                for text in dict.fromkeys(new_texts(trace)):
                    values.append(parse(text))
                    _may_be_marked(text.encode()), may_be_volatile(text), digest(values[-1])
                packed(values, 3)
    return figures


def strict_match(cases):
    """Times agentevals on each trial's last conversation, which is already parsed and in memory."""
    from agentevals.trajectory.match import create_trajectory_match_evaluator

    match = create_trajectory_match_evaluator(trajectory_match_mode="strict")
    pairs = [[openai_messages(number, CALLS, side) for side in (0, 1)] for number in range(cases)]
    match(reference_outputs=pairs[0][0], outputs=pairs[0][1])
    with timed() as figures:
        scores = [match(reference_outputs=old, outputs=new)["score"] for old, new in pairs]
    return figures | {"failed": scores.count(False)}


def _diverged(cases):
    return len(range(0, cases, 10))


def _checked(bench, store, cases, level="exact", on_one_core=False):
    figures = bench.run(compare, store, level, on_one_core)
    assert figures["failed"] == figures["attributed"] == _diverged(cases), figures
    return figures


@cache
def _filled(bench, cases, calls):
    """Returns a store of two runs, and the CPU seconds that writing them took."""
    store = bench.folder / f"compare-{cases}-{calls}"
    with ThreadPoolExecutor() as pool:
        written = list(pool.map(lambda side: bench.run(fill, store, cases, calls, side), (0, 1)))
    return store, sum(figures["cpu"] for figures in written)


def _raw(bench, cases, calls):
    store = _filled(bench, cases, calls)[0]
    for folder in store.glob("runs/*/cache"):
        rmtree(folder)
    return store


def _round(bench):
    cases, pairs = bench.cases, min(bench.cases, _PEER_PAIRS)
    peer = bench.run(strict_match, pairs, peer="agentevals")
    assert peer["failed"] == _diverged(pairs), peer
    found = {"peer": {clock: peer[clock] * cases / pairs for clock in ("wall", "cpu")}}
    found["polars"] = bench.run(hash_in_polars, store := _raw(bench, cases, CALLS))
    assert found["polars"]["traces"] == 2 * cases
    found["libraries"] = bench.run(call_libraries, store)
    found["raw"] = _checked(bench, store, cases, on_one_core=True)
    found["derive"] = bench.run(derive, _raw(bench, cases, CALLS), "a", "b")
    found["first"] = _checked(bench, store, cases)
    found["again"] = _checked(bench, store, cases, "actions")
    writing = _filled(bench, cases, CALLS)[1]
    return found | {"all": {"cpu": writing + found["derive"]["cpu"] + found["first"]["cpu"]}}


def rows(bench):
    rounds = [_round(bench) for _ in range(ROUNDS)]

    def ratio(work, above, below, clock="cpu", **aim):
        own = middle(rounds, lambda found: found[above][clock] / found[below][clock])
        times = " and ".join(f"{own[name][clock] / bench.cases * 1000:.2f}" for name in (above, below))
        return Row(f"compare: {work}", own[above][clock] / own[below][clock], f"{times} ms a pair", **aim)

    yield ratio("CPU from raw spans / reading and hashing in Polars", "raw", "polars", at_most=2)
    yield ratio("CPU of deriving's library calls alone / the same", "libraries", "polars")
    yield ratio("agentevals' CPU / ours, from raw spans", "peer", "raw")
    yield ratio(
        "agentevals' time / ours, first compare of received runs", "peer", "first", "wall", at_least=3
    )
    yield ratio("agentevals' CPU / ours, the same", "peer", "first")
    yield ratio("agentevals' CPU / ours, again at level actions", "peer", "again", at_least=20)
    yield ratio("CPU to write, derive and compare / to compare", "all", "first")
    yield ratio("CPU to write, derive and compare / to derive", "all", "derive")


def _sized(bench, cases, calls):
    """Measures a compare from raw spans, and then a first compare of the same runs, derived."""
    raw = _checked(bench, store := _raw(bench, cases, calls), cases)
    for judged in store.glob("runs/*/cache/*.judged"):
        judged.unlink()
    return {"raw spans": raw, "received runs": _checked(bench, store, cases)}


def growth_rows(bench):
    sizes = bench.cases, bench.cases // 10
    rounds = [[_sized(bench, cases, CALLS) for cases in sizes] for _ in range(ROUNDS)]
    yield _growth(f"{sizes[0]:,} cases / {sizes[1]:,}", [[it["raw spans"] for it in own] for own in rounds])
    for source in rounds[0][0]:
        pairs = [[it[source] for it in own] for own in rounds]
        many, few = middle(pairs, lambda pair: pair[0]["megabytes"] / pair[1]["megabytes"])
        how = (
            " and ".join(f"{it['megabytes']:.0f} MB in {it['processes']}" for it in (many, few))
            + " processes"
        )
        work = f"growth: memory, ten times the cases, {source}"
        yield Row(work, many["megabytes"] / few["megabytes"], how, at_most=1.2)
        how = f"{many['largest']:.0f} and {few['largest']:.0f} MB"
        yield Row("growth: the same, in the largest process", many["largest"] / few["largest"], how)
        yield Row(f"growth: MB for {sizes[0]:,} cases, {source}", many["megabytes"], "", at_most=1000)
    cases = max(10, bench.cases // 100)
    pairs = [
        [_checked(bench, _raw(bench, cases, n), cases) for n in (10 * CALLS, CALLS)] for _ in range(ROUNDS)
    ]
    yield _growth(f"{10 * CALLS} calls a trial / {CALLS}, in {cases:,} cases", pairs)


def _growth(work, pairs):
    large, small = middle(pairs, lambda pair: pair[0]["cpu"] / pair[1]["cpu"])
    how = f"{large['cpu']:.1f} and {small['cpu']:.1f} s"
    return Row(f"growth: CPU, {work}", large["cpu"] / small["cpu"], how, at_most=12)
