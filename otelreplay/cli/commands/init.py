"""`otelreplay init` writes settings and a first case."""

from argparse import Namespace

from otelreplay.cli.arguments import Parser
from otelreplay.cli.output import emit


def add(root: Parser) -> None:
    root.command("init", _run, "write settings, and a first case that passes")


def _run(arguments: Namespace) -> int:
    from otelreplay.cases.scaffold import scaffold
    from otelreplay.reports.terminal import line

    files = scaffold()
    lines = [line((f"{what:<8}", "dim"), path) for path, what in files.items()]
    emit(arguments.format, files, lambda _: [*lines, line(), line("Next: ", ("otelreplay test", "bold"))])
    return 0
