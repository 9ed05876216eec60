"""The files in a run's `cache/`. Where the store is read-only, new ones go to a temporary folder.

A stale cache would be a wrong pass, so the file that lists the others has in its name a hash of the source
code and of the price table's version, and each piece that is read has a checksum.
"""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from importlib.metadata import version
from importlib.resources import files
from pathlib import Path
from time import time
from typing import TYPE_CHECKING, Any, TypeVar

import msgspec
import xxhash
import zstandard

from otelreplay.store.files import listing, whole_file
from otelreplay.store.root import Run

if TYPE_CHECKING:
    from otelreplay.store.spans.snapshot import Snapshot

if sys.platform != "win32":
    import fcntl

T = TypeVar("T")

GRACE_SECONDS = 600  # another process may still be reading a file that was replaced
_temporary: dict[Path, "tempfile.TemporaryDirectory[str]"] = {}  # by run; deleted when the process exits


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


def folders(run: Run) -> list[Path]:
    """The run's cache, and then this process's temporary one if it has needed one."""
    temporary = _temporary.get(run.path)
    return [run.path / "cache", *([Path(temporary.name)] if temporary else [])]


def in_writable_folder(run: Run, write: Callable[[Path], T]) -> T:
    try:
        (run.path / "cache").mkdir(exist_ok=True)
        return write(run.path / "cache")
    except OSError:
        if run.path not in _temporary:
            _temporary[run.path] = tempfile.TemporaryDirectory(prefix="otelreplay-")
        return write(Path(_temporary[run.path].name))


def stamp(path: Path | str) -> tuple[int, int]:
    status = os.stat(path)
    return status.st_size, status.st_mtime_ns


def packed(value: Any, level: int = 1) -> bytes:
    body = zstandard.compress(msgspec.msgpack.encode(value), level)
    return xxhash.xxh3_64_digest(body) + body


def unpacked(data: bytes, shape: Any) -> Any:
    """Raises `ValueError` if the data is damaged."""
    body = memoryview(data)[8:]
    if xxhash.xxh3_64_digest(body) != data[:8]:
        raise ValueError("the checksum is wrong")
    return msgspec.msgpack.decode(zstandard.decompress(body), type=shape)


def write(path: Path, value: Any) -> None:
    with whole_file(path) as scratch:
        scratch.write_bytes(packed(value))


def read(path: Path, shape: Any) -> Any:
    """Raises `OSError` if the file is missing, and `ValueError` if it is damaged."""
    return unpacked(path.read_bytes(), shape)


def path_of(run: Run, ending: str) -> Path:
    """The path of a file that lasts as long as the code is the same."""
    return run.path / "cache" / f"{code_key()}.{ending}"


def keep(run: Run, ending: str, value: Any) -> None:
    """Caches the value, unless the store is read-only."""
    with suppress(OSError):
        (run.path / "cache").mkdir(exist_ok=True)
        write(path_of(run, ending), value)


def kept(snapshot: "Snapshot", ending: str, shape: type[T], make: Callable[[], T]) -> T:
    """Returns the value that was cached for just these spans, or makes and caches it."""
    with suppress(OSError, ValueError):
        key, cached = read(path_of(snapshot.run, ending), tuple[str, msgspec.Raw])
        if key == snapshot.key:
            return msgspec.msgpack.decode(cached, type=shape)
    keep(snapshot.run, ending, (snapshot.key, value := make()))
    return value


@contextmanager
def _flocked(folder: Path, is_exclusive: bool) -> Iterator[None]:
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if is_exclusive:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        else:
            with suppress(OSError):  # a file system without locks is never swept, so it needs none
                fcntl.flock(descriptor, fcntl.LOCK_SH)
        yield
    finally:
        os.close(descriptor)


@contextmanager
def unswept(folder: Path) -> Iterator[None]:
    """Keeps `sweep` away from the files that are not listed yet. Any number of processes can be inside."""
    with _flocked(folder, is_exclusive=False):
        yield


def sweep(folder: Path, needed: Callable[[], set[str]]) -> None:
    """Deletes the old files whose names, up to the first dot, are not needed."""
    with suppress(OSError), _flocked(folder, is_exclusive=True):
        stems = needed() | {code_key()}
        scratch = [name for name in os.listdir(folder) if name.endswith(".tmp")]  # a killed writer left these
        for name in (*listing(folder), *scratch):
            with suppress(OSError):
                is_needed = name.partition(".")[0] in stems
                if not is_needed and (folder / name).stat().st_mtime <= time() - GRACE_SECONDS:
                    (folder / name).unlink()
