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
    flag = parser.add_argument
    flag("baseline", metavar="BASELINE", help=SOURCE)
    add_defaulted_source(parser, "candidate")
    add_judging_flags(parser)
    flag(
        "--unpaired",
        action="store_true",
        help="compare two populations of trials with no case in common, such as production traffic",
    )
    for side in ("baseline", "candidate"):
        flag(
            f"--{side}-where",
            metavar="SQL",
            help=f"take as the {side} only the trials with a span that meets this condition on `spans`",
        )
    flag(
        "--split-at",
        metavar="TIME",
        help="take the baseline from before TIME and the candidate from after it, as in 2026-05-26T14:00 "
        "(UTC); with this or a condition, CANDIDATE defaults to BASELINE",
    )
    flag(
        "--engine",
        choices=("local", "ray"),
        help="ray spreads the work over the cluster at RAY_ADDRESS; default: local",
    )


def _run(arguments: Namespace) -> int:
    from otelreplay.cli.rendering.comparisons import report_comparison
    from otelreplay.runner.selection import WHOLE, selections

    settings, baseline, on_ray = judging_settings(arguments), arguments.baseline, arguments.engine == "ray"
    chosen = selections(arguments.baseline_where, arguments.candidate_where, arguments.split_at)
    is_one_source = arguments.candidate is None and chosen != WHOLE
    candidate = baseline if is_one_source else named_or_default(arguments, "candidate")
    if arguments.unpaired:
        from otelreplay.runner.populations import compare_unpaired

        comparison = compare_unpaired(baseline, candidate, settings, arguments.case, chosen, on_ray)
    else:
        from otelreplay.runner.cluster.ray_engine import compare_on_ray
        from otelreplay.runner.comparing import compare_sources

        engine = compare_on_ray if on_ray else compare_sources
        comparison = engine(baseline, candidate, settings, arguments.case, chosen)
    return report_comparison(comparison, arguments.format)
