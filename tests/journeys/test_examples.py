"""Runs the commands in each example's README, and checks the output that the README shows."""

import re
import shutil
from pathlib import Path

import pytest

from tests.support.commands import ROOT, run
from tests.support.sessions import CACHED

# What the recording must hold, what the passing run says, and what else the failing one does.
EXAMPLES = {
    "langgraph": ("opentelemetry.instrumentation.langchain", "5 passed", "-> tool reimburse"),
    "mcp": ("opentelemetry.instrumentation.genai", "PASS  2 cases", "-> tool book_room"),
    "trace-file": ("openinference.span.kind", "4 checks: 4 passed", "name a newer trace"),
    "text": ("otelreplay.judge", "1 replayed and 0 live calls", "0 replayed and 1 live call"),
}


def copy(name):
    left_over = shutil.ignore_patterns("baselines", ".*", "__pycache__")
    shutil.copytree(ROOT / "examples" / name, ".", dirs_exist_ok=True, ignore=left_over)


def shell(line):
    # Many suites turn warnings into errors, and instrumentation must still load in them.
    # pytest-asyncio raises warnings of its own.
    strict = "-W error::DeprecationWarning -p no:asyncio"
    return run("sh", "-c", line, OPENAI_API_KEY="", PYTEST_ADDOPTS=strict, **CACHED)


@pytest.mark.parametrize("name", EXAMPLES)
def test_an_example_passes_and_its_planted_regression_is_named(name):
    producer, passed, broken = EXAMPLES[name]
    copy(name)
    blocks = dict(re.findall(r"```(\w+)\n(.*?)```", Path("README.md").read_text(), re.DOTALL))
    ran = [shell(line) for line in blocks["sh"].splitlines()]
    assert [it.code for it in ran] == [0, 0, 1], "\n".join(it.out + it.err for it in ran)
    recordings = [*Path().glob("baselines/*/*.jsonl"), *Path().glob("*.jsonl")]
    assert recordings and all(producer in path.read_text() for path in recordings)
    assert passed in ran[1].out
    for expected in (*blocks["text"].splitlines(), broken):
        assert expected in ran[2].out, ran[2].out


def test_the_trace_file_is_what_its_script_writes():
    copy("trace-file")
    Path("trace.jsonl").rename("kept.jsonl")
    ran = shell("python production.py && otelreplay compare kept.jsonl trace.jsonl")
    assert ran.code == 0, ran.out + ran.err


def test_every_planted_regression_is_run_here():
    readmes = (ROOT / "examples").glob("*/README.md")
    planted = {path.parent.name for path in readmes if "PLANT_REGRESSION" in path.read_text()}
    assert planted == {*EXAMPLES, "typescript"}  # tests/proxy runs the last, since it needs Node
