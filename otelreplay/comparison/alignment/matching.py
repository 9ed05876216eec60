"""Groups the unmatched steps of two trials by a key, and matches the steps within each group."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence

from rapidfuzz.fuzz import ratio

from otelreplay.comparison.alignment.schedule import Schedule
from otelreplay.content.canonical import CanonicalStep
from otelreplay.content.values import to_text

Key = Callable[[CanonicalStep], Hashable]  # A key of None leaves the step out of that pass.
Guard = Callable[[CanonicalStep, CanonicalStep], bool]

BUDGET = 1_000_000  # pairs of steps scored in one trial; after that, steps are matched in order
_SIMILARITY_WEIGHT = 4  # Comparing two texts costs about as much as comparing four positions.
_SAMPLE = 400


class StepMatcher:
    """Each method is one pass over the steps that are still unmatched, and adds its matches to `partner`."""

    def __init__(
        self,
        baseline: Sequence[CanonicalStep],
        candidate: Sequence[CanonicalStep],
        schedules: tuple[Schedule, Schedule],
    ) -> None:
        self.partner: dict[CanonicalStep, CanonicalStep] = {}
        self.fell_back = False
        self._sides = list(baseline), list(candidate)
        self._schedules = schedules
        self._place = {view: at for side in self._sides for at, view in enumerate(side)}
        self._anchors = [(-1, -1), (len(baseline), len(candidate))]
        self._budget = BUDGET
        self._samples: dict[CanonicalStep, str] = {}

    def can_match(self, key: Key) -> bool:
        """Whether both sides still have an unmatched step with the same key."""
        return bool(self._groups(key))

    def unique(self, key: Key) -> None:
        """Matches steps whose key belongs to exactly one step on each side."""
        for olds, news in self._groups(key):
            if len(olds) == len(news) == 1:
                self._join(olds[0], news[0])

    def in_sequence(self, key: Key) -> None:
        """Matches a group in order, if both sides have equally many steps and ran them one after another."""
        for olds, news in self._groups(key):
            if self._are_sequences_of_equal_length(olds, news):
                self._join_all(zip(olds, news, strict=True))

    def by_position(self, key: Key) -> None:
        """Matches each group in order, leaving out the extra steps of the longer side."""
        for olds, news in self._groups(key):
            self._join_all(self._nearest(olds, news))

    def by_similarity(self, key: Key, guard: Guard = lambda *_: True) -> None:
        """Matches the most similar and closest steps first, among the pairs that `guard` allows."""
        for olds, news in self._groups(key):
            if self._are_sequences_of_equal_length(olds, news) and all(map(guard, olds, news)):
                self._join_all(zip(olds, news, strict=True))
            elif self._spend(len(olds) * len(news) * _SIMILARITY_WEIGHT):
                scored = [
                    (min(self.distance(old, new), 6) * 5 - ratio(self._sample(old), self._sample(new)), i, j)
                    for i, old in enumerate(olds)
                    for j, new in enumerate(news)
                    if guard(old, new)
                ]
                for _, i, j in sorted(scored):
                    if olds[i] not in self.partner and news[j] not in self.partner:
                        self._join(olds[i], news[j])
            else:
                self._join_all(pair for pair in self._nearest(olds, news) if guard(*pair))

    def distance(self, old: CanonicalStep, new: CanonicalStep) -> float:
        """Returns how far `new` is from the position that the matches around `old` predict for it."""
        after, before = self._expected(old)
        return min(abs(self._place[new] - after), abs(self._place[new] - before) + 0.5)

    def _expected(self, old: CanonicalStep) -> tuple[int, int]:
        place = self._place[old]
        at = bisect_left(self._anchors, (place, -1))
        (i, j), (next_i, next_j) = self._anchors[at - 1], self._anchors[at]
        return j + place - i, next_j + place - next_i

    def _groups(self, key: Key) -> list[tuple[list[CanonicalStep], list[CanonicalStep]]]:
        for views in self._sides:
            views[:] = [view for view in views if view not in self.partner]
        if not all(self._sides):
            return []
        groups: dict[Hashable, tuple[list[CanonicalStep], list[CanonicalStep]]] = defaultdict(
            lambda: ([], [])
        )
        for side, views in enumerate(self._sides):
            for view in views:
                if (found := key(view)) is not None:
                    groups[found][side].append(view)
        # Groups of equal size go first, because their matches help to position the other groups.
        return sorted((g for g in groups.values() if g[0] and g[1]), key=lambda g: len(g[0]) != len(g[1]))

    def _are_sequences_of_equal_length(self, olds: list[CanonicalStep], news: list[CanonicalStep]) -> bool:
        return len(olds) == len(news) and all(
            all(map(schedule.before, views, views[1:]))
            for schedule, views in zip(self._schedules, (olds, news), strict=True)
        )

    def _nearest(
        self, olds: list[CanonicalStep], news: list[CanonicalStep]
    ) -> list[tuple[CanonicalStep, CanonicalStep]]:
        """Pairs steps in order, using dynamic programming to skip the extra steps that fit worst."""
        size, surplus = min(len(olds), len(news)), abs(len(olds) - len(news))
        if not surplus or not self._spend(size * (surplus + 1)):
            return list(zip(olds, news, strict=False))
        expected, places = [self._expected(old) for old in olds], [self._place[new] for new in news]
        more_old = len(olds) > len(news)
        costs, choices = [0.0] * (surplus + 1), []
        for at in range(size):
            best, best_skip, row = float("inf"), 0, []
            for skip in range(surplus + 1):
                (after, before), place = (
                    (expected[at + skip], places[at]) if more_old else (expected[at], places[at + skip])
                )
                cost = costs[skip] + min(abs(place - after), abs(place - before) + 0.5)
                if cost < best:
                    best, best_skip = cost, skip
                costs[skip] = best
                row.append(best_skip)
            choices.append(row)
        pairs, skip = [], surplus
        for at in reversed(range(size)):
            skip = choices[at][skip]
            pairs.append((olds[at + skip], news[at]) if more_old else (olds[at], news[at + skip]))
        return pairs

    def _spend(self, work: int) -> bool:
        if work > self._budget:
            self.fell_back = True
            return False
        self._budget -= work
        return True

    def _join(self, old: CanonicalStep, new: CanonicalStep) -> None:
        self.partner[old], self.partner[new] = new, old
        insort(self._anchors, (self._place[old], self._place[new]))

    def _join_all(self, pairs: Iterable[tuple[CanonicalStep, CanonicalStep]]) -> None:
        for old, new in list(pairs):
            self._join(old, new)

    def _sample(self, view: CanonicalStep) -> str:
        if view not in self._samples:
            self._samples[view] = sample(view)
        return self._samples[view]


def sample(view: CanonicalStep) -> str:
    """Returns a short text for measuring similarity. Of a conversation it takes only the newest message."""
    facets = view.facets
    asked = facets["input"][-1] if view.history else facets.get("input", "")
    parts = (facets.get("prompt", ""), asked, facets.get("error", ""), facets.get("output", ""))
    return "\n".join(to_text(part)[:_SAMPLE] for part in parts)
