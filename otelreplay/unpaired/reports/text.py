"""Renders a comparison of populations for the terminal, and as Markdown and JUnit XML."""

from collections.abc import Iterator

from rich.text import Text

from otelreplay.model.comparison import Cause, Comparison, Verdict
from otelreplay.reports import markdown
from otelreplay.reports.figures import counted
from otelreplay.reports.junit import JUnitCase, junit_xml
from otelreplay.reports.markdown import code, prose
from otelreplay.reports.terminal import VERDICT_STYLES, fit, line, plain_text, wrapped
from otelreplay.unpaired.reports import wording
from otelreplay.unpaired.reports.wording import evidence_of

_MOST_CAUSES, _MOST_MEASURES, _MOST_EFFECTS = 8, 2, 5
_LABEL, _JUNIT_WIDTH = 9, 110


def unpaired_text(comparison: Comparison, width: int, in_full: bool = False) -> list[Text]:
    """With `in_full`, it shows every cause, measure and example."""
    verdict, names = comparison.verdict, f"{comparison.baseline} -> {comparison.candidate}"
    mode = f"  unpaired, level {comparison.level}"
    lines = [line((verdict.upper(), VERDICT_STYLES[verdict]), "  ", (names, "bold"), (mode, "dim"))]
    lines.append(line(wording.summary(comparison)))
    shown = comparison.causes if in_full else comparison.causes[:_MOST_CAUSES]
    for number, cause in enumerate(shown, 1):
        style = "bold red" if cause.fails else "bold yellow"
        heading = line((f"{wording.label(cause, number)}: ", style), (wording.title(cause), "bold"))
        lines += [Text(), heading, *_cause(comparison, cause, width, in_full)]
    if hidden := len(comparison.causes) - len(shown):
        lines += [Text(), line((f"and {hidden:,} more", "dim"))]
    lines.append(Text())
    for reason in comparison.reasons:
        lines += wrapped("Why".ljust(_LABEL), reason, width, VERDICT_STYLES[verdict])
    for label, text in wording.notes(comparison):
        lines += wrapped(label.ljust(_LABEL), text, width, "yellow" if label == "Warning" else "dim")
    if comparison.causes and comparison.id and not in_full:
        more = f"`otelreplay diff {comparison.id}`, and plots over time with `--format html`"
        lines += wrapped("Details".ljust(_LABEL), more, width)
    return lines


def _cause(comparison: Comparison, cause: Cause, width: int, in_full: bool) -> Iterator[Text]:
    yield from _evidence(cause, "  ", width, None if in_full else _MOST_MEASURES, None if in_full else 1)
    if why := wording.why_it_passes(cause, comparison):
        yield line((f"  {why}", "dim"))
    effects = cause.effects if in_full else cause.effects[:_MOST_EFFECTS]
    for effect in effects:
        yield line(("    -> ", "dim"), fit(wording.title(effect), width - 7))
        yield from _evidence(effect, " " * 7, width, None if in_full else 1, None if in_full else 0)
    if hidden := len(cause.effects) - len(effects):
        yield line((f"    ... {counted(hidden, 'more effect')}", "dim"))


def _evidence(
    cause: Cause, indent: str, width: int, most_measures: int | None, most_examples: int | None
) -> Iterator[Text]:
    evidence = evidence_of(cause)
    for sign, style, texts in (("-", "red", evidence.removed), ("+", "green", evidence.added)):
        yield from (line(indent, (f"{sign} {fit(it, 2 * width)}", style)) for it in texts)
    for measure in evidence.measures[:most_measures]:
        yield from wrapped(indent, wording.measure_line(measure), width)
    for example in evidence.examples[:most_examples]:
        start = f"{indent}{example.side} trace {example.trace_id}  "
        yield line((start, "dim"), (fit(example.case_name, max(12, width - len(start))), "dim"))


def unpaired_markdown(comparison: Comparison) -> str:
    verdict = comparison.verdict
    names = f"{code(comparison.baseline)} → {code(comparison.candidate)}"
    blocks = [f"## {markdown.MARKS[verdict]} {verdict.upper()}: {names}"]
    blocks.append(f"{wording.summary(comparison)} (unpaired, level {comparison.level})")
    blocks += [f"**Why:** {prose(reason)}" for reason in comparison.reasons]
    for number, cause in enumerate(comparison.causes, 1):
        blocks.append("\n\n".join(_cause_markdown(comparison, cause, number)))
    blocks.append("\n".join(f"- **{label}:** {prose(text)}" for label, text in wording.notes(comparison)))
    return markdown.fitted(blocks, f"`otelreplay diff {comparison.id}` shows them.")


def _cause_markdown(comparison: Comparison, cause: Cause, number: int) -> Iterator[str]:
    evidence = evidence_of(cause)
    yield f"### {wording.label(cause, number)}: {prose(wording.title(cause))}"
    if why := wording.why_it_passes(cause, comparison):
        yield f"{why.capitalize()}."
    if edits := [*(f"- {it}" for it in evidence.removed), *(f"+ {it}" for it in evidence.added)]:
        yield markdown.fenced("\n".join(it.replace("\n", " ") for it in edits), "diff")
    rows = [(prose(measure.what), measure) for measure in evidence.measures]
    for effect in cause.effects:
        first = evidence_of(effect).measures[0]
        rows.append((f"Effect: {prose(wording.title(effect))} ({prose(first.what)})", first))
    cells = [
        (
            what,
            *(wording.figure(value, it.unit) for value in (it.baseline, it.candidate)),
            wording.interval(it),
        )
        for what, it in rows
    ]
    yield markdown.table(("Measure", "Baseline", "Candidate", "95% interval"), cells)
    if evidence.examples:
        yield "\n".join(
            f"- {it.side} trace {code(it.trace_id)}: {code(it.case_name, 80)}" for it in evidence.examples
        )


def unpaired_junit(comparison: Comparison) -> str:
    """Writes one test for the populations as a whole, and one for each cause."""
    details = plain_text(unpaired_text(comparison, _JUNIT_WIDTH))
    message = "; ".join(comparison.reasons) or wording.summary(comparison)
    cases = [JUnitCase("the run as a whole", comparison.verdict, message, details, "otelreplay.run")]
    for cause in comparison.causes:
        name = f"{cause.kind} {cause.name}: {cause.change}"
        details = plain_text(_cause(comparison, cause, _JUNIT_WIDTH, in_full=True))
        verdict: Verdict = "fail" if cause.fails else "pass"
        cases.append(JUnitCase(name, verdict, wording.title(cause), details, "otelreplay.causes"))
    facts = {name: getattr(comparison, name) for name in ("id", "baseline", "candidate", "level", "verdict")}
    return junit_xml("otelreplay", cases, facts)
