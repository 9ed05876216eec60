"""Baselines on disk. Each is a folder of cassettes and their list, in `baselines/` beside pyproject.toml."""

import json
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from otelreplay.baselines.case_list import (
    CASE_LIST,
    case_line,
    is_case_list,
    locked,
    read_case_list,
    write_case_list,
)
from otelreplay.baselines.cassettes import SUFFIX, Cassette, read_cassette, safe_name, write_cassette
from otelreplay.content.redaction.first_release_rules import BaselineRedactor
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.settings import project_file
from otelreplay.store.calls import add_calls
from otelreplay.store.files import listing
from otelreplay.store.root import Run
from otelreplay.store.spans.ingest import add_spans

_NAME = re.compile(r"\w(?:[\w.-]{0,98}[\w-])?", re.ASCII)
_CASSETTE = re.compile(rf"[a-z0-9-]+-[0-9a-f]{{10}}{re.escape(SUFFIX)}")


def baselines_folder() -> Path:
    project = project_file()
    return (project.parent if project else Path.cwd()) / "baselines"


@dataclass(frozen=True)
class Baseline:
    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    @property
    def case_list(self) -> Path:
        return self.path / CASE_LIST

    def files(self) -> list[Path]:
        return [self.path / name for name in listing(self.path) if name.endswith(SUFFIX)]

    def exists(self) -> bool:
        """Whether the folder is a baseline, and not just other JSON lines such as traces."""
        return is_case_list(self.case_list) or any(
            _CASSETTE.fullmatch(path.name) or _is_cassette(path) for path in self.files()
        )

    def file_for(self, case: str) -> Path:
        return self.path / f"{safe_name(case)}{SUFFIX}"

    def read(self, path: Path) -> Cassette:
        cassette = read_cassette(path)
        if path != (proper := self.file_for(cassette.case)):  # a copy would double the case's trials
            raise OtelreplayError(
                f"holds the case of {proper.name}", place=path, fix="give it that name, or remove it"
            )
        return cassette

    def cassettes(self) -> Iterator[Cassette]:
        """Raises if any cassette is missing, since a case that is left out could never fail."""
        for _, fault in self.gaps():
            raise OtelreplayError(fault)
        return map(self.read, self.files())

    def listed(self) -> set[str]:
        """The listed cases. If the list is missing, the names are read from the cassettes."""
        cases = read_case_list(self.case_list)
        if cases is None:
            files = Baseline(self.path).files()
            return {
                case for path in files if (case := case_in(path)) is not None and path == self.file_for(case)
            }
        return cases

    def missing(self) -> list[str]:
        """The listed cases that have no cassette."""
        return sorted(case for case in self.listed() if not self.file_for(case).exists())

    def gaps(self) -> Iterator[tuple[Path, str]]:
        """Yields each missing file, with a message that says how to fix it."""
        if not self.case_list.exists() and self.files():
            fix = "restore it from git, or record a case again to list the cassettes that are left"
            yield self.case_list, f"{self.case_list}: the list of the baseline's cases is missing; {fix}"
        for case in self.missing():
            path = self.file_for(case)
            fix = f"restore it from git, record the case again, or remove that line from {CASE_LIST}"
            yield path, f"{path}: the cassette of case {case_line(case)} is missing; {fix}"

    def update(
        self, written: Collection[Cassette] = (), kept: Collection[str] = (), removed: Collection[str] = ()
    ) -> None:
        """Orders its writes so that a crash never leaves a listed case without its cassette."""
        if not written and not self.path.is_dir():
            return
        self.path.mkdir(parents=True, exist_ok=True)
        for cassette in written:
            write_cassette(self.file_for(cassette.case), cassette)
        with locked(self.path):
            before = self.listed()
            after = {*before, *kept, *(cassette.case for cassette in written)}.difference(removed)
            if after != before or not self.case_list.exists():
                write_case_list(self.case_list, after)
            for case in removed:
                self.file_for(case).unlink(missing_ok=True)


def case_in(path: Path) -> str | None:
    """The case that a cassette's first line names. The hash chain is not checked."""
    try:
        with path.open("rb") as file:
            return str(json.loads(file.readline())["case"])
    except (OSError, ValueError, KeyError, TypeError, RecursionError):
        return None


def _is_cassette(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12) == b'{"cassette":'


def baseline_named(name: str) -> Baseline:
    if not _NAME.fullmatch(name):
        raise OtelreplayError(
            f"{name[:40]!r} cannot name a baseline",
            fix="use letters, digits, dots and dashes, as in 'support-v1'",
        )
    return Baseline(baselines_folder() / name)


def all_baselines() -> list[Baseline]:
    folder = baselines_folder()
    return [baseline for name in listing(folder) if (baseline := Baseline(folder / name)).exists()]


def find_baseline(name: str) -> Baseline | None:
    return baseline if _NAME.fullmatch(name) and (baseline := baseline_named(name)).exists() else None


def existing_baseline(name: str) -> Baseline:
    if baseline := find_baseline(name):
        return baseline
    hint = did_you_mean(name, [known.name for known in all_baselines()])
    make = f"; `otelreplay baseline set {name} RUN` makes it"
    raise OtelreplayError(f"no baseline '{name}' in {baselines_folder()}{hint or make}")


def fill_run(run: Run, cassettes: list[Cassette], redactor: Redactor) -> None:
    """Copies cassettes into a run, since every source is read as a run."""
    spans = (span for cassette in cassettes for span in cassette.spans)
    add_spans(run, spans, BaselineRedactor(redactor.patterns))
    add_calls(run, (call for cassette in cassettes for call in cassette.calls))
    for cassette in cassettes:
        for kind in ("loss", "failure"):
            for text in cassette.notes.get(kind, ()):
                run.note(kind, text)
