"""A merged file names the files that it came from, so that their traces are not derived again.

It names those that it replaced, and the earlier ones of which it still holds every row. The line ends at a
file that lost rows to retention: a dropped trace can come back with the same ids and other content.
"""

from collections.abc import Collection, Sequence
from pathlib import Path

import pyarrow.parquet as pq

from otelreplay.store.spans import parquet

_REPLACED, _HELD = b"otelreplay.merged_from", b"otelreplay.holds_all_of"
_MOST_HELD = 2000  # the newest are kept; every reader of the file parses these names


def metadata_for(replaced: Sequence[Path], thinned: Collection[Path]) -> dict[bytes, bytes]:
    """Returns the Parquet metadata of a merge. `thinned` are the files from which it drops rows."""
    held = []
    for path in replaced:
        if path not in thinned:
            with parquet.opened(path) as file:
                held += [path.name, *_names(file, _HELD)]
    lists = {_REPLACED: [path.name for path in replaced], _HELD: sorted(held)[-_MOST_HELD:]}
    return {key: "/".join(names).encode() for key, names in lists.items()}


def ancestors(file: pq.ParquetFile) -> list[str]:
    return sorted({*_names(file, _REPLACED), *_names(file, _HELD)})


def _names(file: pq.ParquetFile, key: bytes) -> list[str]:
    names = (file.metadata.metadata or {}).get(key)
    return list(names.decode().split("/")) if names else []
