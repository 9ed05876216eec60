"""Works out which steps of a trial had to run in order, and which ran concurrently.

Comparing timestamps alone would raise false alarms, because steps in parallel branches finish in any order.
So the children of each step are split into stretches that overlap in time. Two steps are ordered only if
their ancestors are ordered at the point where their branches separate.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from operator import itemgetter

from otelreplay.content.canonical import CanonicalStep
from otelreplay.content.values import digest
from otelreplay.conventions.assembly.inferred_tools import INFERRED

# A rank is a stretch of overlapping siblings and a position in it. The position is None for a step that
# spans the stretch.
Rank = tuple[int, int | None]
_Interval = tuple[int, int, CanonicalStep]
_LONGEST_CHAIN = 200


class Schedule:
    def __init__(self, views: list[CanonicalStep]) -> None:
        self._views = views
        self._roots = [view for view in views if view.parent is None]
        self._depth: dict[CanonicalStep, int] = {}
        self._rank: dict[CanonicalStep, Rank] = {}
        self._racing: set[object] = set()  # the stretches and positions where separate branches overlap
        self._previous: dict[CanonicalStep, CanonicalStep | None] = {}
        self._rank_siblings(self._roots)
        for view in views:
            self._depth[view] = self._depth[view.parent] + 1 if view.parent else 0
            if view.children:
                self._rank_siblings(view.children)

    def before(self, a: CanonicalStep, b: CanonicalStep) -> bool:
        """Whether `a` had to end before `b` began."""
        if not self._in_order(a, b):
            return False
        x, y = a.requester, b.requester
        return (
            x is None
            or y is None
            or (
                x is not y
                and (self._in_order(x, y) or self._in_order(y, x) or self._diverging_ancestors(x, y) is None)
            )
        )

    def may_have_won_race(self, a: CanonicalStep, b: CanonicalStep) -> bool:
        """Whether `a` may have come before `b` only because its parallel branch was faster.

        In a flat trace, the tail of the slowest branch looks like a sequence that follows the other
        branches.
        """
        fork = self._diverging_ancestors(a, b)
        if fork is None:
            return False
        first, later = ((view.parent, *self._rank[view]) for view in fork)
        if first[:2] != later[:2]:
            return first[:2] in self._racing and later[:2] not in self._racing
        return first in self._racing and later not in self._racing

    def could_feed(self, a: CanonicalStep, b: CanonicalStep) -> bool:
        """Whether `b` can have read the output of `a`, which must have ended first and not in parallel."""
        if a is b.requester:
            return True
        if not ended_before(a, b):
            return False
        fork = self._diverging_ancestors(a, b)
        if fork is None:
            return True  # One is inside the other yet ended first, so the parent link is wrong.
        x, y = fork
        if x.step.batch is not None and x.step.batch == y.step.batch:
            return False
        # A single step beside a branch may have the wrong parent, but two overlapping branches are
        # independent.
        return x is a or y is b or x.step.until_ns <= y.step.start_ns

    def in_branch(self, a: CanonicalStep, b: CanonicalStep) -> bool:
        """Whether `a` ran before `b` in the same branch."""
        if a is b.requester or self.before(a, b):
            return True
        fork = self._diverging_ancestors(a, b)
        if fork is None or not self.could_feed(a, b):
            return False
        # A flat trace does not show its branches, so follow the chain of steps that each start as another
        # ends.
        link: CanonicalStep | None = fork[1]
        for _ in range(_LONGEST_CHAIN):
            link = link and (link.requester or self._previous_sibling(link))
            if link is None or link is fork[0]:
                break
        return link is fork[0]

    def holds(self, outer: CanonicalStep, inner: CanonicalStep) -> bool:
        """Whether `inner` is a descendant of `outer`."""
        first, last = self._extent[outer]
        return first < self._extent[inner][0] <= last

    @cached_property
    def _extent(self) -> dict[CanonicalStep, tuple[int, int]]:
        """Maps each step to its number in a depth-first walk and the number of its last descendant."""
        walk, stack = [], self._roots[::-1]
        while stack:
            walk.append(stack.pop())
            stack += walk[-1].children[::-1]
        extent: dict[CanonicalStep, tuple[int, int]] = {}
        for number, view in reversed(list(enumerate(walk))):
            extent[view] = number, extent[view.children[-1]][1] if view.children else number
        return extent

    def stages(self, view: CanonicalStep) -> Iterator[tuple[object, int]]:
        """Yields each sequence that contains the step, innermost first, with the step's position in it."""
        link: CanonicalStep | None = view
        while link is not None:
            stretch, place = self._rank[link]
            if link.parent is None or len(link.parent.children) > 1:
                yield link.parent, stretch
            if place is not None:
                yield (link.parent, stretch), place
            link = link.parent

    def fingerprint(self) -> bytes:
        """Hashes the steps and their order, ignoring the order of concurrent steps."""
        hashes: dict[CanonicalStep, bytes] = {}

        def of(siblings: list[CanonicalStep]) -> bytes:
            ranked = sorted(
                (self._rank[v][0], -1 if self._rank[v][1] is None else self._rank[v][1], hashes[v])
                for v in siblings
            )
            return digest(ranked)

        for view in reversed(self._views):
            step = view.step
            own = [step.name, step.dialect] if step.is_container else step.response_model
            more = [
                [step.producer, step.dialect == INFERRED, step.finish, step.paused],
                view.continues and view.continues.request,
                {source: sorted(map(digest, found.items())) for source, found in view.extras.items()},
            ]
            hashes[view] = digest(
                [view.request, view.response, own, more, of(view.children) if view.children else None]
            )
        return of(self._roots)

    def _in_order(self, a: CanonicalStep, b: CanonicalStep) -> bool:
        fork = self._diverging_ancestors(a, b) if ended_before(a, b) else None
        if fork is None:
            return False
        (stretch, place), (later_stretch, later_place) = self._rank[fork[0]], self._rank[fork[1]]
        if stretch != later_stretch:
            return stretch < later_stretch
        return place is not None and later_place is not None and place < later_place

    def _diverging_ancestors(
        self, a: CanonicalStep, b: CanonicalStep
    ) -> tuple[CanonicalStep, CanonicalStep] | None:
        """Returns the two siblings that contain `a` and `b`, or `None` if one step contains the other."""
        for _ in range(self._depth[a] - self._depth[b]):
            a = a.parent or a
        for _ in range(self._depth[b] - self._depth[a]):
            b = b.parent or b
        while a.parent is not b.parent:
            a, b = a.parent or a, b.parent or b
        return None if a is b else (a, b)

    def _previous_sibling(self, view: CanonicalStep) -> CanonicalStep | None:
        if view not in self._previous:
            siblings = sorted(
                view.parent.children if view.parent else self._roots, key=lambda v: v.step.until_ns
            )
            ends = [sibling.step.until_ns for sibling in siblings]
            for sibling in siblings:
                at = bisect_right(ends, sibling.step.start_ns)
                self._previous[sibling] = siblings[at - 1] if at and siblings[at - 1] is not sibling else None
        return self._previous[view]

    def _rank_siblings(self, siblings: list[CanonicalStep]) -> None:
        batches: dict[object, list[CanonicalStep]] = defaultdict(list)
        for view in siblings:
            batches[view.step.batch or view].append(view)
        intervals = []
        for batch in batches.values():
            if len(batch) == 1:
                intervals.append((batch[0].step.start_ns, batch[0].step.until_ns, batch[0]))
                continue
            hull = min(view.step.start_ns for view in batch), max(view.step.until_ns for view in batch)
            intervals += [(*hull, view) for view in batch]
        for number, stretch in enumerate(_stretches(intervals)):
            if len(stretch) == 1:
                self._rank[stretch[0][2]] = number, None
                continue
            # A long step that overlaps a whole sequence must not hide the order within that sequence.
            first_end, last_start = min(i[1] for i in stretch), max(i[0] for i in stretch)
            inner = (
                [i for i in stretch if not (i[0] < first_end and i[1] > last_start)]
                if len(stretch) > 2
                else []
            )
            self._rank.update((view, (number, None)) for _, _, view in stretch)
            for place, part in enumerate(_stretches(inner)):
                self._rank.update((view, (number, place)) for _, _, view in part)
                if _has_branches(part):
                    self._racing.add((siblings[0].parent, number, place))
            if _has_branches(stretch):
                self._racing.add((siblings[0].parent, number))


def _has_branches(overlapping: list[_Interval]) -> bool:
    return len({view.step.batch or view for _, _, view in overlapping}) > 1


def ended_before(a: CanonicalStep, b: CanonicalStep) -> bool:
    return a.step.until_ns <= b.step.start_ns and a.step.start_ns < b.step.start_ns


def _stretches(intervals: list[_Interval]) -> list[list[_Interval]]:
    stretches: list[list[_Interval]] = []
    end = -1
    for interval in sorted(intervals, key=itemgetter(0, 1)):
        if stretches and (interval[0] < end or interval[0] == stretches[-1][-1][0]):
            stretches[-1].append(interval)
        else:
            stretches.append([interval])
        end = max(end, interval[1])
    return stretches
