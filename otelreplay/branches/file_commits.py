"""Stores a checkpoint's files as commits in the store's own bare repository, `checkpoints/files.git`.

It runs only git's plumbing commands, without the user's git configuration or `GIT_*` variables. So no hook,
filter or ignore rule applies, and no other repository can be reached.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from shutil import which
from typing import IO

from otelreplay.branches.checkpoint_records import folder_of
from otelreplay.model.errors import OtelreplayError
from otelreplay.store.files import locked
from otelreplay.store.root import StoreRoot

_PLAIN, _EXECUTABLE = b"100644", b"100755"


@dataclass
class File:
    path: str  # relative, with forward slashes
    content: bytes
    is_executable: bool


def commit_files(store_root: StoreRoot, key: str, message: str, files: Iterable[File]) -> str:
    """Returns the new commit's id.

    An earlier commit with the same key becomes its parent, so it is not lost.
    """
    repository, ref = _repository(store_root), f"refs/heads/{key}"
    with tempfile.TemporaryFile() as entries:
        for file in files:  # every file is read before the store is changed
            mode = _EXECUTABLE if file.is_executable else _PLAIN
            quoted = b"".join(b"\\%03o" % byte for byte in os.fsencode(file.path))
            entries.write(b'M %s inline "%s"\n%s' % (mode, quoted, _data(file.content)))
        store_root.create()
        repository.parent.mkdir(exist_ok=True)
        with locked(repository.parent / ".lock"), tempfile.TemporaryFile() as stream:
            if not (repository / "HEAD").exists():
                _git(repository, "init", "--bare", "--quiet", "--template=")
            parent = _git(repository, "for-each-ref", "--format=%(objectname)", ref).strip()
            stream.write(f"commit {ref}\ncommitter otelreplay <> {int(time.time())} +0000\n".encode())
            stream.write(_data(message.encode()) + (b"from %s\ndeleteall\n" % parent if parent else b""))
            entries.seek(0)
            stream.writelines(entries)
            stream.seek(0)
            _git(repository, "fast-import", "--quiet", given=stream)
            return _git(repository, "rev-parse", ref).decode().strip()


def files_in(store_root: StoreRoot, commit: str) -> Iterator[File]:
    repository = _repository(store_root)
    listed = _git(repository, "ls-tree", "-r", "-z", "--end-of-options", commit).split(b"\0")[:-1]
    entries = [(*head.split(), path) for head, _, path in (entry.partition(b"\t") for entry in listed)]
    with tempfile.TemporaryFile() as wanted:
        wanted.writelines(entry[2] + b"\n" for entry in entries)
        wanted.seek(0)
        contents, at = _git(repository, "cat-file", "--batch", given=wanted), 0
    for mode, _, _, path in entries:
        start = contents.index(b"\n", at) + 1
        if mode not in (_PLAIN, _EXECUTABLE) or not (size := contents[at:start].split()[-1]).isdigit():
            raise OtelreplayError(
                f"{os.fsdecode(path)} is damaged", place=repository, fix="make the checkpoint again"
            )
        at = start + int(size) + 1
        yield File(os.fsdecode(path), contents[start : at - 1], mode == _EXECUTABLE)


def _repository(store_root: StoreRoot) -> Path:
    if which("git") is None:
        raise OtelreplayError(
            "a checkpoint's files are kept with git, which is not on PATH", fix="install it"
        )
    return folder_of(store_root) / "files.git"


def _data(content: bytes) -> bytes:
    return b"data %d\n%s\n" % (len(content), content)


def _git(repository: Path, *arguments: str, given: IO[bytes] | None = None) -> bytes:
    environment = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    environment |= {"GIT_DIR": str(repository), "GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    done = subprocess.run(
        ["git", *arguments], stdin=given or subprocess.DEVNULL, capture_output=True, env=environment
    )
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip().partition("\n")[0]
        raise OtelreplayError(
            f"git failed ({reason})", place=repository, fix="check the folder, or make the checkpoint again"
        )
    return done.stdout
