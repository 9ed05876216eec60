"""Measures startup against importing the SDK. Each figure is the time of a whole process."""

import subprocess
import sys
from pathlib import Path

from tests.benchmarks.speed.bench import ENVIRONMENT, Row, timed

_ROUNDS = 15
_COMMANDS = {
    "sdk": [sys.executable, "-c", "import opentelemetry.sdk.trace"],
    "import otelreplay": [sys.executable, "-c", "import otelreplay"],
    "otelreplay --help": [Path(sys.executable).with_name("otelreplay"), "--help"],
}


def rows(bench):
    best = dict.fromkeys(_COMMANDS, float("inf"))
    for _ in range(_ROUNDS):
        for name, command in _COMMANDS.items():
            with timed() as figures:
                subprocess.run(command, env=ENVIRONMENT, stdout=subprocess.DEVNULL, check=True)
            best[name] = min(best[name], figures["wall"])
    for name, aim in (("import otelreplay", 1.5), ("otelreplay --help", 1.25)):
        how = f"{best[name] * 1000:.0f} and {best['sdk'] * 1000:.0f} ms"
        yield Row(f"start: time, {name} / importing the SDK", best[name] / best["sdk"], how, at_most=aim)
