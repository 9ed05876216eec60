"""A store's layout, the interface of its backend, and the operations on whole runs.

    store.json                          the format version
    runs/run=NAME/spans/*.parquet       the spans
    runs/run=NAME/written/              empty files: the name of each Parquet file, to notice a lost one
    runs/run=NAME/journal/*.journal     spans not yet flushed to Parquet
    runs/run=NAME/logs/*.logs           log records, joined to their spans when read
    runs/run=NAME/notes/KIND.TEXT       empty files: losses, commits, failed commands, an export's pages
    runs/run=NAME/checks/results.json   what `test` found
    runs/run=NAME/merges/, retired/     what `compact` swaps in and out
    runs/run=NAME/cache/                derived, and safe to delete
    comparisons/ID.json
    divergences/ID.pq                   Parquet, of a comparison that ran on Ray

A run is one folder, so one rename replaces or removes it. For an s3:// store, this is the
layout of its spool on this machine.
"""

import errno
import hashlib
import os
import shutil
import sys
import tempfile
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from urllib.parse import quote, unquote

from otelreplay.model.errors import OtelreplayError, did_you_mean, first_line
from otelreplay.store.files import listing, move, unique_name, whole_file
from otelreplay.store.version import MARKER, check_marker

if TYPE_CHECKING:
    from otelreplay.store.merge_record import Merge

ADDRESS = "bucket.json"  # a folder that holds this file is the spool of an s3:// store
# A writer that has just seen its journal in place does not look again for this long. Whoever removes a run
# waits as long, so that no span which ends afterwards goes to the removed files.
NOTICE_SECONDS = 0.001
_MARKER_FILE = "store.json"
_OWN_ENTRIES = (_MARKER_FILE, ADDRESS, "runs", "comparisons", "divergences", "checkpoints", "locks")
_LONGEST_NAME = 200  # in characters after escaping; file systems allow 255
_LONGEST_WINDOWS_PATH = 259
_MOST_RACES = 100

SpanOpener = Callable[[str], AbstractContextManager[Any]]  # opens a Parquet file of spans by its name
# Takes the names of the files of spans that this machine lacks, and returns those to fetch.
FileChoice = Callable[[Collection[str], SpanOpener], Collection[str]]


class Uploads(Protocol):
    """Uploads a store's local files for a writer that must not fail when the network does."""

    def soon(self) -> None:
        """Starts an upload in the background."""

    def now(self) -> bool:
        """Uploads, and returns whether everything arrived. If not, it retries until `close`."""

    def close(self) -> None:
        """Stops the background uploads, and makes one last attempt."""


class Backend(ABC):
    """Where a store's data is kept for good: in the local folder itself, or in a bucket.

    Spans, calls and notes are always written to and read from the local folder, `StoreRoot.path`. A
    remote backend keeps that folder in sync. Backends are hashed and pickled, so make one a frozen
    dataclass.
    """

    @property
    @abstractmethod
    def url(self) -> str | None:
        """The address of a remote store, or None if the local folder is the store."""

    @abstractmethod
    def runs(self, store_root: "StoreRoot") -> "list[Run]": ...

    @abstractmethod
    def exists(self, run: "Run") -> bool: ...

    @abstractmethod
    def fetched(self, run: "Run", choose: FileChoice | None = None) -> AbstractContextManager[None]:
        """Brings the run's local folder up to date for the block, or raises if it cannot."""

    @abstractmethod
    def send(self, run: "Run") -> None:
        """Uploads what was added to the run's local folder, or raises if it cannot."""

    @abstractmethod
    def uploader(self, store_root: "StoreRoot") -> Uploads: ...

    @abstractmethod
    def stage(self, scratch: "Run") -> None:
        """Keeps a scratch run on this machine until it replaces another run."""

    @abstractmethod
    def replacing(self, run: "Run", scratch: "Run | None") -> AbstractContextManager[None]:
        """Replaces the run with `scratch`, or deletes it. The block does the same to the local folder."""

    @abstractmethod
    def compacting(self, run: "Run") -> AbstractContextManager[Callable[["Merge"], None]]:
        """Keeps other machines from compacting the run, and gives the function that commits a merge."""

    @abstractmethod
    def detected_losses(self, run: "Run") -> list[str]:
        """Describes the losses that no writer could note. Implement it with `spans.losses.detect`."""

    @abstractmethod
    def span_opener(self, run: "Run") -> SpanOpener | None:
        """A picklable function with which another machine reads the run, or None if it reads by path."""

    @abstractmethod
    def uploaded(self) -> Mapping[str, Mapping[str, tuple[int, float]]]:
        """The size and write time of each remote file, grouped by run folder and under `comparisons`.

        The web UI polls this, so the answer may be some seconds old.
        """

    # The remaining methods handle files that belong to no run and never change, such as comparisons.
    # A key is a path within the store.

    @abstractmethod
    def put(self, store_root: "StoreRoot", key: str, data: bytes) -> None:
        """Writes the file atomically."""

    @abstractmethod
    def local_copy(self, store_root: "StoreRoot", key: str) -> Path:
        """The path from which to read the file. If the store lacks the file, the path does not exist."""

    @abstractmethod
    def delete(self, store_root: "StoreRoot", key: str) -> None:
        """Deletes the file if it exists."""

    @abstractmethod
    def names(self, store_root: "StoreRoot", folder: str) -> list[str]:
        """The sorted names in a folder of the store."""

    @abstractmethod
    def write_times(self, store_root: "StoreRoot", folder: str) -> dict[str, float]:
        """When each file in a folder of the store was written, in seconds since the epoch."""


def note_name(folder: Path, kind: str, text: str) -> str:
    """The name of a note's file in this folder. A text that is too long for a name is cut."""
    name = f"{kind}.{quote(text, safe=' ,;()')[:_LONGEST_NAME]}"
    if sys.platform == "win32":
        return name[: max(len(kind) + 2, _LONGEST_WINDOWS_PATH - len(str(folder)) - 1)].rstrip(". ")
    return name


def create_store(path: Path) -> None:
    """Creates the folder, its format marker and its .gitignore, unless they exist."""
    if not (path / _MARKER_FILE).exists():
        path.mkdir(parents=True, exist_ok=True)
        with whole_file(path / _MARKER_FILE) as scratch:
            scratch.write_bytes(MARKER)
    if not (path / ".gitignore").exists():
        with suppress(OSError):  # A store that cannot be written can still be read.
            _hide_from_git(path)


def _hide_from_git(path: Path) -> None:
    """If the folder also holds the user's files, only the store's own are ignored."""
    others = [
        name for name in os.listdir(path) if name == ".git" or (name[0] != "." and name not in _OWN_ENTRIES)
    ]
    lines = [f"/{name}" for name in (*_OWN_ENTRIES, ".removed-*", ".*.tmp")] if others else ["*"]
    with open(path / ".gitignore", "x", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in lines)


@dataclass(frozen=True)
class StoreRoot:
    """An open store: its local folder and its backend. Get one from `opening.open_store`."""

    path: Path
    backend: Backend

    @property
    def name(self) -> str:
        """The store's address or path, as messages show it."""
        return self.backend.url or str(self.path)

    @property
    def is_remote(self) -> bool:
        return self.backend.url is not None

    @property
    def marker(self) -> Path:
        return self.path / _MARKER_FILE

    def create(self) -> None:
        create_store(self.path)

    def check_format(self) -> None:
        """Refuses a local folder whose marker is damaged or from a newer version."""
        with suppress(OSError):
            check_marker(self.marker.read_bytes(), self.marker)

    def uploader(self) -> Uploads:
        return self.backend.uploader(self)

    def run(self, name: str) -> "Run":
        if not name.strip() or not name.isprintable() or len(quote(name, safe="")) > _LONGEST_NAME:
            raise OtelreplayError(
                f"{name[:40]!r} cannot name a run", fix="use a short name such as 'main' or 'pr-481'"
            )
        run = Run(self, name)
        if sys.platform == "win32" and name.endswith("."):
            raise OtelreplayError(f"{name[:40]!r} cannot name a run on Windows", fix="leave out the last dot")
        # On a disk that ignores case, recording this run would replace the other one.
        if sys.platform != "linux" and os.path.isdir(run.path):
            twins = [known.name for known in self.local_runs() if known.name.lower() == name.lower()]
            if twins and name not in twins:
                problem = f"this disk does not tell the run '{name}' from '{twins[0]}'"
                raise OtelreplayError(problem, fix=f"write '{twins[0]}', or choose another name")
        return run

    def runs(self) -> "list[Run]":
        return self.backend.runs(self)

    def local_runs(self) -> "list[Run]":
        return self.runs_named(listing(self.path / "runs"))

    def runs_named(self, folders: Iterable[str]) -> "list[Run]":
        return [Run(self, unquote(name[4:])) for name in sorted(folders) if name.startswith("run=")]

    def existing_run(self, name: str) -> "Run":
        run = self.run(name)
        if run.exists():
            return run
        hint = did_you_mean(name, [known.name for known in self.runs()])
        raise OtelreplayError(f"no run '{name}' in {self.name}{hint or '; `otelreplay list` shows the runs'}")


@dataclass(frozen=True)
class Run:
    store_root: StoreRoot
    name: str

    @property
    def path(self) -> Path:
        return self.store_root.path / "runs" / f"run={quote(self.name, safe='')}"

    def exists(self) -> bool:
        return self.store_root.backend.exists(self) or bool(self._noted("loss"))

    def fetched(self, choose: FileChoice | None = None) -> AbstractContextManager[None]:
        """Keeps the run's local folder up to date for the block. Raises if a bucket cannot be reached."""
        return self.store_root.backend.fetched(self, choose)

    def send(self) -> None:
        """Uploads the run's new files if the store is remote, and raises if that fails."""
        self.store_root.backend.send(self)

    def folder(self, name: str) -> Path:
        """A subfolder of the run, which is created if it does not exist."""
        self.store_root.create()
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def scratch(self) -> "Run":
        """A new run to fill before it replaces this one. If its writer dies, it stays in the store."""
        scratch = Run(self.store_root, f"{self.name}~{os.urandom(4).hex()}")
        self.store_root.backend.stage(scratch)
        return scratch

    def note(self, kind: str, text: str) -> None:
        """Stores a note as the name of an empty file, since a full disk often still accepts one.

        If even that fails, a loss is noted in the system's temporary folder, so that the incomplete run
        cannot pass a gate on this machine.
        """
        try:
            (self.folder("notes") / note_name(self.path / "notes", kind, text)).touch()
        except OSError:
            if kind == "loss":
                with suppress(OSError):
                    self._outside_notes.mkdir(exist_ok=True)
                    (self._outside_notes / note_name(self._outside_notes, kind, text)).touch()

    def notes(self, kind: str) -> list[str]:
        """The texts of one kind. Losses include missing files, and missing pages of an export."""
        if kind != "loss":
            return self._noted(kind)
        return sorted({*self._noted(kind), *self.store_root.backend.detected_losses(self)})

    def _noted(self, kind: str) -> list[str]:
        names = listing(self.path / "notes") + self.notes_outside()
        return sorted({unquote(name.partition(".")[2]) for name in names if name.startswith(f"{kind}.")})

    def notes_outside(self) -> list[str]:
        """The notes that had to go to the temporary folder, unless they predate this store."""
        with suppress(OSError, OtelreplayError):
            made = self.store_root.marker.stat().st_mtime_ns if self.store_root.marker.exists() else 0
            outside = self._outside_notes
            return [name for name in listing(outside) if (outside / name).stat().st_mtime_ns >= made]
        return []

    @property
    def _outside_notes(self) -> Path:
        key = hashlib.sha256(os.fsencode(self.path)).hexdigest()[:24]
        return Path(tempfile.gettempdir()) / f"otelreplay-loss-{key}"

    def replace_with(self, scratch: "Run") -> None:
        scratch.folder("spans")
        for loss in scratch._noted("loss"):
            scratch.note("loss", loss)
        try:
            with self.store_root.backend.replacing(self, scratch):
                self._swap_in(scratch)
        except OtelreplayError as error:
            raise OSError(str(error)) from error  # callers try again, and keep the scratch run
        for folder in (self._outside_notes, scratch._outside_notes):
            shutil.rmtree(folder, ignore_errors=True)

    def _swap_in(self, scratch: "Run") -> None:
        """Another recording or a live writer may take the name between the two renames. The last one wins."""
        removed = [self._move_aside()]
        try:
            while True:
                try:
                    return move(scratch.path, self.path)
                except OSError as error:
                    is_taken = error.errno in (errno.EEXIST, errno.ENOTEMPTY) or self.path.is_dir()
                    if not is_taken or len(removed) > _MOST_RACES:
                        with suppress(OSError):
                            removed[0].rename(self.path)  # the old run is better than none
                        raise
                removed.append(self._move_aside())
        finally:
            for folder in removed:
                shutil.rmtree(folder, ignore_errors=True)

    def delete(self) -> None:
        try:
            with self.store_root.backend.replacing(self, None):
                shutil.rmtree(self._move_aside(), ignore_errors=True)
        except PermissionError as error:
            fix = "check its permissions; on Windows, first stop the programs that read or write it"
            raise OtelreplayError(
                f"cannot be deleted ({first_line(error)})", place=self.path, fix=fix
            ) from error
        shutil.rmtree(self._outside_notes, ignore_errors=True)

    def _move_aside(self) -> Path:
        aside = self.store_root.path / f".removed-{unique_name()}"
        with suppress(FileNotFoundError):
            move(self.path, aside)
            time.sleep(NOTICE_SECONDS)
        return aside
