"""Finds the baseline's call for a request that differs from it only by edits that are being undone."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

from otelreplay.comparison.diff.deltas import ABSENT, Delta, diff
from otelreplay.content.masking.masks import unmasked
from otelreplay.content.values import digest, to_json
from otelreplay.model.call import Call
from otelreplay.playback.matching.matcher import Matcher, Query, shared_facets
from otelreplay.playback.matching.shapes import Clocks, Offsets, Shape, call_shape, is_id, step_shape
from otelreplay.playback.plan import Edit, Recorded
from otelreplay.playback.steps import step_of

_IGNORED = "ignored."


class Edits:
    def __init__(self, edits: list[Edit], matcher: Matcher, folder: str) -> None:
        self._edits, self._matcher, self._folder = edits, matcher, folder
        self._by_target: dict[str, list[Edit]] = defaultdict(list)
        for edit in edits:
            for target in edit.targets:
                self._by_target[target].append(edit)
        self._targets = [recorded for recorded in matcher.recordings if recorded.call.id in self._by_target]
        self._hashes: dict[int, set[bytes]] = {}

    def take(self, query: Query, last_resort: bool) -> Recorded | None:
        call = query.call
        for recorded in self._targets:
            if recorded in self._matcher.used or not _are_comparable(recorded.call, call):
                continue
            if recorded.named and query.case not in (None, recorded.case):
                continue
            deltas, shape = self._differences(recorded, call, query.now, query.offsets)
            needed = self._explaining(recorded, deltas)
            if not needed or (not last_resort and any(edit.last_resort for edit in needed)):
                continue
            if self._has_same_ids(recorded, shape, deltas) and self._matcher.used.take(recorded):
                for edit in (edit for edit in needed if edit.last_resort):
                    Path(self._folder, f"{_IGNORED}{edit.cause}").touch()
                return recorded
        return None

    def occur_in(self, query: Query) -> bool:
        """Tells whether a request holds an edit that is being undone. A live call would keep the edit."""
        return any(
            self._hashes_of(edit)
            & set(map(_delta_hash, self._differences(old, query.call, query.now, query.offsets)[0]))
            for edit in self._edits
            for old, _, _ in edit.examples
            if not edit.last_resort and _are_comparable(old.call, query.call)
        )

    def _explaining(self, recorded: Recorded, deltas: list[Delta]) -> list[Edit]:
        """Returns the edits that explain the differences, or nothing if one difference is unexplained."""
        edits = sorted(self._by_target[recorded.call.id], key=lambda edit: edit.last_resort)
        found = [
            next((e for e in edits if _delta_hash(delta) in self._hashes_of(e)), None) for delta in deltas
        ]
        return [edit for edit in found if edit] if all(found) else []

    def _hashes_of(self, edit: Edit) -> set[bytes]:
        if edit.cause not in self._hashes:
            self._hashes[edit.cause] = {
                _delta_hash(delta)
                for old, new, facets in edit.examples
                for delta in self._between(old, new)
                if delta.facet in facets
            }
        return self._hashes[edit.cause]

    def _between(self, old: Recorded, new: Recorded) -> list[Delta]:
        if new.step is None:
            return self._differences(old, new.call, new.clocks, new.utc_offsets)[0]
        step = old.step or step_of(old.call)
        ours = step_shape(step, self._matcher.masks, old.clocks, old.utc_offsets).facets
        return list(_deltas(*shared_facets(ours, self._matcher.shape_of(new).facets)))

    def _differences(
        self, recorded: Recorded, call: Call, now: Clocks, offsets: Offsets
    ) -> tuple[list[Delta], Shape]:
        old, masks = self._matcher.shape_of(recorded).facets, self._matcher.masks
        if recorded.step is None:
            shape = call_shape(call, masks, now, offsets)
            return list(_deltas(old, shape.facets)), shape
        shape = step_shape(step_of(call), masks, now, offsets)
        return list(_deltas(*shared_facets(old, shape.facets))), shape

    def _has_same_ids(self, recorded: Recorded, asked: Shape, deltas: list[Delta]) -> bool:
        """Checks that no other known id was passed. A diff cannot tell, since it masks both ids alike."""
        own = {slot[0] for slot in self._matcher.shape_of(recorded).slots}
        edited = to_json([unmasked(delta.new) for delta in deltas if delta.new is not ABSENT])
        others = (slot[0] for slot in asked.slots if is_id(slot) and slot[0] not in own)
        return all(literal in edited or literal not in self._recorded_text for literal in others)

    @cached_property
    def _recorded_text(self) -> str:
        return to_json(self._matcher.recordings)


def ignored_causes(folder: str) -> set[int]:
    """Returns the causes whose edits were ignored as a last resort."""
    return {int(path.suffix[1:]) for path in Path(folder).glob(f"{_IGNORED}*")}


def _are_comparable(recorded: Call, call: Call) -> bool:
    return recorded.kind == call.kind and (
        recorded.name == call.name or (call.kind != "tool" and recorded.request is None)
    )


def _deltas(old: dict[str, Any], new: dict[str, Any]) -> Iterator[Delta]:
    for facet in dict.fromkeys([*old, *new]):
        empty = {} if facet in ("parameters", "tools") else ABSENT
        yield from diff(old.get(facet, empty), new.get(facet, empty), (facet,))


def _delta_hash(delta: Delta) -> bytes:
    """Hashes a difference without its list positions, which move as a conversation grows."""
    path = [part for part in delta.path if isinstance(part, str)]
    return digest(
        [path, *([] if value is ABSENT else [_plain_strings(value)] for value in (delta.old, delta.new))]
    )


def _plain_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return {str.__str__(key): _plain_strings(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_plain_strings(item) for item in value]
    return str.__str__(value) if isinstance(value, str) else value
