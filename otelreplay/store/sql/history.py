"""Stored comparisons: one JSON file each."""

import os
from datetime import UTC, datetime

import msgspec

from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError, did_you_mean, first_line
from otelreplay.store.root import StoreRoot
from otelreplay.store.version import FORMAT, check_format


class _Stored(msgspec.Struct):
    format: int
    comparison: msgspec.Raw


def save_comparison(store_root: StoreRoot, comparison: Comparison, as_parquet: bool = False) -> None:
    """Sets the comparison's id and time, and stores it. A failure to write only adds a warning."""
    comparison.id = os.urandom(4).hex()
    comparison.created = datetime.now(UTC).isoformat(timespec="microseconds")
    try:
        if as_parquet:  # written first, so that a reader that finds the comparison finds its table too
            from otelreplay.store.sql.tables import divergences_parquet  # pyarrow is slow to import

            store_root.backend.put(store_root, _table_key(comparison.id), divergences_parquet(comparison))
        store_root.backend.put(
            store_root, _key(comparison.id), msgspec.json.encode({"format": FORMAT, "comparison": comparison})
        )
    except (OSError, OtelreplayError) as error:
        comparison.warnings.append(
            f"this comparison was not stored in {store_root.name}: {first_line(error)}"
        )


def comparison_ids(store_root: StoreRoot) -> list[str]:
    names = store_root.backend.names(store_root, "comparisons")
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]


def all_comparisons(store_root: StoreRoot) -> list[Comparison]:
    """The stored comparisons, newest first."""
    found = [_read(store_root, name) for name in comparison_ids(store_root)]
    return sorted(found, key=lambda comparison: comparison.created, reverse=True)


def names_comparison(store_root: StoreRoot, name: str) -> bool:
    """Whether the name means a comparison. A run or a file of that name takes precedence."""
    if os.path.exists(name) or name in [run.name for run in store_root.runs()]:
        return False
    return name == "last" or (
        len(name) >= 4 and any(known.startswith(name) for known in comparison_ids(store_root))
    )


def find_comparison(store_root: StoreRoot, name: str) -> Comparison:
    return _read(store_root, resolve_id(store_root, name))


def resolve_id(store_root: StoreRoot, name: str) -> str:
    """The full id for an id, a prefix of one, or `last`."""
    known = comparison_ids(store_root)
    if name == "last" and known:
        return all_comparisons(store_root)[0].id
    matches = [option for option in known if name and option.startswith(name)]
    if len(matches) > 1:
        raise OtelreplayError(
            f"'{name}' is a prefix of several comparisons ({', '.join(matches[:5])})",
            fix="give more of the id",
        )
    if not matches:
        hint = did_you_mean(name, known) or "; `otelreplay history` lists them"
        raise OtelreplayError(f"no comparison '{name}' in {store_root.name}{hint}")
    return matches[0]


def delete_comparison(store_root: StoreRoot, comparison_id: str) -> None:
    store_root.backend.delete(store_root, _table_key(comparison_id))
    store_root.backend.delete(store_root, _key(comparison_id))


def _key(comparison_id: str) -> str:
    return f"comparisons/{comparison_id}.json"


def _table_key(comparison_id: str) -> str:
    return f"divergences/{comparison_id}.pq"  # so that `**/*.parquet` in a store finds only spans


def _read(store_root: StoreRoot, comparison_id: str) -> Comparison:
    path = store_root.backend.local_copy(store_root, _key(comparison_id))
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        check_format(stored.format, path)
        return msgspec.json.decode(stored.comparison, type=Comparison)
    except (OSError, ValueError) as error:
        raise OtelreplayError(
            f"unreadable comparison ({first_line(error)})", place=path, fix="delete the file"
        ) from error
