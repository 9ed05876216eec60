"""The files in a run's `cache/`.

A stale cache would be a wrong pass, so each name holds a hash of the run's files, of the source code
and of the price table's version. Anything else that a file depends on goes into its suffix.
"""

import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from time import time
from typing import Any, TypeVar

import msgspec
import xxhash
import zstandard

from otelreplay.store.files import listing, whole_file
from otelreplay.store.spans.snapshot import Snapshot

T = TypeVar("T")

_STALE_SECONDS = 600  # another process may still be reading an older cache


@cache
def code_key() -> str:
    """Hashes the whole package, so that no list of the folders that matter can go out of date."""
    hasher = xxhash.xxh3_64(version("genai-prices").encode())
    # Every command pays for this, and `Path.rglob` is slower.
    for folder, subfolders, names in os.walk(str(files("otelreplay"))):
        subfolders[:] = sorted(set(subfolders) - {"__pycache__"})
        for name in sorted(names):
            if name.endswith(".py"):
                with open(f"{folder}/{name}", "rb", buffering=0) as source:
                    hasher.update(source.read())
    return hasher.hexdigest()


def stem(snapshot: Snapshot) -> str:
    return f"{snapshot.key}-{code_key()}"


def path_of(snapshot: Snapshot, ending: str) -> Path:
    return snapshot.run.path / "cache" / f"{stem(snapshot)}.{ending}"


def stamp(path: Path) -> str:
    status = path.stat()
    return f"{status.st_size}-{status.st_mtime_ns}"


def write(path: Path, value: Any) -> None:
    packed = zstandard.compress(msgspec.msgpack.encode(value), 1)
    with whole_file(path) as scratch:
        scratch.write_bytes(xxhash.xxh3_64_digest(packed) + packed)


def read(path: Path, shape: Any) -> Any:
    """Raises `OSError` if the file is missing, and `ValueError` if it is damaged."""
    data = memoryview(path.read_bytes())
    if xxhash.xxh3_64_digest(data[8:]) != data[:8]:
        raise ValueError(f"{path} is damaged")
    return msgspec.msgpack.decode(zstandard.decompress(data[8:]), type=shape)


def keep(snapshot: Snapshot, ending: str, value: Any) -> None:
    """Caches the value, unless the store is read-only."""
    path = path_of(snapshot, ending)
    with suppress(OSError):
        path.parent.mkdir(exist_ok=True)
        write(path, value)
        sweep(path.parent, stem(snapshot))


def kept(snapshot: Snapshot, ending: str, shape: type[T], make: Callable[[], T]) -> T:
    """Returns the cached value, or makes and caches it."""
    try:
        value: T = read(path_of(snapshot, ending), shape)
    except (OSError, ValueError):
        keep(snapshot, ending, value := make())
    return value


def sweep(folder: Path, current: str) -> None:
    for name in listing(folder):
        with suppress(OSError):
            if not name.startswith(current) and (folder / name).stat().st_mtime < time() - _STALE_SECONDS:
                (folder / name).unlink()
