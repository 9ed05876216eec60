"""Makes .venv, installs the pinned test dependencies into it, and runs pytest with any arguments given.

`--quick` runs only the tests that tests/quick.txt selects.
"""

import os
import shutil
import subprocess
import sys
import venv
from functools import partial
from pathlib import Path

root = Path(__file__).resolve().parent.parent
python = root / ".venv" / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
if not python.exists():
    venv.create(root / ".venv", with_pip=True)
# Only what is imported gets compiled, and only once for the hundreds of processes that the tests start.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
install = ["pip", "install", "--quiet", "--constraint", "constraints.txt", "--editable", ".[dev]"]
parallel = ["--numprocesses", "auto", "--maxprocesses", "4", "--dist", "worksteal"]
call = partial(subprocess.call, cwd=root)
# uv is far quicker, but does not read pip's configuration, so pip stands behind it.
is_installed = shutil.which("uv") and call(["uv", *install, "--python", python]) == 0
if not is_installed and (status := call([python, "-m", *install, "--no-compile"])):
    sys.exit(status)
arguments = [*parallel, "@tests/quick.txt"] if sys.argv[1:] == ["--quick"] else sys.argv[1:] or parallel
sys.exit(call([python, "-m", "pytest", *arguments]))
