"""The record of one compaction. Every backend commits a compaction by storing this record."""

from pathlib import Path

import msgspec

from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.store.version import FORMAT, check_format


class Merge(msgspec.Struct):
    """The names of the Parquet files that a compaction removes, and of those that it adds."""

    id: str
    removed: list[str]
    added: list[str]
    format: int = FORMAT

    def staged(self, name: str) -> str:
        """The path within the run where an added file waits until it is moved to spans/."""
        return f"merges/{self.id}/{Path(name).stem}.new"


def decode_merge(data: bytes, place: Path | str) -> Merge:
    try:
        merge = msgspec.json.decode(data, type=Merge)
    except ValueError as error:
        raise OtelreplayError(
            f"damaged ({first_line(error)})", place=place, fix="restore the file"
        ) from error
    check_format(merge.format, place)
    return merge
