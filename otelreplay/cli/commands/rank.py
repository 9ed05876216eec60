"""`otelreplay rank` orders branches or trials from best to worst."""

from argparse import Namespace

from otelreplay.cli.arguments import Parser, add_judging_flags
from otelreplay.cli.options import judging_settings
from otelreplay.cli.output import emit


def add(root: Parser) -> None:
    root.command(
        "rank", _run, "order branches or trials, and show where each went wrong", add_flags=_add_flags
    )


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "sources", nargs="*", metavar="SOURCE", help="default: every branch that is not abandoned"
    )
    parser.add_argument("--baseline", metavar="SOURCE", help="rank by closeness to this source")
    parser.add_argument(
        "--checks",
        action="append",
        default=[],
        metavar="FILE",
        help="rank by the checks of a YAML case; repeatable",
    )
    add_judging_flags(parser)


def _run(arguments: Namespace) -> int:
    """This command is no gate, so it exits with 0 whatever the verdicts are."""
    from otelreplay.branches import ranking
    from otelreplay.cli.rendering.branches import rank_text

    settings = judging_settings(arguments)
    rows = ranking.rank(arguments.sources, arguments.baseline, arguments.checks, settings, arguments.case)
    emit(arguments.format, rows, lambda width: rank_text(rows, width))
    return 0
