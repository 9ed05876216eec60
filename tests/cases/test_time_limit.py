"""A case whose agent hangs ends, and fails."""

import sys
from pathlib import Path

import pytest

from otelreplay.cases import time_limit
from tests.support.checks import fresh_imports  # noqa: F401
from tests.support.commands import cli, program, run

pytestmark = pytest.mark.usefixtures("fresh_imports")
posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows cannot interrupt a blocking call")
HEAD = """
import asyncio, socket, sqlite3, threading, time, otelreplay
from concurrent.futures import ThreadPoolExecutor
database = sqlite3.connect(":memory:")  # it works only in this thread
def fine():
    database.execute("SELECT 1")
    return "done"
"""


def write(body, timeout=0.1):
    program(HEAD, body, name="hanging.py")
    cases = f"[{{name: a, agent: 'hanging:hangs', timeout: {timeout}}}, {{name: b, agent: 'hanging:fine'}}]"
    Path("a.yaml").write_text(f"otelreplay: 1\nchecks: [contains: done]\ncases: {cases}\n")


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    monkeypatch.setattr(time_limit, "_AGAIN_SECONDS", 0.05)


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        "def hangs():\n  while True: pass",
        "def hangs():\n  while True: yield ''",
        "async def spin():\n  while True: pass\n"
        "async def hangs():\n  async with asyncio.TaskGroup() as group: group.create_task(spin())",
        "def hangs():\n  try:\n    while True: pass\n  except BaseException: return 'done'",
        pytest.param(
            "def hangs():\n  while True:\n    try: time.sleep(99)\n    except Exception: pass", marks=posix
        ),
        pytest.param("def hangs(): pair = socket.socketpair(); pair[0].recv(1)", marks=posix),
        pytest.param("async def hangs(): await asyncio.Event().wait()", marks=posix),
    ],
)
def test_it_fails_and_the_next_case_runs(body):
    write(body)
    ran = cli("test", "a.yaml", "--format", "json")
    first, second = ran.json["cases"]
    assert (ran.code, first["verdict"], first["checks"][0]["check"]) == (1, "fail", "agent")
    assert "did not end in 0.1 s" in first["checks"][0]["reason"]
    assert second["answer"] == "done"


def test_there_may_be_no_limit():
    write("def hangs(): time.sleep(0.05); return 'done'", ".inf")
    assert cli("test", "a.yaml", "--format", "json").json["cases"][0]["answer"] == "done"


@pytest.mark.parametrize("timeout", [0, -1, "soon"])
def test_a_wrong_limit_is_named(timeout):
    write("", timeout)
    cli("test", "a.yaml").refused("a.yaml:3", "timeout")


@posix
@pytest.mark.slow
def test_a_thread_of_the_agent_neither_goes_on_nor_holds_up_the_exit():
    body = """
        def late(seconds):
            time.sleep(seconds)
            open("side effect", "w")
        def hangs():
            with ThreadPoolExecutor() as pool:
                list(pool.map(late, [1.5, 999]))
    """
    write(body, 0.5)
    ran = run("otelreplay", "test", "a.yaml", timeout=90)
    assert (ran.code, "did not end in 0.5 s" in ran.out, Path("side effect").exists()) == (1, True, False)


@pytest.mark.slow
def test_code_that_cannot_be_interrupted_ends_the_process():
    source = """
        import time
        from otelreplay.cases import time_limit
        time_limit._GRACE_SECONDS = 0.1
        with time_limit.TimeLimit(0.05, "a.yaml:3").running():
            while True:
                try: time.sleep(99)
                except BaseException: pass
    """
    ran = run(sys.executable, program(source), timeout=60)
    assert (ran.code, "a.yaml:3: it did not end in 0.05 s" in ran.err) == (1, True)
