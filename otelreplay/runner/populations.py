"""Compares two sources as populations, and stores the result."""

import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from itertools import compress
from pathlib import Path

import numpy as np

from otelreplay.comparison.rules import Rules
from otelreplay.content.masking.masks import Masks
from otelreplay.model.comparison import Comparison
from otelreplay.model.globs import matches
from otelreplay.model.step import TrialDigest
from otelreplay.runner.needed_files import NeededFiles, can_leave_out_files
from otelreplay.runner.selection import WHOLE, MatchingSpans, Selection, Selections, nothing_selected
from otelreplay.runner.sources import Source, open_source
from otelreplay.runner.unread_spans import explain_no_steps
from otelreplay.runtime.progress import progress
from otelreplay.settings import Settings
from otelreplay.store.cache.shards import Shard
from otelreplay.store.opening import open_store
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql.history import save_comparison
from otelreplay.unpaired.doubts import Origin
from otelreplay.unpaired.engine import compare_populations
from otelreplay.unpaired.facts import parts
from otelreplay.unpaired.facts.cached import cached_parts
from otelreplay.unpaired.facts.parts import Array, Columns, OpenPart, Part, StoredPart
from otelreplay.unpaired.tally import BOTH, NEITHER, Portion

_MOST_STEPS = 20_000  # in one task on Ray


def compare_unpaired(
    baseline: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    settings: Settings,
    case: str | None = None,
    chosen: Selections = WHOLE,
    on_ray: bool = False,
) -> Comparison:
    comparison = compared_populations(baseline, candidate, Rules(settings, case_glob=case), chosen, on_ray)
    save_comparison(open_store(settings.store), comparison)
    return comparison


def compared_populations(
    baseline: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    rules: Rules,
    chosen: Selections = WHOLE,
    on_ray: bool = False,
) -> Comparison:
    """Like `compare_unpaired`, but it stores nothing."""
    with ExitStack() as stack:
        read = _cluster_reader(stack, rules) if on_ray else lambda it: cached_parts(it.snapshot, rules.masks)
        # Which files of spans to fetch is decided once it is known whether the sides are one run.
        opened = partial(open_source, settings=rules.settings, choose=lambda *_: ())
        old = stack.enter_context(opened(baseline))
        new = old if candidate == baseline else stack.enter_context(opened(candidate))
        if is_shared := new.run == old.run:  # one snapshot, so that no trial changes between the sides
            found, filters = _selected(old, chosen, read, rules.case_glob)
            portions = [Portion(part, partial(_shared_sides, filters[0], filters[1])) for part in found]
        else:
            portions, filters = [], []
            for side, source in enumerate((old, new)):
                found, (own,) = _selected(source, [chosen[side]], read, rules.case_glob)
                portions += [Portion(part, partial(_own_side, side, own)) for part in found]
                filters.append(own)
        origins = [own.origin() for own in filters]
        if is_shared and (rest := _rest(*filters)) is not None:
            origins[rest].name = f"the rest of {origins[rest].name}"
        comparison = compare_populations(origins, portions, rules)
        for own in filters:
            if own.selection not in WHOLE and (own.seen or own.is_partial) and not own.passed:
                raise nothing_selected(own.source.name, own.selection)
        explain_no_steps(comparison, *(own.source for own in filters))
    return comparison


def _selected(
    source: Source,
    selections: Sequence[Selection],
    read: Callable[[Source], Sequence[Part]],
    case_glob: str | None,
) -> tuple[Sequence[Part], list["_Filter"]]:
    """Fetches what these sides need of a source, and returns its parts and each side's filter."""
    if not can_leave_out_files(source.run, selections):
        if source.run.store_root.is_remote:
            source = Source(source.name, Snapshot.of(source.run))
        filters = [_Filter(source, own, case_glob) for own in selections]
        return read(source), filters
    files = NeededFiles(source.run, selections)
    while True:  # A chosen trial may turn out to reach into files that were left out.
        source = Source(source.name, files.snapshot())
        filters = [_Filter(source, own, case_glob, is_partial=bool(files.left_out)) for own in selections]
        found = read(source)
        periods = (period for part in map(OpenPart, found) for own in filters for period in own.periods(part))
        if not files.left_out or not files.add_around(periods):
            return found, filters


@dataclass
class _Filter:
    source: Source
    selection: Selection
    case_glob: str | None
    is_partial: bool = False  # Some of the source's files were not fetched.
    seen: int = 0  # trials
    passed: int = 0

    def __post_init__(self) -> None:
        self._spans = None if self.selection.where is None else MatchingSpans(self.source, self.selection)

    def origin(self) -> Origin:
        name, notes = self.source.name, self.source.run.notes
        return Origin(self.selection.name_of(name), name, notes("loss"), notes("failure"))

    def periods(self, part: OpenPart) -> Iterator[tuple[int, int]]:
        """The start and the end of each trial that may be chosen once all its turns are known."""
        may_be_chosen = (
            _have_spans(part, self._spans) if self._spans else self.selection.is_in_time(part.starts)
        )
        return compress(zip(part.starts.tolist(), part.ids.ends, strict=True), may_be_chosen)

    def __call__(self, part: OpenPart) -> Array:
        is_chosen = np.ones(len(part.starts), bool)
        if self.selection.split_at:
            is_chosen &= self.selection.is_in_time(part.starts)
        if self._spans and is_chosen.any():
            is_chosen &= _have_spans(part, self._spans)
        self.seen, self.passed = self.seen + len(is_chosen), self.passed + int(is_chosen.sum())
        if self.case_glob is not None:
            is_chosen &= np.array([matches(name, self.case_glob) for name in part.ids.cases], bool)
        return is_chosen


def _have_spans(part: OpenPart, spans: MatchingSpans) -> Array:
    ids = part.ids
    found: Array = spans.has_any(ids.trials)
    for row in np.flatnonzero(~found).tolist():
        if not ids.steps[row].startswith(f"{ids.trials[row]} "):  # The trial is not simply one trace.
            traces = {step.partition(" ")[0] for step in ids.steps[row].split("\n")}
            found[row] = spans.has_trial(ids.trials[row].split("\n"), traces, part.starts[row], ids.ends[row])
    return found


def _own_side(side: int, own: _Filter, part: OpenPart) -> Array:
    return np.where(own(part), side, NEITHER)


def _rest(old: _Filter, new: _Filter) -> int | None:
    """If one source gives both sides and only one has a condition, the other side is the other trials."""
    has_condition = [own.selection.where is not None for own in (old, new)]
    return has_condition.index(False) if sum(has_condition) == 1 and not old.selection.split_at else None


def _shared_sides(old: _Filter, new: _Filter, part: OpenPart) -> Array:
    is_old, is_new, rest = old(part), new(part), _rest(old, new)
    return np.select([is_old & is_new, is_old, is_new], [BOTH if rest is None else 1 - rest, 0, 1], NEITHER)


def _cluster_reader(stack: ExitStack, rules: Rules) -> Callable[[Source], Sequence[Part]]:
    """The cluster derives the trials and reduces them to facts. Counting is quick, and is done here."""
    from otelreplay.runner.cluster.ray_cluster import connected
    from otelreplay.runner.cluster.ray_engine import ClusterReader

    store_root = open_store(rules.settings.store)
    cluster = stack.enter_context(connected(may_run_locally=store_root.is_remote))
    make = partial(_columns_of_shard, rules.masks)

    def read(source: Source) -> list[Part]:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="otelreplay-")))
        reader = ClusterReader(source, store_root, rules.masks, cluster)
        steps = sum(digest.info.totals.steps + 1 for digest in reader.digests)
        batches = list(_batches(reader.digests, min(_MOST_STEPS, steps / cluster.width() + 1)))

        def task(batch: list[TrialDigest]) -> tuple[Shard, list[str]]:
            return reader.shard(batch), [digest.info.id for digest in batch]

        def write_here(stem: Path, batch: list[TrialDigest]) -> Path:
            return parts.write(stem, make(task(batch)))

        made = progress(cluster.map(make, map(task, batches)), f"counting '{source.name}'", len(batches))
        stems = [parts.write(folder / str(at), columns) for at, columns in enumerate(made)]
        return [StoredPart(it, partial(write_here, it, own)) for it, own in zip(stems, batches, strict=True)]

    return read


def _batches(digests: Sequence[TrialDigest], most_steps: float) -> Iterator[list[TrialDigest]]:
    start, size = 0, 0.0
    for end, digest in enumerate(digests, 1):
        size += digest.info.totals.steps + 1
        if size >= most_steps or end == len(digests):
            yield list(digests[start:end])
            start, size = end, 0


def _columns_of_shard(masks: Masks, task: tuple[Shard, list[str]]) -> Columns:
    shard, trial_ids = task
    return parts.columns_of(shard.load(trial_ids), masks)
