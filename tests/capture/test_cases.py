"""Case, user and session travel as baggage."""

import asyncio
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from opentelemetry import trace

import otelreplay
from tests.support.captured_apps import APP, TOOL
from tests.support.commands import column, program, run, sql

WHO = "SELECT DISTINCT case_name, user_id, session_id FROM steps"


def call(name):
    trace.get_tracer("app").start_span(name, attributes=TOOL).end()


def test_three_traces_in_one_case_are_one_trial():
    with otelreplay.record("main"):
        for _ in range(2):
            with otelreplay.case("refund"):
                for name in "abc":
                    call(name)
    assert (
        sql("SELECT count(DISTINCT trace_id) traces, min(case_name) c FROM steps GROUP BY trial")
        == [{"traces": 3, "c": "refund"}] * 2
    )


def test_threads_pools_and_tasks_keep_their_own_case():
    async def task(name):
        with otelreplay.case(name, user=f"{name}-user", session="s"):
            await asyncio.sleep(0.01)
            call(name)
            await asyncio.get_running_loop().run_in_executor(pool, call, name)
            thread = threading.Thread(target=call, args=(name,))
            thread.start()
            thread.join()

    async def both():
        await asyncio.gather(task("a"), task("b"))

    with otelreplay.record("main"), ThreadPoolExecutor(1) as pool:
        asyncio.run(both())
        pool.submit(call, "outside").result()
    assert sql(
        "SELECT name, user_id, count(*) n, count(DISTINCT trial) trials FROM steps GROUP BY ALL ORDER BY 1"
    ) == [
        {"name": "a", "user_id": "a-user", "n": 3, "trials": 1},
        {"name": "b", "user_id": "b-user", "n": 3, "trials": 1},
        {"name": "outside", "user_id": None, "n": 1, "trials": 1},
    ]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["fork", "spawn"])
def test_child_processes_and_pools_keep_the_case(method):
    source = f"""
        import multiprocessing, subprocess
        from concurrent.futures import ProcessPoolExecutor
        if sys.argv[1:] == ["child"]:
            call("subprocess")
        elif __name__ == "__main__":
            context = multiprocessing.get_context("{method}")
            with context.Pool(1) as pool, ProcessPoolExecutor(1, context) as executor:
                with otelreplay.case("na\xefve, a=b; c", user="u", session="s"):
                    with span("parent"):
                        subprocess.run([sys.executable, __file__, "child"], check=True)
                    process = context.Process(target=call, args=("process",))
                    process.start()
                    process.join()
                    pool.map(call, ["pool"])
                    executor.submit(call, "executor").result()
                executor.submit(call, "outside").result()
    """
    ran = run(sys.executable, program(APP, source))
    assert (ran.code, ran.err) == (0, "")
    assert sql(f"{WHO} WHERE name != 'outside'") == [
        {"case_name": "na\xefve, a=b; c", "user_id": "u", "session_id": "s"}
    ]
    assert column("SELECT count(*) FROM steps GROUP BY trial ORDER BY 1") == [1, 5]
    assert column("SELECT p.name FROM steps s JOIN steps p ON s.parent_span_id = p.span_id") == ["parent"]


@pytest.mark.slow
def test_another_service_keeps_the_case():
    service = """
        import json
        from opentelemetry import context, propagate
        context.attach(propagate.extract(json.loads(sys.argv[1])))
        call("in service")
    """
    client = """
        import json
        from opentelemetry import propagate
        with otelreplay.case("refund", user="u", session="s"), span("in client"):
            propagate.inject(headers := {})
        print(json.dumps(headers))
    """
    headers = run(sys.executable, program(APP, client)).out
    assert run(sys.executable, program(APP, service), headers).code == 0
    assert sql(WHO) == [{"case_name": "refund", "user_id": "u", "session_id": "s"}]
    assert column("SELECT count(*) FROM steps GROUP BY trial") == [2]


def test_recordings_side_by_side_do_not_mix():
    both = threading.Barrier(2)

    def record(name):
        with otelreplay.record(name), ThreadPoolExecutor(1) as pool:
            both.wait()
            pool.submit(call, name).result()
            both.wait()

    with ThreadPoolExecutor(2) as pool:
        list(pool.map(record, "ab"))
    assert sql("SELECT run, name FROM spans ORDER BY 1") == [
        {"run": "a", "name": "a"},
        {"run": "b", "name": "b"},
    ]


def test_a_case_needs_a_name():
    with pytest.raises(otelreplay.OtelreplayError, match="cannot name a case"), otelreplay.case(" "):
        pass
