"""Finds a run's trials for the lists, which need each case's name and the traces that form one conversation.

Only the whole run shows which traces continue one another. A list never derives a large run and never
writes a cache, but it reads the cache that a command or a comparison has left.
"""

from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path

from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.model.span import Span
from otelreplay.model.step import TrialInfo
from otelreplay.store.cache.derived import cached_infos
from otelreplay.store.spans.snapshot import Snapshot

MOST_SPANS = 10_000  # One page derives whole runs of at most this many spans in all.


@dataclass(frozen=True)
class _Key:
    """Stands for a snapshot in a cache that must not keep the snapshot's journals in memory."""

    path: Path
    state: str
    snapshots: list[Snapshot] = field(compare=False)


def trial_infos(snapshot: Snapshot, may_derive: bool) -> list[TrialInfo]:
    if (cached := cached_infos(snapshot)) is not None:
        return cached
    return _derived(_Key(snapshot.run.path, snapshot.key, [snapshot])) if may_derive else []


@lru_cache(maxsize=64)
def _derived(key: _Key) -> list[TrialInfo]:
    snapshot = key.snapshots.pop()
    bundles = snapshot.bundles()
    spans: dict[str, list[Span]] = {}
    for span in snapshot.spans():
        spans.setdefault(bundles.home(span.trace_id), []).append(span)
    return [trial.info for trial in derive_trials(spans.values(), snapshot.calls.get)]
