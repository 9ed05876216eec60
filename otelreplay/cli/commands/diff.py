"""`otelreplay diff` shows a stored comparison in full."""

from __future__ import annotations

from argparse import Namespace
from typing import TYPE_CHECKING

from otelreplay.cli.arguments import REPORT_FORMATS, Parser, add_case_flag
from otelreplay.cli.options import store_of
from otelreplay.model.errors import OtelreplayError, did_you_mean

if TYPE_CHECKING:
    from otelreplay.model.comparison import Comparison


def add(root: Parser) -> None:
    root.command("diff", _run, "show a stored comparison in full", REPORT_FORMATS, add_flags=_add_flags)


def _add_flags(parser: Parser) -> None:
    parser.add_argument(
        "comparison", metavar="COMPARISON", help="a comparison's id, a prefix of it, or 'last'"
    )
    add_case_flag(parser)


def _run(arguments: Namespace) -> int:
    """This command is no gate, so it exits with 0 whatever the verdict was."""
    from otelreplay.cli.rendering.comparisons import report_comparison
    from otelreplay.model.globs import matches
    from otelreplay.store.sql.history import find_comparison

    comparison = find_comparison(store_of(arguments), arguments.comparison)
    if arguments.case and comparison.populations:
        fix = "give --case to `compare --unpaired` instead"
        raise OtelreplayError(f"{comparison.id} compares populations, so it has no cases", fix=fix)
    if glob := arguments.case:
        names = [case.case_name for case in comparison.cases]
        chosen = {name for name in names if matches(name, glob)}
        if not chosen:
            raise OtelreplayError(f"no case in {comparison.id} matches '{glob}'{did_you_mean(glob, names)}")
        comparison.cases = [case for case in comparison.cases if case.case_name in chosen]
        comparison.divergences = [d for d in comparison.divergences if d.case_name in chosen]
        _drop_other_causes(comparison)
    report_comparison(comparison, arguments.format, in_full=True)
    return 0


def _drop_other_causes(comparison: Comparison) -> None:
    used = {divergence.cause for divergence in comparison.divergences}
    kept = [at for at, cause in enumerate(comparison.causes) if at in used or cause.shift]
    if len(kept) < len(comparison.causes):
        comparison.smallest_set = None  # it holds indexes into the unfiltered list of causes
    comparison.causes = [comparison.causes[at] for at in kept]
    for divergence in comparison.divergences:
        divergence.cause = None if divergence.cause is None else kept.index(divergence.cause)
