"""The seeded, quick form of the fuzzer."""

import sys

import pytest

from tests.fuzz.targets import TARGETS
from tests.support.commands import ROOT, run


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no resource limits")
def test_any_input_gives_a_result_or_a_clear_error():
    ran = run(sys.executable, "-m", "tests.fuzz", "--seconds", 0, "--seed", 0, PYTHONPATH=str(ROOT))
    assert (ran.code, ran.out.count(", 0 faults")) == (0, len(TARGETS)), ran.out + ran.err
