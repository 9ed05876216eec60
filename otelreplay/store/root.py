"""Where things are in a store, and the operations on whole runs.

    store.json                          the format version
    runs/run=NAME/spans/*.parquet       the record
    runs/run=NAME/written/              empty files: the name of each Parquet file, to notice a lost one
    runs/run=NAME/journal/*.journal     spans not yet folded into Parquet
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

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote, unquote

from otelreplay.model.errors import OtelreplayError, check_version, did_you_mean
from otelreplay.store.files import listing, unique_name, whole_file

if TYPE_CHECKING:
    from otelreplay.store.s3.remote import Remote

FORMAT = 1
MARKER = json.dumps({"format": FORMAT}).encode() + b"\n"
ADDRESS = "bucket.json"  # makes a folder the spool of an s3:// store
_LONGEST_NAME = 200  # once escaped; file systems stop at 255


def check_format(version: object, place: Path | str) -> None:
    if not isinstance(version, int):
        raise OtelreplayError(f"{place}: no otelreplay format version in it; move the file out of the store")
    check_version(version, FORMAT, place)


def check_marker(data: bytes, place: Path | str) -> None:
    try:
        check_format(json.loads(data)["format"], place)
    except (ValueError, KeyError, TypeError) as error:
        raise OtelreplayError(f'{place}: damaged; write {{"format": {FORMAT}}} to it') from error


@dataclass(frozen=True)
class StoreRoot:
    path: Path
    remote: "Remote | None" = None

    @property
    def name(self) -> str:
        """For messages."""
        return self.remote.bucket.url if self.remote else str(self.path)

    @property
    def marker(self) -> Path:
        return self.path / "store.json"

    def create(self) -> None:
        if self.marker.exists():
            return
        is_new = not self.path.exists()
        self.path.mkdir(parents=True, exist_ok=True)
        with whole_file(self.marker) as scratch:
            scratch.write_bytes(MARKER)
        if is_new:
            (self.path / ".gitignore").write_text("*\n")

    def run(self, name: str) -> "Run":
        if not name.strip() or not name.isprintable() or len(quote(name, safe="")) > _LONGEST_NAME:
            raise OtelreplayError(
                f"{name[:40]!r} cannot name a run; use a short name such as 'main' or 'pr-481'"
            )
        return Run(self, name)

    def runs(self) -> "list[Run]":
        return self.remote.runs(self) if self.remote else self.local_runs()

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
        remote = self.store_root.remote
        return (remote.exists(self) if remote else self.path.is_dir()) or bool(self._noted("loss"))

    def fetched(self) -> AbstractContextManager[None]:
        """Inside, the run's folder is up to date. Refuses if its bucket cannot be reached."""
        return self.store_root.remote.fetched(self) if self.store_root.remote else nullcontext()

    def folder(self, name: str) -> Path:
        """One of the run's folders, made if need be."""
        self.store_root.create()
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name

    def scratch(self) -> "Run":
        """A run to fill before it takes this one's place. If the writer dies, it stays in the list."""
        scratch = Run(self.store_root, f"{self.name}~{os.urandom(4).hex()}")
        if self.store_root.remote:
            self.store_root.remote.stage(scratch)
        return scratch

    def note(self, kind: str, text: str) -> None:
        """The text is the file's name, since a full disk often still takes an empty file.

        Where even that fails, a loss is noted among the temporary files, so that what the run
        already holds cannot pass a gate on this machine.
        """
        name = f"{kind}.{quote(text, safe=' ,;()')[:_LONGEST_NAME]}"
        try:
            (self.folder("notes") / name).touch()
        except OSError:
            if kind == "loss":
                with suppress(OSError):
                    self._outside_notes.mkdir(exist_ok=True)
                    (self._outside_notes / name).touch()

    def notes(self, kind: str) -> list[str]:
        """The losses include a file that has gone, and the pages that an export still lacks."""
        if kind != "loss":
            return self._noted(kind)
        from otelreplay.store.spans import losses  # it builds on this module

        return sorted({*self._noted(kind), *losses.found_in(self)})

    def _noted(self, kind: str) -> list[str]:
        names = listing(self.path / "notes") + self.notes_outside()
        return sorted({unquote(name.partition(".")[2]) for name in names if name.startswith(f"{kind}.")})

    def notes_outside(self) -> list[str]:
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
            with self._replacing(scratch):
                old = self._set_aside()
                scratch.path.rename(self.path)
        except OtelreplayError as error:
            raise OSError(str(error)) from error  # callers try again, and keep the scratch run
        for folder in (old, self._outside_notes, scratch._outside_notes):
            shutil.rmtree(folder, ignore_errors=True)

    def delete(self) -> None:
        with self._replacing(None):
            shutil.rmtree(self._set_aside(), ignore_errors=True)
        shutil.rmtree(self._outside_notes, ignore_errors=True)

    def _replacing(self, scratch: "Run | None") -> AbstractContextManager[None]:
        return self.store_root.remote.replacing(self, scratch) if self.store_root.remote else nullcontext()

    def _set_aside(self) -> Path:
        aside = self.store_root.path / f".removed-{unique_name()}"
        with suppress(FileNotFoundError):
            self.path.rename(aside)
        return aside
