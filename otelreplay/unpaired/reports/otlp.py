"""Converts a comparison of populations to a trace, with a span for each cause and its effects beneath it."""

from otelreplay.model.comparison import Cause, Comparison
from otelreplay.model.span import Link, Span
from otelreplay.reports.otlp import ComparisonTrace, Telemetry, describe, named
from otelreplay.unpaired.reports import wording
from otelreplay.unpaired.reports.wording import evidence_of


def unpaired_telemetry(comparison: Comparison) -> Telemetry:
    summary = wording.summary(comparison)
    findings = [*(_in_brief(cause) for cause in comparison.causes if cause.fails), *comparison.reasons]
    details = [summary, *(f"Why: {reason}" for reason in comparison.reasons)]
    details += [f"{wording.label(it, at)}: {_in_brief(it)}" for at, it in enumerate(comparison.causes, 1)]
    details += [f"{label}: {text}" for label, text in wording.notes(comparison)]
    trace = ComparisonTrace(comparison, findings or [summary], details)
    for cause in comparison.causes:
        _add_shift(trace, trace.root, cause, "cause", wording.why_it_passes(cause, comparison))
    return trace.finish()


def _in_brief(cause: Cause) -> str:
    evidence = evidence_of(cause)
    first = evidence.measures[0]
    edits = [*(f"- {it}" for it in evidence.removed[:1]), *(f"+ {it}" for it in evidence.added[:1])]
    return f"{wording.title(cause)} ({' '.join(edits) or f'{first.what}: {wording.change(first)}'})"


def _add_shift(
    trace: ComparisonTrace, parent: Span, cause: Cause, role: str, why_it_passes: str = ""
) -> None:
    evidence = evidence_of(cause)
    first = evidence.measures[0]
    facts = {name: getattr(cause, name) for name in ("kind", "name", "change", "nature", "fails")}
    facts |= {name: getattr(first, name) for name in first.__struct_fields__ if name != "what"}
    facts |= {"role": role, "measure": first.what, "interval": list(first.interval)}
    facts |= {"removed": evidence.removed, "added": evidence.added}
    name = f"{role} {cause.kind} {cause.name}"
    span = trace.add(name, parent, named("cause", facts), cause.fails and role == "cause")
    details = [*(f"- {it}" for it in evidence.removed), *(f"+ {it}" for it in evidence.added)]
    details += map(wording.measure_line, evidence.measures)
    describe(span, "; ".join(filter(None, (_in_brief(cause), why_it_passes))), details)
    for example in evidence.examples:
        side = {"otelreplay.side": example.side}
        span.links.append(Link(example.trace_id, example.span_id, attributes=side))
    for effect in cause.effects:
        _add_shift(trace, span, effect, "effect")
