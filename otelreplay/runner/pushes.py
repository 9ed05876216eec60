"""Notices when several jobs have sent the same case to one run of `serve`, which adds them up."""

from collections import defaultdict
from collections.abc import Iterator

from otelreplay.model.step import Side, TrialInfo
from otelreplay.store.root import Run

_PAUSE_NS = 100_000_000  # one process starts its next trial sooner than this, and a new process does not


def push_warnings(side: Side, run: Run) -> Iterator[str]:
    if not run.notes("received"):
        return
    trials = sorted((digest.info for digest in side.digests), key=lambda info: info.start_ns)
    pushes: dict[str, set[str]] = defaultdict(set)
    for info, push in zip(trials, _pushes(trials), strict=True):
        pushes[info.case_name].add(push)
    if repeated := [name for name, own in pushes.items() if len(own) > 1]:
        others = f" and of {len(repeated) - 1} more" if len(repeated) > 1 else ""
        yield (
            f"'{side.name}' holds several pushes of the case '{repeated[0]}'{others}, which count as trials; "
            "`serve` adds to a run, so an old push can hide a new one. `record --proxy` replaces the run"
        )


def _pushes(trials: list[TrialInfo]) -> Iterator[str]:
    """Names each trial's push: its process, or else the stretch of time without a pause in which it ran."""
    stretch, busy_until = 0, 0
    for info in trials:
        if info.start_ns - busy_until > _PAUSE_NS:
            stretch += 1
        busy_until = max(busy_until, info.end_ns)
        yield info.process or str(stretch)
