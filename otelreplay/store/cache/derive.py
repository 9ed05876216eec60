"""Derives and packs a run's trials. A large run is split into shards that use every core."""

import tempfile
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

from otelreplay.conventions.assembly.conversations import conversations
from otelreplay.conventions.assembly.trace_links import Links, links_of
from otelreplay.conventions.assembly.trials import joined
from otelreplay.model.step import Trial, TrialDigest, TrialInfo
from otelreplay.runtime import workers
from otelreplay.runtime.gc import rare_collections
from otelreplay.runtime.progress import progress
from otelreplay.store.cache.shards import Shard, ShardPlan
from otelreplay.store.cache.trial_codec import TrialPacker, Unpacker
from otelreplay.store.spans.snapshot import Snapshot

Hasher = Callable[[Trial], TrialDigest] | None
Built = tuple[bytes, TrialInfo, TrialDigest | None]
_Turn = tuple[bytes, TrialInfo, TrialDigest | None, Links]

_LARGE_BYTES = 4 << 20  # below this, starting workers costs more than it saves
_MOST_SPANS = 5000  # the most spans in one shard
_MOST_REREADING = 3  # if shards read each row group more often than this, one pass is faster


def built_trials(snapshot: Snapshot, hasher: Hasher, folder: Path) -> Generator[bytes | Built, None, None]:
    """Yields the compression dictionary that unpacking needs, and then each packed trial.

    The turns wait in a file in `folder` until the whole run shows which of them are one conversation.
    """
    packer = TrialPacker()
    turns: list[tuple[int, int, TrialInfo, TrialDigest | None]] = []
    links: list[Links] = []
    with tempfile.TemporaryFile(dir=folder) as file, closing(_turns(snapshot, packer, hasher)) as derived:
        for packed, info, digest, own in progress(derived, f"reading the trials of '{snapshot.run.name}'"):
            turns.append((file.tell(), file.write(packed), info, digest))
            links.append(own)

        def read(at: int) -> bytes:
            file.seek(turns[at][0])
            return file.read(turns[at][1])

        if not turns:
            return
        yield (first := read(0))
        unpacker = Unpacker(first)
        for group in conversations(links):
            _, _, info, digest = turns[at := group[0]]
            if len(group) == 1 and at and (digest or not hasher):
                yield read(at), info, digest
            else:
                trial = joined([unpacker.unpack(read(at), is_first=not at) for at in group])
                yield packer.pack(trial), trial.info, hasher(trial) if hasher else None


def _turns(snapshot: Snapshot, packer: TrialPacker, hasher: Hasher) -> Generator[_Turn, None, None]:
    """Yields the same turns in the same order, however many processes derive them."""
    cuts = []
    if workers.cores() > 1 and _size(snapshot) >= _LARGE_BYTES:
        plan = ShardPlan(snapshot, is_shared=True)
        cuts = plan.cut(min(_MOST_SPANS, plan.span_count // (8 * workers.cores()) + 1))
    if not cuts or plan.rereading(cuts) > _MOST_REREADING:
        bundles = snapshot.bundles()
        yield from _packed(packer, hasher, bundles.may_have_duplicates, snapshot.turns(bundles))
        return
    shards = map(plan.here, [cuts[0][:1], cuts[0][1:], *cuts[1:]])
    for shard in shards:  # work here until the first turn has given the packer its dictionary
        yield from _packed(packer, hasher, plan.may_have_duplicates, shard.turns())
        if packer.dictionary:
            break
    with workers.pool() as pool:
        for part in pool.map(partial(_pack_shard, packer, hasher, plan.may_have_duplicates), shards):
            yield from part


def _packed(
    packer: TrialPacker, hasher: Hasher, with_reports: bool, turns: Iterable[Trial]
) -> Iterator[_Turn]:
    for turn in turns:
        links = links_of(turn, with_reports)
        is_first = not any(
            ref.is_shared for ref in links.references
        )  # a later turn is hashed once it is joined
        yield packer.pack(turn), turn.info, hasher(turn) if hasher and is_first else None, links


@rare_collections()
def _pack_shard(packer: TrialPacker, hasher: Hasher, with_reports: bool, shard: Shard) -> list[_Turn]:
    return list(_packed(packer, hasher, with_reports, shard.turns()))


def _size(snapshot: Snapshot) -> int:
    with suppress(OSError):  # a compaction has moved a file
        return sum(path.stat().st_size for path in snapshot.files)
    return 0
