"""`otelreplay list` lists the stored runs."""

from argparse import Namespace

from otelreplay.cli.arguments import Parser
from otelreplay.cli.options import store_of
from otelreplay.cli.output import emit, say


def add(root: Parser) -> None:
    root.command("list", _run, "list the runs")


def _run(arguments: Namespace) -> int:
    from otelreplay.cli.rendering.runs import plain_rows
    from otelreplay.reports.figures import dollars
    from otelreplay.reports.terminal import table
    from otelreplay.store.sql.views import Views

    rows = plain_rows(Views(store_of(arguments)).sql("FROM runs ORDER BY start_time DESC NULLS LAST, run"))
    if not rows and arguments.format != "json":
        say("No runs yet; `otelreplay record --run main -- python app.py` makes one.")
        return 0
    cells = [
        (
            row["run"] + (" (incomplete)" if row["losses"] else ""),
            f"{row['start_time'].astimezone():%Y-%m-%d %H:%M}" if row["start_time"] else "",
            *(f"{row[name]:,}" for name in ("cases", "trials", "calls")),
            "?" if row["tokens"] is None else f"{row['tokens']:,}",
            dollars(row["cost_usd"]),
        )
        for row in rows
    ]
    headers = ("run", "started", "cases", "trials", "calls", "tokens", "cost")
    emit(arguments.format, rows, lambda width: table(headers, cells, width))
    return 0
