"""The list of a baseline's cases, which lets a deleted cassette be noticed.

    otelreplay baseline 1
    "a case's name, as JSON"

It is sorted and holds no hash or count, so that git merges two branches that add cases, and so
that a line can be removed by hand.
"""

import hashlib
import json
import os
import re
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from otelreplay.model.errors import OtelreplayError, check_version, first_line
from otelreplay.store import files
from otelreplay.store.files import whole_file

if sys.platform != "win32":
    import fcntl

FORMAT = 1
CASE_LIST = "cases.txt"
_HEAD = "otelreplay baseline"
_CONFLICT = ("<<<<<<<", "|||||||", "=======", ">>>>>>>")


def is_case_list(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(_HEAD)) == _HEAD.encode()
    except OSError:
        return False


def read_case_list(path: Path) -> set[str] | None:
    """The names of the listed cases, or None if the file does not exist."""
    try:
        data = path.read_bytes()
        text = data.decode(json.detect_encoding(data))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise OtelreplayError(first_line(error), place=path, fix="restore it from git") from error
    except UnicodeDecodeError as error:
        number = error.object.count(b"\n", 0, error.start) + 1
        raise _bad_line(path, number, "") from error
    head, *lines = re.split(r"\r\n?|\n", text)  # `splitlines` would also split at U+2028 in a name
    if not (found := re.fullmatch(rf"{_HEAD} (\d{{1,9}})\s*", head, re.ASCII)):
        raise _bad_line(path, 1, head)
    check_version(int(found[1]), FORMAT, path)
    return {_case(path, number, line) for number, line in enumerate(lines, 2) if line.strip()}


def _case(path: Path, number: int, line: str) -> str:
    try:
        if line.lstrip().startswith('"'):
            return str(json.loads(line))
    except ValueError:
        pass
    raise _bad_line(path, number, line)


def _bad_line(path: Path, number: int, line: str) -> OtelreplayError:
    if line.startswith(_CONFLICT):
        return OtelreplayError(
            "a merge conflict", place=path, line=number, fix="keep one line for each cassette"
        )
    expected = f"`{_HEAD} {FORMAT}`" if number == 1 else "a case's name in double quotes"
    return OtelreplayError(
        f"expected {expected}", place=path, line=number, fix="fix the line, or restore it from git"
    )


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
    """Locks the folder while parallel tests update its list. A lock file would end up in git.

    Windows cannot lock a folder, so there the lock is a file in the temporary folder. On a network drive
    without locks a line may be lost, which `verify` reports.
    """
    if sys.platform == "win32":
        key = hashlib.sha256(os.fsencode(os.path.normcase(folder.resolve()))).hexdigest()[:24]
        with files.locked(Path(tempfile.gettempdir(), f"otelreplay-lock-{key}")):
            yield
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        with suppress(OSError):
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)
