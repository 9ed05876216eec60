"""The store and capture under Windows' rules: emulated on Linux, and real on Windows."""

import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from pathlib import Path

import pytest
from opentelemetry.sdk.trace import TracerProvider

import otelreplay
from otelreplay.runner.process.timeout import run_within
from otelreplay.store import files
from otelreplay.store.opening import open_store
from tests.support.captured_apps import APP, TOOL
from tests.support.commands import cli, column, program
from tests.support.receivers import eventually, in_parquet, numbered, receiver
from tests.support.traces import save, ticket

pytestmark = pytest.mark.skipif(sys.platform not in ("linux", "win32"), reason="the emulation reads /proc")


@pytest.fixture(autouse=True)
def windows(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    monkeypatch.setattr(files, "_PATIENCE_SECONDS", 0.3)
    if sys.platform == "linux":
        from tests.support.windows import emulate

        emulate(monkeypatch)


def journals():
    return list(Path(".otelreplay").glob("runs/*/journal/*"))


@contextmanager
def live_writer():
    source = "call('theirs'); print(flush=True); input()"
    with subprocess.Popen([sys.executable, program(APP, source)], stdin=-1, stdout=-1) as process:
        process.stdout.readline()
        yield
        process.kill()
    eventually(lambda: not any(map(files.is_open_on_windows, journals())))


@pytest.mark.slow
def test_record_again_compare_replay_compact_and_delete():
    ran = []
    lookup = otelreplay.tool(lambda: ran.append(1) or "found", name="lookup")
    for name, append in (("a", False), ("b", False), ("b", False), ("c", True), ("c", True)):
        with otelreplay.record(name, append=append), otelreplay.case("one"):
            lookup()
    assert (otelreplay.compare("a", "b").verdict, journals()) == ("pass", [])
    assert cli("baseline", "set", "shop", "a").code == 0
    with otelreplay.replay("a") as playback, otelreplay.case("one"):
        lookup()
    assert (playback.verdict, len(ran)) == ("pass", 5)
    assert cli("compact", "c", "--format", "json").json[0]["files_after"] == 1
    assert column("SELECT count(*) FROM steps WHERE run = 'c' AND kind = 'tool'") == [2]
    assert cli("delete", "a", "b", "c", "a-replay").code == 0
    assert [path.name for path in Path(".otelreplay").glob("**/*.parquet")] == []


def test_a_flush_with_a_span_open_stores_each_span_once():
    provider = TracerProvider()
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
    with provider.get_tracer("app").start_as_current_span("outer", attributes=TOOL):
        provider.get_tracer("app").start_span("inner", attributes=TOOL).end()
        assert (provider.force_flush(), len(in_parquet())) == (True, 1)
    provider.shutdown()
    assert (len(in_parquet()), journals()) == (2, [])


@pytest.mark.slow
def test_a_live_writer_keeps_its_journal_and_its_run_and_a_dead_one_s_is_flushed():
    with live_writer():
        assert (cli("compact", "main").code, len(journals())) == (0, 1)
        cli("delete", "main").refused("run=main", "stop the programs")
        with pytest.raises(otelreplay.OtelreplayError, match="the recording is 'main~"):  # noqa: SIM117
            with otelreplay.record("main"):
                otelreplay.tool(lambda: 1, name="ours")()
    assert (cli("compact", "main").code, journals()) == (0, [])
    assert column("SELECT name FROM spans ORDER BY run") == ["theirs", "execute_tool ours"]


@pytest.mark.slow
def test_the_receiver():
    with receiver() as server:
        assert [server.send(numbered(n, 3)).status for n in (0, 3)] == [200, 200]
        assert column("SELECT count(*) FROM spans") == [6]
    assert (len(in_parquet()), journals()) == (6, [])


def test_a_delete_waits_for_a_reader():
    cli("ingest", save("t.jsonl", ticket()), "--run", "main")
    reader = next(Path(".otelreplay").glob("**/*.parquet")).open("rb")
    threading.Timer(0.05, reader.close).start()
    assert (cli("delete", "main").code, reader.closed) == (0, True)


def test_a_lock_excludes_others_and_leaves_its_file_readable():
    order = []

    def take():
        with files.locked(Path("lock")):
            order.append("second")

    with files.locked(Path("lock")):
        (other := threading.Thread(target=take)).start()
        Path("lock").write_text("id")
        time.sleep(0.05)
        order.append(Path("lock").read_text())
    other.join()
    assert order == ["id", "second"]


@pytest.mark.parametrize("text", ["it ends with a dot.", 'a "file": <x>?', "long " * 100])
def test_any_loss_can_be_noted(text):
    run = open_store(".otelreplay").run("main")
    run.note("loss", text)
    (note,) = run.notes("loss")
    assert text.startswith(note[:15])
    assert run.notes_outside() == []


def test_a_name_that_the_disk_would_take_for_another_run_s_is_refused(monkeypatch):
    cli("ingest", save("t.jsonl", ticket()), "--run", "main")
    isdir = os.path.isdir
    monkeypatch.setattr(os.path, "isdir", lambda path: isdir(str(path).replace("Main", "main")))
    cli("ingest", "t.jsonl", "--run", "Main").refused("'Main' from 'main'")
    cli("ingest", "t.jsonl", "--run", "main.").refused("last dot")
    assert cli("ingest", "t.jsonl", "--run", "main").code == 0


def test_a_command_that_runs_out_of_time_is_killed():
    hangs = [sys.executable, "-c", "import time; time.sleep(60)"]
    assert run_within(hangs, dict(os.environ), 0.05) == (None, "")


@pytest.mark.slow
def test_a_second_ctrl_c_ends_the_recorded_command(monkeypatch):
    send = subprocess.Popen.send_signal

    def only_sigterm(process, number):
        assert number == signal.SIGTERM
        send(process, number)

    def wait(process, *arguments, usual=subprocess.Popen.wait, **options):
        if "-c" in process.args:
            signal.raise_signal(signal.SIGINT)
            signal.raise_signal(signal.SIGINT)
        return usual(process, *arguments, **options)

    monkeypatch.setattr(subprocess.Popen, "send_signal", only_sigterm)
    monkeypatch.setattr(subprocess.Popen, "wait", wait)
    assert cli("record", "--run", "r", "--", sys.executable, "-c", "import time; time.sleep(60)").code == 1
