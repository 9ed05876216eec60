"""Converts a comparison to a trace that links to both sides, and an evaluation record for each case.

A span's attributes are for queries. Its description and its events are for a person in a trace viewer.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime

from otelreplay.content.values import digest, to_json
from otelreplay.model.comparison import CaseResult, Comparison, Divergence, Nature
from otelreplay.model.span import STATUS_ERROR, Attributes, Event, Link, LogRecord, Resource, Scope, Span
from otelreplay.reports.comparison import label_of
from otelreplay.reports.fields import field_line
from otelreplay.reports.figures import counted
from otelreplay.reports.outline import Outline, Story, gist, own_fields
from otelreplay.reports.terminal import fit

Telemetry = tuple[list[Span], list[LogRecord]]

_RESOURCE = Resource({"service.name": "otelreplay"})
_SCOPE = Scope("otelreplay")
_SCORES = {"pass": 1.0, "fail": 0.0}
_COPIED = [name for name in Divergence.__struct_fields__ if name not in ("fields", "cause")]
# Jaeger previews a span's first attributes in alphabetical order, so this key has no `otelreplay.` before it.
_DESCRIPTION = "description"
_BRIEF, _WIDE = 90, 400  # a changed field in a description, and in an event
_MOST_TEXT, _MOST_EVENTS = 500, 30
_TICK_NS = 1000  # Jaeger keeps microseconds


def as_telemetry(comparison: Comparison) -> Telemetry:
    outline = Outline(comparison)
    stories, notes = outline.stories(), outline.notes()
    findings = [_story_in_brief(story) for story in stories if story.cause.fails]
    alarms = [note.lines[0] for note in notes if note.is_alarm]
    details = [outline.summary, *(f"{note.label}: {' '.join(note.lines)}" for note in notes if note.is_alarm)]
    details += [_story_in_full(story) for story in stories]
    details += [f"{note.label}: {' '.join(note.lines)}" for note in notes if note.label == "Warning"]
    trace = ComparisonTrace(comparison, [*findings, *alarms] or [outline.summary], details)
    by_case = {}
    for case in comparison.cases:
        first = len(trace.spans)
        _add_case(trace, outline, case)
        by_case[case.case_name] = trace.spans[first:]
    # A viewer lists spans by their start, and a failed case must not be lost among those that match.
    shown_first = [span for case in outline.notable_cases() for span in by_case[case.case_name]]
    return trace.finish(shown_first)


def _story_in_brief(story: Story) -> str:
    change = story.shift or (_first_change(story.example) if story.example else "")
    return _in_brief(story.title, change, story.cause.nature)


def _in_brief(title: str, change: str, nature: Nature | None) -> str:
    text = f"{title} ({change})" if change else title
    return f"{text}, which may be chance" if nature == "variation" else text


def _story_in_full(story: Story) -> str:
    cause = story.cause
    label = f"{label_of(cause)} {story.number}, in {counted(cause.cases, 'case')}"
    passes = "" if cause.fails else ", passes"
    proof = f"; {cause.proof}: {cause.proof_reason}" if cause.proof else ""
    return f"{label}{passes}: {_story_in_brief(story)}{proof}"


def _first_change(root: Divergence) -> str:
    fields = own_fields(root)
    more = f", and {counted(len(fields) - 1, 'more field')}" if len(fields) > 1 else ""
    return field_line(fields[0], root, _BRIEF).plain + more if fields else ""


def _add_case(trace: "ComparisonTrace", outline: Outline, case: CaseResult) -> None:
    facts = {"case_name": case.case_name, "verdict": case.verdict, "reason": case.reason}
    span = trace.add(f"case {case.case_name}", trace.root, named("comparison", facts), case.verdict == "fail")
    describe(span, f"{case.verdict.upper()}: {outline.why(case) or 'no divergence'}")
    roots = outline.roots_in(case)
    causes = {d.span_id: (_add_divergence(trace, outline, span, d, d), d) for d in roots}
    for divergence in outline.by_case.get(case.case_name, ()):
        if divergence.role == "cascade":
            parent, cause = causes.get(divergence.caused_by[0], (span, divergence))
            _add_divergence(trace, outline, parent, divergence, cause)
    explanation = case.reason or "; ".join(_step_and_change(d) for d in roots[:5])
    # An evaluation is attached to the candidate span that it judges, if there is one.
    blamed = next((d for d in roots if d.candidate_span_id and d.candidate_trace_id), None)
    ids = (blamed.candidate_trace_id or "", blamed.span_id) if blamed else (span.trace_id, span.span_id)
    trace.evaluate(*ids, case.verdict, explanation, {"test.case.name": case.case_name})


def _add_divergence(
    trace: "ComparisonTrace", outline: Outline, parent: Span, divergence: Divergence, cause: Divergence
) -> Span:
    facts = {name: getattr(divergence, name) for name in _COPIED}
    facts |= {"cause": _step_and_change(cause), "fields": to_json(divergence.fields)}
    name = f"{divergence.role} {divergence.kind} {divergence.name}"
    is_root = divergence.role == "root_cause"
    span = trace.add(name, parent, named("divergence", facts), divergence.fails and is_root)
    if is_root:
        text = _in_brief(outline.title(divergence), _first_change(divergence), divergence.nature)
        describe(span, text, (field_line(it, divergence, _WIDE).plain for it in own_fields(divergence)))
    else:
        describe(span, gist(divergence, _BRIEF).plain)
    for side in ("baseline", "candidate"):
        if facts[f"{side}_span_id"]:
            ids = facts[f"{side}_trace_id"], facts[f"{side}_span_id"]
            span.links.append(Link(*ids, attributes={"otelreplay.side": side}))
    return span


def _step_and_change(divergence: Divergence) -> str:
    return f"{divergence.kind} {divergence.name}: {divergence.change}"


def named(group: str, facts: Attributes) -> Attributes:
    return {f"otelreplay.{group}.{name}": value for name, value in facts.items() if value not in (None, [])}


def describe(span: Span, text: str, details: Iterable[str] = ()) -> None:
    """Gives a span one line of text, which is also a failed span's status, and an event for each detail."""
    span.attributes[_DESCRIPTION] = fit(text, _MOST_TEXT)
    if span.status_code == STATUS_ERROR:
        span.status_message = span.attributes[_DESCRIPTION]
    for detail in details:
        if len(span.events) == _MOST_EVENTS:
            span.events.append(Event("There is more, which `otelreplay diff` shows.", 0))
            break
        span.events.append(Event(fit(detail, _MOST_TEXT), 0))


class ComparisonTrace:
    """Ids are derived from the comparison's id, so sending it twice does not create a second trace."""

    def __init__(self, comparison: Comparison, findings: Sequence[str], details: Iterable[str]) -> None:
        """Adds the span for the whole comparison, whose description is the verdict and the first finding."""
        self._comparison = comparison
        self._id = digest([comparison.id, comparison.created]).hex()
        self._time = int(datetime.fromisoformat(comparison.created).timestamp() * 1e6) * 1000
        self.spans: list[Span] = []
        self.records: list[LogRecord] = []
        summary, verdict = _summary(comparison), comparison.verdict
        name = f"compare {comparison.baseline} {comparison.candidate}"
        self.root = self.add(name, None, named("comparison", summary), verdict == "fail")
        more = f"; and {len(findings) - 1:,} more" if len(findings) > 1 else ""
        describe(self.root, f"{verdict.upper()}: {findings[0]}{more}", details)
        explanation = "; ".join(comparison.reasons or summary["causes"][:5])
        self.evaluate(self._id, self.root.span_id, verdict, explanation, {})

    def add(self, name: str, parent: Span | None, attributes: Attributes, failed: bool) -> Span:
        span_id = digest([self._id, len(self.spans)]).hex()[:16]
        span = Span(self._id, span_id, parent.span_id if parent else None, name, 0, None, attributes)
        span.status_code = STATUS_ERROR if failed else 0
        span.flags, span.resource, span.scope = 1, _RESOURCE, _SCOPE
        self.spans.append(span)
        return span

    def finish(self, shown_first: Sequence[Span] = ()) -> Telemetry:
        """Gives each span and event a time of its own, which keeps their order in any viewer."""
        now = self._time
        for span in {span.span_id: span for span in (self.root, *shown_first, *self.spans)}.values():
            span.start_ns = now
            for event in span.events:
                event.time_ns = now = now + _TICK_NS
            now += _TICK_NS
        for span in self.spans:
            span.end_ns = now
        return self.spans, self.records

    def evaluate(
        self, trace_id: str, span_id: str, verdict: str, explanation: str, attributes: Attributes
    ) -> None:
        attributes = attributes | {
            "gen_ai.evaluation.name": f"otelreplay.{self._comparison.level}",
            "gen_ai.evaluation.score.label": verdict,
            "otelreplay.comparison.id": self._comparison.id,
        }
        if verdict in _SCORES:
            attributes["gen_ai.evaluation.score.value"] = _SCORES[verdict]
        if explanation:
            attributes["gen_ai.evaluation.explanation"] = explanation
        self.records.append(
            LogRecord(
                "gen_ai.evaluation.result",
                self._time,
                trace_id,
                span_id,
                attributes,
                _RESOURCE,
                _SCOPE,
                observed_ns=self._time,
            )
        )


def _summary(comparison: Comparison) -> Attributes:
    names = "id", "baseline", "candidate", "level", "verdict", "reasons"
    summary = {name: getattr(comparison, name) for name in names}
    summary["causes"] = [f"{cause.kind} {cause.name}: {cause.change}" for cause in comparison.causes]
    summary["natures"] = [cause.nature for cause in comparison.causes]
    if any(cause.proof for cause in comparison.causes):
        summary["proofs"] = [f"{cause.proof}: {cause.proof_reason}" for cause in comparison.causes]
        summary |= {"smallest_set": comparison.smallest_set, "reruns": comparison.reruns}
    if sides := comparison.populations:
        summary |= {"unpaired": True, "tests": sides.tests}
        summary |= {"baseline_trials": sides.baseline.trials, "candidate_trials": sides.candidate.trials}
    return summary
