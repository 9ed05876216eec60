"""Reads YAML cases. A mistake is named by file, line and key, and no code that they name is run."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from otelreplay.model.errors import OtelreplayError, did_you_mean, first_line
from otelreplay.model.globs import matches

if TYPE_CHECKING:
    from otelreplay.cases.schema import Case

# pytest asks about every YAML file of every project, so nothing heavy is imported until one is a case.
_MARK = re.compile(rb"^(?:\xef\xbb\xbf)?[\"']?otelreplay[\"']?[ \t]*:[ \t]*[\"'v]?\d", re.MULTILINE)
_SUFFIXES = (".yaml", ".yml")
_SKIPPED = ("node_modules", "__pycache__", "site-packages")


def is_case_file(path: str | os.PathLike[str]) -> bool:
    """A YAML file with the line `otelreplay: 1`, or one under `cases/` that has only forgotten it."""
    path = Path(path)
    try:
        text = path.read_bytes() if path.suffix.lower() in _SUFFIXES else b""
    except OSError:
        return False
    keys = set(re.findall(rb"^[ -]*(\w+):", text.replace(b"\0", b""), re.MULTILINE))  # UTF-16 has NULs
    looks_so = keys & {b"agent", b"text"} and keys & {b"checks", b"baseline"}
    return bool(_MARK.search(text) or (looks_so and "cases" in path.parent.parts[-3:]))


def load_cases(path: str | os.PathLike[str]) -> "list[Case]":
    from otelreplay.cases.schema import parse_cases

    try:
        text = Path(path).read_text("utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise OtelreplayError(
            f"{path}: cannot be read ({first_line(error)}); give a YAML file in UTF-8"
        ) from error
    return parse_cases(text, Path(path))


def find_cases(paths: Sequence[str]) -> "list[Case]":
    """Every case in the files and folders. Finding none is an error, never a pass."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            beside = os.listdir(path.parent) if path.parent.is_dir() else []
            raise OtelreplayError(f"{path}: no such file or folder{did_you_mean(path.name, beside)}")
        if not (found := list(_files_in(path)) if path.is_dir() else [path]):
            raise OtelreplayError(f"{path}: holds no case file; `otelreplay init` writes one")
        files |= {file.resolve(): file for file in found}
    cases: dict[str, Case] = {}
    for case in (case for file in files.values() for case in load_cases(file)):
        if (other := cases.setdefault(case.name, case)) is not case:
            raise OtelreplayError(
                f"{case.place('name')}: {other.file}:{other.line} has this name too; rename one"
            )
    return list(cases.values())


def chosen_cases(cases: "list[Case]", glob: str | None) -> "list[Case]":
    if glob is None or (chosen := [it for it in cases if matches(it.name, glob)]):
        return cases if glob is None else chosen
    hint = did_you_mean(glob, [case.name for case in cases]) or f"; there is '{cases[0].name}', for one"
    raise OtelreplayError(f"no case matches '{glob}'{hint}")


def _files_in(folder: Path) -> Iterator[Path]:
    """In a folder named `cases`, every YAML file counts, so that none is skipped for a mistake."""
    for home, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
        for path in (Path(home, name) for name in sorted(names)):
            if is_case_file(path) or (path.suffix in _SUFFIXES and path.absolute().parent.name == "cases"):
                yield path
