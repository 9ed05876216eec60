"""Commits a compaction to a bucket, with the same records and moves as in a folder.

Two compactions of one run could each keep half of a trial. So each writes a claim, and continues
only if it then sees no other claim. All times come from the server's clock.
"""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from otelreplay.model.errors import OtelreplayError
from otelreplay.store.merge_record import Merge
from otelreplay.store.root import Run
from otelreplay.store.s3 import spool
from otelreplay.store.s3.bucket import Unreachable
from otelreplay.store.s3.remote import Remote, each, prefix
from otelreplay.store.spans import merges, written

CLAIM_SECONDS = 3600.0  # the claim of a compaction that was killed expires after this
ORPHAN_SECONDS = 86400.0  # a writer may still be filling a generation that is younger than this


@dataclass
class Claim:
    remote: Remote
    run: Run
    key: str

    def renew(self) -> float:
        """Writes the claim, refuses if another machine has one, and returns the server's time."""
        bucket = self.remote.bucket
        bucket.put(self.key, b"")
        folder, _, own = self.key.rpartition("/")
        claims = bucket.list(folder)
        for name, claim in claims.items():
            if own not in claims or (name != own and claim.written > claims[own].written - CLAIM_SECONDS):
                fix = "try again later; a compaction that was killed blocks the run for an hour"
                raise OtelreplayError(f"run '{self.run.name}' is being compacted on another machine", fix=fix)
            if name != own:
                bucket.delete(f"{folder}/{name}")
        return claims[own].written

    def commit(self, merge: Merge) -> None:
        bucket, base = self.remote.bucket, prefix(self.run, spool.SyncState.of(self.run).generation or "0")
        for name in merge.added:
            bucket.upload(f"{base}/{merge.staged(name)}", Path(self.run.path, merge.staged(name)))
        if not bucket.has(self.key):
            raise OtelreplayError(
                f"run '{self.run.name}' was compacted on another machine meanwhile", fix="try again"
            )
        self.renew()
        bucket.put(f"{base}/merges/{merge.id}/{merges.RECORD}", msgspec.json.encode(merge))
        self._move(base, merge, keys := set(bucket.list(base)))
        self._record(base, [merge], keys)

    def sweep(self, now: float) -> None:
        """Finishes the committed merges, and deletes what killed writers and old merges left."""
        bucket = self.remote.bucket
        newest: dict[str, float] = {}
        for key, found in bucket.list(prefix(self.run)).items():
            if (folder := key.partition("/")[0]) not in ("head", "claims"):
                newest[folder] = max(newest.get(folder, 0), found.written)
        head = self.remote.head(self.run)
        for generation, changed in newest.items():
            if generation != head and changed <= now - ORPHAN_SECONDS:
                bucket.delete_folder(prefix(self.run, generation))
        objects = bucket.list(base := prefix(self.run, head))
        committed = self.remote.committed(base, objects)
        for merge in committed:
            self._move(base, merge, set(objects))
        self._record(base, committed, set(objects))
        recent = {
            merge.id
            for merge in committed
            if objects[f"merges/{merge.id}/{merges.RECORD}"].written > now - merges.GRACE_SECONDS
        }
        for name in sorted({key.split("/")[1] for key in objects if key.startswith("merges/")} - recent):
            bucket.delete_folder(f"{base}/merges/{name}")

    def _record(self, base: str, committed: list[Merge], keys: set[str]) -> None:
        """Updates the run's `written/` markers to match the committed merges."""
        bucket = self.remote.bucket
        added, removed = ({*map(written.key_of, names)} for names in merges.applied((), committed))
        each(lambda key: bucket.put(f"{base}/{key}", b""), added - keys)
        each(bucket.delete, [f"{base}/{key}" for key in removed & keys])

    def _move(self, base: str, merge: Merge, keys: set[str]) -> None:
        bucket = self.remote.bucket
        for name in merge.added:
            if (staged := merge.staged(name)) in keys:
                bucket.copy(f"{base}/{staged}", f"{base}/spans/{name}")
                bucket.delete(f"{base}/{staged}")
        each(bucket.delete, [f"{base}/spans/{name}" for name in merge.removed if f"spans/{name}" in keys])


@contextmanager
def claimed(remote: Remote, run: Run) -> Iterator[Claim]:
    claim = Claim(remote, run, prefix(run, "claims", spool.identity(run.store_root)))
    try:
        claim.sweep(claim.renew())
        yield claim
    finally:
        with suppress(Unreachable):
            remote.bucket.delete(claim.key)
