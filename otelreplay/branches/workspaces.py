"""Reads a checkpoint's files from a workspace, and writes them back. Nothing outside it is touched."""

import logging
import os
import stat
from collections.abc import Iterator, Sequence
from glob import glob
from pathlib import Path, PurePosixPath

from otelreplay.branches.file_commits import File
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.files import whole_file

_log = logging.getLogger("otelreplay")
_MOST_NAMES = 3


class Workspace:
    def __init__(self, folder: str | os.PathLike[str] | None, store: Path) -> None:
        self._root, self._store = Path(os.path.realpath(folder or ".")), store
        if not self._root.is_dir():
            raise OtelreplayError(
                "no such folder", place=folder, fix="give the workspace that the files belong in"
            )

    def chosen(self, patterns: Sequence[str | os.PathLike[str]]) -> list[str]:
        """Expands files, folders and globs into sorted paths relative to the workspace."""
        found: set[str] = set()
        for pattern in (os.fspath(given) for given in patterns):
            is_literal = os.path.lexists(self._root / pattern)
            matches = [pattern] if is_literal else glob(pattern, root_dir=self._root, recursive=True)
            own = {path for match in matches for path in self._files(match, is_literal)}
            if not own:
                raise OtelreplayError(f"no such file in {self._root}", place=pattern, fix="check the path")
            found |= own
        return sorted(found)

    def _files(self, given: str, is_literal: bool) -> Iterator[str]:
        path = Path(os.path.realpath(self._root / given))
        if not path.is_relative_to(self._root):
            raise OtelreplayError(
                f"lies outside the workspace, {self._root}", place=given, fix="choose another workspace"
            )
        if self._is_reserved(path):
            if is_literal:
                raise OtelreplayError("belongs to git or to the store", place=given, fix="leave it out")
            return
        if path.is_file():
            yield path.relative_to(self._root).as_posix()
        for home, folders, names in os.walk(path, onerror=_refuse) if path.is_dir() else ():
            folders[:] = [name for name in folders if not self._is_reserved(Path(home, name))]
            for entry in (Path(home, name) for name in (*names, *folders)):
                relative = entry.relative_to(self._root).as_posix()
                if entry.is_symlink() or (f"{entry.name}.".startswith(".env.") and entry.is_file()):
                    message = "otelreplay: %s is left out of the checkpoint, like every link and .env file"
                    _log.warning(message, relative)
                elif entry.is_file() and not self._is_reserved(entry):
                    yield relative

    def _is_reserved(self, path: Path) -> bool:
        parts = path.relative_to(self._root).parts
        return path.is_relative_to(self._store) or any(part.rstrip(". ").lower() == ".git" for part in parts)

    def read(self, path: str) -> File:
        try:
            is_executable = bool((self._root / path).stat().st_mode & stat.S_IXUSR)
            return File(path, (self._root / path).read_bytes(), is_executable)
        except OSError as error:
            fix = "make the file readable, or leave it out"
            raise OtelreplayError(first_line(error), place=path, fix=fix) from error

    def differing(self, files: Sequence[File]) -> list[File]:
        """Returns the files that are changed or missing in the workspace."""
        return [
            file
            for file in files
            if (target := self._target(file)).is_symlink()
            or not target.is_file()
            or self.read(file.path) != file
        ]

    def restore(self, files: Sequence[File], force: bool) -> None:
        """Writes the files back. It checks every file before it writes any."""
        differing = {self._target(file): file for file in self.differing(files)}
        changed = [file.path for target, file in differing.items() if os.path.lexists(target)]
        if changed and not force:
            raise OtelreplayError(
                f"{listed(changed)} changed since the checkpoint", fix="overwrite with --force"
            )
        for target, file in differing.items():
            try:
                target.parent.mkdir(parents=True, exist_ok=True)
                with whole_file(target) as scratch:  # this replaces a link instead of following it
                    scratch.touch()
                    was = target if target.is_file() and not target.is_symlink() else scratch
                    mode = was.stat().st_mode & 0o666
                    scratch.chmod(mode | 0o600)
                    scratch.write_bytes(file.content)
                    if file.is_executable:  # whoever may read the file may also run it
                        scratch.chmod(mode | 0o600 | (mode & 0o444) >> 2)
            except OSError as error:
                fix = "make the file writable, and restore again"
                raise OtelreplayError(first_line(error), place=file.path, fix=fix) from error

    def _target(self, file: File) -> Path:
        given = self._root / file.path
        target = Path(os.path.realpath(given.parent), given.name)
        is_inside = ".." not in PurePosixPath(file.path).parts and target.parent.is_relative_to(self._root)
        if not is_inside or self._is_reserved(target):
            raise OtelreplayError(
                f"would be written outside the workspace's own files, at {target}",
                place=file.path,
                fix="remove the link that leads there, or choose another workspace",
            )
        blocked = next(
            (above for above in target.parents if os.path.lexists(above) and not above.is_dir()), None
        )
        if blocked or (target.is_dir() and not target.is_symlink()):
            raise OtelreplayError(f"{blocked or target} is in its way", place=file.path, fix="move that away")
        return target


def listed(paths: Sequence[str]) -> str:
    shown, more = ", ".join(paths[:_MOST_NAMES]), len(paths) - _MOST_NAMES
    return f"{shown} and {more:,} more" if more > 0 else shown


def _refuse(error: OSError) -> None:
    fix = "make the folder readable, or leave it out"
    raise OtelreplayError(first_line(error), place=error.filename, fix=fix) from error
