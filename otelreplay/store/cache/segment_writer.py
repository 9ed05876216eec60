"""Writes a segment, from trials that were just derived and from the rows that other segments keep."""

from collections import Counter
from collections.abc import Collection, Mapping
from contextlib import suppress
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from xxhash import xxh3_64_intdigest

from otelreplay.model.step import Trial, TrialDigest, TrialInfo
from otelreplay.store.cache import cache_files
from otelreplay.store.cache.link_keys import StoredLinks, key_sections
from otelreplay.store.cache.segments import Extent, Places, Segment, SegmentRecord, Summary
from otelreplay.store.cache.step_tables import brief_table, step_rows, write_brief
from otelreplay.store.files import listing, unique_name, whole_file

# Trials repeat each other's prompts and tools, so several are compressed together. Loading one trial
# decompresses its whole block.
_BLOCK_BYTES = 256 << 10
_LEVEL = 3
_SMALL_BLOCK_BYTES = 16 << 10  # compressed; a smaller block is filled up when it is copied
_MOST_STEPS, _MOST_BYTES = 20_000, 32 << 20  # a late span makes its whole segment be copied


class SegmentWriter:
    """Holds the segment in memory until `finish`."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._data = bytearray()
        self._block: list[list[bytes]] = []
        self._block_bytes = self._steps = 0
        self._places = Places()
        self._infos: list[TrialInfo] = []
        self._links: list[StoredLinks] = []
        self._digests: dict[str, dict[int, TrialDigest | None]] = {}  # by the masks' key, and then by row
        self._tables: list[pa.Table] = []
        self._step_rows: list[tuple[Any, ...]] = []

    @property
    def is_full(self) -> bool:
        return self._steps >= _MOST_STEPS or len(self._data) >= _MOST_BYTES

    def add(
        self, trial: Trial, turns: list[bytes], links: StoredLinks, digests: Mapping[str, TrialDigest]
    ) -> None:
        for masks_key, digest in digests.items():
            self._digests.setdefault(masks_key, {})[len(self._infos)] = digest
        kinds: dict[str, int] = dict(Counter([step.kind for step in trial.steps]))
        self._add_place(trial.info, links, xxh3_64_intdigest(b"".join(turns)), kinds)
        self._step_rows += step_rows(trial)
        self._add_turns(turns)

    def copy(self, segment: Segment, without: Collection[int]) -> None:
        """Copies a segment's trials, except some rows. A block that keeps all its trials is not unpacked."""
        places = segment.places
        is_kept = [row not in without for row in range(len(places.ids))]
        if not any(is_kept):
            return
        for masks_key in _masks_keys(segment):
            digests = compress(segment.digests([segment.folder], masks_key), is_kept)
            self._digests.setdefault(masks_key, {}).update(enumerate(digests, len(self._infos)))
        links = segment.section("links", list[StoredLinks])
        for own in compress(zip(segment.infos(), links, places.versions, places.kinds, strict=True), is_kept):
            self._add_place(*own)
        self._copy_steps(segment, np.repeat(is_kept, [sum(kinds.values()) for kinds in places.kinds]))
        first = 0
        for extent, count in places.blocks:
            kept, first = is_kept[first : first + count], first + count
            if all(kept) and extent[1] >= _SMALL_BLOCK_BYTES:
                self._end_block()
                self._places.blocks.append((self._append(segment.raw(extent)), count))
            elif any(kept):
                for turns in compress(segment.decoded(extent, list[list[bytes]]), kept):
                    self._add_turns(turns)

    def finish(self) -> list[Segment]:
        """Writes the files, and returns the segment if it has any trial."""
        if not self._infos:
            return []
        self._end_block()
        self._end_table()
        cases = np.array([xxh3_64_intdigest(info.case_name.encode()) for info in self._infos], np.uint64)
        values = {"places": self._places, "infos": self._infos, "links": self._links}
        values |= {"cases": np.unique(cases).tobytes(), **key_sections(self._links)}
        sections = {name: self._append(cache_files.packed(value)) for name, value in values.items()}
        producers = {it.producer for turns in self._links for _, links in turns for it in links.reports}
        summary = Summary.of_trials(self._infos, self._places.kinds)
        segment = Segment(
            self._folder, SegmentRecord(unique_name(), {}, sections, summary, sorted(producers))
        )
        with whole_file(segment.path("trials")) as scratch:
            scratch.write_bytes(self._data)
        with whole_file(segment.path("brief")) as scratch:
            write_brief(scratch, pa.concat_tables(self._tables))
        for masks_key, digests in self._digests.items():
            by_row = list(map(digests.get, range(len(self._infos))))
            cache_files.write(segment.path(f"{masks_key}.digests"), by_row)
        segment.record.stamps = {end: cache_files.stamp(segment.path(end)) for end in ("trials", "brief")}
        return [segment]

    def _add_place(self, info: TrialInfo, links: StoredLinks, version: int, kinds: dict[str, int]) -> None:
        self._infos.append(info)
        self._links.append(links)
        self._places.ids.append(info.id)
        self._places.starts.append(info.start_ns)
        self._places.versions.append(version)
        self._places.kinds.append(kinds)
        self._steps += sum(kinds.values())

    def _add_turns(self, turns: list[bytes]) -> None:
        self._block.append(turns)
        self._block_bytes += sum(map(len, turns))
        if self._block_bytes >= _BLOCK_BYTES:
            self._end_block()

    def _end_block(self) -> None:
        if self._block:
            extent = self._append(cache_files.packed(self._block, _LEVEL))
            self._places.blocks.append((extent, len(self._block)))
            self._block, self._block_bytes = [], 0

    def _append(self, data: bytes) -> Extent:
        self._data += data
        return len(self._data) - len(data), len(data)

    def _copy_steps(self, segment: Segment, is_kept: Any) -> None:
        self._end_table()
        try:
            with pq.ParquetFile(segment.path("brief"), page_checksum_verification=True) as file:
                self._tables.append(file.read(use_threads=False).filter(pa.array(is_kept)))
        except (OSError, pa.ArrowException) as error:
            raise segment.damaged(error) from error

    def _end_table(self) -> None:
        if self._step_rows:
            self._tables.append(brief_table(self._step_rows))
            self._step_rows = []


class SegmentSeries:
    """Writes as many segments as it takes to keep each one small."""

    def __init__(self, folder: Path) -> None:
        self._folder, self._writer = folder, SegmentWriter(folder)
        self._written: list[Segment] = []

    @property
    def writer(self) -> SegmentWriter:
        if self._writer.is_full:
            self._written += self._writer.finish()
            self._writer = SegmentWriter(self._folder)
        return self._writer

    def finish(self) -> list[Segment]:
        return [*self._written, *self._writer.finish()]


def _own_files(segment: Segment) -> list[str]:
    return [name for name in listing(segment.folder) if name.startswith(f"{segment.record.name}.")]


def _masks_keys(segment: Segment) -> list[str]:
    return [name.split(".")[1] for name in _own_files(segment) if name.endswith(".digests")]


def delete(segment: Segment) -> None:
    """Deletes a segment that no manifest has listed."""
    for name in _own_files(segment):
        with suppress(OSError):
            (segment.folder / name).unlink()
