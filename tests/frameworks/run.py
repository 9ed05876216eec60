"""Tests the frameworks that the first arguments name, or all of them. It needs uv.

`--newest` installs the newest releases instead of the pinned ones. Other options go to pytest.
"""

import os
import subprocess
import sys
from itertools import takewhile
from pathlib import Path

from environments import FRAMEWORKS

here = Path(__file__).resolve().parent
arguments = [argument for argument in sys.argv[1:] if argument != "--newest"]
names = list(takewhile(FRAMEWORKS.__contains__, arguments))
options = arguments[len(names) :]
os.environ["OTELREPLAY_TEST_FRAMEWORKS"] = " ".join(names or FRAMEWORKS)
if "--newest" in sys.argv:
    os.environ["OTELREPLAY_TEST_NEWEST"] = "1"
# Two tests of one framework would install into its environment at once, so they share a worker.
parallel = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "loadgroup"]
sys.exit(subprocess.call([sys.executable, here.parent / "run.py", here, *parallel, *options]))
