"""`compare`, `diff` and `history`."""

from argparse import Namespace
from datetime import datetime

from otelreplay.cli.options import judging_settings, named_or_default, store_of
from otelreplay.cli.output import EXIT_CODES, emit, emit_document, say
from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError, did_you_mean
from otelreplay.model.globs import matches
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.junit import comparison_junit
from otelreplay.reports.markdown import comparison_markdown
from otelreplay.reports.terminal import table
from otelreplay.runner.comparing import compare_sources
from otelreplay.runner.ray_engine import compare_on_ray
from otelreplay.store.sql.history import all_comparisons, find_comparison
from otelreplay.store.sql.tables import comparison_row


def report(comparison: Comparison, form: str, in_full: bool = False) -> int:
    if form == "markdown":
        emit_document(comparison_markdown(comparison))
    elif form == "junit":
        emit_document(comparison_junit(comparison))
    elif form == "html":
        from otelreplay.reports.html import comparison_page  # only this format needs Jinja

        emit_document(comparison_page(comparison))
    else:
        emit(form, comparison, lambda width: comparison_text(comparison, width, in_full))
    return EXIT_CODES[comparison.verdict]


def compare(arguments: Namespace) -> int:
    settings, candidate = judging_settings(arguments), named_or_default(arguments, "candidate")
    engine = compare_on_ray if arguments.engine == "ray" else compare_sources
    return report(engine(arguments.baseline, candidate, settings, arguments.case), arguments.format)


def diff(arguments: Namespace) -> int:
    """It only shows, so it exits 0 whatever the verdict was."""
    comparison = find_comparison(store_of(arguments), arguments.comparison)
    if glob := arguments.case:
        names = [case.case_name for case in comparison.cases]
        chosen = {name for name in names if matches(name, glob)}
        if not chosen:
            raise OtelreplayError(f"no case in {comparison.id} matches '{glob}'{did_you_mean(glob, names)}")
        comparison.cases = [case for case in comparison.cases if case.case_name in chosen]
        comparison.divergences = [d for d in comparison.divergences if d.case_name in chosen]
        _drop_other_causes(comparison)
    report(comparison, arguments.format, in_full=True)
    return 0


def _drop_other_causes(comparison: Comparison) -> None:
    used = {divergence.cause for divergence in comparison.divergences}
    kept = [at for at, cause in enumerate(comparison.causes) if at in used or cause.shift]
    if len(kept) < len(comparison.causes):
        comparison.smallest_set = None  # it speaks of all cases, by places that no longer hold
    comparison.causes = [comparison.causes[at] for at in kept]
    for divergence in comparison.divergences:
        divergence.cause = None if divergence.cause is None else kept.index(divergence.cause)


def history(arguments: Namespace) -> int:
    found = all_comparisons(store_of(arguments))
    found = [comparison for comparison in found if comparison.verdict != "pass" or not arguments.failed]
    if not found and arguments.format != "json":
        say(
            "Every stored comparison passed."
            if arguments.failed
            else "No comparisons yet; `otelreplay compare` makes one."
        )
        return 0
    rows = [
        (
            c.id,
            f"{datetime.fromisoformat(c.created).astimezone():%m-%d %H:%M}",
            c.baseline,
            c.candidate,
            c.level,
            c.verdict,
            c.causes[0].name if c.causes else "",
        )
        for c in found
    ]
    headers = ("id", "when", "baseline", "candidate", "level", "verdict", "first cause")
    emit(arguments.format, [comparison_row(c) for c in found], lambda width: table(headers, rows, width))
    return 0
