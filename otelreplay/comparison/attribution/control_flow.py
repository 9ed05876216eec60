"""Finds the changed decision that explains why a step was added or removed.

A decision is a model that asked for other tools, an error that came or went, a parent that was itself added
or removed, or a changed flag or label that code may branch on. The search goes back along the step's own
branch, nearest step first.
"""

from collections.abc import Callable
from typing import Any

from otelreplay.comparison.actions import asked_calls
from otelreplay.comparison.alignment.pairs import CANDIDATE, Alignment, Pair
from otelreplay.comparison.attribution.upstream import Upstream, by_end
from otelreplay.comparison.diff.deltas import Delta
from otelreplay.comparison.diff.words import as_text, words_in
from otelreplay.content.canonical import CanonicalStep

_LABEL_WORDS = 4


class Control:
    """`own_changes` holds each step's changed output.

    For a container, that is only what its calls do not explain.
    """

    def __init__(
        self,
        alignment: Alignment,
        upstream: Upstream,
        own_changes: dict[Pair, list[Delta]],
        is_controlled: Callable[[Pair], bool],
    ) -> None:
        self._of, self._upstream, self._is_controlled = alignment.of, upstream, is_controlled
        self._own_changes = own_changes
        self._steps = [
            by_end([v for v in trial.views if not v.step.is_container or alignment.of[v] in own_changes])
            for trial in alignment.trials
        ]
        self._changed_batches = {
            v.step.batch for p in alignment.pairs if p.diverges for v in p.sides if v and v.requester
        }
        self._last_kept = [
            max(
                (
                    v.step.start_ns
                    for v in trial.views
                    if not v.step.is_container and alignment.of[v].only_side is None
                ),
                default=-1,
            )
            for trial in alignment.trials
        ]

    def decision_behind(self, pair: Pair, side: int) -> Pair | None:
        """Returns the changed decision that added or removed a step, if there is one."""
        view = pair.view
        if view.requester and _asks_differently(asker := self._of[view.requester], view.step.name):
            return asker
        above = view.parent
        while (
            above
            and above.step.is_container
            and not self._of[above].diverges
            and self._of[above].only_side is not None
        ):
            above = above.parent
        if above and (outer := self._of[above]).diverges:
            asks_otherwise = not above.step.is_container and outer.changed("input")
            if outer.only_side is not None or asks_otherwise:
                return outer
        return self._earlier_decision(pair, view, side)

    def decision_for(self, pair: Pair) -> Pair | None:
        """Returns the changed decision just before a step that both sides have."""
        return self._earlier_decision(pair, pair.view, CANDIDATE)

    def _earlier_decision(self, pair: Pair, view: CanonicalStep, side: int) -> Pair | None:
        rejoined = False  # True once the search has passed a call that both sides made
        for earlier in self._upstream.on_path(pair, side, self._steps[side]):
            other = self._of[earlier]
            if other.only_side is not None:
                is_retry = earlier.request == view.request and "error" in earlier.facets
                in_one_node = (
                    earlier.parent is view.parent
                    and view.parent
                    and self._of[view.parent].only_side is not None
                )
                if (
                    other.diverges
                    and not rejoined
                    and (is_retry or in_one_node or (self._is_controlled(other) and not view.requester))
                ):
                    return other
            elif self._decides(other, earlier, view, side, rejoined):
                return other
            elif not earlier.step.is_container and earlier.step.batch not in self._changed_batches:
                rejoined = True  # Calls of a changed parallel batch are one stage, so they do not count.
        return None

    def _decides(
        self, other: Pair, earlier: CanonicalStep, view: CanonicalStep, side: int, rejoined: bool
    ) -> bool:
        if other.changed("error"):
            failed_here = "error" in earlier.facets
            if earlier.request == view.request or (failed_here and not rejoined and view.requester is None):
                return True  # The step is a retry or a fallback.
            if not failed_here and self._was_cut_short(earlier, view, side):
                return True
        if view.requester is not None:
            return False  # The model asked for it on both sides, so the agent's own code must have changed.
        labels = [] if other.changed("error") else _labels(self._own_changes.get(other, []))
        if not rejoined:
            return bool(labels) or _calls(other.sides[0]) != _calls(other.sides[1])
        named = set(words_in(f"{view.step.name} {view.step.owner or ''}"))
        return any(named & set(words_in(as_text(label[side]))) for label in labels)

    def _was_cut_short(self, earlier: CanonicalStep, view: CanonicalStep, side: int) -> bool:
        """Whether an error on the other side ended the branch before it reached this step."""
        above = earlier.parent
        return view.step.start_ns > self._last_kept[side] or bool(above and self._of[above].changed("error"))


def _asks_differently(asker: Pair, tool: str) -> bool:
    if asker.only_side is not None:
        return True
    return asker.diverges and _arguments(asker.sides[0], tool) != _arguments(asker.sides[1], tool)


def _calls(view: CanonicalStep | None) -> list[str]:
    return [call["name"] for call in asked_calls(view)]


def _arguments(view: CanonicalStep | None, name: str) -> list[Any]:
    return [call["arguments"] for call in asked_calls(view) if call["name"] == name]


def _labels(deltas: list[Delta]) -> list[tuple[Any, Any]]:
    """Returns the changes that code may branch on: flags, short labels, and added or removed values."""
    return [
        (d.old, d.new)
        for d in deltas
        if d.facet == "output" and "calls" not in d.path and _is_label(d.old) and _is_label(d.new)
    ]


def _is_label(value: Any) -> bool:
    if isinstance(value, str):
        return len(value) < 60 and len(value.split()) <= _LABEL_WORDS and not any(c.isdigit() for c in value)
    return isinstance(value, bool) or not isinstance(value, int | float)
