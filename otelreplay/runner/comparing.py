"""Compares two sources, and stores the result."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from typing import Protocol

from otelreplay.comparison.digests import digest_trial
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.judging import Chunk, Judged, Memo
from otelreplay.comparison.rules import Rules
from otelreplay.content.values import digest
from otelreplay.model.comparison import Comparison
from otelreplay.model.step import Side, Trial, TrialDigest
from otelreplay.runner.deriving import digester
from otelreplay.runner.pushes import push_warnings
from otelreplay.runner.selection import WHOLE, Selections, selected
from otelreplay.runner.sources import Source, open_source
from otelreplay.runner.unread_spans import explain_no_steps
from otelreplay.runtime import workers
from otelreplay.runtime.gc import rare_collections
from otelreplay.settings import Settings
from otelreplay.store.cache import cache_files
from otelreplay.store.cache.derived import Derived
from otelreplay.store.opening import open_store
from otelreplay.store.root import Run
from otelreplay.store.sql.history import save_comparison

_MANY_CHUNKS = 6  # with fewer chunks, starting workers costs more than it saves


def compare_sources(
    baseline: str | os.PathLike[str],
    candidate: str | os.PathLike[str],
    settings: Settings,
    case: str | None = None,
    chosen: Selections = WHOLE,
) -> Comparison:
    comparison = compared_sources(baseline, candidate, Rules(settings, case_glob=case), chosen)
    save_comparison(open_store(settings.store), comparison)
    return comparison


@rare_collections()
def compared_sources(
    baseline: str | os.PathLike[str], candidate: str | os.PathLike[str], rules: Rules, chosen: Selections
) -> Comparison:
    """Like `compare_sources`, but it stores nothing."""
    with (
        open_source(baseline, rules.settings) as old,
        open_source(candidate, rules.settings) as new,
        workers.pool() as pool,
    ):
        readers = [Derived(source.snapshot, digester(rules.masks)) for source in (old, new)]
        # What is attributed depends on the whole baseline, so parts of sources share no memo.
        with _memo(old, readers[1], rules) if chosen == WHOLE else nullcontext(Memo()) as memo:
            return compare_read((old, new), readers, rules, chosen, partial(_judge, pool), memo)


class TrialReader(Protocol):
    """Digests a source's trials, and loads those that a comparison asks for."""

    @property
    def digests(self) -> Sequence[TrialDigest]: ...

    def load(self, trial_ids: Sequence[str], /) -> Iterable[Trial]: ...


def compare_read(
    sources: Sequence[Source],
    readers: Sequence[TrialReader],
    rules: Rules,
    chosen: Selections,
    judge: Callable[[Callable[[Chunk], Judged], Sequence[Chunk]], Iterable[Judged]],
    memo: Memo | None = None,
) -> Comparison:
    """All that the engines share. They differ only in their readers, and in where they judge the cases."""
    sides = [
        selected(side_of(source, rules, reader), source, selection)
        for source, reader, selection in zip(sources, readers, chosen, strict=True)
    ]
    comparison = compare_sides(sides[0], sides[1], rules, judge, memo)
    explain_no_steps(comparison, *sources)
    for side, source in zip(sides, sources, strict=True):
        comparison.warnings += push_warnings(side, source.run)
    return comparison


def side_of(source: Source, rules: Rules, reader: TrialReader | None = None) -> Side:
    """Builds a side from a stored source. By default its trials are read through the local cache."""
    if reader is None:
        reader = Derived(source.snapshot, digester(rules.masks))
    notes = source.run.notes
    return Side(source.name, reader.digests, reader.load, notes("loss"), notes("failure"), notes("commit"))


def side_of_trials(name: str, trials: list[Trial], rules: Rules, run: Run | None = None) -> Side:
    """Builds a side from trials in memory. If their run is given, its losses and failures count too."""
    by_id = defaultdict(list)
    for trial in trials:
        by_id[trial.info.id].append(trial)
    digests = [digest_trial(trial, rules.masks) for trial in trials]
    losses, failures = (run.notes(kind) if run else [] for kind in ("loss", "failure"))
    return Side(
        name, digests, lambda ids: [t for key in dict.fromkeys(ids) for t in by_id[key]], losses, failures
    )


@contextmanager
def _memo(old: Source, new: Derived, rules: Rules) -> Iterator[Memo]:
    """Loads the attributions that earlier comparisons made, and saves new ones.

    They hold while the baseline is the same, and the candidate has only gained trials.
    """
    run, memo = new.snapshot.run, {}
    ending = f"{digest(old.name).hex()[:16]}-{rules.attribution_key}.judged"
    with suppress(OSError, ValueError):
        key, versions, kept = cache_files.read(cache_files.path_of(run, ending), tuple[str, set[int], Memo])
        if key == old.snapshot.key and versions <= new.versions:
            memo = kept
    known = len(memo)
    yield memo
    # A file or a baseline is in a temporary store, which no later comparison sees.
    if len(memo) > known and old.run.store_root == run.store_root:
        cache_files.keep(run, ending, (old.snapshot.key, new.versions, memo))


def _judge(
    pool: workers.Workers, judge: Callable[[Chunk], Judged], chunks: Sequence[Chunk]
) -> Iterable[Judged]:
    return (pool.map if workers.cores() > 1 and len(chunks) >= _MANY_CHUNKS else map)(judge, chunks)
