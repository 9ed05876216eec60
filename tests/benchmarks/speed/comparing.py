"""Measures a comparison of two runs against agentevals' strict match, and how its cost grows."""

from concurrent.futures import ThreadPoolExecutor
from functools import cache
from shutil import rmtree

from tests.benchmarks.speed.bench import Row, timed
from tests.benchmarks.speed.data import as_spans, long_trace, openai_messages

CALLS = 20
_PEER_PAIRS = 2000  # agentevals' cost per pair does not depend on the number of pairs


def fill(store, cases, calls, side):
    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.store.opening import open_store
    from otelreplay.store.spans.ingest import add_spans

    traces = (long_trace(number, calls, side) for number in range(cases))
    return {"spans": add_spans(open_store(store).run("ab"[side]), as_spans(traces, side), Redactor())[0]}


def derive(store, *runs):
    from otelreplay.comparison.rules import Rules
    from otelreplay.runner.comparing import side_of
    from otelreplay.runner.sources import open_source
    from otelreplay.settings import Settings

    for run in runs:
        with open_source(run, Settings(store=store)) as source:
            side_of(source, Rules(Settings()))
    return {}


def compare(store, level):
    from otelreplay import compare

    with timed() as figures:
        result = compare("a", "b", store=store, level=level)
    comparison = result._comparison
    roots = {d.case_name for d in comparison.divergences if d.role == "root_cause" and d.kind == "tool"}
    failed = sum(case.verdict == "fail" for case in comparison.cases)
    return figures | {"failed": failed, "attributed": len(roots)}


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


def _checked(bench, store, cases, level="exact"):
    figures = bench.run(compare, store, level)
    assert figures["failed"] == figures["attributed"] == _diverged(cases), figures
    return figures


@cache
def _first(bench, cases, calls):
    store = bench.folder / f"compare-{cases}-{calls}"
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda side: bench.run(fill, store, cases, calls, side), (0, 1)))
    return store, _checked(bench, store, cases)


def rows(bench):
    cases, pairs = bench.cases, min(bench.cases, _PEER_PAIRS)
    peer = bench.run(strict_match, pairs, peer="agentevals")
    assert peer["failed"] == _diverged(pairs), peer
    store, first = _first(bench, cases, CALLS)
    again = _checked(bench, store, cases, "actions")
    for judged in store.glob("runs/*/cache/*.judged"):  # this keeps the steps and removes cached verdicts
        judged.unlink()
    rmtree(store / "comparisons")
    derived = _checked(bench, store, cases)
    for work, ours, aim in (
        ("from raw spans", first, 1.5),
        ("steps derived", derived, 3),
        ("again, at level actions", again, 20),
    ):
        rate, other = cases / ours["wall"], pairs / peer["wall"]
        by_cpu = cases / ours["cpu"] / (pairs / peer["cpu"])
        how = f"{rate:,.0f} and {other:,.0f} a second; {by_cpu:.2f} by CPU"
        yield Row(f"compare: pairs a second, {work} / agentevals'", rate / other, how, at_least=aim)
    yield Row(f"compare: MB for {cases:,} cases, workers too", first["megabytes"], "", at_most=2000)


def growth_rows(bench):
    many, few = (_first(bench, cases, CALLS)[1] for cases in (bench.cases, bench.cases // 10))
    yield _growth(f"{bench.cases:,} cases / {bench.cases // 10:,}", many, few)
    how = f"{many['megabytes']:.0f} and {few['megabytes']:.0f} MB"
    yield Row("growth: memory, ten times the cases", many["megabytes"] / few["megabytes"], how, at_most=1.1)
    cases = max(10, bench.cases // 100)
    long, short = (_first(bench, cases, calls)[1] for calls in (10 * CALLS, CALLS))
    yield _growth(f"{10 * CALLS} calls a trial / {CALLS}, in {cases:,} cases", long, short)


def _growth(work, large, small):
    how = f"{large['wall']:.1f} and {small['wall']:.1f} s; {large['cpu'] / small['cpu']:.1f} by CPU"
    return Row(f"growth: time, {work}", large["wall"] / small["wall"], how, at_most=12)
