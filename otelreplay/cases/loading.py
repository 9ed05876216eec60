"""Finds and reads YAML cases. Errors name the file, line and key, and loading runs no user code."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from otelreplay.model.errors import OtelreplayError, first_line, suggestion
from otelreplay.model.globs import matches
from otelreplay.model.text_files import decode_text

if TYPE_CHECKING:
    from otelreplay.cases.schema import Case

# pytest asks about every YAML file of every project, so heavy imports wait until a file is a case.
_VERSION_LINE = re.compile(r"^[\"']?otelreplay[\"']?[ \t]*:[ \t]*[\"'v]?\d", re.MULTILINE)
SUFFIXES = (".yaml", ".yml")
_SKIPPED = ("node_modules", "__pycache__", "site-packages")


def is_case_file(path: str | os.PathLike[str]) -> bool:
    """A case file has the line `otelreplay: 1`, or lies under `cases/` and has the keys of a case."""
    path = Path(path)
    if path.suffix.lower() not in SUFFIXES:
        return False
    try:
        # A case in a wrong encoding must be recognised here, so that `load_cases` refuses it.
        text = decode_text(path.read_bytes(), path, errors="replace")
    except OSError:
        return False
    keys = set(re.findall(r"^[ -]*(\w+):", text, re.MULTILINE))
    has_case_keys = keys & {"agent", "text"} and keys & {"checks", "baseline"}
    return bool(_VERSION_LINE.search(text) or (has_case_keys and "cases" in path.parent.parts[-3:]))


def load_cases(path: str | os.PathLike[str]) -> "list[Case]":
    from otelreplay.cases.schema import parse_cases

    try:
        data = Path(path).read_bytes()
    except OSError as error:
        problem = f"the file cannot be read ({first_line(error)})"
        raise OtelreplayError(problem, place=path, fix="give the path of a YAML file") from error
    return parse_cases(decode_text(data, path), Path(path))


def find_cases(paths: Sequence[str]) -> "list[Case]":
    """Loads every case in the files and folders. Finding none is an error, so it can never pass."""
    files: dict[Path, Path] = {}
    for path in map(Path, paths):
        if not path.exists():
            beside = os.listdir(path.parent) if path.parent.is_dir() else []
            raise OtelreplayError("no such file or folder", place=path, fix=suggestion(path.name, beside))
        if not (found := list(case_files_in(path)) if path.is_dir() else [path]):
            raise OtelreplayError("holds no case file", place=path, fix="`otelreplay init` writes one")
        files |= {file.resolve(): file for file in found}
    cases: dict[str, Case] = {}
    for case in (case for file in files.values() for case in load_cases(file)):
        if (other := cases.setdefault(case.name, case)) is not case:
            raise case.clash_with(f"{other.file}:{other.line}")
    return list(cases.values())


def chosen_cases(cases: "list[Case]", glob: str | None) -> "list[Case]":
    if glob is None or (chosen := [it for it in cases if matches(it.name, glob)]):
        return cases if glob is None else chosen
    fix = suggestion(glob, [case.name for case in cases]) or f"one of the cases is '{cases[0].name}'"
    raise OtelreplayError(f"no case matches '{glob}'", fix=fix)


def case_files_in(folder: Path) -> Iterator[Path]:
    """In a folder named `cases` every YAML file counts, so that a mistake never gets a case skipped."""
    for home, folders, names in os.walk(folder):
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name not in _SKIPPED)
        for path in (Path(home, name) for name in sorted(names)):
            if is_case_file(path) or (path.suffix in SUFFIXES and path.absolute().parent.name == "cases"):
                yield path
