"""Separates trials that share a case name but are not attempts at the same task.

An unnamed case is named after the user's first words. Two stages of a pipeline may both receive those
words, and two conversations may both begin with "Hi". If they were treated as repeated trials, their
differences would be dismissed as noise.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable

from otelreplay.comparison.pairing import PairedCase
from otelreplay.model.step import TrialDigest

_Tasks = dict[Hashable, list[TrialDigest]]


def tasks_of(case: PairedCase) -> list[PairedCase]:
    """Splits a case into its tasks. A task with no candidate trial is one that the candidate lacks."""
    if len(case.baseline) < 2 or case.baseline[0].info.named:
        return [case]
    scripts = [{digest.script for digest in side} for side in (case.baseline, case.candidate)]
    # A simulated user says something different in each trial, which is noise and not another task.
    is_scripted = 2 * len(scripts[0] & scripts[1]) >= len(scripts[0])
    old, new = (
        _by_task(side, lambda digest: (digest.opening, digest.script if is_scripted else None))
        for side in (case.baseline, case.candidate)
    )
    # If each process ran one task, each process is a separate attempt, as with `--trials`.
    processes = Counter(process for trials in old.values() for process in {d.info.process for d in trials})
    if max(processes.values()) == 1:
        return [case]
    changed = [trials for task, trials in new.items() if task not in old]
    parts = [
        PairedCase(case.name, trials, new[task] if task in new else changed.pop(0) if changed else [])
        for task, trials in old.items()
    ]
    # Leftover trials are judged with the last task, because a trial that was not judged must not pass.
    parts[-1].candidate = parts[-1].candidate + [digest for trials in changed for digest in trials]
    return parts


def _by_task(digests: list[TrialDigest], task_of: Callable[[TrialDigest], Hashable]) -> _Tasks:
    """Groups trials by task. A trial that begins no new task is identified by its position in its process."""
    tasks: _Tasks = defaultdict(list)
    places: Counter[str] = Counter()
    for digest in digests:
        places[digest.info.process] += not digest.opening
        tasks[task_of(digest) if digest.opening else places[digest.info.process]].append(digest)
    return dict(tasks)
