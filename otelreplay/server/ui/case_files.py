"""Reads, reviews and writes the case files that the editor works on."""

import shutil
from contextlib import suppress
from dataclasses import dataclass
from difflib import unified_diff
from itertools import chain, count, islice
from pathlib import Path, PurePosixPath

from otelreplay.cases.loading import SUFFIXES
from otelreplay.cases.names import name_clash, names_in_use
from otelreplay.cases.running import check_baseline
from otelreplay.cases.schema import parse_cases
from otelreplay.content.values import digest
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.text_files import decode_text
from otelreplay.reports.html import _HIDDEN
from otelreplay.server.ui.folders import cases_folder, inside
from otelreplay.server.ui.site import PageError
from otelreplay.server.ui.worker import Fault
from otelreplay.store.files import whole_file


def case_path(name: str) -> Path:
    if not name.endswith(SUFFIXES):
        raise PageError(400, f"{name[:80]!r} cannot name a case file; end it with .yaml")
    return inside(cases_folder(), name)


def free_file(name: str) -> str:
    """Returns `name`, or the first numbered form of it that no file has."""
    given = PurePosixPath(name)
    names = chain([name], (str(given.with_stem(f"{given.stem[:200]}-{number}")) for number in count(2)))
    return next(name for name in names if not (cases_folder() / name).exists())


def read(path: Path) -> str | None:
    try:
        return decode_text(path.read_bytes(), path)
    except FileNotFoundError:
        return None


def key_of(text: str | None) -> str:
    """Hashes the text that an edit began from, to detect other edits. A new file has the empty key."""
    return "" if text is None else digest(text).hex()


def write(path: Path, text: str) -> None:
    """Saves as UTF-8. An existing file keeps its line endings and mode, so that git shows only the edit."""
    path.parent.mkdir(parents=True, exist_ok=True)
    newline = "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"
    with whole_file(path) as scratch:
        scratch.write_text(text, "utf-8", newline=newline)
        with suppress(FileNotFoundError):
            shutil.copymode(path, scratch)


@dataclass
class Review:
    mistake: Fault | None = None  # A text with a mistake is not saved.
    warning: Fault | None = None


def review(text: str, path: Path) -> Review:
    try:
        cases, names = parse_cases(text, path), names_in_use()
    except OtelreplayError as error:
        return Review(Fault.of(error))
    # A clash that is on disk already must not hold up an edit to something else.
    added = [case for case in cases if path.resolve() not in names.get(case.name, ())]
    if clash := name_clash(added, names):
        return Review(Fault.of(clash))
    if clash := name_clash(cases, names):
        return Review(warning=Fault.of(clash))
    try:
        for case in cases:
            check_baseline(case)
    except OtelreplayError as error:  # a file must be saved before its baseline can be recorded
        return Review(warning=Fault.of(error))
    return Review(warning=_hidden_in(text))


def _hidden_in(text: str) -> Fault | None:
    """Warns of an invisible character. Other pages escape these, but the editor must hold the exact text."""
    if found := _HIDDEN.search(text):
        message = f"it holds the hidden character U+{ord(found[0]):04X}, so it may not be what it seems"
        return Fault(message, text.count("\n", 0, found.start()) + 1)
    return None


def changed_lines(held: str, text: str) -> list[str]:
    """Returns a unified diff from the file's text to the editor's, without its two header lines."""
    return list(islice(unified_diff(held.split("\n"), text.split("\n"), n=2, lineterm=""), 2, None))
