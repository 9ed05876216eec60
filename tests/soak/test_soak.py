import sys

import pytest

from tests.support.commands import ROOT, run


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads /proc")
def test_a_short_soak_loses_no_span():
    ran = run(sys.executable, "-m", "tests.soak", "--seconds", 8, PYTHONPATH=str(ROOT))
    assert (ran.code, "0 missing, 0 twice" in ran.out) == (0, True), ran.out + ran.err
