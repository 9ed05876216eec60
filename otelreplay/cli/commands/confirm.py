"""`otelreplay confirm` tests each root cause by rerunning the candidate with that cause undone."""

from argparse import PARSER, Namespace

from otelreplay.cli.arguments import (
    REPORT_FORMATS,
    SOURCE,
    Parser,
    add_judging_flags,
    add_live_flag,
    positive,
)
from otelreplay.cli.options import judging_settings
from otelreplay.cli.output import say


def add(root: Parser) -> None:
    root.command(
        "confirm",
        _run,
        "test each root cause by rerunning with that cause undone",
        REPORT_FORMATS,
        add_flags=_add_flags,
    )


def _add_flags(parser: Parser) -> None:
    parser.add_argument("baseline", metavar="BASELINE", help=SOURCE)
    parser.add_argument("candidate", metavar="CANDIDATE", help=SOURCE)
    add_live_flag(parser, "the calls that may run live when no recording answers them")
    parser.add_argument("--max-reruns", type=positive, default=20, metavar="N", help="default: %(default)s")
    parser.add_argument(
        "--timeout",
        type=positive,
        default=300,
        metavar="SECONDS",
        help="the time limit for each rerun; default: %(default)s",
    )
    parser.add_argument("--keep", action="store_true", help="keep the reruns, as rerun-1, rerun-2 and so on")
    parser.add_argument(
        "--proxy", action="store_true", help="answer a command in any language through a loopback proxy"
    )
    add_judging_flags(parser)
    parser.add_argument(
        "command", nargs=PARSER, metavar="-- COMMAND", help="the command that runs the candidate's code"
    )


def _run(arguments: Namespace) -> int:
    """The exit code is the same as that of `compare`, since a confirmed failure is still a failure."""
    from otelreplay.cli.rendering.comparisons import report_comparison
    from otelreplay.confirmation import search
    from otelreplay.playback.plan import checked_policy
    from otelreplay.proxy.running import ProxyLauncher

    settings = judging_settings(arguments)
    comparison = search.confirm(
        arguments.baseline,
        arguments.candidate,
        arguments.command,
        checked_policy("locked", arguments.live, strict_order=False),
        settings,
        case=arguments.case,
        max_reruns=arguments.max_reruns,
        timeout=arguments.timeout,
        keep=arguments.keep,
        progress=say,
        launcher=ProxyLauncher(settings) if arguments.proxy else None,
    )
    return report_comparison(comparison, arguments.format)
