"""Finds the matched calls that changed order.

The longest subsequence that kept its order is taken to have stayed. Any other call has moved only if it
swapped places with a call that it ran strictly before or after, so that parallel calls raise no alarm.
"""

from bisect import bisect_left
from collections import defaultdict

from otelreplay.comparison.alignment.schedule import Schedule
from otelreplay.content.canonical import CanonicalStep

_BUDGET = 2_000_000


def moved_calls(
    pairs: list[tuple[CanonicalStep, CanonicalStep]], schedules: tuple[Schedule, Schedule]
) -> tuple[set[CanonicalStep], bool]:
    """Returns the candidate steps that moved, and whether the budget was enough to check every step.

    `pairs` must be in baseline order.
    """
    staying = _longest_increasing_subsequence([new.index for _, new in pairs])
    old_order, new_order = schedules
    crossed = _crossed(pairs, old_order) if len(staying) < len(pairs) else []
    moved: set[CanonicalStep] = set()
    budget = _BUDGET
    for at, (old, new) in enumerate(pairs):
        if at in staying or not crossed[at]:
            continue
        for other_at, (other_old, other_new) in enumerate(pairs):
            budget -= 1
            if other_new in moved or (other_at < at) == (other_new.index < new.index):
                continue
            (a, b), (c, d) = (
                ((other_old, old), (new, other_new))
                if other_at < at
                else ((old, other_old), (other_new, new))
            )
            is_swapped = old_order.before(a, b) and new_order.before(c, d)
            if is_swapped and not (old_order.may_have_won_race(a, b) and new_order.may_have_won_race(c, d)):
                moved.add(new)
                break
        if budget < 0:
            return moved, False
    return moved, True


def _crossed(pairs: list[tuple[CanonicalStep, CanonicalStep]], schedule: Schedule) -> list[bool]:
    """Flags the steps that may have moved, which quickly rules out most steps of parallel branches.

    A step is flagged if, in the candidate, it ran wholly before a step of an earlier baseline stage or
    wholly after a step of a later one. Only flagged steps need to be compared with all the others.
    """
    crossed = [False] * len(pairs)
    lanes: dict[object, list[tuple[int, int]]] = defaultdict(list)
    for at, (old, _) in enumerate(pairs):
        for lane, stage in schedule.stages(old):
            lanes[lane].append((stage, at))
    for members in lanes.values():
        members.sort()
        for order, sign in ((members, 1), (members[::-1], -1)):
            reach = settled = float("-inf")
            last_stage = None
            for stage, at in order:
                step = pairs[at][1].step
                if stage != last_stage:
                    settled, last_stage = reach, stage
                crossed[at] |= settled >= (step.until_ns if sign > 0 else -step.start_ns)
                reach = max(reach, step.start_ns if sign > 0 else -step.until_ns)
    return crossed


def _longest_increasing_subsequence(numbers: list[int]) -> set[int]:
    tails: list[int] = []
    tail_places: list[int] = []
    earlier = []
    for at, number in enumerate(numbers):
        length = bisect_left(tails, number)
        tails[length : length + 1], tail_places[length : length + 1] = [number], [at]
        earlier.append(tail_places[length - 1] if length else -1)
    places, at = set(), tail_places[-1] if numbers else -1
    while at >= 0:
        places.add(at)
        at = earlier[at]
    return places
