"""Converts a comparison to a trace that links to both sides, and an evaluation record for each case."""

from collections import defaultdict
from datetime import datetime

from otelreplay.content.values import digest, to_json
from otelreplay.model.comparison import CaseResult, Cause, Comparison, Divergence
from otelreplay.model.span import STATUS_ERROR, Attributes, Link, LogRecord, Resource, Scope, Span

_RESOURCE = Resource({"service.name": "otelreplay"})
_SCOPE = Scope("otelreplay")
_SCORES = {"pass": 1.0, "fail": 0.0}
_COPIED = [name for name in Divergence.__struct_fields__ if name not in ("fields", "cause")]


def as_telemetry(comparison: Comparison) -> tuple[list[Span], list[LogRecord]]:
    """Ids are derived from the comparison's id, so sending it twice does not create a second trace."""
    trace = _Trace(comparison)
    summary = {
        name: getattr(comparison, name)
        for name in ("id", "baseline", "candidate", "level", "verdict", "reasons")
    }
    summary["causes"] = [f"{cause.kind} {cause.name}: {cause.change}" for cause in comparison.causes]
    summary["natures"] = [cause.nature for cause in comparison.causes]
    if any(cause.proof for cause in comparison.causes):
        summary["proofs"] = [f"{cause.proof}: {cause.proof_reason}" for cause in comparison.causes]
        summary |= {"smallest_set": comparison.smallest_set, "reruns": comparison.reruns}
    if sides := comparison.populations:
        summary |= {"unpaired": True, "tests": sides.tests}
        summary |= {"baseline_trials": sides.baseline.trials, "candidate_trials": sides.candidate.trials}
    name = f"compare {comparison.baseline} {comparison.candidate}"
    root = trace.add(name, None, _named("comparison", summary), comparison.verdict == "fail")
    trace.evaluate(
        root.trace_id,
        root.span_id,
        comparison.verdict,
        "; ".join(comparison.reasons or summary["causes"][:5]),
        {},
    )
    by_case: dict[str, list[Divergence]] = defaultdict(list)
    for divergence in comparison.divergences:
        by_case[divergence.case_name].append(divergence)
    for case in comparison.cases:
        _add_case(trace, root, case, by_case[case.case_name])
    for cause in comparison.causes if comparison.populations else ():
        _add_shift(trace, root, cause, "cause")
    return trace.spans, trace.records


def _add_shift(trace: "_Trace", parent: Span, cause: Cause, role: str) -> None:
    """A cause between populations has no case. Its span links to its examples, and holds its effects."""
    assert cause.evidence
    first = cause.evidence.measures[0]
    facts = {name: getattr(cause, name) for name in ("kind", "name", "change", "nature", "fails")}
    facts |= {name: getattr(first, name) for name in first.__struct_fields__ if name != "what"}
    facts |= {"role": role, "measure": first.what, "interval": list(first.interval)}
    facts |= {"removed": cause.evidence.removed, "added": cause.evidence.added}
    name = f"{role} {cause.kind} {cause.name}"
    span = trace.add(name, parent, _named("cause", facts), cause.fails and role == "cause")
    for example in cause.evidence.examples:
        span.links.append(
            Link(example.trace_id, example.span_id, attributes={"otelreplay.side": example.side})
        )
    for effect in cause.effects:
        _add_shift(trace, span, effect, "effect")


def _add_case(trace: "_Trace", root: Span, case: CaseResult, divergences: list[Divergence]) -> None:
    facts = _named(
        "comparison", {"case_name": case.case_name, "verdict": case.verdict, "reason": case.reason}
    )
    span = trace.add(f"case {case.case_name}", root, facts, case.verdict == "fail")
    roots = [divergence for divergence in divergences if divergence.role == "root_cause"]
    roots.sort(key=lambda root: root.nature == "variation")
    causes = {d.span_id: (_add_divergence(trace, span, d, d), d) for d in roots}
    for divergence in divergences:
        if divergence.role == "cascade":
            parent, cause = causes.get(divergence.caused_by[0], (span, divergence))
            _add_divergence(trace, parent, divergence, cause)
    explanation = case.reason or "; ".join(_describe(d) for d in roots[:5])
    # An evaluation is attached to the candidate span that it judges, if there is one.
    blamed = next((d for d in roots if d.candidate_span_id and d.candidate_trace_id), None)
    ids = (blamed.candidate_trace_id or "", blamed.span_id) if blamed else (span.trace_id, span.span_id)
    trace.evaluate(*ids, case.verdict, explanation, {"test.case.name": case.case_name})


def _add_divergence(trace: "_Trace", parent: Span, divergence: Divergence, cause: Divergence) -> Span:
    facts = {name: getattr(divergence, name) for name in _COPIED}
    facts |= {"cause": _describe(cause), "fields": to_json(divergence.fields)}
    name = f"{divergence.role} {divergence.kind} {divergence.name}"
    span = trace.add(
        name, parent, _named("divergence", facts), divergence.fails and divergence.role == "root_cause"
    )
    for side in ("baseline", "candidate"):
        if facts[f"{side}_span_id"]:
            ids = facts[f"{side}_trace_id"], facts[f"{side}_span_id"]
            span.links.append(Link(*ids, attributes={"otelreplay.side": side}))
    return span


def _describe(divergence: Divergence) -> str:
    return f"{divergence.kind} {divergence.name}: {divergence.change}"


def _named(group: str, facts: Attributes) -> Attributes:
    return {f"otelreplay.{group}.{name}": value for name, value in facts.items() if value not in (None, [])}


class _Trace:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        self._id = digest([comparison.id, comparison.created]).hex()
        self._time = int(datetime.fromisoformat(comparison.created).timestamp() * 1e6) * 1000
        shifts = sum(1 + len(cause.effects) for cause in comparison.causes if cause.evidence)
        self._span_count = len(comparison.divergences) + len(comparison.cases) + shifts + 1
        self.spans: list[Span] = []
        self.records: list[LogRecord] = []

    def add(self, name: str, parent: Span | None, attributes: Attributes, failed: bool) -> Span:
        start = self._time + len(self.spans) * 1000  # Distinct start times keep the order in any viewer.
        end = self._time + self._span_count * 1000
        span_id = digest([self._id, len(self.spans)]).hex()[:16]
        span = Span(self._id, span_id, parent.span_id if parent else None, name, start, end, attributes)
        span.status_code, span.flags, span.resource, span.scope = (
            STATUS_ERROR if failed else 0,
            1,
            _RESOURCE,
            _SCOPE,
        )
        self.spans.append(span)
        return span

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
