"""Decides which divergences fail at each level, and which unknown content makes a verdict inconclusive.

An alignment is first reduced to `LevelInputs`. Those are the same at every level, so they can be cached.
"""

from collections import Counter
from itertools import islice

from msgspec import Struct

from otelreplay.comparison.actions import calls_of, has_only_requests, hosted_calls, is_remote
from otelreplay.comparison.alignment.pairs import BASELINE, CANDIDATE, Alignment, Pair
from otelreplay.comparison.digests import has_content, is_frozen
from otelreplay.comparison.meaning.equivalence import (
    Rewordings,
    answer_of,
    is_answer,
    language_warning,
    rewordings,
    say_the_same,
)
from otelreplay.comparison.rules import Rules
from otelreplay.content.canonical import CanonicalStep
from otelreplay.content.values import digest

_Actions = list[tuple[str, bytes]]  # a tool's name, and the hash of its arguments


class _Change(Struct, array_like=True):
    place: int  # the index in the alignment's pairs
    changes_actions: bool
    effects: tuple[_Actions, _Actions]  # each side's successful calls, to any tool
    answers: Rewordings


class _Gap(Struct, array_like=True):
    kind: str
    name: str
    is_answer: bool
    facet: str
    why: str
    may_hide_calls: bool  # True for a remote agent, and for a model that has hosted tools


class LevelInputs(Struct, array_like=True):
    changes: list[_Change]
    gaps: list[_Gap]
    has_content: bool
    by_requests: bool
    order_checked: bool
    is_frozen: bool


def evidence_in(alignment: Alignment) -> LevelInputs:
    by_requests = has_only_requests(alignment.of)
    changes, gaps = [], []
    for place, pair in enumerate(alignment.pairs):
        step = pair.view.step
        if pair.diverges:
            effects = _effects(pair, BASELINE, by_requests), _effects(pair, CANDIDATE, by_requests)
            acts = _changes_actions(pair, by_requests)
            changes.append(_Change(place, acts, effects, _answers(pair, alignment)))
        unknown = pair.unknown if pair.only_side is None else step.gaps if pair.counts else {}
        for facet, why in unknown.items():
            gaps.append(
                _Gap(step.kind, step.name, is_answer(pair.view), facet, why, _may_hide_calls(pair.view))
            )
    is_recorded = all(has_content(trial) for trial in alignment.trials)
    return LevelInputs(
        changes,
        gaps,
        is_recorded,
        by_requests,
        alignment.order_checked,
        is_frozen(alignment.trials[CANDIDATE]),
    )


def failing(evidence: LevelInputs, rules: Rules) -> set[int]:
    """Returns the indexes of the pairs that fail at the level."""
    if rules.level == "effects":
        return _changed_effects(evidence.changes, rules)
    return {
        change.place
        for change in evidence.changes
        if rules.level == "exact"
        or change.changes_actions
        or (rules.level == "meaning" and not say_the_same(change.answers, rules))
    }


def warnings(evidence: LevelInputs, rules: Rules) -> list[str]:
    found = (language_warning(change.answers) for change in evidence.changes if rules.level == "meaning")
    return list(islice(filter(None, found), 1))


def unknowns(evidence: LevelInputs, rules: Rules) -> list[str]:
    """Returns the reasons why the trial cannot pass even if nothing failed."""
    if not evidence.has_content:
        return ["no model or tool call was recorded; `otelreplay doctor` says why"]
    reasons: dict[str, str] = {}
    for gap in evidence.gaps:
        if _is_needed(gap, rules, evidence.by_requests):
            reasons.setdefault(gap.why, f"the {gap.facet} of {gap.kind} {gap.name} is unknown: {gap.why}")
    if not evidence.order_checked and rules.level != "effects":
        reasons["order"] = "too many steps changed places to check their order; compare smaller cases"
    if evidence.is_frozen and rules.level != "effects":
        reasons["order"] = (
            "all its steps have the same timestamp, so their order is unknown; "
            "let the tracer read the real clock, or use `otelreplay record`"
        )
    return list(reasons.values())


def _is_needed(gap: _Gap, rules: Rules, by_requests: bool) -> bool:
    if rules.level == "exact":
        return True
    if gap.kind == "tool":
        return gap.facet == "input" and (rules.level != "effects" or rules.is_effect(gap.name))
    return gap.facet == "output" and (
        (rules.level == "meaning" and gap.is_answer)
        or (by_requests and gap.kind == "llm")
        or gap.may_hide_calls
    )


def _may_hide_calls(view: CanonicalStep) -> bool:
    is_hosted = (isinstance(tool, dict) and "type" in tool for tool in view.step.tools)
    return is_remote(view) or any(is_hosted) or bool(hosted_calls(view))


def _actions(view: CanonicalStep | None, by_requests: bool) -> _Actions:
    return sorted((name, digest(arguments)) for name, arguments in calls_of(view, by_requests))


def _changes_actions(pair: Pair, by_requests: bool) -> bool:
    old, new = pair.sides
    if new and "error" in new.facets and not (old and "error" in old.facets):
        return True
    if new and new.step.finish not in (None, old and old.step.finish):
        return True
    if bool(old and old.step.paused) != bool(new and new.step.paused):
        return True
    if pair.view.step.kind == "tool":
        return pair.only_side is not None or pair.reordered or bool(pair.changed("input"))
    return (pair.only_side is not None or bool(pair.changed("output"))) and _actions(
        old, by_requests
    ) != _actions(new, by_requests)


def _effects(pair: Pair, side: int, by_requests: bool) -> _Actions:
    view = pair.sides[side]
    if view is None or (view.step.kind == "tool" and ("error" in view.facets or view.step.paused)):
        return []
    if side == BASELINE or pair.only_side is not None or view.step.kind != "tool":
        return _actions(view, by_requests)
    if not (changed := pair.changed("input")):  # The input is equal within a tolerance, or is unknown.
        return _actions(pair.sides[BASELINE], by_requests)
    if (old := pair.sides[BASELINE]) and old.request == view.request:  # Only its extras show the change.
        return [(name, digest([str(d.new) for d in changed])) for name, _ in _actions(view, by_requests)]
    return _actions(view, by_requests)


def _changed_effects(changes: list[_Change], rules: Rules) -> set[int]:
    """Compares effects as a multiset, so neither their order nor how they were matched matters."""
    effects = {
        change.place: [[action for action in side if rules.is_effect(action[0])] for side in change.effects]
        for change in changes
    }
    old, new = (Counter(effect for sides in effects.values() for effect in sides[at]) for at in (0, 1))
    return {
        place
        for place, (was, now) in effects.items()
        if was != now and any(old[effect] != new[effect] for effect in (*was, *now))
    }


def _answers(pair: Pair, alignment: Alignment) -> Rewordings:
    if not is_answer(pair.view) or (pair.only_side is None and not pair.changed("output")):
        return []
    old, new = (answer_of(side) for side in pair.sides)
    if old is None or new is None:
        is_other = (old is not new and pair.only_side != CANDIDATE) or _is_last_answer(pair, alignment)
        return None if is_other else []
    return rewordings(old, new, is_state=pair.view.step.is_container)


def _is_last_answer(pair: Pair, alignment: Alignment) -> bool:
    """Whether this is the candidate's final answer. An added model call changes the meaning only if it is."""
    answers = (
        view
        for view in reversed(alignment.trials[CANDIDATE].views)
        if view.step.kind == "llm" and answer_of(view) is not None
    )
    return answer_of(pair.view) is not None and next(answers, None) is pair.view
