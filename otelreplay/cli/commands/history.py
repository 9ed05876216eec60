"""`otelreplay history` lists the stored comparisons."""

from argparse import Namespace

from otelreplay.cli.arguments import Parser
from otelreplay.cli.options import store_of
from otelreplay.cli.output import emit, say


def add(root: Parser) -> None:
    root.command("history", _run, "list the stored comparisons", add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument("--failed", action="store_true", help="list only the comparisons that did not pass")


def _run(arguments: Namespace) -> int:
    from datetime import datetime

    from otelreplay.reports.terminal import table
    from otelreplay.store.sql.history import all_comparisons
    from otelreplay.store.sql.tables import comparison_row

    found = all_comparisons(store_of(arguments))
    found = [comparison for comparison in found if comparison.verdict != "pass" or not arguments.failed]
    if not found and arguments.format != "json":
        say(
            "Every stored comparison passed."
            if arguments.failed
            else "No comparisons yet; `otelreplay compare` makes one."
        )
        return 0
    rows = [
        (
            c.id,
            f"{datetime.fromisoformat(c.created).astimezone():%m-%d %H:%M}",
            c.baseline,
            c.candidate,
            "unpaired" if c.populations else c.level,
            c.verdict,
            c.causes[0].name if c.causes else "",
        )
        for c in found
    ]
    headers = ("id", "when", "baseline", "candidate", "level", "verdict", "first cause")
    emit(arguments.format, [comparison_row(c) for c in found], lambda width: table(headers, rows, width))
    return 0
