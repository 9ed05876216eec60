"""`otelreplay compare` compares a candidate with a baseline."""

from argparse import Namespace

from otelreplay.cli.arguments import REPORT_FORMATS, SOURCE, Parser, add_defaulted_source, add_judging_flags
from otelreplay.cli.options import judging_settings, named_or_default


def add(root: Parser) -> None:
    root.command(
        "compare",
        _run,
        "compare two sources, and name each root cause and its cascade",
        REPORT_FORMATS,
        add_flags=_add_flags,
    )


def _add_flags(parser: Parser) -> None:
    parser.add_argument("baseline", metavar="BASELINE", help=SOURCE)
    add_defaulted_source(parser, "candidate")
    add_judging_flags(parser)
    parser.add_argument(
        "--engine",
        choices=("local", "ray"),
        help="ray spreads the work over the cluster at RAY_ADDRESS; default: local",
    )


def _run(arguments: Namespace) -> int:
    from otelreplay.cli.rendering.comparisons import report_comparison
    from otelreplay.runner.comparing import compare_sources
    from otelreplay.runner.ray_engine import compare_on_ray

    settings, candidate = judging_settings(arguments), named_or_default(arguments, "candidate")
    engine = compare_on_ray if arguments.engine == "ray" else compare_sources
    return report_comparison(
        engine(arguments.baseline, candidate, settings, arguments.case), arguments.format
    )
