"""Soaks one store: `python -m tests.soak --seconds 600`. Linux only.

Three writers, two receivers, compaction and queries share one run, and some are killed at random. It exits
with 1 unless every acknowledged span is there once, and the others' memory and open files stay flat,
as do those of the process that derives for the receiver.
"""

import argparse
import contextlib
import json
import os
import random
import subprocess
import sys
import tempfile
import threading
import time
from collections import Counter, defaultdict
from http.client import HTTPException
from itertools import count
from pathlib import Path

import otelreplay
from otelreplay.model.span import Span
from otelreplay.store.opening import open_store
from tests.benchmarks.speed.bench import ENVIRONMENT
from tests.soak.roles import ATTRIBUTES, SPANS_A_TRACE
from tests.support.receivers import Endpoint

_SHORTEST_FOR_GROWTH = 180  # seconds; the first third, which is not compared, must hold all the loading
_SPARE_MEGABYTES, _SPARE_FILES = 10, 4
_numbers = count()


class Member:
    def __init__(self, role):
        self.role, self.samples = role, defaultdict(list)
        self.start()

    def start(self):
        self.name = f"{self.role}-{next(_numbers)}"
        command = [sys.executable, "-m", "tests.soak.roles", self.role, self.name]
        self.process = subprocess.Popen(command, env=ENVIRONMENT)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def is_at_work(self):
        return any(path.stat().st_size for path in Path().glob(f"{self.name}.*"))

    def sample(self):
        self.samples[self.role].append(_usage(self.process.pid))
        with contextlib.suppress(OSError, IndexError):  # a thread or a worker has just ended
            lists = Path(f"/proc/{self.process.pid}/task").glob("*/children")
            if workers := [_usage(pid) for listed in lists for pid in listed.read_text().split()]:
                self.samples[f"{self.role}'s worker"].append(max(workers))


def _usage(pid):
    """Returns a process's megabytes of memory, and its number of open files."""
    kibibytes = int(Path(f"/proc/{pid}/status").read_text().split("RssAnon:")[1].split()[0])
    return kibibytes * 1024 / 1e6, len(os.listdir(f"/proc/{pid}/fd"))


def send(receiver, name, acknowledged, stop):
    """Sends each request again until it is acknowledged, as an exporter does."""
    for first in count(0, SPANS_A_TRACE):
        trace, now = os.urandom(16).hex(), time.time_ns()
        names = [f"{name} {number}" for number in range(first, first + SPANS_A_TRACE)]
        spans = [Span(trace, os.urandom(8).hex(), None, it, now, now + 1, ATTRIBUTES) for it in names]
        while not stop.wait(0.1):
            with contextlib.suppress(OSError, ValueError, HTTPException):
                url = json.loads(Path(f"{receiver.name}.json").read_text())["http"]
                if Endpoint(url, "").send(spans).status == 200:
                    acknowledged += names
                    break
        else:
            return


def soak(seconds, rng):
    """Returns the faults that it found."""
    steady = [Member(role) for role in ("write", "receive", "query")]
    victims = [Member(role) for role in ("write", "write", "receive", "compact")]
    acknowledged, stop, kills = [], threading.Event(), Counter()
    receivers = [member for member in steady + victims if member.role == "receive"]
    senders = [
        threading.Thread(target=send, args=(it, f"to-{it.name}", acknowledged, stop)) for it in receivers
    ]
    try:
        for sender in senders:
            sender.start()
        deadline = time.monotonic() + seconds
        while time.monotonic() < deadline or not kills or not acknowledged:
            time.sleep(rng.uniform(0.5, 1.5))
            if ended := [it.name for it in steady + victims if it.process.poll() is not None]:
                return [f"{name} ended by itself" for name in ended]
            for member in steady:
                member.sample()
            if (victim := rng.choice(victims)).is_at_work() and rng.random() < 0.5:
                victim.kill()
                victim.start()
                kills[victim.role] += 1
    finally:
        stop.set()
        for member in steady + victims:
            member.kill()
        for sender in senders:
            sender.join()
    done = {
        role: sum(it.stat().st_size for it in Path().glob(f"{role}-*.done")) for role in ("compact", "query")
    }
    print(f"{seconds:g} s: {done['compact']} merges, {done['query']} queries, kills of {dict(kills)}")
    for path in Path().glob("*.acks"):
        acknowledged += [f"{path.stem} {number}" for number in range(path.stat().st_size)]
    return [*_lost(acknowledged), *(_growth(steady) if seconds >= _SHORTEST_FOR_GROWTH else ())]


def _lost(acknowledged):
    store = otelreplay.Store()
    rows = store.sql("SELECT name, duration_ns IS NOT NULL FROM spans").rows()
    stored, finished = Counter(name for name, _ in rows), {name for name, has_ended in rows if has_ended}
    missing = [name for name in acknowledged if name not in finished]
    twice = [name for name, times in stored.items() if times > 1]
    print(f"{len(acknowledged):,} spans acknowledged, {len(missing)} missing, {len(twice)} twice")
    yield from (f"{name} is missing" for name in missing[:5])
    yield from (f"{name} is there twice" for name in twice[:5])
    yield from open_store(".otelreplay").run("main").notes("loss")


def _growth(members):
    """Compares the least use in the last third of the time with that in the middle third.

    A flush, a query or a round of deriving takes memory and gives it back. A leak raises the least.
    """
    for name, samples in (pair for member in members for pair in member.samples.items()):
        third = len(samples) // 3
        middle, last = samples[third : 2 * third], samples[2 * third :]
        for at, (unit, spare) in enumerate((("MB", _SPARE_MEGABYTES), ("open files", _SPARE_FILES))):
            before, after = (min(sample[at] for sample in part) for part in (middle, last))
            print(line := f"{name}: {before:.0f} and then {after:.0f} {unit}")
            if after > before + spare:
                yield line


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak", description=__doc__)
    parser.add_argument("--seconds", type=float, default=600)
    parser.add_argument("--seed", type=int, default=0, help="of the kills' times and victims")
    arguments = parser.parse_args()
    for name in [name for name in os.environ if name.startswith(("OTEL", "_OTELREPLAY"))]:
        del os.environ[name]
    with tempfile.TemporaryDirectory(prefix="otelreplay-soak-") as folder, contextlib.chdir(folder):
        faults = soak(arguments.seconds, random.Random(arguments.seed))
    for fault in faults:
        print(f"FAULT: {fault}")
    return int(bool(faults))


if __name__ == "__main__":
    sys.exit(main())
