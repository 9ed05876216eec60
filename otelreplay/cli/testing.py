"""`test`."""

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from pathlib import Path

from otelreplay.cases.loading import chosen_cases, find_cases
from otelreplay.cases.results import earlier_results, excuse, keep_results, suite_of
from otelreplay.cases.running import run_case
from otelreplay.cli.output import EXIT_CODES, emit, emit_document
from otelreplay.model.checks import CaseRun
from otelreplay.model.errors import OtelreplayError
from otelreplay.reports.check_documents import suite_junit, suite_markdown
from otelreplay.reports.checks import case_text, ending_text
from otelreplay.runner.recording import staged
from otelreplay.settings import load_settings
from otelreplay.store.opening import open_store


def test(arguments: Namespace) -> int:
    junit = _emptied(Path(arguments.junit)) if arguments.junit else None
    settings = load_settings(store=arguments.store)
    run = open_store(settings.store).run(arguments.run)
    cases = chosen_cases(find_cases(arguments.paths or ["."]), arguments.case)
    if arguments.record and not any(case.baseline for case in cases):
        raise OtelreplayError(
            "--record saves the cases that name a baseline, and none does; add `baseline: NAME`"
        )
    if arguments.record and arguments.since is not None:
        raise OtelreplayError("--record saves no case that fails, so none can be excused; leave out --since")
    earlier = earlier_results(arguments.since, run) if arguments.since is not None else None
    results: list[CaseRun] = []
    with staged(run, append=False) as target:
        for case in cases:
            with _stdout_to_stderr():
                result = run_case(
                    case,
                    settings,
                    trials=arguments.trials,
                    live=arguments.live,
                    record=arguments.record,
                    into=target,
                )
            results.append(excuse(result, earlier))
            if arguments.format == "table":
                emit("table", None, partial(case_text, result))
        suite = suite_of(results, run.name, arguments.since)
        keep_results(target, suite)
    if junit is not None:
        junit.write_text(suite_junit(suite), "utf-8")
    if arguments.format == "junit":
        emit_document(suite_junit(suite))
    elif arguments.format == "markdown":
        emit_document(suite_markdown(suite, arguments.controls))
    else:
        emit(arguments.format, suite, lambda _: ending_text(suite, arguments.controls))
    return EXIT_CODES[suite.verdict]


def _emptied(path: Path) -> Path:
    """A bad path is refused before any agent runs, and an old green report never outlasts an error."""
    if path.suffix in (".yaml", ".yml"):
        raise OtelreplayError(
            f"{path}: --junit would overwrite it; name the report, as in --junit report.xml"
        )
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    return path.absolute()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """What an agent or its child processes print is no part of the report."""
    sys.stdout.flush()
    usual = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(usual, 1)
        os.close(usual)
