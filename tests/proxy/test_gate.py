"""A run that did not finish cannot pass, and a command in another language is told about the proxy."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from otelreplay.runner.replays.languages import notice
from tests.proxy.support import causes, client, kept, record, replay
from tests.support.commands import cli

LINGERING = """
    import subprocess
    ask("Hi")
    daemon = subprocess.Popen(["sleep", "60"], start_new_session=True)
    keep([os.getpid(), os.getppid(), daemon.pid])
    os.rename("kept.json", "pids.json")
    time.sleep(60)
"""


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_alive(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] != "Z"
    except OSError:
        return False


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
@pytest.mark.parametrize(
    ("victim", "number"),
    [("command", signal.SIGKILL), ("otelreplay", signal.SIGKILL), ("otelreplay", signal.SIGTERM)],
)
def test_a_kill_leaves_no_process_and_no_run_that_can_pass(model, victim, number):
    model.answers = ["Hello."] * 4
    for run in ("main", "pr"):
        record(run, client('ask("Hi")'))
    assert causes("main", "pr")[0] == "pass"
    words = [sys.executable, "-m", "otelreplay", "record", "--proxy", "--run", "pr", "--", *client(LINGERING)]
    with subprocess.Popen(words) as process:
        until(Path("pids.json").exists)
        Path("pids.json").rename("kept.json")
        os.kill(kept()[0] if victim == "command" else process.pid, number)
    until(lambda: not any(map(is_alive, kept())))
    runs = [path.name.removeprefix("run=") for path in Path(".otelreplay/runs").glob("run=pr*")]
    assert process.returncode and {causes("main", run)[0] for run in runs} == {"inconclusive"}
    record("pr", client('ask("Hi")'))
    assert causes("main", "pr")[0] == "pass"


@pytest.mark.slow
def test_a_recording_replaces_the_run_and_knows_the_exit_code(model):
    model.answers = ["Hello.", "Bye.", *["Hello."] * 5]
    command = client('ask("Hi"); sys.exit(len(sys.argv) - 1)')
    record("main", command)
    record("pr", command)
    assert causes("main", "pr")[0] == "fail"
    assert "exited with status 1" in record("pr", [*command, "crash"], code=1).err
    assert causes("main", "pr")[0] == "inconclusive"
    assert "2 trials" in record("pr", command, "--trials", "2").err
    assert "3 trials" in record("pr", command, "--append").err
    found = cli("compare", "main", "pr", "--format", "json").json
    assert found["verdict"] == "pass" and "pushes" not in str(found["warnings"])
    replay("main", command, "--offline").refused("--offline")


@pytest.mark.parametrize(
    ("command", "is_told"),
    [
        ("node agent.mjs", True),
        ("npm test", True),
        ("./agent", True),
        ("sh -c node", True),
        ("go run .", True),
        ("python3.12 -m app", False),
        ("uv run app", False),
        ("pytest", False),
        ("make test", False),
        ("opentelemetry-instrument python app.py", False),
        ("sh run.sh", False),
    ],
)
def test_a_command_that_is_not_python_is_told_about_the_flag(command, is_told):
    assert (notice(command.split()) is not None) == is_told


@pytest.mark.slow
def test_a_replay_of_another_language_is_refused_without_the_flag(model):
    record("main", client('ask("Hi")'))
    Path("node").write_text("#!/bin/sh\ntouch ran\n")
    Path("node").chmod(0o755)
    cli("replay", "main", "--", "./node").refused("./node is not Python", "add --proxy")
    assert not Path("ran").exists()
    assert cli("record", "--run", "other", "--", "./node").err.startswith("./node does not look like Python")
