"""Caps the memory and the CPU time of a process, so that a parser that runs away fails its test."""

import sys

from tests.support.commands import ROOT, run

MEMORY_BYTES = 2 << 30


def cap_memory():
    import resource

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_BYTES, MEMORY_BYTES))


def run_capped(source, cpu_seconds):
    caps = "import resource; from tests.support.caps import cap_memory; cap_memory()\n"
    caps += f"resource.setrlimit(resource.RLIMIT_CPU, ({cpu_seconds}, {cpu_seconds + 1}))\n"
    return run(sys.executable, "-c", caps + source, PYTHONPATH=str(ROOT))
