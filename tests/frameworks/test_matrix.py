"""Each framework, in an environment of its own. `tests/frameworks/run.py` runs these tests."""

import os
import subprocess
from collections import Counter
from pathlib import Path

import pytest

from tests.frameworks import model
from tests.frameworks.environments import FRAMEWORKS, environment, openinference
from tests.support.commands import cli

ASKED = os.environ.get("OTELREPLAY_TEST_FRAMEWORKS", "").split()
PROGRAMS = Path(__file__).parent / "programs"
EFFECTS = Path("effects.log")
# Nothing may leave the machine.
QUIET = {
    "AGNO_TELEMETRY": "false",
    "ANONYMIZED_TELEMETRY": "false",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "CREWAI_DISABLE_TRACKING": "true",
    "CREWAI_DISABLE_VERSION_CHECK": "true",
    "CREWAI_TRACING_ENABLED": "false",
    "HF_HUB_OFFLINE": "1",
    "DSPY_CACHEDIR": "cache",
}
pytestmark = pytest.mark.slow


class Program:
    def __init__(self, name, server, is_instrumented=False):
        if name not in ASKED:
            pytest.skip("run it with tests/frameworks/run.py")
        self.path, self._server = PROGRAMS / f"on_{name}.py", server
        self._bin = environment(name) / ("Scripts" if os.name == "nt" else "bin")
        self._variables = os.environ | QUIET | {"MODEL_URL": f"http://127.0.0.1:{server.server_port}"}
        for unwanted in ("PYTHONDONTWRITEBYTECODE", "PYTHONPATH"):
            self._variables.pop(unwanted, None)
        if is_instrumented:
            self._variables["PYTHONPATH"] = str(openinference(name))

    def under(self, *command, arguments=None, status=0, **variables):
        """Runs the program under an otelreplay command, and returns all that was printed."""
        self._server.asked.clear()
        EFFECTS.write_text("")
        done = subprocess.run(
            [self._bin / "otelreplay", *command, "--", self._bin / "python", *(arguments or [self.path])],
            env=self._variables | variables,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=240,
        )
        assert done.returncode == status, done.stdout[-4000:]
        return done.stdout


def grouped(names):
    return [pytest.param(name, marks=pytest.mark.xdist_group(name)) for name in names]


def steps_of(run):
    query = f"SELECT kind, tool_name FROM steps WHERE run = '{run}'"
    return cli("sql", query, "--format", "json").json


@pytest.mark.parametrize("is_instrumented", [False, True], ids=["alone", "openinference"])
@pytest.mark.parametrize("name", grouped(FRAMEWORKS))
def test_a_framework_is_recorded_compared_and_replayed(name, is_instrumented):
    with model.serving() as server:
        program = Program(name, server, is_instrumented)
        assert "cannot be replayed" not in program.under("record", "--run", "first")
        requests, effects = server.asked.total(), EFFECTS.read_text()
        program.under("record", "--run", "again")
        assert (server.asked.total(), len(EFFECTS.read_text())) == (
            requests,
            len(effects),
        )  # no cache hid one
        program.under("record", "--run", "changed", TOTAL="42")

    steps = steps_of("first")
    assert Counter(step["kind"] for step in steps)["llm"] == requests
    assert Counter(step["tool_name"] for step in steps)["lookup_order"] == effects.count("lookup_order")
    assert "issue_refund" in effects

    rerun = cli("compare", "first", "again")
    assert rerun.code == 0, rerun.out
    changed = cli("compare", "first", "changed", "--format", "json").json
    causes = [(cause["name"], cause["change"]) for cause in changed["causes"]]
    assert causes == [("lookup_order", "output")], cli("compare", "first", "changed").out

    cli("baseline", "set", "base", "first")
    report = program.under("replay", "base")  # the model has stopped
    assert "PASS" in report and " 0 live calls" in report and "unused" not in report, report[-2000:]
    assert "Every scene ended well." in report
    assert EFFECTS.read_text() == ""


@pytest.mark.parametrize("name", grouped(name for name in FRAMEWORKS if FRAMEWORKS[name].moved))
def test_a_replay_refuses_when_the_framework_has_moved_what_its_adapter_needs(name):
    with model.serving() as server:
        program = Program(name, server)
        scene = "in_text" if "def in_text" in program.path.read_text() else "plain"
        renamed = [PROGRAMS / "renamed.py", FRAMEWORKS[name].moved, program.path, scene]
        program.under("record", "--run", "first", arguments=[program.path, scene])
        for live in ([], ["--live", "model"]):
            report = program.under("replay", "first", *live, arguments=renamed, status=1)
            assert "its tools cannot be stopped" in report
            assert EFFECTS.read_text() == ""
