"""`otelreplay compact` merges a run's small files, and drops old trials."""

from __future__ import annotations

import re
import time
from argparse import ArgumentTypeError, Namespace
from typing import TYPE_CHECKING

from otelreplay.cli.arguments import Parser
from otelreplay.cli.options import store_of
from otelreplay.cli.output import emit, say
from otelreplay.model.errors import OtelreplayError

if TYPE_CHECKING:
    from otelreplay.store.spans import compaction

_SECONDS = {"h": 3600, "d": 86400, "w": 7 * 86400}


def add(root: Parser) -> None:
    root.command("compact", _run, "merge small files, and drop old trials", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument("runs", nargs="*", metavar="RUN", help="default: every run")
    parser.add_argument(
        "--older-than",
        type=_age,
        metavar="AGE",
        help="also drop the trials that ended longer ago than this, such as 12h, 30d or 8w",
    )


def _age(text: str) -> int:
    found = re.fullmatch(r"0*([1-9][0-9]{0,8})([hdw])", text)
    if not found:
        raise ArgumentTypeError(f"'{text}' is not an age; write it as 12h, 30d or 8w")
    return int(found[1]) * _SECONDS[found[2]]


def _run(arguments: Namespace) -> int:
    from rich.text import Text

    from otelreplay.reports.terminal import safe
    from otelreplay.store.spans import compaction

    store_root = store_of(arguments)
    # Every name is resolved first, so that a wrong one stops the command before it drops anything.
    runs = [
        store_root.existing_run(name.removeprefix("run:")) for name in arguments.runs
    ] or store_root.runs()
    before_ns = arguments.older_than and time.time_ns() - arguments.older_than * 10**9
    done, errors = [], []
    for run in dict.fromkeys(runs):
        try:
            done.append(compaction.compact(run, before_ns))
        except OtelreplayError as error:  # one damaged run must not hold up the others
            errors.append(error)
    if done or not errors:
        lines = [_describe(result) for result in done] or ["No runs."]
        emit(arguments.format, done, lambda _: [Text(safe(line)) for line in lines])
    for failure in errors:
        say(f"otelreplay: {failure}")
    return 2 if errors else 0


def _describe(result: compaction.Compacted) -> str:
    from otelreplay.reports.figures import counted

    dropped = f"; dropped {counted(result.dropped_spans, 'span')}" if result.dropped_spans else ""
    return f"{result.run}: {counted(result.files_before, 'file')}, now {result.files_after:,}{dropped}"
