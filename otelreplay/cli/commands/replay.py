"""`otelreplay replay` runs a command against a recording, and compares the result with it."""

from argparse import PARSER, Namespace

from otelreplay.cli.arguments import REPORT_FORMATS, SOURCE, Parser, add_judging_flags, add_live_flag
from otelreplay.cli.options import judging_settings
from otelreplay.cli.output import STDERR


def add(root: Parser) -> None:
    root.command(
        "replay",
        _run,
        "run a command with its calls answered from a recording, and compare",
        REPORT_FORMATS,
        add_flags=_add_flags,
    )


def _add_flags(parser: Parser) -> None:
    parser.add_argument("source", metavar="SOURCE", help=SOURCE)
    parser.add_argument(
        "--mode",
        choices=("locked", "selective", "full"),
        default="locked",
        help="locked (default): no call runs live; selective: changed model calls run live; "
        "full: every call runs live",
    )
    add_live_flag(parser, "the calls that run live")
    parser.add_argument("--strict-order", action="store_true", help="calls must come in the recorded order")
    parser.add_argument(
        "--offline",
        action="store_true",
        help="refuse every other connection, except to the setting allow_hosts",
    )
    parser.add_argument(
        "--proxy", action="store_true", help="answer a command in any language through a loopback proxy"
    )
    parser.add_argument("--run", metavar="NAME", help="the run to write; default: SOURCE-replay")
    parser.add_argument("--append", action="store_true", help="add to the run instead of replacing it")
    add_judging_flags(parser)
    # REMAINDER would swallow the flags that follow SOURCE.
    parser.add_argument(
        "command", nargs=PARSER, metavar="-- COMMAND", help="the command to replay, such as: -- python app.py"
    )


def _run(arguments: Namespace) -> int:
    from msgspec.structs import replace

    from otelreplay.cli.rendering.comparisons import report_comparison
    from otelreplay.playback.plan import checked_policy
    from otelreplay.proxy.running import ProxyLauncher
    from otelreplay.runner.replays.replaying import replay_command

    settings = judging_settings(arguments)
    settings = replace(settings, offline=settings.offline or arguments.offline)
    comparison = replay_command(
        arguments.source,
        arguments.command,
        checked_policy(arguments.mode, arguments.live, arguments.strict_order),
        settings,
        run=arguments.run,
        case=arguments.case,
        append=arguments.append,
        stdout=None if arguments.format == "table" else STDERR,  # stdout must hold only the report
        launcher=ProxyLauncher(settings) if arguments.proxy else None,
    )
    return report_comparison(comparison, arguments.format)
