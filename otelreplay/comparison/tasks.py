"""Tells apart the trials that share a case's name but are no attempts at one task.

A name that nobody gave comes from the user's first words. Two stages of a pipeline may both be given those
words, and two conversations may both begin with "Hi". As trials, their differences would pass for noise.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from otelreplay.comparison.pairing import PairedCase
from otelreplay.model.step import TrialDigest

_Tasks = dict[Hashable, list[TrialDigest]]


def tasks_of(case: PairedCase) -> list[PairedCase]:
    """A part with no candidate trial is a task that the candidate lacks."""
    if len(case.baseline) < 2 or case.baseline[0].info.named:
        return [case]
    scripts = [{digest.script for digest in side} for side in (case.baseline, case.candidate)]
    # A simulated user says something else in each trial, and that is noise.
    is_scripted = 2 * len(scripts[0] & scripts[1]) >= len(scripts[0])
    old, new = (
        _by_task(side, lambda digest: (digest.opening, digest.script if is_scripted else None))
        for side in (case.baseline, case.candidate)
    )
    # With one task a process, each process is an attempt of its own, as under `--trials`.
    processes = Counter(process for trials in old.values() for process in {d.info.process for d in trials})
    if max(processes.values()) == 1:
        return [case]
    changed = [trials for task, trials in new.items() if task not in old]
    parts = [
        PairedCase(case.name, trials, new[task] if task in new else changed.pop(0) if changed else [])
        for task, trials in old.items()
    ]
    # What is left is judged with the last part, since a trial that nobody judged must not pass.
    parts[-1].candidate = parts[-1].candidate + [digest for trials in changed for digest in trials]
    return parts


def _by_task(digests: list[TrialDigest], task_of: Callable[[TrialDigest], Hashable]) -> _Tasks:
    """A trial that does not begin a task afresh is known only by its place in its process."""
    tasks: _Tasks = defaultdict(list)
    places: Counter[str] = Counter()
    for digest in digests:
        places[digest.info.process] += not digest.opening
        tasks[task_of(digest) if digest.opening else places[digest.info.process]].append(digest)
    return dict(tasks)
