"""Derives and hashes a run's new trials as they are written, so that its readers do not have to."""

from functools import partial

from otelreplay.comparison.digests import digest_trial
from otelreplay.content.masking.masks import Masks
from otelreplay.runtime import workers
from otelreplay.settings import load_settings
from otelreplay.store.cache import manifest
from otelreplay.store.cache.derived import Derived
from otelreplay.store.cache.segments import Digester
from otelreplay.store.root import Run
from otelreplay.store.spans.snapshot import Snapshot

_STAGE_BYTES = 32 << 20  # of Parquet, which is several seconds of work


def digester(masks: Masks) -> Digester:
    return Digester(masks.key, partial(digest_trial, masks=masks))


def derive_run(run: Run) -> Derived:
    """Uses the masks of this folder's settings. A comparison with other masks hashes the steps again."""
    with workers.pool():
        derived = Derived(Snapshot.of(run), digester(Masks(load_settings())))
        derived.hash_new_trials()
    return derived


def derive_in_stages(run: Run) -> None:
    """Like `derive_run`, but commits after every few files, so that little is lost if it is stopped."""
    snapshot, own = Snapshot.of(run), digester(Masks(load_settings()))
    with manifest.opened(snapshot, manifest.DERIVED) as stored:
        known = stored.index().files
    waiting = [name for name in snapshot.paths if name not in known]
    # A stage that left out a merged file would drop the trials of the files that it replaced.
    is_compacted = any(name.endswith(".parquet") and name not in snapshot.paths for name in known)
    size = 0
    with workers.pool():
        for at, name in enumerate([] if is_compacted else waiting[:-1], 1):
            if (size := size + snapshot.stamps[name][0]) >= _STAGE_BYTES:
                Derived(snapshot.without({*waiting[at:], *snapshot.journal_batches}), own)
                size = 0
        Derived(snapshot, own).hash_new_trials()
