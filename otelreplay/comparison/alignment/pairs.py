"""Two trials, aligned: each pair of steps, with what differs in it and what is unknown."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from otelreplay.comparison.actions import is_remote
from otelreplay.comparison.alignment.align import align
from otelreplay.comparison.alignment.moves import moved_calls
from otelreplay.comparison.alignment.schedule import Schedule
from otelreplay.comparison.diff.deltas import ABSENT, Delta, diff, diff_lists
from otelreplay.comparison.diff.extras import extra_deltas
from otelreplay.comparison.preparing import prepared
from otelreplay.comparison.rules import Rules
from otelreplay.content.canonical import CanonicalStep, TrialView, answer_in, view_trial
from otelreplay.content.masking.masks import Masked
from otelreplay.conventions.assembly.exact_calls import CALL
from otelreplay.model.comparison import CHANGES, Change
from otelreplay.model.step import Trial

REQUEST = ("prompt", "model", "parameters", "tools", "input")
RESPONSE = ("error", "output")
BASELINE, CANDIDATE = 0, 1
_VERSION = re.compile(r"^.*/|[-@:](latest|\d{3,8}(-\d\d){0,2})$")  # a provider before a name, a date after it


@dataclass(slots=True, eq=False)
class Pair:
    sides: tuple[CanonicalStep | None, CanonicalStep | None]
    view: CanonicalStep  # the candidate's, if there is one
    deltas: list[Delta] = field(default_factory=list)
    moved: bool = False
    reordered: bool = False  # a tool that moved past another tool
    unknown: dict[str, str] = field(default_factory=dict)  # "input" or "output" -> why
    counts: bool = True  # False for a container that only wraps steps on one side
    skipped: bool = False  # it lies beneath a tool that the other side replayed

    @property
    def only_side(self) -> int | None:
        return BASELINE if self.sides[1] is None else CANDIDATE if self.sides[0] is None else None

    @property
    def diverges(self) -> bool:
        return self.counts and (bool(self.deltas) or self.moved or self.only_side is not None)

    @property
    def change(self) -> Change:
        if self.only_side is not None:
            return "removed" if self.only_side == BASELINE else "added"
        facets = {delta.facet for delta in self.deltas}
        return next((change for change in CHANGES if change in facets), "order")

    def changed(self, *facets: str) -> list[Delta]:
        return [delta for delta in self.deltas if delta.path[0] in facets]


@dataclass
class Alignment:
    trials: tuple[TrialView, TrialView]
    schedules: tuple[Schedule, Schedule]
    pairs: list[Pair]  # in the candidate's order, with removed steps where they were
    of: dict[CanonicalStep, Pair]
    fell_back: bool
    order_checked: bool = True

    def holds(self, outer: Pair, inner: Pair) -> bool:
        return any(
            a and b and schedule.holds(a, b)
            for a, b, schedule in zip(outer.sides, inner.sides, self.schedules, strict=True)
        )


def align_trials(baseline: Trial, candidate: Trial, rules: Rules) -> Alignment:
    """Ids are labelled by where they first appear. Where that place itself changed, the labels are
    matched up afterwards and the trials are aligned once more."""
    baseline, candidate = prepared(baseline, candidate)
    old, new = view_trial(baseline, rules.masks), view_trial(candidate, rules.masks)
    # An id that both sides hold is no product of one run.
    shared = {
        literal: literal for literal, label in old.labels.items() if new.labels.get(literal, label) != label
    }
    if shared:
        shared = {literal: literal for literal in old.labels if literal in new.labels}
        old, new = view_trial(baseline, rules.masks, shared), view_trial(candidate, rules.masks, shared)
    alignment = _aligned(old, new, rules)
    for _ in range(3):
        if not (bound := _same_ids(alignment)):
            break
        new = view_trial(candidate, rules.masks, new.labels | bound)
        alignment = _aligned(old, new, rules)
    calls = [(a, b) for a in old.views if not a.step.is_container and (b := alignment.of[a].sides[1])]
    # Tools among themselves first, so that a tool that changed places with another is the one named.
    for chosen in ([call for call in calls if call[0].step.kind == "tool"], calls):
        moved, is_checked = moved_calls(
            [c for c in chosen if not alignment.of[c[0]].moved], alignment.schedules
        )
        alignment.order_checked &= is_checked
        for view in moved:
            alignment.of[view].moved = True
            alignment.of[view].reordered = chosen is not calls
    return alignment


def _aligned(old: TrialView, new: TrialView, rules: Rules) -> Alignment:
    schedules = Schedule(old.views), Schedule(new.views)
    partner, fell_back = align(old.views, new.views, schedules)
    placed = [((view.index, -1), Pair((partner.get(view), view), view)) for view in new.views]
    reached = -1
    for view in old.views:
        if view in partner:
            reached = max(reached, partner[view].index)
        else:
            placed.append(((reached, view.index), Pair((view, None), view)))
    pairs = [pair for _, pair in sorted(placed, key=lambda entry: entry[0])]
    of = {view: pair for pair in pairs for view in pair.sides if view}
    for pair in pairs:
        if pair.sides[0] and pair.sides[1]:
            pair.deltas = list(_deltas(pair, pair.sides[0], pair.sides[1]))
            pair.deltas += _other_answer_continued(pair.sides[0], pair.sides[1], of)
    tolerated: set[tuple[str, str, str]] = set()
    _tolerate(pairs, rules, tolerated)
    for side, other in ((old, new), (new, old)):
        _excuse_wrappers(side.views, {view.step.dialect for view in other.views}, of)
        _excuse_unexercised(side.views, of)
    # What a step rebuilt from a trace says is only what the trace held, so only its settings are its own.
    is_rebuilt = any(view.step.origin == "reconstructed" for view in of)
    _add_extras(
        [pair for pair in pairs if not pair.view.step.is_container or is_remote(pair.view)], is_rebuilt
    )
    _tolerate(pairs, rules, tolerated)
    if not any(pair.diverges for pair in pairs):  # a container mostly repeats what its calls show
        _add_extras(pairs, is_rebuilt)
        _tolerate(pairs, rules, tolerated)
    return Alignment((old, new), schedules, pairs, of, fell_back)


def _add_extras(pairs: list[Pair], is_rebuilt: bool) -> None:
    for pair in pairs:
        old, new = pair.sides
        if old and new and (old.extras or new.extras):
            for facets in [("model", "parameters")] if is_rebuilt else [REQUEST, RESPONSE]:
                if not pair.changed(*facets) and not _is_hidden(pair, facets[-1]):
                    pair.deltas += extra_deltas(old, new, facets)


def _tolerate(pairs: list[Pair], rules: Rules, tolerated: set[tuple[str, str, str]]) -> None:
    if rules.tolerances:
        tolerated |= {_mark(d) for p in pairs for d in p.deltas if rules.tolerates(p.view.step.name, d)}
        for pair in pairs:  # the same two numbers are as close in every prompt that quotes them
            pair.deltas = [delta for delta in pair.deltas if _mark(delta) not in tolerated]


def _other_answer_continued(
    old: CanonicalStep, new: CanonicalStep, of: dict[CanonicalStep, Pair]
) -> list[Delta]:
    if not old.continues or not new.continues:
        return []
    was, now = of[old.continues], of[new.continues]
    if was is now or was.only_side is not None or now.only_side is not None:
        return []
    return [
        Delta(("parameters", "previous_response_id"), old.step.continues, f"{new.step.continues} (another)")
    ]


def _is_hidden(pair: Pair, facet: str) -> bool:
    """Where both sides lack only a part, a change in the rest still shows."""
    return facet in pair.unknown and not all(view and facet in view.step.partial for view in pair.sides)


def _mark(delta: Delta) -> tuple[str, str, str]:
    """A bare number that a tool returned is a message's `content` in later prompts."""
    return "output" if delta.key == "content" else delta.key, repr(delta.old)[:99], repr(delta.new)[:99]


def _deltas(pair: Pair, old: CanonicalStep, new: CanonicalStep) -> Iterator[Delta]:
    pair.unknown = old.step.gaps | new.step.gaps
    a, b = old.facets, new.facets
    if not _are_alike(old, new):
        a, b = _common_ground(old, new)
    if old.step.is_container:
        for facet in ("input", "output"):
            if (facet in a) != (facet in b) and "error" not in (b if facet in a else a):
                pair.unknown.setdefault(facet, "only one side recorded it; record both in the same way")
    if old.request != new.request:
        for facet in ("model",) if _is_hidden(pair, "input") else REQUEST:
            if facet == "input" and old.history and new.history:
                yield from diff_lists(a[facet], b[facet], old.history, new.history, (facet,))
            elif facet in a or facet in b:
                empty = {} if facet in ("parameters", "tools") else ABSENT
                yield from diff(a.get(facet, empty), b.get(facet, empty), (facet,))
    if a.get("model") == b.get("model") and _another_model_answered(old, new):
        yield Delta(("model",), old.step.response_model, new.step.response_model)
    if old.response != new.response:
        for facet in ("error",) if _is_hidden(pair, "output") else RESPONSE:
            if facet in a or facet in b:
                yield from diff(a.get(facet, ABSENT), b.get(facet, ABSENT), (facet,))
    elif old.step.finish != new.step.finish:
        yield Delta(("output", "finish_reason"), old.step.finish, new.step.finish)


def _are_alike(old: CanonicalStep, new: CanonicalStep) -> bool:
    """Whether both come from the exact call, or both from spans of one convention."""
    if old.step.kind in ("llm", "embedding") and (CALL in old.extras or CALL in new.extras):
        return CALL in old.extras and CALL in new.extras
    return old.step.dialect == new.step.dialect


def _another_model_answered(old: CanonicalStep, new: CanonicalStep) -> bool:
    """With no change in the request, an alias can move to a new snapshot, and a gateway can fall back."""
    was, now = old.step.response_model, new.step.response_model
    if not was or not now or was == now:
        return False
    if was != old.step.model and now != new.step.model:
        return True
    # A name that only echoes the request may be the instrumentation's guess, and hides the snapshot.
    is_alike = _are_alike(old, new) and old.step.error is None and new.step.error is None
    return is_alike and _VERSION.sub("", was) != _VERSION.sub("", now)


def _common_ground(old: CanonicalStep, new: CanonicalStep) -> tuple[dict[str, Any], dict[str, Any]]:
    """What two different instrumentations both record."""
    a, b = dict(old.facets), dict(new.facets)
    if old.step.is_container:
        answers = [answer_in(facets.get("output")) if old.parent is None else None for facets in (a, b)]
        kept = [{"output": answer} if all(isinstance(x, str) for x in answers) else {} for answer in answers]
        return kept[0], kept[1]
    shared = a.get("parameters", {}).keys() & b.get("parameters", {}).keys()
    for facets in (a, b):
        facets["parameters"] = {key: facets["parameters"][key] for key in sorted(shared)}
    if "tools" not in a or "tools" not in b:
        a["tools"] = b["tools"] = {}
    if "error" in a and "error" in b:  # each words an error in its own way
        a["error"] = b["error"]
    return a, b


def _excuse_wrappers(
    views: list[CanonicalStep], other_dialects: set[str], of: dict[CanonicalStep, Pair]
) -> None:
    """A container on one side counts only if it holds no steps that tell of it, or alone holds an error."""
    holds_steps: set[CanonicalStep | None] = set()
    holds_error: set[CanonicalStep | None] = set()
    for view in reversed(views):
        if view in holds_steps or not view.step.is_container or of[view].only_side is None:
            holds_steps.add(view.parent)
        if view in holds_error or "error" in view.facets:
            holds_error.add(view.parent)
    for view in views:
        pair = of[view]
        if view.step.is_container and pair.only_side is not None:
            above = view.parent
            is_inner = above is not None and of[above].only_side is not None
            is_own_step = view not in holds_steps and not is_inner and view.step.dialect in other_dialects
            pair.counts = is_own_step or ("error" in view.facets and view not in holds_error)


def _excuse_unexercised(views: list[CanonicalStep], of: dict[CanonicalStep, Pair]) -> None:
    """A replayed tool's body does not run, so the steps that it held were not removed."""
    for view in views:
        if view.parent is not None and of[view].only_side is not None:
            outer = of[view.parent]
            twin = next((other for other in outer.sides if other and other is not view.parent), None)
            if outer.skipped or (
                twin and twin.step.kind == "tool" and twin.step.origin != "live" and not twin.children
            ):
                of[view].skipped, of[view].counts = True, False


def _same_ids(alignment: Alignment) -> dict[str, str]:
    """Candidate ids that stand where a baseline id does, when neither is known from anywhere else."""
    old, new = alignment.trials
    old_labels, new_labels = set(old.labels.values()), set(new.labels.values())
    bound: dict[str, str] = {}
    for pair in alignment.pairs:
        for delta in pair.deltas:
            if not (isinstance(delta.old, Masked) and isinstance(delta.new, Masked)):
                continue
            ids = [
                [slot for slot in text.slots if slot[1].startswith("<id")] for text in (delta.old, delta.new)
            ]
            for (was, label), (now, own) in zip(*ids, strict=True) if len(ids[0]) == len(ids[1]) else ():
                born = {was in old.born_in_output, now in new.born_in_output}
                is_birth = born == {False} or (born == {True} and delta.facet in RESPONSE)
                if is_birth and now not in bound and label not in new_labels and own not in old_labels:
                    bound[now] = label
                    new_labels.add(label)
    return bound
