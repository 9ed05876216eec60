"""Opens the store at a folder or an s3:// address."""

import os
import re
from contextlib import suppress
from pathlib import Path

from otelreplay.model.errors import OtelreplayError
from otelreplay.store.root import ADDRESS, StoreRoot, check_marker

_S3 = re.compile(r"(?i)(?:^|[/\\])s3:[/\\](.*)")  # also once it has been taken for a relative path


def open_store(path: str | os.PathLike[str]) -> StoreRoot:
    """Refuses a store from a newer version. A missing store is an empty one."""
    store_root = StoreRoot(Path(os.path.realpath(os.path.expanduser(path))))
    if (url := _S3.search(os.fspath(path))) or os.path.exists(store_root.path / ADDRESS):
        from otelreplay.store.s3 import remote, spool

        root = spool.folder_for(url[1].replace("\\", "/")) if url else store_root.path
        store_root = StoreRoot(root, remote.Remote(spool.bucket_of(root)))
    elif scheme := re.match(r"(\w{2,})://", os.fspath(path)):
        raise OtelreplayError(f"a store cannot be {scheme[0]}", fix="give a folder or s3://BUCKET/PREFIX")
    with suppress(OSError):
        check_marker(store_root.marker.read_bytes(), store_root.marker)
    return store_root
