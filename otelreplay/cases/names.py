"""Keeps case names unique across a project's files, since `otelreplay test` refuses two of one name."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import lru_cache
from itertools import chain, count
from pathlib import Path

from otelreplay.cases.loading import case_files_in
from otelreplay.cases.schema import Case, parse_cases
from otelreplay.cases.yaml_tree import CaseFileError
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.text_files import decode_text
from otelreplay.settings import project_file

# For each name, this holds the files that use it, and the place in each as `FILE:LINE`.
Names = Mapping[str, Mapping[Path, str]]


def names_in_use() -> Names:
    """Without a pyproject.toml only `cases/` is read, because the working folder may be a whole home."""
    project = project_file()
    names: dict[str, dict[Path, str]] = {}
    for path in case_files_in(project.parent if project else Path.cwd() / "cases"):
        with suppress(OSError):
            for name, place in _names_in(path.read_bytes(), path, Path.cwd()):
                names.setdefault(name, {})[path.resolve()] = place
    return names


@lru_cache(maxsize=4096)  # The editor asks after every pause in typing. Places are relative to `_cwd`.
def _names_in(data: bytes, path: Path, _cwd: Path) -> list[tuple[str, str]]:
    try:
        return [(it.name, f"{it.file}:{it.line}") for it in parse_cases(decode_text(data, path), path)]
    except OtelreplayError:
        return []


def name_clash(cases: Sequence[Case], names: Names) -> CaseFileError | None:
    """Returns an error for the first of the cases whose name another file has too."""
    for case in cases:
        for path, place in names.get(case.name, {}).items():
            if path != case.path.resolve():
                return case.clash_with(place)
    return None


def free_name(name: str, taken: Collection[str]) -> str:
    return next(it for it in chain([name], (f"{name} ({n})" for n in count(2))) if it not in taken)
