"""Counts the calls that a test causes outside its trial: in wider fixtures, and in its teardown."""

from collections.abc import Iterator
from contextlib import contextmanager

from otelreplay.intercept import adapters, hooks
from otelreplay.intercept.exchange import Exchange, Hook
from otelreplay.model.comparison import Comparison
from otelreplay.reports.figures import counted


class _Counter(Hook):
    role = "counter"

    def __init__(self) -> None:
        self.calls: list[Exchange] = []

    def before(self, exchange: Exchange) -> None:
        self.calls.append(exchange)


class OutsideCalls:
    """Keeps the counts until a comparison takes them."""

    def __init__(self) -> None:
        self._hits = self._live_calls = 0
        self._warnings: list[str] = []

    def add(self, comparison: Comparison) -> None:
        if comparison.replay:
            self._hits += comparison.replay.hits
            self._live_calls += comparison.replay.live_calls
        self._warnings += comparison.warnings

    @contextmanager
    def counting(self, place: str, fix: str) -> Iterator[None]:
        """Counts the live calls of a block that is neither recorded nor replayed."""
        adapters.install()
        counter = _Counter()
        try:
            with hooks.attached(counter, takes_strays=True):
                yield
        finally:
            if live := sum(exchange.is_live for exchange in counter.calls):
                self._live_calls += live
                self._warnings.append(f"{place} made {counted(live, 'live call')}; {fix}")

    def show_in(self, comparison: Comparison) -> None:
        if comparison.replay:
            comparison.replay.hits += self._hits
            comparison.replay.live_calls += self._live_calls
            comparison.warnings = [*comparison.warnings, *self._warnings]

    def move_to(self, comparison: Comparison) -> None:
        self.show_in(comparison)
        if comparison.replay:
            self._hits, self._live_calls, self._warnings = 0, 0, []
