"""Another thread redacts a span that has many secrets, and nothing is lost without a mark."""

import json
import os
import signal
import threading

import pytest
from opentelemetry import trace

import otelreplay
from otelreplay.content.redaction import backlog, budget
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.model.span import Span
from tests.benchmarks.secret_contents import contents
from tests.content.test_no_stored_secret import KEY, leaks
from tests.support.commands import column, program, run
from tests.support.replays import recorded, round_trip

DUMP = "".join(f"order={number} password={KEY}{number:03}\n" for number in range(200))
CLEAN = "".join(f"order={number} password={REDACTED}\n" for number in range(200))


def call(name, result):
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": name}
    attributes |= {"gen_ai.tool.call.arguments": "{}", "gen_ai.tool.call.result": result}
    trace.get_tracer("app").start_span(name, attributes=attributes).end()


@pytest.fixture
def held(monkeypatch):
    """Keeps the redacting thread from starting its work until the test has ended."""
    release, work = threading.Event(), backlog.Backlog._work
    monkeypatch.setattr(backlog.Backlog, "_work", lambda self: release.wait() and work(self))
    yield
    release.set()


def outputs(condition):
    return [json.loads(it) for it in column(f"SELECT output FROM steps WHERE {condition} ORDER BY name")]


def waiting():
    return sum(len(it.waiting) for it in backlog._backlogs)


@pytest.mark.slow
def test_later_spans_wait_their_turn_and_a_reader_sees_them_all(held):
    with otelreplay.record("main"), otelreplay.case("task"):
        call("few", DUMP[:300])
        assert waiting() == 0
        call("dump", DUMP)
        call("use", f"I used {KEY}007")
        assert (waiting(), leaks()) == (2, [])
        results = outputs("name IN ('dump', 'use')")
        assert (waiting(), results) == (0, [CLEAN, f"I used {REDACTED}"])
        call("last", DUMP)
    assert outputs("name = 'last'") == [CLEAN] and leaks() == []


@pytest.mark.slow
def test_the_app_does_the_work_when_too_much_waits(held, monkeypatch):
    monkeypatch.setattr(backlog, "_MOST_BYTES", 2 * len(DUMP))
    with otelreplay.record("main"):
        for _ in range(5):
            call("dump", DUMP)
        assert waiting() == 2
    assert outputs("true") == [CLEAN] * 5


@pytest.mark.slow
def test_an_unchanged_agent_passes_and_replays_and_a_change_among_the_secrets_fails():
    def agent(text=DUMP):
        return len(otelreplay.tool(lambda: text, name="dump")().splitlines())

    round_trip(agent, calls=1)
    recorded(agent, "again")
    recorded(lambda: agent(DUMP.replace("order=150", "order=151")), "other")
    assert [otelreplay.compare("v1", it).verdict for it in ("again", "other")] == ["pass", "fail"]


APP = """
import multiprocessing, os, signal, sys, time
from opentelemetry.sdk.trace import TracerProvider
import otelreplay
from otelreplay.content.redaction.backlog import Backlog

def agent():
    with otelreplay.case("task"):
        span = tracer.start_span("dump", attributes={"gen_ai.operation.name": "execute_tool"})
        span.set_attributes({"gen_ai.tool.name": "dump", "gen_ai.tool.call.arguments": "{}"})
        span.set_attribute("gen_ai.tool.call.result", os.environ["DUMP"])
        span.end()

provider = TracerProvider()
provider.add_span_processor(otelreplay.ParquetSpanProcessor(run=sys.argv[1]))
tracer = provider.get_tracer("app")
if sys.argv[1] == "killed":
    Backlog._work = lambda self: time.sleep(60)
    agent()
    os.kill(os.getpid(), signal.SIGKILL)
elif sys.argv[1] == "pool":
    Backlog._work = lambda self: time.sleep(60)
    with multiprocessing.get_context("fork").Pool(1) as pool:
        pool.apply(agent)
elif sys.argv[1] == "child":
    multiprocessing.get_context("fork").Process(target=agent).start()
else:
    agent()
"""


@pytest.mark.slow
@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork and SIGKILL")
def test_an_exit_waits_for_the_span_and_after_a_kill_its_trial_cannot_pass():
    program(APP)
    codes = [run("python", "app.py", name, DUMP=DUMP).code for name in ("main", "child", "pool", "killed")]
    assert codes == [0, 0, 0, -signal.SIGKILL] and leaks() == []
    assert [otelreplay.compare("main", it).verdict for it in ("child", "pool")] == ["pass", "pass"]
    assert "pass" not in {otelreplay.compare(it, "killed").verdict for it in ("main", "killed")}


@pytest.mark.slow
def test_no_content_gets_more_than_a_few_steps_once_the_time_is_up(monkeypatch):
    """This counts the calls to Python's rules. The benchmark `stall` measures the time."""
    monkeypatch.setattr(budget, "_SECONDS_A_BYTE", 0)
    steps, spend, deferred = [], budget.spend, []
    monkeypatch.setattr(budget, "spend", lambda count=1: steps.append(count) or spend(count))
    for label, text in contents(100_000).items():
        steps.clear()
        try:
            Redactor(is_hurried=True).span(Span("0" * 32, "0" * 16, None, "s", 1, 2, {"x": text}))
        except budget.OverBudget:
            deferred.append(label)
        assert len(steps) < 100, label
    assert {"nothing but secrets", "a secret of that size"} <= set(deferred)
    assert not [label for label in deferred if label.startswith(("prose", "an image"))]
