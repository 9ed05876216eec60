"""Limits the work that redaction does in the app's own thread. `backlog` takes over what exceeds it."""

import math
import re
import time
from contextvars import ContextVar

# A step is the judging of one place, which takes about 30 µs. This many are always allowed, so that what
# happens to a span with a few secrets does not depend on the machine's load.
_FREE_STEPS = 32
_FREE_STEPS_IF_LARGE = 8  # The first steps in unusual text can each cost ten times as much.
LARGE = 65_536  # bytes
_SECONDS_A_BYTE = 1.5e-9  # a little more than a span without secrets costs in all
_LONGEST_READ = 16_384  # characters; Python's `re` takes up to 30 ns for each


class OverBudget(Exception):
    pass


class Budget:
    """Within `with Budget(size)`, `spend` raises once both the free steps and the time are used up.

    A budget has no effect inside another.
    """

    def __init__(self, size: int) -> None:
        self.steps = float(_FREE_STEPS if size <= LARGE else _FREE_STEPS_IF_LARGE)
        self.deadline = time.perf_counter() + size * _SECONDS_A_BYTE

    def __enter__(self) -> None:
        self._token = _current.set(_current.get() or self)

    def __exit__(self, *_: object) -> None:
        _current.reset(self._token)


class Unlimited(Budget):
    def __init__(self) -> None:
        self.steps = self.deadline = math.inf

    def __enter__(self) -> None:
        self._token = _current.set(self)


_current: ContextVar[Budget | None] = ContextVar("otelreplay.budget", default=None)


def spend(steps: float = 1) -> None:
    """Call this before the work. Many steps at once are refused even if there is time left."""
    if (budget := _current.get()) is not None:
        budget.steps -= steps
        if budget.steps < 0 and (steps > _FREE_STEPS or time.perf_counter() > budget.deadline):
            raise OverBudget


def read(pattern: re.Pattern[str], text: str, at: int, most: int = _LONGEST_READ) -> re.Match[str] | None:
    """Matches a pattern that may run to the end of the text, and that nothing can interrupt."""
    if len(text) - at > most and (budget := _current.get()) and budget.steps < math.inf:
        start = pattern.match(text, at, at + most)
        if start and start.end() - at > most - 256:
            raise OverBudget
    return pattern.match(text, at)
