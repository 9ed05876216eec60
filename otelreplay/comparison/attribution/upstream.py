"""Who lies upstream of whom, over both sides of an alignment."""

from bisect import bisect_right
from collections.abc import Iterator

from otelreplay.comparison.alignment.pairs import Alignment, Pair
from otelreplay.content.canonical import CanonicalStep

_LOOK_BACK = 200


class Upstream:
    def __init__(self, alignment: Alignment) -> None:
        self._alignment = alignment
        self._feeds: dict[tuple[Pair, Pair], bool] = {}
        self._gates: dict[CanonicalStep, CanonicalStep | None] = {}

    def feeds(self, source: Pair, target: Pair) -> bool:
        """Whether the target can have read the source's output, on either side."""
        if (known := self._feeds.get((source, target))) is None:
            sides = zip(source.sides, target.sides, self._alignment.schedules, strict=True)
            known = self._feeds[source, target] = any(
                a and b and order.could_feed(a, b) for a, b, order in sides
            )
        return known

    def on_path(self, target: Pair, side: int, among: list[CanonicalStep]) -> Iterator[CanonicalStep]:
        """Those of `among` (by their end) on the target's own path, the nearest first."""
        view, schedule = target.sides[side], self._alignment.schedules[side]
        if view is None:
            return
        gate = self._gate(view)
        end = bisect_right(among, view.step.start_ns, key=lambda other: other.step.until_ns)
        for other in reversed(among[max(0, end - _LOOK_BACK) : end]):
            if (
                (gate is None or schedule.holds(gate, other))
                and other is not view
                and schedule.in_branch(other, view)
            ):
                yield other

    def _gate(self, view: CanonicalStep) -> CanonicalStep | None:
        """The nearest step around this one whose input is known not to have changed: nothing got in."""
        chain, above = [], view
        while above not in self._gates:
            chain.append(above)
            parent = above.parent
            if parent is None or self._is_shut(parent):
                self._gates[above] = parent
                break
            above = parent
        self._gates.update(dict.fromkeys(chain, self._gates[above]))
        return self._gates[view]

    def _is_shut(self, view: CanonicalStep) -> bool:
        old, new = (pair := self._alignment.of[view]).sides
        comparable = old and new and old.step.dialect == new.step.dialect and "input" not in pair.unknown
        return bool(comparable and "input" in view.facets and not pair.changed("input"))


def by_end(views: list[CanonicalStep]) -> list[CanonicalStep]:
    return sorted(views, key=lambda view: view.step.until_ns)
