"""Finds the earlier steps that can have influenced a step, on either side of an alignment."""

from bisect import bisect_right
from collections.abc import Iterator

from otelreplay.comparison.alignment.pairs import Alignment, Pair
from otelreplay.content.canonical import CanonicalStep

_LOOK_BACK = 200


class Upstream:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._feeds: dict[tuple[Pair, Pair], bool] = {}
        self._barriers: dict[CanonicalStep, CanonicalStep | None] = {}

    def feeds(self, source: Pair, target: Pair) -> bool:
        """Whether the target can have read the source's output, on either side."""
        if (known := self._feeds.get((source, target))) is None:
            sides = zip(source.sides, target.sides, self._alignment.schedules, strict=True)
            known = self._feeds[source, target] = any(
                a and b and order.could_feed(a, b) for a, b, order in sides
            )
        return known

    def on_path(self, target: Pair, side: int, among: list[CanonicalStep]) -> Iterator[CanonicalStep]:
        """Yields the steps of `among` that ran earlier in the target's branch, nearest first.

        `among` must be sorted with `by_end`.
        """
        view, schedule = target.sides[side], self._alignment.schedules[side]
        if view is None:
            return
        barrier = self._barrier(view)
        end = bisect_right(among, view.step.start_ns, key=lambda other: other.step.until_ns)
        for other in reversed(among[max(0, end - _LOOK_BACK) : end]):
            if (
                (barrier is None or schedule.holds(barrier, other))
                and other is not view
                and schedule.in_branch(other, view)
            ):
                yield other

    def _barrier(self, view: CanonicalStep) -> CanonicalStep | None:
        """Returns the nearest enclosing step whose input is known to be unchanged.

        No change outside it can have reached this step.
        """
        chain, above = [], view
        while above not in self._barriers:
            chain.append(above)
            parent = above.parent
            if parent is None or self._has_unchanged_input(parent):
                self._barriers[above] = parent
                break
            above = parent
        self._barriers.update(dict.fromkeys(chain, self._barriers[above]))
        return self._barriers[view]

    def _has_unchanged_input(self, view: CanonicalStep) -> bool:
        old, new = (pair := self._alignment.of[view]).sides
        comparable = old and new and old.step.dialect == new.step.dialect and "input" not in pair.unknown
        return bool(comparable and "input" in view.facets and not pair.changed("input"))


def by_end(views: list[CanonicalStep]) -> list[CanonicalStep]:
    return sorted(views, key=lambda view: view.step.until_ns)
