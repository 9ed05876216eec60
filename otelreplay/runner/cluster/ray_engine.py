"""Compares on a Ray cluster. Workers first hash the trials, and then judge the cases that differ.

A task reads its spans from the store and keeps nothing, so any worker can repeat one that was cut off.
Pairing, the tests over all cases and the verdict are the local engine's, on this machine.
"""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial

from otelreplay.comparison.digests import digest_trial
from otelreplay.comparison.judging import Chunk, Judged
from otelreplay.comparison.rules import Rules
from otelreplay.content.masking.masks import Masks
from otelreplay.conventions.assembly.conversations import conversations
from otelreplay.conventions.assembly.trace_links import Links, links_of
from otelreplay.model.comparison import Comparison
from otelreplay.model.step import Trial, TrialDigest, TrialInfo
from otelreplay.runner.cluster.ray_cluster import Cluster, connected
from otelreplay.runner.comparing import compare_read
from otelreplay.runner.selection import WHOLE, Selections
from otelreplay.runner.sources import Source, open_source
from otelreplay.runtime.progress import progress
from otelreplay.settings import Settings
from otelreplay.store.cache.cache_files import kept
from otelreplay.store.cache.derived import trial_order
from otelreplay.store.cache.shards import Shard, ShardPlan
from otelreplay.store.opening import open_store
from otelreplay.store.root import StoreRoot
from otelreplay.store.sql.history import save_comparison

_MOST_SPANS = 20_000  # per shard; this is a few seconds of work, so a killed worker costs little


def compare_on_ray(
    baseline: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    settings: Settings,
    case: str | None = None,
    chosen: Selections = WHOLE,
) -> Comparison:
    rules, store_root = Rules(settings, case_glob=case), open_store(settings.store)
    with (
        connected(may_run_locally=store_root.is_remote) as cluster,
        open_source(baseline, settings) as old_source,
        open_source(candidate, settings) as new_source,
    ):
        old, new = (
            ClusterReader(source, store_root, rules.masks, cluster) for source in (old_source, new_source)
        )

        def judge(function: Callable[[Chunk], Judged], chunks: Sequence[Chunk]) -> Iterable[Judged]:
            return cluster.map(function, (_to_send(chunk, old, new) for chunk in chunks))

        comparison = compare_read((old_source, new_source), (old, new), rules, chosen, judge)
    save_comparison(store_root, comparison, as_parquet=True)
    return comparison


class ClusterReader:
    """Reads one side's trials on the cluster, so that this machine never holds all their steps."""

    def __init__(self, source: Source, store_root: StoreRoot, masks: Masks, cluster: Cluster) -> None:
        self._plan = ShardPlan(source.snapshot, is_shared=source.run.store_root == store_root)
        self.digests = kept(
            source.snapshot,
            f"{masks.key}.gathered",
            list[TrialDigest],
            lambda: sorted(self._digests(source, masks, cluster), key=lambda it: trial_order(it.info)),
        )
        self._infos: dict[str, list[TrialInfo]] = {}
        for digest in self.digests:
            self._infos.setdefault(digest.info.id, []).append(digest.info)

    def shard(self, digests: Iterable[TrialDigest]) -> Shard:
        return _shard_of([digest.info for digest in digests], self._plan.elsewhere)

    def load(self, trial_ids: Sequence[str]) -> Iterator[Trial]:
        infos = [info for trial_id in trial_ids for info in self._infos[trial_id]]
        return _shard_of(infos, self._plan.here).load(trial_ids)

    def _digests(self, source: Source, masks: Masks, cluster: Cluster) -> Iterator[TrialDigest]:
        plan = self._plan
        most = min(_MOST_SPANS, plan.span_count // cluster.width() + 1)
        cuts = plan.cut(most)
        parts = cluster.map(partial(digest_turns, masks), map(plan.elsewhere, cuts))
        turns = [
            turn
            for part in progress(parts, f"reading '{source.name}', in shards", len(cuts))
            for turn in part
        ]
        groups = [[turns[at][0] for at in group] for group in conversations([links for _, links in turns])]
        shards = (self._joining(batch) for batch in _batches([g for g in groups if len(g) > 1], most))
        whole = (digest for part in cluster.map(partial(digest_groups, masks), shards) for digest in part)
        return (group[0] if len(group) == 1 else next(whole) for group in groups)

    def _joining(self, groups: list[list[TrialDigest]]) -> Shard:
        shard = self._plan.elsewhere(turn.info.trace_id for group in groups for turn in group)
        return replace(shard, groups=[[turn.info.id for turn in group] for group in groups])


def _batches(groups: list[list[TrialDigest]], most_steps: int) -> Iterator[list[list[TrialDigest]]]:
    start, size = 0, 0.0
    for end, group in enumerate(groups, 1):
        size += sum(turn.info.totals.steps + 1 for turn in group)
        if size >= most_steps or end == len(groups):
            yield groups[start:end]
            start, size = end, 0


def _shard_of(infos: list[TrialInfo], read: Callable[[Iterable[str]], Shard]) -> Shard:
    shard = read(
        [*(info.trace_id for info in infos), *(turn.trace_id for info in infos for turn in info.turns)]
    )
    return replace(shard, groups=[[turn.id for turn in info.turns] for info in infos if info.turns])


def digest_turns(masks: Masks, shard: Shard) -> list[tuple[TrialDigest, Links]]:
    return [(digest_trial(turn, masks), links_of(turn)) for turn in shard.turns()]


def digest_groups(masks: Masks, shard: Shard) -> list[TrialDigest]:
    return [digest_trial(trial, masks) for trial in shard.trials() if trial.info.turns]


def _to_send(chunk: Chunk, old: ClusterReader, new: ClusterReader) -> Chunk:
    return replace(
        chunk,
        baseline=old.shard(digest for case in chunk.cases for digest in case.baseline).load,
        candidate=new.shard(digest for case in chunk.cases for digest in case.candidate).load,
    )
