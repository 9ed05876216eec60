"""Compares one baseline trial with one candidate trial."""

from dataclasses import dataclass, field
from typing import Any

from rapidfuzz.fuzz import ratio

from otelreplay.comparison.alignment.matching import sample
from otelreplay.comparison.alignment.pairs import BASELINE, REQUEST, RESPONSE, Pair, align_trials
from otelreplay.comparison.alignment.rows import rows_of
from otelreplay.comparison.attribution.change_kinds import identity
from otelreplay.comparison.attribution.roles import Blame, attribute
from otelreplay.comparison.diff.deltas import ABSENT, Delta
from otelreplay.comparison.diff.words import differing_part
from otelreplay.comparison.rules import Rules
from otelreplay.comparison.verdicts import levels
from otelreplay.comparison.verdicts.suggestions import masks_for
from otelreplay.content.masking.masks import unmasked
from otelreplay.content.paths import spell
from otelreplay.content.values import to_text
from otelreplay.conventions.assembly.inferred_tools import INFERRED
from otelreplay.model.comparison import Divergence, Field, Row
from otelreplay.model.step import Trial

CauseKey = tuple[tuple[str, str, bytes], str]  # a step's identity, and its change

_MOST_FIELDS = 100
_LONGEST_VALUE = 10_000
_MOST_NAMES = 8


@dataclass
class TrialResult:
    divergences: list[Divergence] = field(default_factory=list)
    cause_keys: list[CauseKey] = field(default_factory=list)  # one for each divergence
    unknowns: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    matching: int = 0
    not_exercised: int = 0
    matching_names: list[str] = field(default_factory=list)
    suggested_masks: list[str] = field(default_factory=list)
    rows: list[Row] = field(default_factory=list)

    @property
    def fails(self) -> bool:
        return any(divergence.fails for divergence in self.divergences)


@dataclass
class Attributed:
    """The comparison of two trials, before a level is applied."""

    result: TrialResult
    places: list[int]  # each divergence's index in the alignment's pairs
    evidence: levels.LevelInputs

    def judged(self, rules: Rules) -> TrialResult:
        failing = levels.failing(self.evidence, rules)
        for divergence, place in zip(self.result.divergences, self.places, strict=True):
            divergence.fails = place in failing
        self.result.unknowns = levels.unknowns(self.evidence, rules)
        self.result.warnings += levels.warnings(self.evidence, rules)
        return self.result


def compare_trials(baseline: Trial, candidate: Trial, rules: Rules) -> TrialResult:
    return attribute_trials(baseline, candidate, rules).judged(rules)


def attribute_trials(baseline: Trial, candidate: Trial, rules: Rules) -> Attributed:
    alignment = align_trials(baseline, candidate, rules)
    blames = attribute(alignment, rules.known_prompts)
    feeding = {source for pair, blame in blames.items() if blame.link != "parent" for source in blame.sources}
    case_name = alignment.trials[BASELINE].trial.info.case_name
    same = [
        p.view.step
        for p in alignment.pairs
        if not (p.diverges or p.unknown or p.skipped or p.view.step.is_container)
    ]
    result = TrialResult(
        rows=rows_of(alignment) if blames else [],
        matching=len(same),
        not_exercised=sum(p.skipped and not p.view.step.is_container for p in alignment.pairs),
        matching_names=list(dict.fromkeys(step.name for step in same))[:_MOST_NAMES],
        suggested_masks=masks_for(alignment, rules),
    )
    trace_ids = [trial.trial.info.trace_id for trial in alignment.trials]
    ordered = _in_causal_order(blames)
    for pair, blame in ordered:
        divergence = _divergence(pair, blame, case_name, trace_ids)
        divergence.dies_out = (
            bool(blame.sources)
            and blame.link != "parent"
            and pair not in feeding
            and _only_input_changed(pair)
        )
        result.divergences.append(divergence)
        result.cause_keys.append((identity(pair.sides[BASELINE] or pair.view), divergence.change))
    if alignment.fell_back:
        result.warnings.append(
            "alignment ran out of its work budget and paired some steps by order; some causes may be wrong"
        )
    dialects = [
        {view.step.dialect for view in trial.views if not view.step.is_container} - {INFERRED}
        for trial in alignment.trials
    ]
    if all(dialects) and not dialects[0] & dialects[1]:
        result.warnings.append(
            "the sides come from different instrumentations, so only calls and the final answer were compared"
        )
    places = {pair: place for place, pair in enumerate(alignment.pairs)}
    return Attributed(result, [places[pair] for pair, _ in ordered], levels.evidence_in(alignment))


def _in_causal_order(blames: dict[Pair, Blame]) -> list[tuple[Pair, Blame]]:
    """Sorts by start, except that a step that only passes on a change from inside it follows that change."""
    places = {pair: (at, 0) for at, pair in enumerate(blames)}
    ends = dict(places)
    for pair, blame in reversed(blames.items()):
        last, depth = max((ends[inner] for inner in blame.inner if inner in ends), default=ends[pair])
        ends[pair] = max(ends[pair], (last, depth + 1))
        if blame.link == "data" and not pair.changed(*REQUEST):
            places[pair] = ends[pair]
    return sorted(blames.items(), key=lambda item: places[item[0]])


def _only_input_changed(pair: Pair) -> bool:
    return (
        pair.only_side is None
        and bool(pair.changed("input"))
        and not pair.changed(*RESPONSE)
        and not pair.unknown
    )


def _divergence(pair: Pair, blame: Blame, case_name: str, trace_ids: list[str]) -> Divergence:
    old, new = pair.sides
    # A step that is named after its model keeps the baseline's name when the model changes.
    named = old if old and new and new.step.name == new.step.model else pair.view
    return Divergence(
        case_name=case_name,
        baseline_trace_id=old.step.trace_id if old else trace_ids[0],
        candidate_trace_id=new.step.trace_id if new else trace_ids[1],
        baseline_span_id=old.step.span_id if old else None,
        candidate_span_id=new.step.span_id if new else None,
        kind=pair.view.step.kind,
        name=named.step.name,
        change=pair.change,
        role="cascade" if blame.link else "root_cause",
        link=blame.link,
        nature=blame.nature,
        caused_by=[cause.view.step.span_id for cause in blame.causes],
        similarity=round(ratio(sample(old), sample(new)) / 100, 3) if old and new else 0.0,
        fields=[_field(delta) for delta in _shown(pair, blame)[:_MOST_FIELDS]],
    )


def _shown(pair: Pair, blame: Blame) -> list[Delta]:
    """Selects the changes to report, so that each appears only in the step where it starts."""
    if pair.only_side is not None:
        facets = ("output", "error") if pair.view.step.kind == "llm" else ("input", "error")
        values = [(facet, pair.view.facets[facet]) for facet in facets if facet in pair.view.facets]
        return [
            Delta((facet,), *((v, ABSENT) if pair.only_side == BASELINE else (ABSENT, v)))
            for facet, v in values
        ]
    if blame.link == "parent":
        return pair.changed(*RESPONSE) if pair.view.parent is None else pair.changed("error")
    own = [delta for delta in pair.changed(*REQUEST) if not delta.carried]
    return own + pair.changed(*RESPONSE)


def _field(delta: Delta) -> Field:
    old, new = (None if value is ABSENT else unmasked(value) for value in (delta.old, delta.new))
    if isinstance(old, str) and isinstance(new, str) and max(len(old), len(new)) > _LONGEST_VALUE:
        old, new, head, tail = differing_part(old, new, context=200)
        old, new = (f"{'…' if head else ''}{text}{'…' if tail else ''}" for text in (old, new))
    absent = "baseline" if delta.old is ABSENT else "candidate" if delta.new is ABSENT else None
    return Field(spell(delta.path), _bounded(old), _bounded(new), absent)  # type: ignore[arg-type]


def _bounded(value: Any) -> Any:
    text = to_text(value)
    return text[:_LONGEST_VALUE] + "…" if len(text) > _LONGEST_VALUE + 2 else value
