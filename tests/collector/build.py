"""Builds the Collector of collector-config/builder.yaml for the tests, once, and prints its path.

It needs Go, and only Python's standard library, so that it can start before anything is installed.
"""

import hashlib
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

MANIFEST = Path(__file__).resolve().parents[2] / "collector-config" / "builder.yaml"
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "otelreplay-tests"
NAME = "otelcol-otelreplay"
# The tests need no fast Collector, and most of a build's time goes into optimising it.
UNOPTIMISED = "all=-N -l -dwarf=false"


def builder_arguments():
    """What follows `go run` in the manifest's own instructions."""
    return re.search(r"(?m)^#   go run (.*)", MANIFEST.read_text())[1].split()


def built():
    import fcntl

    go = subprocess.run(["go", "version"], capture_output=True, check=True).stdout
    settings = re.sub(r"(?m)^#.*\n", "", MANIFEST.read_text())
    key = hashlib.sha256(repr([go, settings, builder_arguments(), UNOPTIMISED]).encode()).hexdigest()
    program = CACHE / f"{NAME}-{key[:16]}"
    CACHE.mkdir(parents=True, exist_ok=True)
    with (CACHE / "lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)  # test processes wait for one build
        if not program.exists():
            _build(program)
    return program


def _build(program):
    # With the Collector's flags, the builder shares its compiled standard library with the Collector.
    command = ["go", "run", "-trimpath", f"-gcflags={UNOPTIMISED}", *builder_arguments()]
    command.append(f"--gcflags={UNOPTIMISED}")
    environment = os.environ | {"CGO_ENABLED": "0", "GOGC": "400"}
    with tempfile.TemporaryDirectory(dir=CACHE) as folder:
        shutil.copy(MANIFEST, folder)
        subprocess.run(command, cwd=folder, env=environment, stdout=sys.stderr, check=True)
        Path(folder, "build", NAME).replace(program)


if __name__ == "__main__":
    if not shutil.which("go"):
        sys.exit("The Collector cannot be built without Go. Install Go 1.26 or newer.")
    try:
        print(built())
    except subprocess.CalledProcessError:
        sys.exit("The Collector was not built. Go's own message is above.")
