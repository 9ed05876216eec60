"""Reads and writes `checkpoints/NAME-SOURCE.json`, where NAME and SOURCE are hashes."""

import hashlib
from pathlib import Path
from typing import Any

from msgspec import Struct

from otelreplay.branches.branch_records import Point, read_record, write_record
from otelreplay.store.files import listing
from otelreplay.store.root import StoreRoot

FORMAT = 1


class Checkpoint(Struct, kw_only=True):
    format: int
    name: str
    created: str
    at: Point | None = None  # `None` if nothing was being recorded
    state: Any = None
    conversation: list[dict[str, Any]] = []
    commit: str | None = None  # in the store's own git repository
    files: list[str] = []

    @property
    def source(self) -> str | None:
        return self.at.source if self.at else None


def key_of(name: str, source: str | None) -> str:
    """The key includes the source, because one agent uses the same checkpoint names in every run."""
    return f"{_hashed(name)}-{_hashed(source or '')}"


def folder_of(store_root: StoreRoot) -> Path:
    return store_root.path / "checkpoints"


def all_checkpoints(store_root: StoreRoot, name: str | None = None) -> list[Checkpoint]:
    """Returns the checkpoints, oldest first."""
    start, folder = "" if name is None else _hashed(name), folder_of(store_root)
    files = [file for file in listing(folder) if file.startswith(start) and file.endswith(".json")]
    found = (read_record(folder / file, Checkpoint, FORMAT) for file in files)
    return sorted((it for it in found if it), key=lambda checkpoint: checkpoint.created)


def save_checkpoint(store_root: StoreRoot, checkpoint: Checkpoint) -> None:
    store_root.create()
    folder_of(store_root).mkdir(exist_ok=True)
    write_record(folder_of(store_root) / f"{key_of(checkpoint.name, checkpoint.source)}.json", checkpoint)


def _hashed(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:16]
