"""Groups the traces of one conversation into one trial, so that they are not taken for repeated trials.

Each trace is looked up by hash among the earlier ones, so the work is linear in the number of traces.
"""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from itertools import islice
from math import inf

from xxhash import xxh3_64_intdigest

from otelreplay.conventions.assembly.duplicates import SLACK_NS, are_asked_alike
from otelreplay.conventions.assembly.trace_links import PAUSED, Links, Reference, Report

_MOST_TRIED = 64  # how many earlier traces with the same key are tried
# A tool call must follow its request, and a retry its failure, within this time.
_LONGEST_WAIT_NS = 600 * 10**9


def conversations(turns: Sequence[Links]) -> list[list[int]]:
    """Returns the indexes of each trial's turns, in time order. Trials keep the order of the given turns."""
    groups = _Groups(turns)
    order = sorted(range(len(turns)), key=lambda at: (turns[at].start_ns, turns[at].id))
    duplicates = set()
    for duplicate, original in _duplicates(turns, order):
        groups.join(original, duplicate)
        duplicates.add(duplicate)
    open_turns = [at for at in order if not turns[at].is_whole and at not in duplicates]
    continued: set[int] = set()
    followers: dict[int, int] = {}
    # Tool calls are linked last, because the next request shows which of several equal calls was an answer's.
    for are_tools in (False, True):
        references = {
            at: [n for n in turns[at].references if (n.result is not None) == are_tools] for at in open_turns
        }
        targets = _TargetIndex(
            turns, {link_key for own in references.values() for n in own for link_key in n.keys}, followers
        )
        for at in open_turns:
            for reference in references[at]:
                if (earlier := targets.take(reference, turns[at])) is not None and groups.join(earlier, at):
                    continued.add(at)
                    if not reference.is_shared:
                        break
                    followers.setdefault(earlier, at)
            targets.add(at, turns[at])
    _join_threads(turns, open_turns, continued, groups)
    members: dict[int, list[int]] = defaultdict(list)
    for at in order:
        members[groups.find(at)].append(at)
    return sorted(members.values(), key=min)


def link_keys(turn: Links) -> tuple[list[int], list[int]]:
    """Returns the keys that a turn seeks, and those that it offers.

    `conversations` lets one turn affect another only through such keys, or those of `duplicate_keys`. The
    cache relies on that to group again only the turns that are connected to a new one.
    """
    if turn.is_whole:
        return [], []
    thread = [] if turn.thread is None else [xxh3_64_intdigest(turn.thread.encode())]
    sought = [key for reference in turn.references for key in reference.keys]
    return sought + thread, [key for target in turn.targets for key in target.keys] + thread


def duplicate_keys(turn: Links) -> tuple[list[int], list[int]]:
    """Like `link_keys`, for finding duplicates. They matter only in a run with several producers."""
    offered = [xxh3_64_intdigest(report.answer) for report in turn.reports if report.answer]
    offered += [xxh3_64_intdigest(report.call_id.encode()) for report in turn.reports if report.call_id]
    return offered if turn.is_lone_call and not turn.is_whole else [], offered


class _Groups:
    def __init__(self, turns: Sequence[Links]) -> None:
        self._above = list(range(len(turns)))
        self._cases = [turn.case for turn in turns]

    def find(self, at: int) -> int:
        while (above := self._above[at]) != at:
            self._above[at], at = self._above[above], self._above[above]
        return at

    def join(self, earlier: int, later: int) -> bool:
        """Merges two groups, unless the user gave them different case names."""
        earlier, later = self.find(earlier), self.find(later)
        if not _may_join(self._cases[earlier], self._cases[later]):
            return False
        self._above[later] = earlier
        self._cases[earlier] = self._cases[earlier] or self._cases[later]
        return True


def _may_join(case: str | None, other: str | None) -> bool:
    return case is None or other is None or case == other


class _TargetIndex:
    """Indexes the link targets of earlier turns.

    Repeated trials give equal answers, so each target is used once. The latest one in the same process is
    preferred.
    """

    def __init__(self, turns: Sequence[Links], needed: set[int], followers: dict[int, int]) -> None:
        self._turns, self._needed, self._followers = turns, needed, followers
        # A target is identified by its turn's index and its index in that turn.
        self._waiting: dict[Hashable, list[tuple[int, int]]] = defaultdict(list)
        self._taken: set[tuple[int, int]] = set()
        self._last_taken: dict[Hashable, int] = {}

    def add(self, at: int, turn: Links) -> None:
        for number, target in enumerate(turn.targets):
            for link_key in self._needed.intersection(target.keys):
                for key in (link_key, (link_key, turn.process)) if turn.process else (link_key,):
                    self._waiting[key].append((at, number))

    def take(self, reference: Reference, turn: Links) -> int | None:
        turns = self._turns
        own: list[Hashable] = [(link_key, turn.process) for link_key in reference.keys if turn.process]
        for key in (*own, *reference.keys):
            waiting = self._waiting.get(key, [])
            while waiting and waiting[-1] in self._taken:
                self._last_taken[key] = waiting.pop()[0]
            options = [
                (turns[at].targets[number].end_ns, at, number)
                for at, number in islice(reversed(waiting), _MOST_TRIED)
                if (at, number) not in self._taken and _may_join(turns[at].case, turn.case)
            ]
            if not reference.is_shared and reference.keys != [PAUSED]:
                options = [option for option in options if reference.start_ns - option[0] < _LONGEST_WAIT_NS]
            if options:
                _, at, number = min(options, key=lambda option: self._rank(reference, *option[:2]))
                self._taken.add((at, number))
                return at
            if (last := self._last_taken.get(key)) is not None and self._may_repeat(reference, last):
                return last
        return None

    def _may_repeat(self, reference: Reference, at: int) -> bool:
        """Returns whether a used target may be used again: a conversation may branch, or a tool run twice."""
        if reference.result is None or at not in self._followers:
            return reference.is_shared
        return reference.start_ns < self._turns[self._followers[at]].start_ns

    def _rank(self, reference: Reference, end_ns: int, at: int) -> tuple[float, ...]:
        """Returns a sort key.

        Clocks may disagree, so a target that ends too late is kept as a last resort.
        """
        if reference.result is None:
            return (end_ns > reference.start_ns,)
        if at not in self._followers:
            return end_ns > reference.start_ns, False, True, inf
        follower = self._turns[self._followers[at]]
        is_over = follower.start_ns < reference.start_ns
        return (
            end_ns > reference.start_ns,
            is_over,
            reference.result not in follower.results,
            follower.start_ns,
        )


def _join_threads(turns: Sequence[Links], order: list[int], continued: set[int], groups: _Groups) -> None:
    """Joins turns by thread id. Trials may reuse a fixed id, so a repeated first input starts a new trial."""
    batch_ids = _batch_ids(turns, [at for at in order if at not in continued])
    # This maps each thread to its latest turn and the hash of its first input
    current: dict[Hashable, tuple[int, int]] = {}
    for at in order:
        turn = turns[at]
        if turn.thread is None or turn.thread in batch_ids:
            continue
        thread_keys = (turn.thread, turn.process), turn.thread
        earlier, opening = current.get(thread_keys[0]) or current.get(thread_keys[1]) or (at, turn.opening)
        has_history = any(reference.is_shared for reference in turn.references)
        if at in continued and turns[groups.find(at)].thread == turn.thread:
            opening = turns[groups.find(at)].opening
        elif (opening == turn.opening and not has_history) or not groups.join(earlier, at):
            opening = turn.opening
        current.update(dict.fromkeys(thread_keys, (at, opening)))


def _batch_ids(turns: Sequence[Links], order: list[int]) -> set[str]:
    """Returns the ids under which one process ran tasks in parallel.

    They name a batch, not a conversation.
    """
    ends: dict[tuple[str, str], int] = {}
    batch_ids = set()
    for turn in (turns[at] for at in order):
        if turn.thread is not None and any(target.keys for target in turn.targets):
            if turn.start_ns < ends.get(key := (turn.thread, turn.process), 0) - SLACK_NS:
                batch_ids.add(turn.thread)
            ends[key] = max(turn.end_ns, ends.get(key, 0))
    return batch_ids


def _duplicates(turns: Sequence[Links], order: list[int]) -> Iterator[tuple[int, int]]:
    """Yields each one-call trace that duplicates a call in another trace, together with that trace."""
    lone = [at for at in order if turns[at].is_lone_call and turns[at].reports and not turns[at].is_whole]
    if not lone:
        return
    known: dict[Hashable, list[tuple[int, int, Report]]] = defaultdict(list)
    for at in order:
        for report in turns[at].reports:
            for link_key in filter(None, (report.call_id, report.answer)):
                known[link_key].append((report.start_ns, at, report))
    for reports in known.values():
        reports.sort(key=lambda entry: entry[0])
    is_lone, taken, removed = set(lone), set(), set()
    # Sorting by producer means that the order of the files never decides which report is kept.
    for at in sorted(lone, key=lambda at: turns[at].reports[0].producer):
        own = turns[at].reports[0]
        options = [
            (abs(start - own.start_ns), other, id(report))
            for link_key in filter(None, (own.call_id, own.answer))
            for start, other, report in _nearest(known[link_key], own)
            if _is_same_call(own, report)
            and (other not in is_lone or report.producer < own.producer)
            and other not in removed
            and (id(report), own.producer) not in taken
            and turns[at].case in (None, turns[other].case or turns[at].case)
        ]
        if options:
            _, other, report_id = min(options)
            taken.add((report_id, own.producer))
            removed.add(at)
            yield at, other


def _nearest(reports: list[tuple[int, int, Report]], own: Report) -> list[tuple[int, int, Report]]:
    at = bisect_left(reports, own.start_ns, key=lambda entry: entry[0])
    end = bisect_right(reports, own.end_ns, key=lambda entry: entry[0])
    return reports[max(0, at - _MOST_TRIED) : min(end, at + _MOST_TRIED)]


def _is_same_call(one: Report, other: Report) -> bool:
    later, earlier = one.start_ns - other.start_ns, other.end_ns - one.end_ns
    is_nested = min(later, earlier) >= -SLACK_NS or max(later, earlier) <= SLACK_NS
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
