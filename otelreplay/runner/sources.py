"""Resolves what a command reads: a run, a baseline, a trace file or a folder of them."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from otelreplay.baselines.cassettes import Cassette
from otelreplay.baselines.folders import Baseline, all_baselines, existing_baseline, fill_run, find_baseline
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.files import read_spans
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.step import Trial
from otelreplay.settings import Settings
from otelreplay.store.cache.derived import Derived
from otelreplay.store.opening import open_store
from otelreplay.store.root import FileChoice, Run, StoreRoot
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot


@dataclass
class Source:
    """Every source is read as a run; a file or a baseline is first put in a temporary store."""

    name: str
    snapshot: Snapshot

    @property
    def run(self) -> Run:
        return self.snapshot.run


@contextmanager
def open_source(
    given: str | os.PathLike[str], settings: Settings, choose: FileChoice | None = None
) -> Iterator[Source]:
    name = os.fspath(given)
    found = _resolve(name, open_store(settings.store), is_path=not isinstance(given, str))
    if isinstance(found, Run):
        yield Source(found.name, Snapshot.of(found, choose))
        return
    if isinstance(found, Baseline):
        with open_cassettes(found.name, list(found.cassettes()), settings) as source:
            yield source
        return
    with tempfile.TemporaryDirectory(prefix="otelreplay-", ignore_cleanup_errors=True) as folder:
        run = open_store(folder).run("file")
        add_spans(run, read_spans(found), Redactor(settings.redact))
        yield Source(name, Snapshot.of(run))


@contextmanager
def open_cassettes(name: str, cassettes: list[Cassette], settings: Settings) -> Iterator[Source]:
    with tempfile.TemporaryDirectory(prefix="otelreplay-", ignore_cleanup_errors=True) as folder:
        run = open_store(folder).run("baseline")
        run.folder("spans")
        fill_run(run, cassettes, Redactor(settings.redact))
        yield Source(name, Snapshot.of(run))


def trials_of(source: Source) -> list[Trial]:
    derived = Derived(source.snapshot)
    return list(derived.load([info.id for info in derived.infos]))


def _resolve(name: str, store_root: StoreRoot, is_path: bool) -> Run | Baseline | Path:
    if name.startswith("baseline:") and not is_path:
        return existing_baseline(name.removeprefix("baseline:"))
    if name.startswith("run:") and not is_path:
        return store_root.existing_run(name.removeprefix("run:"))
    runs = {run.name: run for run in store_root.runs()}
    path = Path(name)
    on_disk = bool(name) and os.path.exists(path)
    baseline = None if is_path else find_baseline(name)
    meanings = {
        ("a run", f"run:{name}"): name in runs and not is_path,
        ("a baseline", f"baseline:{name}"): baseline is not None,
        ("a path", f"./{name}"): on_disk and not (baseline and path.samefile(baseline.path)),
    }
    if len(found := [meaning for meaning, holds in meanings.items() if holds]) > 1:
        kinds, spellings = zip(*found, strict=True)
        both = "both " if len(found) == 2 else ""
        raise OtelreplayError(f"'{name}' is {both}{' and '.join(kinds)}; write {' or '.join(spellings)}")
    if baseline is not None:
        return baseline
    if on_disk:
        return Baseline(path.absolute()) if Baseline(path).exists() else path
    if name not in runs and (
        is_path or name.startswith((".", "/", "~")) or path.suffix.startswith((".json", ".ndjson"))
    ):
        beside = os.listdir(path.parent) if path.parent.is_dir() else []
        raise OtelreplayError(f"{name}: no such file{did_you_mean(path.name, beside) or '; check the path'}")
    if name not in runs and (hint := did_you_mean(name, [known.name for known in all_baselines()])):
        raise OtelreplayError(f"no run or baseline '{name}'{did_you_mean(name, runs) or hint}")
    return store_root.existing_run(name)
