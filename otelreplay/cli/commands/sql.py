"""`otelreplay sql` queries the store's views."""

import sys
from argparse import Namespace

from otelreplay.cli.arguments import Parser
from otelreplay.cli.options import store_of
from otelreplay.cli.output import emit


def add(root: Parser) -> None:
    root.command(
        "sql", _run, "query runs, spans, steps, comparisons and divergences with DuckDB", add_flags=_add_flags
    )


def _add_flags(parser: Parser) -> None:
    parser.add_argument("query", metavar="QUERY")


def _run(arguments: Namespace) -> int:
    from otelreplay.cli.rendering.runs import plain_rows
    from otelreplay.content.values import to_json
    from otelreplay.reports.terminal import table
    from otelreplay.store.sql.views import Views

    result = Views(store_of(arguments)).sql(arguments.query)
    rows = plain_rows(result)
    cells = [[to_json(v) if isinstance(v, dict | list) else v for v in row.values()] for row in rows]
    headers = list(rows[0]) if rows else result.column_names
    emit(arguments.format, rows, lambda width: table(headers, cells, width if sys.stdout.isatty() else None))
    return 0
