"""A locked replay holds however Python is started, and does not pass where otelreplay cannot load."""

import os
import shutil
import subprocess
import sys
import venv
from pathlib import Path

import pytest

import otelreplay
from tests.support.commands import ROOT, cli, program
from tests.support.model_hosts import host

__all__ = ["host"]
pytestmark = pytest.mark.slow
PYTHON = sys.executable
AGENT = """
import json, sys, urllib.request

body = json.dumps({"model": "m", "messages": [{"role": "user", "content": "Hello"}]}).encode()
urllib.request.urlopen(sys.argv[1] + "/v1/chat/completions", body).read()
"""
PARENT = "import subprocess, sys; subprocess.run([sys.executable, *sys.argv[1:]], env={}, check=True)"


@pytest.fixture(autouse=True)
def recording(host):
    program(AGENT)
    with otelreplay.record("main"), pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "argv", ["app.py", host.url])
        exec(AGENT, {})
    host.seen.clear()


def replay(*command):
    return cli("replay", "main", "--format", "json", "--", *command).json


def environment(with_otelreplay):
    """A Python of its own. With otelreplay, it has the file that the wheel installs."""
    venv.create("env", symlinks=True)
    if with_otelreplay:
        packages = next(Path("env").glob("lib/*/site-packages"))
        (packages / "_paths.pth").write_text(
            "\n".join([str(ROOT), *(p for p in sys.path if "-packages" in p)])
        )
        shutil.copy(ROOT / "otelreplay/runner/process/otelreplay.pth", packages)
    return os.path.abspath("env/bin/python")


@pytest.mark.parametrize("start", [["-I"], ["-uE", "-W", "ignore", "-S"], ["-c", PARENT, "-I"]], ids=str)
def test_flags_and_a_subprocess_with_an_environment_of_its_own(host, start):
    result = replay(PYTHON, *start, "app.py", host.url)
    assert (result["verdict"], result["replay"]["hits"], host.seen) == ("pass", 1, [])


@pytest.mark.parametrize(
    "line", ["PYTHONPATH=src {python}", "{python} -I", "uv run --no-project -p {python}"]
)
def test_a_script_that_starts_python(host, line):
    if line.startswith("uv") and not shutil.which("uv"):
        pytest.skip("uv is not installed")
    result = replay("sh", "-c", f"{line.format(python=environment(True))} app.py {host.url}")
    assert (result["verdict"], result["replay"]["hits"], host.seen) == ("pass", 1, [])


def test_a_python_without_otelreplay_is_ended_at_its_model_call(host):
    result = replay(environment(False), "app.py", host.url)
    assert (result["verdict"], host.seen) == ("fail", [])
    assert "otelreplay is not installed in" in result["replay"]["misses"][0]


def test_a_launcher_without_otelreplay_keeps_working(host):
    launch = (
        "import os, sys, urllib.request as u; u.urlopen(sys.argv[3]); os.execv(sys.argv[1], sys.argv[1:])"
    )
    result = replay(environment(False), "-c", launch, PYTHON, "app.py", host.url)
    assert (result["verdict"], host.seen) == ("pass", ["/"])


def test_a_command_in_which_nothing_loads_does_not_pass():
    result = replay("sh", "-c", "true")
    assert result["verdict"] != "pass" and "otelreplay did not load" in result["reasons"][0]


def test_the_offline_flag_reaches_the_command(host):
    program(AGENT, "urllib.request.urlopen(sys.argv[1] + '/orders')")
    ran = cli("replay", "main", "--offline", "--", PYTHON, "app.py", host.url)
    assert (ran.code, host.seen) == (1, []) and "allow_hosts" in ran.out


def test_a_subprocess_keeps_the_variables_that_it_was_given():
    with otelreplay.record("other"):
        shown = subprocess.check_output(["/usr/bin/env"], env={"PYTHONPATH": "src", "OWN": "1"}, text=True)
    assert "OWN=1" in shown and f"{os.pathsep}src\n" in shown and "OPENAI_API_KEY" not in shown
