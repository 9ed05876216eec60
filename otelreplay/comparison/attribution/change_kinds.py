"""Classifies how a value changed, so that a repeat of the same change can be recognised."""

from collections.abc import Hashable

from otelreplay.comparison.diff.deltas import ABSENT, Delta
from otelreplay.comparison.diff.words import as_text, reword, words_in
from otelreplay.content.canonical import CanonicalStep
from otelreplay.content.values import digest, to_text


def identity(view: CanonicalStep) -> tuple[str, str, bytes]:
    """Identifies a step across trials by its kind, its name and its system prompt, if it has one."""
    step = view.step
    return step.kind, step.name, digest(view.facets.get("prompt"))


def edit_of(delta: Delta, leftover: Hashable = None) -> Hashable:
    """Returns a key for a change. `leftover` is the part of the change that no earlier step explains."""
    place = tuple(part for part in delta.path if isinstance(part, str))
    return place, leftover or _kind_of_change(delta)


def _kind_of_change(delta: Delta) -> Hashable:
    if delta.is_one_sided:
        is_field = isinstance(delta.path[-1], str) and len(delta.path) > 1
        value = delta.new if delta.old is ABSENT else delta.old
        return delta.old is ABSENT, None if is_field or delta.facet == "output" else digest(value)
    old, new = to_text(delta.old), to_text(delta.new)
    if isinstance(delta.old, str) and isinstance(delta.new, str) and old.casefold() == new.casefold():
        return "recased", "upper" if new.isupper() else "lower" if new.islower() else "mixed"
    if words_in(as_text(delta.old)) == words_in(as_text(delta.new)):
        return "reformatted", isinstance(delta.old, str), isinstance(delta.new, str)
    if isinstance(delta.old, str) and isinstance(delta.new, str):
        for name, short, long in (("wrapped", old, new), ("unwrapped", new, old)):
            if short and short in long and not short.isdigit():
                return name, *long.split(short, 1)
    change = reword(delta.old, delta.new)
    return tuple(
        tuple(tuple(change.words[side][at] for at in hunk[side]) for side in (0, 1)) for hunk in change.hunks
    )
