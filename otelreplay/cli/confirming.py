"""`confirm`."""

from argparse import Namespace

from otelreplay.cli.comparing import report
from otelreplay.cli.options import judging_settings
from otelreplay.cli.output import say
from otelreplay.confirmation import search
from otelreplay.playback.plan import checked_policy


def confirm(arguments: Namespace) -> int:
    """It exits as `compare` does: a proven failure is still a failure."""
    comparison = search.confirm(
        arguments.baseline,
        arguments.candidate,
        arguments.command,
        checked_policy("locked", arguments.live, strict_order=False),
        judging_settings(arguments),
        case=arguments.case,
        max_reruns=arguments.max_reruns,
        timeout=arguments.timeout,
        keep=arguments.keep,
        progress=say,
    )
    return report(comparison, arguments.format)
