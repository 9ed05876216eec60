"""Fuzzes the parsers under caps on memory and time: `python -m tests.fuzz --seconds 600 [TARGET...]`."""

import argparse
import contextlib
import random
import signal
import sys
import tempfile
import time
import traceback
from pathlib import Path

from hypothesis import HealthCheck, Phase, given, seed, settings

from tests.fuzz.targets import SWEEPS, TARGETS
from tests.support.caps import cap_memory

_INPUT_SECONDS = 5  # of CPU time
_ROUND = 200  # inputs from one seed


class TooSlow(BaseException):
    pass


def _too_slow(*_):
    raise TooSlow(f"one input took {_INPUT_SECONDS} s")


def fuzz(name, first_seed, seconds):
    """Returns the number of inputs, and one input for each place that failed."""
    inputs, check = TARGETS[name]
    count, faults = 0, {}

    def attempt(value):
        nonlocal count
        count += 1
        signal.setitimer(signal.ITIMER_PROF, _INPUT_SECONDS)
        try:
            check(value)
        except (Exception, TooSlow) as error:
            place = traceback.extract_tb(error.__traceback__)[-1]
            faults.setdefault((type(error), place.filename, place.lineno), (value, traceback.format_exc(-4)))
        finally:
            signal.setitimer(signal.ITIMER_PROF, 0)

    options = settings(
        max_examples=_ROUND,
        database=None,
        deadline=None,
        phases=[Phase.generate],
        suppress_health_check=list(HealthCheck),
    )
    deadline, number = time.process_time() + seconds, first_seed
    for value in SWEEPS[name]() if seconds and name in SWEEPS else ():
        attempt(value)
    while number == first_seed or time.process_time() < deadline:
        seed(number)(options(given(inputs)(attempt)))()
        number += 1
    return count, list(faults.values())


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.fuzz", description=__doc__)
    parser.add_argument("targets", nargs="*", metavar="TARGET", help=f"{', '.join(TARGETS)}; all by default")
    parser.add_argument(
        "--seconds", type=float, default=600, help=f"of CPU for each target; 0 runs {_ROUND} inputs"
    )
    parser.add_argument("--seed", type=int, default=random.randrange(10**9))
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.targets if name not in TARGETS]:
        parser.error(f"no target '{unknown[0]}'; choose from {', '.join(TARGETS)}")
    cap_memory()
    signal.signal(signal.SIGPROF, _too_slow)
    has_failed = False
    for name in arguments.targets or TARGETS:
        wall, cpu = time.monotonic(), time.process_time()
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            count, faults = fuzz(name, arguments.seed, arguments.seconds)
        took = f"{time.monotonic() - wall:.0f} s ({time.process_time() - cpu:.0f} s of CPU)"
        print(
            f"{name}: {count:,} inputs in {took} from seed {arguments.seed}, {len(faults)} faults", flush=True
        )
        for value, trace in faults:
            has_failed = True
            with tempfile.NamedTemporaryFile("w", prefix=f"fuzz-{name}-", delete=False) as file:
                file.write(ascii(value))
            print(f"The input is in {Path(file.name)}, as a Python literal.\n{trace}", flush=True)
    return int(has_failed)


if __name__ == "__main__":
    sys.exit(main())
