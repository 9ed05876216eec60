"""The pytest plugin over whole suites: xdist, unused recordings, YAML cases, and no use at all."""

import ast
import re
import sys
from pathlib import Path

from tests.support.commands import cli, program, run, sql
from tests.support.sessions import OFFLINE, RECORD, TWO, cassettes, edit, model, project, session, tool_runs

__all__ = ["model"]

MANY = """
import asyncio, os, queue, subprocess, sys, threading
from opentelemetry import trace
pytestmark = pytest.mark.otelreplay
LONG = "a/b::c [d] \\N{PILE OF POO} " * 25

@pytest.mark.parametrize("item", ["a", "A", "*", LONG + "1", LONG + "2", "sk-proj-" + "aB3dE9" * 8], ids=str)
def test_items(item):
    quote(item[-1])

@pytest.mark.asyncio
async def test_async(otelreplay_trial):
    await asyncio.create_task(aquote("x"))
    await aquote("y")
    assert len(otelreplay_trial.trial.steps) == 6

@pytest.fixture
def quoted(monkeypatch, tmp_path):
    monkeypatch.delenv("OTELREPLAY_RUN")
    monkeypatch.chdir(tmp_path)
    with trace.get_tracer("app").start_as_current_span("around"):
        yield quote("early")

def test_fixture(quoted):
    assert quoted

@pytest.fixture(scope="module")
def worker():
    asked, answered = queue.Queue(), queue.Queue()
    threading.Thread(target=lambda: answered.put(quote(asked.get())), daemon=True).start()
    return asked, answered

@pytest.mark.xdist_group("one")
def test_old_thread_and_inner_case(worker):
    worker[0].put("thread")
    worker[1].get(timeout=20)
    with otelreplay.case("inner"):
        quote("inner")

def test_subprocess():
    subprocess.run([sys.executable, "-c", "import shop; shop.quote('child')"], check=True)

@pytest.mark.otelreplay(mode="off")
def test_nothing_is_left_behind():
    assert not [name for name in os.environ if "OTELREPLAY" in name]
"""


def test_parallel_and_serial_sessions_agree():
    project(MANY)
    serial = ("-o", "disable_test_id_escaping_and_forfeit_all_rights_to_community_support=true")
    parallel = ("-n", "2", "--dist", "loadgroup", *serial)
    first = session(RECORD, *parallel)
    assert first.code == 0 and "Baselines: 10 new" in first.out, first.out
    before, ran_live = cassettes(), tool_runs()
    assert max(len(path.name) for path in Path("baselines/test_shop").iterdir()) < 70
    assert max(map(len, before)) > 300 and not any(b"aB3dE9" in data for data in before.values())
    assert sql("select count(distinct trial) as n from steps where run = 'pytest'") == [{"n": 10}]
    assert cli("compare", "test_shop", "pytest").code == cli("baseline", "verify").code == 0

    offline = session(*serial, **OFFLINE)
    assert (offline.code, tool_runs()) == (0, ran_live), offline.out
    assert "10 unchanged" in session(RECORD, *serial).out and cassettes() == before

    edit("shop.py", "PRICE = 120", "PRICE = 250")
    edit("test_shop.py", "def test_subprocess", "def gone")
    verdicts = []
    for arguments in (parallel, serial):
        ran = session("--otelreplay-mode=full", *arguments)
        assert "No test uses 1 recording" in ran.out and "get_price (output), in 9 tests" in ran.out, ran.out
        cases = cli("diff", "last", "--format", "json").json["cases"]
        verdicts.append([(case["case_name"], case["verdict"], case["matching_steps"]) for case in cases])
    assert verdicts[0] == verdicts[1]


def test_only_the_recordings_of_tests_that_are_gone_are_unused():
    for name in ("test_shop.py", "test_gone.py", "test_skipped.py"):
        project(TWO, name)
    session(RECORD)
    Path("test_gone.py").unlink()
    edit("test_skipped.py", "import *", "import *\npytest.importorskip('absent_module')")

    def unused(*arguments):
        lines = session("--collect-only", *arguments).out.splitlines()
        return {line.rpartition("(")[2][:-1] for line in lines if line.startswith("  baselines/")}

    gone = {"test_gone.py::test_lamp", "test_gone.py::test_desk"}
    assert unused("-k", "lamp") == gone
    assert unused("test_shop.py::test_lamp") == set()
    edit("test_shop.py", "test_desk", "test_table")
    assert unused("test_shop.py") == gone | {"test_shop.py::test_desk"}
    assert len(cassettes()) == 6

    for path in Path("baselines").glob("*/*test-gone*"):
        path.unlink()
    assert unused("test_shop.py") == gone | {"test_shop.py::test_desk"}  # their lines are still listed
    for path in Path("baselines").glob("*/cases.txt"):
        path.write_text(re.sub(r'"test_gone.*\n', "", path.read_text()))
    assert unused("test_shop.py") == {"test_shop.py::test_desk"}
    assert cli("baseline", "verify").code == 0


CASES = """
otelreplay: 1
agent: shop:quote
cases:
  - name: from a baseline
    input: lamp
    baseline: shop
    checks: [{contains: $120}]
  - name: from its own answers
    input: desk
    tools: [{tool: get_price, args: {item: desk}, returns: {price: 7}}]
    checks:
      - contains: $7
"""


def test_yaml_cases_are_tests():
    project("")
    Path("shop.yaml").write_text(CASES)
    assert "Baselines: 1 saved" in session(RECORD).out and list(cassettes()) == ["from a baseline"]
    assert session("-m", "otelreplay").outcomes == {
        "from a baseline": "passed",
        "from its own answers": "passed",
    }
    assert tool_runs() == ["lamp"]

    edit("shop.py", "PRICE = 120", "PRICE = 250")
    ran = session("--otelreplay-mode=full", "-n", "2")
    assert "Root cause: tool get_price" in ran.texts["from a baseline"], ran.out
    assert "pytest --otelreplay-record 'shop.yaml::from a baseline'" in ran.texts["from a baseline"]
    assert "shop.yaml:13: fail: contains" in ran.texts["from its own answers"]
    assert [case["verdict"] for case in cli("diff", "last", "--format", "json").json["cases"]] == ["fail"] * 2

    Path("twin.yaml").write_text(CASES)
    Path("typo.yaml").write_text(CASES.replace("input: lamp", "imput: lamp"))
    ran = session()
    assert ran.code == 2 and "typo.yaml:6" in ran.out and "has this name too" in ran.out, ran.out


def test_under_record_every_test_is_a_case_with_an_outcome():
    project("""
    def test_plain(): assert quote("lamp") == "It costs $120."
    def test_other(): pass
    """)
    assert session(before=("otelreplay", "record", "--run", "main", "--")).outcomes["test_plain"] == "passed"
    assert session(before=("otelreplay", "replay", "main", "--"), **OFFLINE).code == 0
    edit("test_shop.py", "$120", "$99")
    session(before=("otelreplay", "record", "--run", "pr", "--"))
    (case,) = cli("compare", "main", "pr", "--format", "json").json["cases"]
    assert (case["case_name"], case["reason"]) == (
        "test_shop.py::test_plain",
        "its outcome went from pass to fail",
    )


def test_a_suite_that_does_not_use_it_imports_nothing_and_writes_nothing():
    Path("compose.yaml").write_text("services: {}\n")
    program(
        """
        def pytest_unconfigure():
            import sys
            heavy = ("otelreplay", "opentelemetry", "msgspec", "pyarrow", "polars", "duckdb", "ruamel")
            print(sorted(name for name in sys.modules if name.startswith(heavy)))
        """,
        name="conftest.py",
    )
    program("def test_sum(): assert 1 + 1 == 2", name="test_sum.py")
    ran = run(sys.executable, "-m", "pytest", "-p", "otelreplay", PYTEST_DISABLE_PLUGIN_AUTOLOAD="1")
    loaded = {name.removeprefix("otelreplay") for name in ast.literal_eval(ran.out.splitlines()[-1])}
    plain_values = {name for name in loaded if name.startswith(".model")}
    assert (ran.code, loaded - plain_values) == (0, {"", ".pytest_plugin", ".cases", ".cases.loading"})
    assert not Path(".otelreplay").exists() and "= otelreplay =" not in ran.out
