"""The list of a baseline's cases, by which a deleted cassette is missed.

    otelreplay baseline 1
    "a case's name, as JSON"

It is sorted and holds no hash or count, so that git merges two branches that add cases, and so
that a line can be removed by hand.
"""

import json
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from otelreplay.model.errors import OtelreplayError, check_version, first_line
from otelreplay.store.files import whole_file

if sys.platform != "win32":
    import fcntl

FORMAT = 1
CASE_LIST = "cases.txt"
_HEAD = "otelreplay baseline"
_CONFLICT = (b"<<<<<<<", b"|||||||", b"=======", b">>>>>>>")


def is_case_list(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_HEAD)) == _HEAD.encode()
    except OSError:
        return False


def read_case_list(path: Path) -> set[str] | None:
    """None if there is no such file."""
    try:
        head, *lines = path.read_bytes().removeprefix(b"\xef\xbb\xbf").splitlines() or [b""]
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise OtelreplayError(f"{path}: {first_line(error)}; restore it from git") from error
    if not (found := re.fullmatch(rf"{_HEAD} (\d{{1,9}})\s*".encode(), head)):
        raise _bad_line(path, 1, head, f"`{_HEAD} {FORMAT}`")
    check_version(int(found[1]), FORMAT, path)
    return {_case(path, number, line) for number, line in enumerate(lines, 2) if line.strip()}


def _case(path: Path, number: int, line: bytes) -> str:
    try:
        if line.lstrip().startswith(b'"'):
            return str(json.loads(line.decode()))
    except ValueError:
        pass
    raise _bad_line(path, number, line, "a case's name in double quotes")


def _bad_line(path: Path, number: int, line: bytes, expected: str) -> OtelreplayError:
    if line.startswith(_CONFLICT):
        return OtelreplayError(f"{path}:{number}: a merge conflict; keep one line for each cassette")
    return OtelreplayError(f"{path}:{number}: expected {expected}; mend the line, or restore it from git")


def case_line(case: str) -> str:
    return json.dumps(case, ensure_ascii=not case.isprintable())


def write_case_list(path: Path, cases: set[str]) -> None:
    if not cases:
        path.unlink(missing_ok=True)
        return
    lines = [f"{_HEAD} {FORMAT}", *map(case_line, sorted(cases))]
    with whole_file(path) as scratch:
        scratch.write_bytes("".join(f"{line}\n" for line in lines).encode())


@contextmanager
def locked(folder: Path) -> Iterator[None]:
    """Parallel tests add to one list. The folder is locked, since a lock file would end up in git.

    Windows and some network drives cannot do that. There a line may be lost, and `verify` says so.
    """
    if sys.platform == "win32":
        yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
