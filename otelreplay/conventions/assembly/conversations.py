"""Finds the traces that belong to one conversation, so that they are one trial and excuse nothing as noise.

Each trace is looked up by hash among those before it, so the work is linear in their number.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from math import inf

from otelreplay.conventions.assembly.duplicates import are_asked_alike
from otelreplay.conventions.assembly.trace_links import PAUSED, Links, Need, Report

_MOST_TRIED = 64  # of the earlier traces that share a mark
_LONGEST_WAIT_NS = 600 * 10**9  # between a tool call that was asked for, or a failure, and what follows
_SLACK_NS = 5_000_000  # two callbacks on one event do not fire at the same instant


def conversations(turns: Sequence[Links]) -> list[list[int]]:
    """The places of each trial's turns, in time order. The trials keep the order of the turns given."""
    groups = _Groups(turns)
    order = sorted(range(len(turns)), key=lambda at: (turns[at].start_ns, turns[at].id))
    duplicates = set()
    for duplicate, original in _duplicates(turns, order):
        groups.join(original, duplicate)
        duplicates.add(duplicate)
    open_turns = [at for at in order if not turns[at].is_whole and at not in duplicates]
    continued: set[int] = set()
    followers: dict[int, int] = {}
    # Tool calls last: which request followed an answer shows which of several equal calls was its own.
    for are_tools in (False, True):
        needs = {at: [n for n in turns[at].needs if (n.result is not None) == are_tools] for at in open_turns}
        offers = _Offers(turns, {mark for own in needs.values() for n in own for mark in n.marks}, followers)
        for at in open_turns:
            for need in needs[at]:
                if (earlier := offers.take(need, turns[at])) is not None and groups.join(earlier, at):
                    continued.add(at)
                    if not need.is_shared:
                        break
                    followers.setdefault(earlier, at)
            offers.add(at, turns[at])
    _join_threads(turns, open_turns, continued, groups)
    members: dict[int, list[int]] = defaultdict(list)
    for at in order:
        members[groups.find(at)].append(at)
    return sorted(members.values(), key=min)


class _Groups:
    def __init__(self, turns: Sequence[Links]) -> None:
        self._above = list(range(len(turns)))
        self._cases = [turn.case for turn in turns]

    def find(self, at: int) -> int:
        while (above := self._above[at]) != at:
            self._above[at], at = self._above[above], self._above[above]
        return at

    def join(self, earlier: int, later: int) -> bool:
        """Two cases that a person named stay apart."""
        earlier, later = self.find(earlier), self.find(later)
        if not _may_join(self._cases[earlier], self._cases[later]):
            return False
        self._above[later] = earlier
        self._cases[earlier] = self._cases[earlier] or self._cases[later]
        return True


def _may_join(case: str | None, other: str | None) -> bool:
    return case is None or other is None or case == other


class _Offers:
    """Repeated trials answer alike, so each answer is continued once: the latest, in the same process."""

    def __init__(self, turns: Sequence[Links], needed: set[int], followers: dict[int, int]) -> None:
        self._turns, self._needed, self._followers = turns, needed, followers
        # An offer is known by its turn's place and its own number.
        self._waiting: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._taken: set[tuple[int, int]] = set()
        self._last_taken: dict[Hashable, int] = {}

    def add(self, at: int, turn: Links) -> None:
        for number, offer in enumerate(turn.offers):
            for mark in self._needed.intersection(offer.marks):
                for key in (mark, (mark, turn.process)) if turn.process else (mark,):
                    self._waiting[key].append((at, number))

    def take(self, need: Need, turn: Links) -> int | None:
        turns = self._turns
        own: list[Hashable] = [(mark, turn.process) for mark in need.marks if turn.process]
        for key in (*own, *need.marks):
            waiting = self._waiting.get(key, [])
            while waiting and waiting[-1] in self._taken:
                self._last_taken[key] = waiting.pop()[0]
            options = [
                (turns[at].offers[number].end_ns, at, number)
                for at, number in islice(reversed(waiting), _MOST_TRIED)
                if (at, number) not in self._taken and _may_join(turns[at].case, turn.case)
            ]
            if not need.is_shared and need.marks != [PAUSED]:
                options = [option for option in options if need.start_ns - option[0] < _LONGEST_WAIT_NS]
            if options:
                _, at, number = min(options, key=lambda option: self._doubt(need, *option[:2]))
                self._taken.add((at, number))
                return at
            if (last := self._last_taken.get(key)) is not None and self._may_repeat(need, last):
                return last
        return None

    def _may_repeat(self, need: Need, at: int) -> bool:
        """A conversation may branch, and a bug may run a tool twice before the next request."""
        if need.result is None or at not in self._followers:
            return need.is_shared
        return need.start_ns < self._turns[self._followers[at]].start_ns

    def _doubt(self, need: Need, end_ns: int, at: int) -> tuple[float, ...]:
        """Two machines' clocks may disagree, so an offer that seems too late is still a last resort."""
        if need.result is None:
            return (end_ns > need.start_ns,)
        if at not in self._followers:
            return end_ns > need.start_ns, False, True, inf
        follower = self._turns[self._followers[at]]
        is_over = follower.start_ns < need.start_ns
        return end_ns > need.start_ns, is_over, need.result not in follower.results, follower.start_ns


def _join_threads(turns: Sequence[Links], order: list[int], continued: set[int], groups: _Groups) -> None:
    """A fixed thread id comes again in every trial. Where its first input does too, a new trial begins."""
    unfit = _ids_of_no_conversation(turns, [at for at in order if at not in continued])
    current: dict[Hashable, tuple[int, int]] = {}  # a thread's latest turn, and its conversation's opening
    for at in order:
        turn = turns[at]
        if turn.thread is None or turn.thread in unfit:
            continue
        keys = (turn.thread, turn.process), turn.thread
        earlier, opening = current.get(keys[0]) or current.get(keys[1]) or (at, turn.opening)
        has_history = any(need.is_shared for need in turn.needs)
        if at in continued and turns[groups.find(at)].thread == turn.thread:
            opening = turns[groups.find(at)].opening
        elif (opening == turn.opening and not has_history) or not groups.join(earlier, at):
            opening = turn.opening
        current.update(dict.fromkeys(keys, (at, opening)))


def _ids_of_no_conversation(turns: Sequence[Links], order: list[int]) -> set[str]:
    """An id under which one process runs tasks side by side names a batch, such as an evaluation."""
    ends: dict[tuple[str, str], int] = {}
    unfit = set()
    for turn in (turns[at] for at in order):
        if turn.thread is not None and any(offer.marks for offer in turn.offers):
            if turn.start_ns < ends.get(key := (turn.thread, turn.process), 0) - _SLACK_NS:
                unfit.add(turn.thread)
            ends[key] = max(turn.end_ns, ends.get(key, 0))
    return unfit


def _duplicates(turns: Sequence[Links], order: list[int]) -> Iterator[tuple[int, int]]:
    """Each lone call that a second instrumentor made of a call in another trace, with that trace."""
    lone = [at for at in order if turns[at].is_lone_call and turns[at].reports and not turns[at].is_whole]
    if not lone:
        return
    known: dict[Hashable, list[tuple[int, int, Report]]] = defaultdict(list)
    for at in order:
        for report in turns[at].reports:
            for mark in filter(None, (report.call_id, report.answer)):
                known[mark].append((report.start_ns, at, report))
    for reports in known.values():
        reports.sort(key=lambda entry: entry[0])
    is_lone, taken, gone = set(lone), set(), set()
    # By producer, so that the order of the files never decides which report of a call is kept.
    for at in sorted(lone, key=lambda at: turns[at].reports[0].producer):
        own = turns[at].reports[0]
        options = [
            (abs(start - own.start_ns), other, id(report))
            for mark in filter(None, (own.call_id, own.answer))
            for start, other, report in _nearest(known[mark], own)
            if _is_same_call(own, report)
            and (other not in is_lone or report.producer < own.producer)
            and other not in gone
            and (id(report), own.producer) not in taken
            and turns[at].case in (None, turns[other].case or turns[at].case)
        ]
        if options:
            _, other, report_id = min(options)
            taken.add((report_id, own.producer))
            gone.add(at)
            yield at, other


def _nearest(reports: list[tuple[int, int, Report]], own: Report) -> list[tuple[int, int, Report]]:
    at = bisect_left(reports, own.start_ns, key=lambda entry: entry[0])
    end = bisect_right(reports, own.end_ns, key=lambda entry: entry[0])
    return reports[max(0, at - _MOST_TRIED) : min(end, at + _MOST_TRIED)]


def _is_same_call(one: Report, other: Report) -> bool:
    later, earlier = one.start_ns - other.start_ns, other.end_ns - one.end_ns
    is_nested = min(later, earlier) >= -_SLACK_NS or max(later, earlier) <= _SLACK_NS
    overlaps = max(one.start_ns, other.start_ns) <= min(one.end_ns, other.end_ns)
    if one.producer == other.producer or not (is_nested and overlaps):
        return False
    if one.call_id and other.call_id:
        return one.call_id == other.call_id
    return (
        one.answer == other.answer
        and one.question is not None
        and are_asked_alike(one.question, other.question)
    )
