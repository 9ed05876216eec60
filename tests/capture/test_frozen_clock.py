"""With a frozen or coarse clock, the order of calls still counts."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry.sdk import trace as sdk

import otelreplay
from tests.support.commands import sql
from tests.support.replays import recorded, replayed

TICK = 16_000_000


@pytest.fixture(params=["frozen", "coarse"])
def clock(request, monkeypatch):
    real = time.time_ns
    now = (lambda: 1_700_000_000 * 10**9) if request.param == "frozen" else (lambda: real() // TICK * TICK)
    for module in (time, sdk):
        monkeypatch.setattr(module, "time_ns", now)


def calling(*names):
    return lambda: [otelreplay.tool(name=name)(lambda: "done")() for name in names]


def test_another_order_fails_and_the_same_order_passes(clock):
    recorded(calling("reserve", "charge", "mail"))
    recorded(calling("reserve", "charge", "mail"), "same")
    recorded(calling("charge", "reserve", "mail"), "other")
    assert [otelreplay.compare("main", run).verdict for run in ("same", "other")] == ["pass", "fail"]
    assert replayed(calling("reserve", "charge", "mail"))[1].verdict == "pass"


def in_threads(*names):
    together = threading.Barrier(len(names))
    tools = [otelreplay.tool(name=name)(lambda: together.wait(10) * 0) for name in names]
    with ThreadPoolExecutor(len(names)) as pool:
        return list(pool.map(lambda tool: tool(), tools))


def in_tasks(*names):
    async def work():
        await asyncio.sleep(0)

    async def gathered():
        await asyncio.gather(*(otelreplay.tool(name=name)(work)() for name in names))

    asyncio.run(gathered())


@pytest.mark.parametrize("parallel", [in_threads, in_tasks])
def test_parallel_calls_still_have_no_order(clock, parallel):
    recorded(lambda: parallel("flights", "hotels", "cars"))
    recorded(lambda: parallel("cars", "hotels", "flights"), "again")
    assert otelreplay.compare("main", "again").verdict == "pass"


def test_times_that_the_app_gives_are_kept():
    provider = sdk.TracerProvider()
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="given"))
    for start, end in ((2000, 3000), (1000, 2000)):
        span = provider.get_tracer("app").start_span(
            "x", attributes={"gen_ai.tool.name": "x"}, start_time=start
        )
        span.end(end)
    provider.shutdown()
    rows = sql("SELECT epoch_ns(start_time) AS start, duration_ns FROM spans ORDER BY 1")
    assert [tuple(row.values()) for row in rows] == [(1000, 1000), (2000, 1000)]
