"""Tells whether a branch's parent still holds the trial that was forked. Its name alone does not."""

from typing import Literal

from otelreplay.baselines.folders import all_baselines
from otelreplay.branches.branch_records import Point
from otelreplay.model.step import TrialInfo
from otelreplay.runner.sources import open_source
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.root import StoreRoot
from otelreplay.store.spans.snapshot import Snapshot

Gone = Literal["deleted", "recorded again"]


class Sources:
    """Reads the list of trials of each run or baseline once."""

    def __init__(self, store_root: StoreRoot, settings: Settings) -> None:
        self._store_root, self._settings = store_root, settings
        self._runs: dict[str, list[TrialInfo]] = {}
        self._baselines: dict[str, list[TrialInfo]] = {}

    def trials(self, name: str) -> list[TrialInfo]:
        if name not in self._runs:
            run = self._store_root.run(name)
            self._runs[name] = list(Derived(Snapshot.of(run)).infos) if run.exists() else []
        return self._runs[name]

    def gone(self, at: Point) -> Gone | None:
        """A trace file is not checked, because its path may be relative to another folder."""
        if at.is_run:
            infos = self.trials(at.source)
        elif at.source in self._baselines or any(it.name == at.source for it in all_baselines()):
            infos = self._baseline_trials(at.source)
        else:
            return None
        if any(_holds(info, at) for info in infos):
            return None
        return "recorded again" if infos else "deleted"

    def _baseline_trials(self, name: str) -> list[TrialInfo]:
        if name not in self._baselines:
            with open_source(f"baseline:{name}", self._settings) as source:
                self._baselines[name] = list(Derived(source.snapshot).infos)
        return self._baselines[name]


def _holds(info: TrialInfo, at: Point) -> bool:
    return info.id == at.trial or at.trace_id in (info.trace_id, *(turn.trace_id for turn in info.turns))
