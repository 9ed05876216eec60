"""The wheel and a git URL, installed outside the checkout."""

import os
import shlex
import shutil
import site
import sys
import venv
from pathlib import Path

import pytest

from tests.support.commands import ROOT, run


@pytest.fixture
def python(workspace):
    """A new environment without otelreplay, that borrows this one's other packages to stay quick."""
    venv.create("env")
    (packages,) = workspace.glob("env/lib/*/site-packages")
    (packages / "borrowed.pth").write_text("\n".join(site.getsitepackages()))
    shutil.copytree(ROOT / "otelreplay", "source/otelreplay", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(ROOT / name, "source")
    return workspace / "env/bin/python"


def install(python, what):
    ran = run(
        python,
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--no-index",
        "--no-build-isolation",
        "--ignore-installed",
        what,
    )
    assert ran.code == 0, ran.err
    shutil.rmtree("source")
    assert run(python, "-c", "import otelreplay; print(otelreplay.__file__)").out.startswith(
        str(python.parents[1])
    )


def test_the_demo_runs_from_the_wheel_and_its_next_steps_work(python):
    assert (
        run(sys.executable, "-m", "build", "--wheel", "--no-isolation", "--outdir", "dist", "source").code
        == 0
    )
    install(python, *Path("dist").glob("*.whl"))
    ran = run(python.with_name("otelreplay"), "demo", PATH=os.defpath, OPENAI_API_KEY="")
    assert ran.code == 0, ran.err
    for expected in ("Root cause: tool get_refund_policy", "refund_percent: 100 -> 50", "tool issue_refund"):
        assert expected in ran.out
    steps = ran.out.split("Try next:\n")[1].split("Then")[0].splitlines()
    assert [run(*shlex.split(step)).code for step in steps] == [int(" compare " in step) for step in steps]


def test_a_git_url_installs(python, workspace):
    git = ["git", "-C", "source", "-c", "user.name=t", "-c", "user.email=t@example.com"]
    for command in (["init"], ["add", "."], ["commit", "-m", "source"]):
        assert run(*git, *command).code == 0
    install(python, f"git+{(workspace / 'source').as_uri()}")
    assert run(python.with_name("otelreplay"), "--version").out.startswith("otelreplay ")
