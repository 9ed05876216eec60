"""`otelreplay test` runs YAML cases and their checks."""

from __future__ import annotations

import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from functools import partial
from typing import TYPE_CHECKING

from otelreplay.cli.arguments import Parser, add_case_flag, positive
from otelreplay.cli.output import EXIT_CODES, emit, emit_document
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from pathlib import Path

    from otelreplay.model.checks import CaseRun


def add(root: Parser) -> None:
    root.command(
        "test",
        _run,
        "run YAML cases and their checks",
        ("table", "json", "markdown", "junit"),
        add_flags=_add_flags,
    )


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "paths", nargs="*", metavar="PATH", help="case files or folders; default: the working folder"
    )
    add_case_flag(parser)
    parser.add_argument(
        "--trials",
        type=positive,
        default=1,
        metavar="N",
        help="run each case N times; every trial must pass; default: 1",
    )
    how = parser.add_mutually_exclusive_group()
    how.add_argument("--live", action="store_true", help="use no recorded answers, so that tools really run")
    how.add_argument(
        "--record",
        action="store_true",
        help="run live each case that names a baseline, and save it to that baseline",
    )
    parser.add_argument(
        "--since",
        metavar="RUN|FILE",
        help="fail only on failures that are new since an earlier run, or since its --format json output",
    )
    parser.add_argument(
        "--run", default="test", metavar="NAME", help="the run to write or replace; default: test"
    )
    parser.add_argument("--junit", metavar="FILE", help="also write JUnit XML to FILE")
    parser.add_argument(
        "--controls",
        action="store_true",
        help="list the compliance controls that the checks give evidence for",
    )


def _run(arguments: Namespace) -> int:
    from pathlib import Path

    from otelreplay.cases.loading import chosen_cases, find_cases
    from otelreplay.cases.results import earlier_results, excuse, keep_results, suite_of
    from otelreplay.cases.running import run_case
    from otelreplay.reports.check_documents import suite_junit, suite_markdown
    from otelreplay.reports.checks import case_text, ending_text
    from otelreplay.runner.recording import staged
    from otelreplay.settings import load_settings
    from otelreplay.store.opening import open_store

    junit = _prepare_report(Path(arguments.junit)) if arguments.junit else None
    settings = load_settings(store=arguments.store)
    run = open_store(settings.store).run(arguments.run)
    cases = chosen_cases(find_cases(arguments.paths or ["."]), arguments.case)
    if arguments.record and not any(case.baseline for case in cases):
        raise OtelreplayError(
            "--record saves the cases that name a baseline, and none does", fix="add `baseline: NAME`"
        )
    if arguments.record and arguments.since is not None:
        raise OtelreplayError(
            "--record never saves a failing case, so --since has no failure to excuse",
            fix="leave out --since",
        )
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


def _prepare_report(path: Path) -> Path:
    """Empties the report file first, so that a bad path fails early and no old pass survives an error."""
    if path.suffix in (".yaml", ".yml"):
        raise OtelreplayError(
            "--junit would overwrite it", place=path, fix="name the report, as in --junit report.xml"
        )
    path.absolute().parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(b"")
    return path.absolute()


@contextmanager
def _stdout_to_stderr() -> Iterator[None]:
    """Keeps whatever the agent and its child processes print out of the report."""
    sys.stdout.flush()
    original = os.dup(1)
    os.dup2(2, 1)
    try:
        with redirect_stdout(sys.stderr):
            yield
    finally:
        sys.stdout.flush()
        os.dup2(original, 1)
        os.close(original)
