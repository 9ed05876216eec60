"""Finds the stored trials that new or removed turns may join or leave, without reading the others' links.

Two turns affect each other only if one seeks a key that the other offers. Each segment keeps its trials'
keys sorted. The keys are cut to 32 bits, since a false match only makes a few more turns be looked at.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from otelreplay.conventions.assembly.conversations import duplicate_keys, link_keys
from otelreplay.conventions.assembly.trace_links import Links
from otelreplay.store.cache.segments import Segment

Keys = NDArray[np.uint32]
Rows = dict[Segment, set[int]]
StoredLinks = list[tuple[str, Links]]  # the trace id and the links of each turn of a trial

_LINKS = ("sought", "offered")
_DUPLICATES = ("sought duplicate", "offered duplicate")
_NONE: Keys = np.empty(0, np.uint32)


def key_sections(trials: Sequence[StoredLinks]) -> dict[str, tuple[bytes, bytes]]:
    """For each kind of key that the trials have: the sorted keys, and the row of each."""
    keys: dict[str, list[int]] = defaultdict(list)
    rows: dict[str, list[int]] = defaultdict(list)
    for row, turns in enumerate(trials):
        for trace_id, links in turns:
            found = [_trace_key(trace_id)], *link_keys(links), *duplicate_keys(links)
            for name, own in zip(("traces", *_LINKS, *_DUPLICATES), found, strict=True):
                keys[name] += own
                rows[name] += [row] * len(own)
    sections = {}
    for name, own in keys.items():
        if own:
            order = np.argsort(cut := _cut(own))
            sections[name] = cut[order].tobytes(), np.array(rows[name], np.uint32)[order].tobytes()
    return sections


def _trace_key(trace_id: str) -> int:
    return xxh3_64_intdigest(trace_id.encode())


def _cut(keys: list[int]) -> Keys:
    return np.array(keys, np.uint64).astype(np.uint32)


def _is_in(keys: Keys, ordered: Keys) -> NDArray[np.bool_]:
    found: NDArray[np.bool_] = ordered[np.searchsorted(ordered, keys).clip(max=len(ordered) - 1)] == keys
    return found


def _section(segment: Segment, name: str) -> tuple[Keys, Keys]:
    if name not in segment.record.sections:
        return _NONE, _NONE
    keys, rows = segment.section(name, tuple[bytes, bytes])
    return np.frombuffer(keys, np.uint32), np.frombuffer(rows, np.uint32)


def _matching(section: tuple[Keys, Keys], wanted: Keys) -> set[int]:
    """The rows that have any of the wanted keys, which must be sorted."""
    keys, rows = section
    if not len(keys):
        return set()
    if len(wanted) < len(keys):  # search the longer array for the items of the shorter
        wanted = wanted[_is_in(wanted, keys)]
    return set(rows[_is_in(keys, wanted)].tolist()) if len(wanted) else set()


def maybe_holding(segments: Iterable[Segment], trace_ids: Iterable[str]) -> Rows:
    """The trials that have a turn in any of these traces, and perhaps a few others."""
    wanted = np.sort(_cut(list(map(_trace_key, trace_ids))))
    found = {segment: _matching(_section(segment, "traces"), wanted) for segment in segments}
    return {segment: rows for segment, rows in found.items() if rows}


def linked(segments: Sequence[Segment], changed: Rows) -> Rows:
    """The trials that a chain of keys connects to the changed ones. A trial with no link is left out."""
    pairs = [_LINKS]
    if len({producer for segment in segments for producer in segment.record.producers}) > 1:
        pairs.append(_DUPLICATES)
    pairs = [pair for pair in pairs if all(any(n in s.record.sections for s in segments) for n in pair)]
    section = cache(_section)
    found: Rows = defaultdict(set)
    newest = changed
    while newest:
        reached: Rows = defaultdict(set)
        for own, other in (*pairs, *(pair[::-1] for pair in pairs)):
            held = ((section(segment, own), list(rows)) for segment, rows in newest.items())
            wanted = np.unique(np.concatenate([keys[np.isin(rows, some)] for (keys, rows), some in held]))
            for segment in segments if len(wanted) else ():
                reached[segment] |= _matching(section(segment, other), wanted) - found[segment]
        newest = {segment: rows for segment, rows in reached.items() if rows}
        for segment, rows in newest.items():
            found[segment] |= rows
    return {segment: rows for segment, rows in found.items() if rows}
