"""Prints a comparison in any of the report formats."""

from otelreplay.cli.output import EXIT_CODES, emit, emit_document
from otelreplay.model.comparison import Comparison
from otelreplay.reports.comparison import comparison_text
from otelreplay.reports.junit import comparison_junit
from otelreplay.reports.markdown import comparison_markdown


def report_comparison(comparison: Comparison, form: str, in_full: bool = False) -> int:
    """Prints the comparison in the given format, and returns the exit code for its verdict."""
    if comparison.populations:
        _report_populations(comparison, form, in_full)
    elif form == "markdown":
        emit_document(comparison_markdown(comparison))
    elif form == "junit":
        emit_document(comparison_junit(comparison))
    elif form == "html":
        from otelreplay.reports.html import comparison_page  # only this format needs Jinja

        emit_document(comparison_page(comparison))
    else:
        emit(form, comparison, lambda width: comparison_text(comparison, width, in_full))
    return EXIT_CODES[comparison.verdict]


def _report_populations(comparison: Comparison, form: str, in_full: bool) -> None:
    from otelreplay.unpaired.reports.text import unpaired_junit, unpaired_markdown, unpaired_text

    if form == "markdown":
        emit_document(unpaired_markdown(comparison))
    elif form == "junit":
        emit_document(unpaired_junit(comparison))
    elif form == "html":
        from otelreplay.unpaired.reports.html import unpaired_page

        emit_document(unpaired_page(comparison))
    else:
        emit(form, comparison, lambda width: unpaired_text(comparison, width, in_full))
