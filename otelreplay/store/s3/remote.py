"""Keeps an s3:// store and its spool in step, with no renames and no locks in the bucket.

    store.json, comparisons/ID.json
    runs/run=NAME/head          names the run's generation; without it, that is 0
    runs/run=NAME/GENERATION/   `run`, which says that it exists, and the folders of a local run

Appending adds objects to the generation. Replacing fills a new generation and then writes the head;
deleting writes the head of an empty one. A reader checks the head before and after it fetches.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from otelreplay.model.errors import OtelreplayError
from otelreplay.store.files import listing, unique_name, whole_file
from otelreplay.store.root import MARKER, Run, StoreRoot, check_marker
from otelreplay.store.s3 import spool
from otelreplay.store.s3.bucket import Bucket, Object, Unreachable
from otelreplay.store.s3.spool import SyncState
from otelreplay.store.spans import merges, written

_THREADS = 8
_MOST_RACES = 8
_MIRROR_SECONDS = 86400  # a spool that nobody reads from for so long keeps nothing that it has sent
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def each(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Side by side, since a request is mostly waiting."""
    if len(items := list(items)) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work, items))


def prefix(run: Run, *below: str) -> str:
    return "/".join(("runs", run.path.name, *below))


@dataclass(frozen=True)
class Remote:
    bucket: Bucket

    def check(self, to_write: bool = False) -> None:
        """A missing bucket must not read as an empty store."""
        if (marker := self.bucket.get("store.json")) is not None:
            return check_marker(marker, f"{self.bucket.url}/store.json")
        self.bucket.check_exists()
        if to_write:
            self.bucket.put("store.json", MARKER)

    def head(self, run: Run) -> str:
        head = self.bucket.get(prefix(run, "head"))
        if head is not None and not head.replace(b"-", b"").isalnum():
            raise OtelreplayError(f"{self.bucket.url}/{prefix(run, 'head')}: damaged; record the run again")
        return "0" if head is None else head.decode()

    def runs(self, store_root: StoreRoot) -> list[Run]:
        self.check()
        known = store_root.runs_named(
            {*self.bucket.list("runs", recursive=False), *listing(store_root.path / "runs")}
        )
        return [run for run, exists in zip(known, each(self._exists, known), strict=True) if exists]

    def exists(self, run: Run) -> bool:
        self.check()
        return self._exists(run)

    def _exists(self, run: Run) -> bool:
        if spool.staging(run).exists():
            return run.path.is_dir()
        with spool.lock(run):
            generation = self.head(run)
            if (ledger := SyncState.of(run)).generation not in (None, generation):
                ledger.follow(run, generation)
                ledger.save(run)
            return spool.holds_more(run) or self.bucket.has(prefix(run, generation, "run"))

    def stage(self, scratch: Run) -> None:
        with suppress(OSError):  # then the run cannot be written either, and its writer says so
            spool.staging(scratch).parent.mkdir(exist_ok=True)
            spool.staging(scratch).touch()

    def send_all(self, store_root: StoreRoot) -> None:
        self.check(to_write=True)
        faults = []
        for run in store_root.local_runs():
            try:
                self.send(run)
            except Unreachable:
                raise
            except (OSError, OtelreplayError) as error:  # one damaged run must not hold up the others
                faults.append(error)
        if faults:
            raise faults[0]

    def send(self, run: Run) -> None:
        if spool.staging(run).exists() or not SyncState.of(run).unsent(run):
            return
        with spool.lock(run):
            ledger = SyncState.of(run)
            ledger.follow(run, self.head(run))
            self._send(run, run, ledger)
            if ledger.read < time.time() - _MIRROR_SECONDS:
                ledger.evict(run, [key for key in ledger.stamps if key.startswith(("spans/", "logs/"))])
                ledger.save(run)

    def _send(self, run: Run, source: Run, ledger: SyncState) -> None:
        """Spans go last: a reader that finds them also finds their losses, calls and log records."""
        if not (unsent := ledger.unsent(source)):
            return
        base = prefix(run, ledger.generation or "0")

        def upload(key: str) -> None:
            self.bucket.upload(f"{base}/{key}", source.path / key)
            ledger.stamps[key] = unsent[key]
            if key.startswith("spans/"):
                self.bucket.put(f"{base}/{written.key_of(key.removeprefix('spans/'))}", b"")

        self.check(to_write=True)
        try:
            for name in source.notes_outside():
                self.bucket.put(f"{base}/notes/{name}", b"")
            each(upload, [key for key in unsent if not key.startswith("spans/")])
            self.bucket.put(f"{base}/run", b"")
            each(upload, [key for key in unsent if key.startswith("spans/")])
        finally:
            if source is run:  # a scratch run's generation counts only once the head names it
                ledger.save(run)

    @contextmanager
    def fetched(self, run: Run) -> Iterator[None]:
        """Inside, the spool holds the run as the bucket has it, and whatever is still to be sent."""
        if spool.staging(run).exists():
            yield
            return
        with spool.lock(run):
            self.check()
            for _ in range(_MOST_RACES):
                with suppress(FileNotFoundError):  # compacted or replaced meanwhile
                    if self._fetch(run):
                        break
            else:
                mend = "try again, and if it stays so, restore its missing objects"
                raise OtelreplayError(
                    f"run '{run.name}' in {self.bucket.url} kept changing as it was read; {mend}"
                )
            yield

    def _fetch(self, run: Run) -> bool:
        ledger = SyncState.of(run)
        ledger.follow(run, generation := self.head(run))
        self._send(run, run, ledger)
        base = prefix(run, generation)
        sizes, staged, lost = self._contents(base)
        # A file that came between two listings looks lost once, but not twice.
        ledger.lost = sorted(lost & self._contents(base)[2]) if lost else []
        gone = [key for key in ledger.stamps if key not in sizes]
        merges.retire(run, [key.removeprefix("spans/") for key in gone if key.startswith("spans/")])
        ledger.evict(run, gone)
        wanted = [key for key, size in sizes.items() if _size(run.path / key) < size]
        # Entered first, or a kill would leave a fetched file looking like one to send.
        ledger.stamps |= {key: 0 if key.startswith("notes/") else spool.FETCHED for key in wanted}
        ledger.read = time.time()
        ledger.save(run)
        each(lambda key: self._download(run.path / key, base, staged.get(key), key), wanted)
        merges.sweep_retired(run)
        return self.head(run) == generation

    def _contents(self, base: str) -> tuple[dict[str, int], dict[str, str], set[str]]:
        """The least size of each file that counts, where merged ones wait, and which seem lost."""
        # Spans first, since a listing is not one moment, and everything else is written before them.
        listed = [name for name in self.bucket.list(f"{base}/spans") if name.endswith(".parquet")]
        objects = self.bucket.list(base)
        committed = self.committed(base, objects)
        names, removed = merges.applied(listed, committed)
        sizes = {f"spans/{name}": 0 for name in names}
        recorded = set()
        for key, found in objects.items():
            folder, _, name = key.partition("/")
            is_plain = name and "/" not in name and not any(part.startswith(".") for part in (folder, name))
            if is_plain and folder == written.FOLDER:
                recorded.add(f"{name}.parquet")
            elif is_plain and folder not in ("spans", "merges"):
                sizes[key] = found.size
        staged = {f"spans/{name}": merge.staged(name) for merge in committed for name in merge.added}
        return sizes, staged, recorded - removed - set(names)

    def committed(self, base: str, objects: dict[str, Object]) -> list[merges.Merge]:
        def read(key: str) -> merges.Merge:
            return merges.decode(
                b"".join(self.bucket.chunks(f"{base}/{key}")), f"{self.bucket.url}/{base}/{key}"
            )

        return each(read, sorted(key for key in objects if key.endswith(f"/{merges.RECORD}")))

    def _download(self, path: Path, base: str, staged: str | None, key: str) -> None:
        path.parent.mkdir(exist_ok=True)
        if staged:
            with suppress(FileNotFoundError):
                return self.download(f"{base}/{staged}", path)
        self.download(f"{base}/{key}", path)

    def download(self, key: str, path: Path) -> None:
        with whole_file(path) as scratch:
            with scratch.open("wb") as file:
                file.writelines(self.bucket.chunks(key))
            if path.parent.name == "notes":
                os.utime(scratch, ns=(0, 0))

    @contextmanager
    def replacing(self, run: Run, scratch: Run | None) -> Iterator[None]:
        """Replaces or deletes the run in the bucket; inside, do the same in the spool."""
        if scratch is None and spool.staging(run).exists():
            yield
            spool.staging(run).unlink(missing_ok=True)
            return
        with spool.lock(run):
            self.check(to_write=True)
            ledger = SyncState(generation := unique_name(), read=time.time())
            if scratch:
                self._send(run, scratch, ledger)
                self.bucket.put(prefix(run, generation, "run"), b"")
            old = (self.bucket.get(prefix(run, "head")) or b"0").decode(errors="replace")
            self.bucket.put(prefix(run, "head"), generation.encode())
            if scratch:
                ledger.save(scratch)
            yield
            if scratch:
                spool.staging(scratch).unlink(missing_ok=True)
        if old.replace("-", "").isalnum():
            with suppress(Unreachable):  # `compact` sweeps what is left
                self.bucket.delete_folder(prefix(run, old))


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return -1
