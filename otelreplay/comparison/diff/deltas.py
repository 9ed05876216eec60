"""Lists the differences between two canonical values, each with its path."""

from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from itertools import compress, count
from operator import ne
from typing import Any

from rapidfuzz.distance import Indel

from otelreplay.content.masking.masks import Masked, are_alike, unmasked
from otelreplay.content.paths import Path
from otelreplay.content.values import digest


class _Absent:
    def __repr__(self) -> str:
        return "ABSENT"


ABSENT: Any = _Absent()
_LONGEST_LIST = 50_000  # Longer lists are compared by position.


@dataclass(slots=True, eq=False)
class Delta:
    """One difference.

    `path[0]` is the facet, and `message` is the old and new message that contain it, if any.
    """

    path: Path
    old: Any
    new: Any
    message: tuple[Any, Any] | None = None
    carried: bool = False  # The change is only an earlier step's answer, quoted in the history.

    @property
    def facet(self) -> str:
        return str(self.path[0])

    @property
    def key(self) -> str:
        return next(part for part in reversed(self.path) if isinstance(part, str))

    @property
    def is_one_sided(self) -> bool:
        return self.old is ABSENT or self.new is ABSENT


def diff(old: Any, new: Any, path: Path, message: tuple[Any, Any] | None = None) -> Iterator[Delta]:
    if old is new:
        return
    if message is None and len(path) > 1 and _may_be_message(old) and _may_be_message(new):
        message = old, new
    if type(old) is dict and type(new) is dict:
        for key in [*old, *(key for key in new if key not in old)]:
            yield from diff(old.get(key, ABSENT), new.get(key, ABSENT), (*path, key), message)
    elif type(old) is list and type(new) is list:
        yield from diff_lists(old, new, list(map(digest, old)), list(map(digest, new)), path, message)
    elif not _same_leaf(old, new):
        yield Delta(path, old, new, message)


def diff_lists(
    old: list[Any],
    new: list[Any],
    old_hashes: Sequence[bytes],
    new_hashes: Sequence[bytes],
    path: Path,
    message: tuple[Any, Any] | None = None,
) -> Iterator[Delta]:
    """Matches equal items first, so that one insertion is one change and does not shift the rest."""
    changed = sum(map(ne, old_hashes, new_hashes))
    in_place = len(old) == len(new) and changed <= 1
    if in_place and not changed:
        return
    for olds, news in _between_equals(old_hashes, new_hashes, in_place):
        shapes = [_shape(old[at]) for at in olds], [_shape(new[at]) for at in news]
        for i, j in _paired(*shapes):
            before, after = ABSENT if i is None else old[olds[i]], ABSENT if j is None else new[news[j]]
            yield from diff(before, after, (*path, olds[i or 0] if j is None else news[j]), message)


def _between_equals(
    old: Sequence[Hashable], new: Sequence[Hashable], in_place: bool
) -> list[tuple[range, range]]:
    if in_place:
        return [(range(at, at + 1), range(at, at + 1)) for at in compress(count(), map(ne, old, new))]
    return [(range(i, i_end), range(j, j_end)) for i, i_end, j, j_end in hunks(old, new)]


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[tuple[int, int, int, int]]:
    """Returns the ranges that differ, as (old start, old end, new start, new end)."""
    if max(len(old), len(new)) > _LONGEST_LIST:
        return [(0, len(old), 0, len(new))]
    codes: dict[Hashable, int] = {}
    numbered = [[codes.setdefault(item, len(codes)) for item in items] for items in (old, new)]
    found, i, j = [], 0, 0
    for block in Indel.opcodes(*numbered).as_matching_blocks():
        if block.a > i or block.b > j:
            found.append((i, block.a, j, block.b))
        i, j = block.a + block.size, block.b + block.size
    return found


def _paired(old: list[Hashable], new: list[Hashable]) -> Iterator[tuple[int | None, int | None]]:
    """Pairs items of the same shape in order. An item with no partner is paired with `None`."""
    if max(len(old), len(new)) > _LONGEST_LIST:
        shared = min(len(old), len(new))
        gaps = [(shared, len(old), shared, len(new))]
    else:
        gaps = hunks(old, new) if old != new else []
    i = j = 0
    for start, end, new_start, new_end in [*gaps, (len(old), len(old), len(new), len(new))]:
        yield from zip(range(i, start), range(j, new_start), strict=True)
        yield from ((at, None) for at in range(start, end))
        yield from ((None, at) for at in range(new_start, new_end))
        i, j = end, new_end


def _shape(item: Any) -> Hashable:
    if _is_message(item):
        return str(item["role"]), str(item.get("tool"))
    return str(item["name"]) if type(item) is dict and item.keys() == {"name", "arguments"} else None


def _is_message(value: Any) -> bool:
    return type(value) is dict and "role" in value and value.keys() <= {"role", "content", "calls", "tool"}


def _may_be_message(value: Any) -> bool:
    return value is ABSENT or _is_message(value)


def _same_leaf(old: Any, new: Any) -> bool:
    if isinstance(old, bool) != isinstance(new, bool):
        return False
    if old == new:
        return True
    if isinstance(old, Masked) and isinstance(new, Masked) and old.frame == new.frame:
        return all(map(are_alike, old.slots, new.slots))
    return (isinstance(old, Masked) or isinstance(new, Masked)) and bool(unmasked(old) == unmasked(new))


def leaves(value: Any, key: str) -> Iterator[tuple[str, Any]]:
    """Yields each scalar in a value, with the nearest key above it."""
    if type(value) is dict:
        for name, item in value.items():
            if name not in ("role", "tool") or not _is_message(value):
                yield from leaves(item, name)
    elif type(value) is list:
        for item in value:
            yield from leaves(item, key)
    elif value is not ABSENT:
        yield key, value
