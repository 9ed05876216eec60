"""Pairs the two recordings of each case, and builds the plan that answers from both with causes undone."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field

from msgspec.structs import replace

from otelreplay.comparison.preparing import prepared
from otelreplay.content.canonical import view_trial
from otelreplay.content.masking.masks import Masks
from otelreplay.content.values import to_text
from otelreplay.model.call import Call
from otelreplay.model.comparison import Comparison, Divergence
from otelreplay.model.step import Step, Trial
from otelreplay.playback.matching.swaps import swapped
from otelreplay.playback.plan import Edit, Overrides, Plan, Policy, Recorded
from otelreplay.playback.recordings import recordings_of
from otelreplay.settings import Settings

_ANSWERS = ("output", "error")
_SETTINGS = ["model", "parameters", "tools"]
NOT_BY_ANSWER = {"added": "was added", "removed": "was removed", "order": "moved"}


@dataclass(eq=False)
class CasePair:
    """One trial from each side of a case. The baseline's recordings are rewritten to the candidate's ids."""

    case: str
    baseline: Trial
    candidate: Trial
    divergences: list[Divergence]
    olds: dict[str, list[Recorded]] = field(default_factory=dict)  # by span id; retries share one
    news: dict[str, list[Recorded]] = field(default_factory=dict)
    old_steps: dict[str, Step] = field(default_factory=dict)
    new_steps: dict[str, Step] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._places = {d.span_id: d.cause for d in self.divergences if d.cause is not None}

    def upstream(self, divergence: Divergence) -> set[int]:
        return {self._places[span] for span in divergence.caused_by if span in self._places}

    def causes_of(self, divergence: Divergence) -> set[int]:
        return self.upstream(divergence) | ({divergence.cause} if divergence.cause is not None else set())

    def repeated(self, divergence: Divergence) -> set[int]:
        """Returns the causes of which a step is an occurrence, either as the root or as a repeat of it."""
        if divergence.link != "repeat":
            return set() if divergence.cause is None else {divergence.cause}
        roots = [d for d in self.divergences if d.cause is not None and d.span_id in divergence.caused_by]
        alike = [d for d in roots if (d.kind, d.name) == (divergence.kind, divergence.name)]
        return {d.cause for d in alike or roots if d.cause is not None}

    def occurrences(self, cause: int) -> list[Divergence]:
        return [d for d in self.divergences if cause in self.repeated(d)]

    def recordings_at(self, divergence: Divergence) -> tuple[list[Recorded], list[Recorded]]:
        return (
            self.olds.get(divergence.baseline_span_id or "", []),
            self.news.get(divergence.candidate_span_id or "", []),
        )


class Recordings:
    def __init__(
        self,
        comparison: Comparison,
        sides: list[tuple[list[Trial], list[Call]]],
        policy: Policy,
        settings: Settings,
    ) -> None:
        self._policy, self._settings = policy, settings
        self._harmless = {at for at, cause in enumerate(comparison.causes) if not cause.fails}
        (olds, _), (news, _) = sides
        self.pairs = list(_pairs(comparison, olds, news))
        by_trial: list[dict[str, list[Recorded]]] = [defaultdict(list), defaultdict(list)]
        for found, (trials, calls) in zip(by_trial, sides, strict=True):
            for recorded in recordings_of(trials, calls):
                found[recorded.trial].append(recorded)
        for pair in self.pairs:
            _fill(pair, by_trial[0][pair.baseline.info.id], by_trial[1][pair.candidate.info.id], settings)
        paired = {pair.candidate.info.case_name for pair in self.pairs}
        self._others = [r for own in by_trial[1].values() for r in own if r.case not in paired]

    def obstacle(self, cause: int) -> str | None:
        """Returns why no recorded answer can undo a cause, or `None` if one can."""
        found = [(pair, d) for pair in self.pairs for d in pair.divergences if d.cause == cause]
        if not found:
            return "it shows only over several trials, and a rerun follows one trial of each case"
        for pair, root in found:
            olds, news = pair.recordings_at(root)
            if root.change in NOT_BY_ANSWER:
                return f"the step {NOT_BY_ANSWER[root.change]}, which no answer can undo; revert the code"
            if root.kind in ("agent", "workflow"):
                return "the change is in the code between the calls, which no answer can undo"
            if not olds or not news:
                fix = "record both sides with `otelreplay record`"
                if root.kind == "tool":
                    fix = f"put @otelreplay.tool on its function or wrap it for the proxy, and {fix}"
                return f"the step has no recorded call; {fix}"
            if not_live := [name for name in news[0].beneath if not self._policy.is_live("tool", name)]:
                return (
                    f"it is inside the tool {not_live[0]}, which does not run; add --live tool:{not_live[0]}"
                )
        return None

    def plan(self, undone: frozenset[int]) -> Plan:
        recordings, overrides = list(self._others), Overrides()
        for pair in self.pairs:
            own = _answering(pair, undone)
            opened = {
                name
                for cause in undone
                for divergence in pair.occurrences(cause)
                for recorded in pair.recordings_at(divergence)[1]
                for name in recorded.beneath
                if self._policy.is_live("tool", name)
            }
            overrides.live += [r.call.id for r in own if r.call.kind == "tool" and r.call.name in opened]
            recordings += own
        for cause in sorted(undone | self._harmless if undone else ()):
            edit = Edit(cause=cause, examples=[], targets=[], last_resort=cause not in undone)
            for pair in self.pairs:
                _add_examples(edit, pair, undone)
            if edit.examples:
                overrides.edits.append(edit)
        return Plan(self._policy, self._settings, recordings, overrides)


def _pairs(comparison: Comparison, olds: list[Trial], news: list[Trial]) -> Iterator[CasePair]:
    """If a case has several trials, the pair is the two that its first failing divergence refers to."""
    old_homes, new_homes = (
        {s.trace_id + s.span_id: t for t in side for s in (*t.steps, *prepared(t)[0].steps)}
        for side in (olds, news)
    )
    old_firsts, new_firsts = ({t.info.case_name: t for t in reversed(side)} for side in (olds, news))
    placed: dict[str, list[tuple[Divergence, Trial | None, Trial | None]]] = defaultdict(list)
    for d in comparison.divergences:
        old = old_homes.get(f"{d.baseline_trace_id}{d.baseline_span_id}")
        placed[d.case_name].append((d, old, new_homes.get(f"{d.candidate_trace_id}{d.candidate_span_id}")))
    for case in comparison.cases:
        name = case.case_name
        first_old, first_new = old_firsts.get(name), new_firsts.get(case.paired_with or name)
        if first_old is None or first_new is None:
            continue
        found = placed[name]
        lead, old, new = min(found, key=lambda it: not it[0].fails) if found else (None, None, None)
        if lead is not None:
            old = old or _trial_of(olds, first_old, lead.baseline_trace_id)
            new = new or _trial_of(news, first_new, lead.candidate_trace_id)
        own = [
            d
            for d, its_old, its_new in found
            if old and new
            if (its_old is old if its_old else d.baseline_trace_id == old.info.trace_id)
            and (its_new is new if its_new else d.candidate_trace_id == new.info.trace_id)
        ]
        yield CasePair(name, old or first_old, new or first_new, own)


def _trial_of(trials: list[Trial], first: Trial, trace_id: str | None) -> Trial:
    wanted = (first.info.case_name, trace_id)
    return next((t for t in trials if (t.info.case_name, t.info.trace_id) == wanted), first)


def _fill(pair: CasePair, olds: list[Recorded], news: list[Recorded], settings: Settings) -> None:
    """Maps the baseline's ids to the candidate's, so that one side's answers fit the other's later calls."""
    old_ids, new_ids = (view_trial(t, Masks(settings)).labels for t in (pair.baseline, pair.candidate))
    by_label = {label: literal for literal, label in new_ids.items() if literal not in old_ids}
    swaps = {
        old: by_label[label] for old, label in old_ids.items() if label in by_label and old not in new_ids
    }
    info = pair.candidate.info
    olds = [replace(swapped(r, swaps, Recorded), trial=info.id, case=info.case_name) for r in olds]
    pair.old_steps = {step.span_id: swapped(step, swaps, Step) for step in pair.baseline.steps}
    pair.new_steps = {step.span_id: step for step in pair.candidate.steps}
    for own, steps, by_span in ((olds, pair.old_steps, pair.olds), (news, pair.new_steps, pair.news)):
        for recorded in own:
            keys = [recorded.step.key] if recorded.step else recorded.call.spans
            span = next((key[32:] for key in keys if key[32:] in steps), recorded.call.id)
            by_span.setdefault(span, []).append(recorded)


def _answering(pair: CasePair, undone: frozenset[int]) -> list[Recorded]:
    """Lists the candidate's recordings first. The baseline's must never undo a cause that is to stay."""
    olds, news = dict(pair.olds), dict(pair.news)
    for divergence in pair.divergences:
        old, new = divergence.baseline_span_id or "", divergence.candidate_span_id or ""
        if old not in olds or new not in news:
            continue
        own = pair.repeated(divergence)
        is_undone = bool(own) and own <= undone
        if divergence.change in _ANSWERS:
            baseline_calls = olds.pop(old)
            news[new] = baseline_calls if is_undone else news[new]
        elif is_undone:
            del news[new]
        elif divergence.cause is not None and divergence.caused_by and divergence.change == "input":
            del olds[old]  # the baseline's answer could undo this step's own change
    return [recorded for side in (news, olds) for own_calls in side.values() for recorded in own_calls]


def _add_examples(edit: Edit, pair: CasePair, undone: frozenset[int]) -> None:
    steps = set()
    for divergence in pair.occurrences(edit.cause):
        olds, news = pair.recordings_at(divergence)
        if olds and news and divergence.change not in (*_ANSWERS, *NOT_BY_ANSWER):
            staying = pair.upstream(divergence) - undone - {edit.cause}
            edit.examples.append((olds[-1], news[-1], _own_facets(pair, divergence, staying)))
            old = pair.old_steps[divergence.baseline_span_id or ""]
            steps.add((old.kind, old.name))
    taken = {d.baseline_span_id for d in pair.divergences if pair.repeated(d) - undone - {edit.cause}}
    for span, step in pair.old_steps.items():
        if (step.kind, step.name) in steps and span not in taken:
            edit.targets += [recorded.call.id for recorded in pair.olds.get(span, ())]


def _own_facets(pair: CasePair, divergence: Divergence, staying: set[int]) -> list[str]:
    """Returns the facets that may be ignored. Ignoring a value from a cause that stays would undo it too."""
    if not staying:
        return [*_SETTINGS, "prompt", "input"]
    prompt = next((f for f in divergence.fields if f.path == "prompt"), None)
    old, new = (
        to_text(text).casefold() for text in ((prompt.baseline, prompt.candidate) if prompt else ("", ""))
    )
    values = [
        to_text(changed.candidate).casefold()
        for other in pair.divergences
        if other is not divergence and other.link != "repeat" and pair.causes_of(other) & staying
        for changed in other.fields
        if changed.path != "prompt"
    ]
    has_other_way = any(changed.path.startswith("input") for changed in divergence.fields) or any(
        other.link == "data" or other.cause in staying for other in pair.divergences if other.kind == "tool"
    )
    is_quoted = any(value in new and value not in old for value in values)
    return [*_SETTINGS, "prompt"] if has_other_way and not is_quoted else list(_SETTINGS)
