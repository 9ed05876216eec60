"""`replay`."""

from argparse import Namespace

from otelreplay.cli.comparing import report
from otelreplay.cli.options import judging_settings
from otelreplay.playback.plan import checked_policy
from otelreplay.runner.replaying import replay_command

_STDERR = 2


def replay(arguments: Namespace) -> int:
    comparison = replay_command(
        arguments.source,
        arguments.command,
        checked_policy(arguments.mode, arguments.live, arguments.strict_order),
        judging_settings(arguments),
        run=arguments.run,
        case=arguments.case,
        append=arguments.append,
        stdout=None if arguments.format == "table" else _STDERR,  # keep the data alone on stdout
    )
    return report(comparison, arguments.format)
