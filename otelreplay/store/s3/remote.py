"""Keeps an s3:// store and its spool in sync, with no renames and no locks in the bucket.

    store.json, comparisons/ID.json
    runs/run=NAME/head          names the run's generation; without it, that is 0
    runs/run=NAME/GENERATION/   an empty object `run` that marks it as existing, and the run's folders

Appending adds objects to the generation. Replacing fills a new generation and then writes the head;
deleting writes the head of an empty one. A reader checks the head before and after it fetches.
"""

import os
import time
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from otelreplay.model.errors import OtelreplayError
from otelreplay.store.files import listing, unique_name, whole_file
from otelreplay.store.merge_record import Merge, decode_merge
from otelreplay.store.root import FileChoice, Run, StoreRoot
from otelreplay.store.s3 import spool
from otelreplay.store.s3.bucket import Bucket, Object, Unreachable
from otelreplay.store.s3.spool import SyncState
from otelreplay.store.spans import merges, written
from otelreplay.store.version import MARKER, check_marker

_THREADS = 8
_MOST_RACES = 8
_MIRROR_SECONDS = 86400  # a spool that is not read for this long deletes the spans that it uploaded
_Item = TypeVar("_Item")
_Result = TypeVar("_Result")


def each(work: Callable[[_Item], _Result], items: Iterable[_Item]) -> list[_Result]:
    """Does the work in parallel threads, since a request spends most of its time waiting."""
    if len(items := list(items)) < 2:
        return [work(item) for item in items]
    with ThreadPoolExecutor(_THREADS) as pool:
        return list(pool.map(work, items))


def prefix(run: Run, *below: str) -> str:
    return "/".join(("runs", run.path.name, *below))


@dataclass(frozen=True)
class Remote:
    """Uploads, downloads and replaces the runs in one bucket."""

    bucket: Bucket

    def check(self, to_write: bool = False) -> None:
        """Checks the store's format, and that the bucket exists, or it would read as an empty store."""
        if (marker := self.bucket.get("store.json")) is not None:
            return check_marker(marker, f"{self.bucket.url}/store.json")
        self.bucket.check_exists()
        if to_write:
            self.bucket.put("store.json", MARKER)

    def head(self, run: Run) -> str:
        head = self.bucket.get(prefix(run, "head"))
        if head is not None and not _is_generation(head):
            raise OtelreplayError(
                "damaged", place=f"{self.bucket.url}/{prefix(run, 'head')}", fix="record the run again"
            )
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
            if (state := SyncState.of(run)).generation not in (None, generation):
                state.follow(run, generation)
                state.save(run)
            return spool.has_unsent(run) or self.bucket.has(prefix(run, generation, "run"))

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
            state = SyncState.of(run)
            state.follow(run, self.head(run))
            self._send(run, run, state)
            if state.read < time.time() - _MIRROR_SECONDS:
                state.evict(run, [key for key in state.stamps if key.startswith(("spans/", "logs/"))])
                state.save(run)

    def _send(self, run: Run, source: Run, state: SyncState) -> None:
        """Uploads spans last, so a reader that finds them also finds their losses, calls and logs."""
        if not (unsent := state.unsent(source)):
            return
        base = prefix(run, state.generation or "0")

        def upload(key: str) -> None:
            self.bucket.upload(f"{base}/{key}", source.path / key)
            state.stamps[key] = unsent[key]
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
                state.save(run)

    @contextmanager
    def fetched(self, run: Run, choose: FileChoice | None = None) -> Iterator[None]:
        """During the block, the spool holds the bucket's version of the run, and any unsent files.

        With `choose`, it may lack the files of spans that were not chosen.
        """
        if spool.staging(run).exists():
            yield
            return
        with spool.lock(run):
            self.check()
            for _ in range(_MOST_RACES):
                with suppress(FileNotFoundError):  # the run was compacted or replaced meanwhile
                    if self._fetch(run, choose):
                        break
            else:
                fix = "try again, and if it stays so, restore its missing objects"
                raise OtelreplayError(
                    f"run '{run.name}' in {self.bucket.url} kept changing as it was read", fix=fix
                )
            yield

    def _fetch(self, run: Run, choose: FileChoice | None) -> bool:
        state = SyncState.of(run)
        state.follow(run, generation := self.head(run))
        self._send(run, run, state)
        base = prefix(run, generation)
        sizes, staged, lost = self._contents(base)
        # A file that was uploaded between two listings looks lost once, so a second look confirms it.
        state.lost = sorted(lost & self._contents(base)[2]) if lost else []
        gone = [key for key in state.stamps if key not in sizes]
        merges.retire(run, [key.removeprefix("spans/") for key in gone if key.startswith("spans/")])
        state.evict(run, gone)
        wanted = [key for key, size in sizes.items() if _size(run.path / key) < size]
        if choose:
            missing = {key.removeprefix("spans/") for key in wanted if key.startswith("spans/")}
            chosen = choose(missing, partial(self._opened, base, staged))
            left_out = {f"spans/{name}" for name in missing.difference(chosen)}
            wanted = [key for key in wanted if key not in left_out]
        # These are saved before the download, or a kill would leave a downloaded file looking unsent.
        state.stamps |= {key: 0 if key.startswith("notes/") else spool.FETCHED for key in wanted}
        state.read = time.time()
        state.save(run)
        each(lambda key: self._download(run.path / key, base, staged.get(key), key), wanted)
        merges.sweep_retired(run)
        return self.head(run) == generation

    def _contents(self, base: str) -> tuple[dict[str, int], dict[str, str], set[str]]:
        """Returns each file's minimum size, the staged key of each merged file, and the missing files."""
        # A listing is not atomic. Spans are listed first because everything else is written before them.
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

    def committed(self, base: str, objects: dict[str, Object]) -> list[Merge]:
        def read(key: str) -> Merge:
            return decode_merge(
                b"".join(self.bucket.chunks(f"{base}/{key}")), f"{self.bucket.url}/{base}/{key}"
            )

        return each(read, sorted(key for key in objects if key.endswith(f"/{merges.RECORD}")))

    @contextmanager
    def _opened(self, base: str, staged: dict[str, str], name: str) -> Iterator[Any]:
        """Opens a file of spans in the bucket, where a compaction may not have moved it into place yet."""
        key, file = f"spans/{name}", None
        with ExitStack() as stack:
            if key in staged:
                with suppress(FileNotFoundError):
                    file = stack.enter_context(self.bucket.opened(f"{base}/{staged[key]}"))
            yield stack.enter_context(self.bucket.opened(f"{base}/{key}")) if file is None else file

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
        """Replaces or deletes the run in the bucket. The block does the same in the spool."""
        if scratch is None and spool.staging(run).exists():
            yield
            spool.staging(run).unlink(missing_ok=True)
            return
        with spool.lock(run):
            self.check(to_write=True)
            state = SyncState(generation := unique_name(), read=time.time())
            if scratch:
                self._send(run, scratch, state)
                self.bucket.put(prefix(run, generation, "run"), b"")
            old = self.bucket.get(prefix(run, "head")) or b"0"
            self.bucket.put(prefix(run, "head"), generation.encode())
            if scratch:
                state.save(scratch)
            yield
            if scratch:
                spool.staging(scratch).unlink(missing_ok=True)
        if _is_generation(old):
            with suppress(Unreachable):  # `compact` deletes whatever is left
                self.bucket.delete_folder(prefix(run, old.decode()))


def _is_generation(head: bytes) -> bool:
    return head.replace(b"-", b"").isalnum()


def _size(path: Path) -> int:
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return -1
