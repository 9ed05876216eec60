"""A recorded error of otelreplay's own comes back as its class, wherever that class now lives."""

import re
import shutil
import sys
from pathlib import Path

import pytest

from tests.support.commands import APPS, ROOT, cli, run

CAUGHT = [
    "NoPrice price GuardError OtelreplayError",
    "GuardError steps GuardError",
    "TrajectoryDivergenceError None TrajectoryDivergenceError",
]
AGENT = ("--", sys.executable, APPS / "guarded.py")


def replayed(baseline):
    ran = run("otelreplay", "replay", baseline, *AGENT, OTELREPLAY_INSTRUMENTATION="none")
    assert "3 hits" in ran.out and not Path("ran.txt").exists()
    return [line for line in (ran.out + ran.err).splitlines() if line in CAUGHT]


@pytest.mark.slow
def test_a_baseline_of_the_first_release_raises_the_same_classes():
    shutil.copytree(ROOT / "tests/fixtures/release-1-errors", "baselines/old")
    assert replayed("old") == CAUGHT


@pytest.mark.slow
def test_a_new_recording_names_no_module():
    run("otelreplay", "record", "--run", "main", *AGENT, OTELREPLAY_INSTRUMENTATION="none")
    Path("ran.txt").unlink()
    assert cli("baseline", "set", "new", "main", "--force").code == 0
    (cassette,) = Path("baselines/new").glob("*.jsonl")
    assert set(re.findall(r'"(otelreplay[\w.]*):\w+"', cassette.read_text())) == {"otelreplay"}
    assert replayed("new") == CAUGHT
