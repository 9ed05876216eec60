"""Stored comparisons: one JSON file each."""

import os
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import msgspec

from otelreplay.model.comparison import Comparison
from otelreplay.model.errors import OtelreplayError, did_you_mean, first_line
from otelreplay.store.files import listing, whole_file
from otelreplay.store.root import FORMAT, StoreRoot, check_format


class _Stored(msgspec.Struct):
    format: int
    comparison: msgspec.Raw


def save_comparison(store_root: StoreRoot, comparison: Comparison, as_parquet: bool = False) -> None:
    """Gives it an id and a time. A store that cannot be written costs a warning, not the verdict."""
    comparison.id = os.urandom(4).hex()
    comparison.created = datetime.now(UTC).isoformat(timespec="microseconds")
    try:
        if as_parquet:  # first, so that whoever finds the comparison finds these too
            from otelreplay.store.sql.tables import divergences_parquet  # pyarrow is slow to import

            _put(store_root, _table_key(comparison.id), divergences_parquet(comparison))
        _put(
            store_root, _key(comparison.id), msgspec.json.encode({"format": FORMAT, "comparison": comparison})
        )
    except (OSError, OtelreplayError) as error:
        comparison.warnings.append(
            f"this comparison was not stored in {store_root.name}: {first_line(error)}"
        )


def _put(store_root: StoreRoot, key: str, data: bytes) -> None:
    if store_root.remote:
        store_root.remote.check(to_write=True)
        return store_root.remote.bucket.put(key, data)
    store_root.create()
    (store_root.path / key).parent.mkdir(exist_ok=True)
    with whole_file(store_root.path / key) as scratch:
        scratch.write_bytes(data)


def comparison_ids(store_root: StoreRoot) -> list[str]:
    names = listing(store_root.path / "comparisons")
    if store_root.remote:
        store_root.remote.check()
        mirrored, names = names, sorted(store_root.remote.bucket.list("comparisons", recursive=False))
        for name in set(mirrored) - set(names):
            (store_root.path / "comparisons" / name).unlink(missing_ok=True)
    return [name.removesuffix(".json") for name in names if name.endswith(".json")]


def all_comparisons(store_root: StoreRoot) -> list[Comparison]:
    """The newest first."""
    found = [_read(_fetched(store_root, name)) for name in comparison_ids(store_root)]
    return sorted(found, key=lambda comparison: comparison.created, reverse=True)


def names_comparison(store_root: StoreRoot, name: str) -> bool:
    """For commands that take a run or a comparison. A run or a file of that name comes first."""
    if os.path.exists(name) or name in [run.name for run in store_root.runs()]:
        return False
    return name == "last" or (
        len(name) >= 4 and any(known.startswith(name) for known in comparison_ids(store_root))
    )


def find_comparison(store_root: StoreRoot, name: str) -> Comparison:
    return _read(_fetched(store_root, resolve_id(store_root, name)))


def resolve_id(store_root: StoreRoot, name: str) -> str:
    """From an id, the start of one, or `last`."""
    known = comparison_ids(store_root)
    if name == "last" and known:
        return all_comparisons(store_root)[0].id
    matches = [option for option in known if name and option.startswith(name)]
    if len(matches) > 1:
        raise OtelreplayError(
            f"'{name}' begins several comparisons ({', '.join(matches[:5])}); give more of it"
        )
    if not matches:
        hint = did_you_mean(name, known) or "; `otelreplay history` lists them"
        raise OtelreplayError(f"no comparison '{name}' in {store_root.name}{hint}")
    return matches[0]


def delete_comparison(store_root: StoreRoot, comparison_id: str) -> None:
    if store_root.remote:
        store_root.remote.bucket.delete(_table_key(comparison_id))
        store_root.remote.bucket.delete(_key(comparison_id))
    (store_root.path / _table_key(comparison_id)).unlink(missing_ok=True)
    _path(store_root, comparison_id).unlink(missing_ok=bool(store_root.remote))


def _key(comparison_id: str) -> str:
    return f"comparisons/{comparison_id}.json"


def _table_key(comparison_id: str) -> str:
    return f"divergences/{comparison_id}.pq"  # so that `**/*.parquet` in a store finds only spans


def _fetched(store_root: StoreRoot, comparison_id: str) -> Path:
    path = _path(store_root, comparison_id)
    if store_root.remote and not path.exists():
        path.parent.mkdir(exist_ok=True)
        with suppress(FileNotFoundError):  # reading it says so
            store_root.remote.download(_key(comparison_id), path)
    return path


def _path(store_root: StoreRoot, comparison_id: str) -> Path:
    return store_root.path / _key(comparison_id)


def _read(path: Path) -> Comparison:
    try:
        stored = msgspec.json.decode(path.read_bytes(), type=_Stored)
        check_format(stored.format, path)
        return msgspec.json.decode(stored.comparison, type=Comparison)
    except (OSError, ValueError) as error:
        raise OtelreplayError(
            f"{path}: unreadable comparison ({first_line(error)}); delete the file"
        ) from error
