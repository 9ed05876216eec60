"""Gives the benchmarks a folder and the peers' environments, and runs each job in a fresh process."""

import json
import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

ROUNDS = 3
ROOT = Path(__file__).parents[3]
PEERS = {
    "agentevals": ["agentevals==0.0.9"],
    "phoenix": ["arize-phoenix==20.26.1", "opentelemetry-sdk==1.45.0"],
}
_JOB = (
    "import importlib, json, sys; job = getattr(importlib.import_module(sys.argv[1]), sys.argv[2]);"
    "print(json.dumps(job(*json.loads(sys.argv[3]))))"
)
# No key, proxy or endpoint of the caller's reaches a job, and no peer sends telemetry.
ENVIRONMENT = {
    "PATH": os.environ["PATH"],
    "PYTHONPATH": str(ROOT),
    "LANGSMITH_TRACING": "false",
    "AWS_EC2_METADATA_DISABLED": "true",
    "DO_NOT_TRACK": "1",
}


@dataclass
class Row:
    work: str
    figure: float
    how: str
    at_most: float | None = None
    at_least: float | None = None

    @property
    def is_met(self):
        if self.at_most is not None:
            return self.figure <= self.at_most
        return None if self.at_least is None else self.figure >= self.at_least

    def __str__(self):
        aim = f"<= {self.at_most:g}" if self.at_most else f">= {self.at_least:g}" if self.at_least else ""
        verdict = {True: "met", False: "SHORT", None: ""}[self.is_met]
        return f"{self.work:<66}{self.figure:>9.2f}  {aim:<8}{verdict:<6}{self.how}"


@dataclass(frozen=True)
class Bench:
    folder: Path
    peers: Path
    cases: int
    spans: int

    def python(self, peer):
        home = self.peers / peer
        if not (home / "ready").exists():
            print(f"installing {peer} in {home}", file=sys.stderr)
            subprocess.run([sys.executable, "-m", "venv", "--clear", home], check=True)
            subprocess.run([home / "bin/python", "-m", "pip", "install", "-q", *PEERS[peer]], check=True)
            (home / "ready").touch()
        return home / "bin/python"

    def command(self, job, *arguments, peer=None):
        python = self.python(peer) if peer else sys.executable
        return [python, "-c", _JOB, job.__module__, job.__name__, json.dumps(arguments, default=str)]

    def run(self, job, *arguments, peer=None):
        """Returns the job's figures. `megabytes` adds up the peak memory of its process and workers."""
        command, peaks = self.command(job, *arguments, peer=peer), {}
        with (
            tempfile.TemporaryFile() as output,
            subprocess.Popen(command, stdout=output, env=ENVIRONMENT, cwd=self.folder) as process,
        ):
            while process.poll() is None:
                peaks |= _peaks(process.pid)
                time.sleep(0.05)
            if process.returncode:
                raise SystemExit(f"the job {job.__name__} failed")
            output.seek(0)
            memory = {"megabytes": sum(peaks.values()), "largest": max(peaks.values(), default=0)}
            return json.load(output) | memory | {"processes": len(peaks)}


def _peaks(pid):
    found = {}
    with suppress(OSError, IndexError):  # the process has just ended
        kibibytes = Path(f"/proc/{pid}/status").read_text().split("VmHWM:")[1].split()[0]
        found[pid] = int(kibibytes) * 1024 / 1e6
        for listed in Path(f"/proc/{pid}/task").glob("*/children"):
            for child in listed.read_text().split():
                found |= _peaks(child)
    return found


def middle(rounds, figure):
    """Returns the round whose figure is the median, so that a ratio and its two sides are of one round."""
    return sorted(rounds, key=figure)[len(rounds) // 2]


def children_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


@contextmanager
def timed():
    """Measures wall and CPU seconds. The CPU time includes child processes that have ended."""
    figures, wall, cpu = {}, time.perf_counter(), time.process_time() + children_seconds()
    yield figures
    figures.update(wall=time.perf_counter() - wall, cpu=time.process_time() + children_seconds() - cpu)


def bytes_in(folder):
    return sum(path.stat().st_size for path in Path(folder).rglob("*") if path.is_file())
