"""Opens the store at a folder or an s3:// address. This is the only place that chooses a backend."""

import os
import re
from pathlib import Path

from otelreplay.model.errors import OtelreplayError
from otelreplay.store.folder import FolderBackend
from otelreplay.store.root import ADDRESS, StoreRoot

# This also matches an address that was resolved as a relative path, such as /home/me/s3:/bucket.
_S3 = re.compile(r"(?i)(?:^|[/\\])s3:[/\\](.*)")


def open_store(path: str | os.PathLike[str]) -> StoreRoot:
    """Refuses a store that a newer version wrote. A store that does not exist yet reads as empty."""
    folder = Path(os.path.realpath(os.path.expanduser(path)))
    if (url := _S3.search(os.fspath(path))) or os.path.exists(folder / ADDRESS):
        from otelreplay.store.s3 import backend, spool  # an app with a local store never loads these

        store_root = backend.open_spool(spool.folder_for(url[1].replace("\\", "/")) if url else folder)
    elif scheme := re.match(r"(\w{2,})://", os.fspath(path)):
        raise OtelreplayError(f"a store cannot be {scheme[0]}", fix="give a folder or s3://BUCKET/PREFIX")
    else:
        store_root = StoreRoot(folder, FolderBackend())
    store_root.check_format()
    return store_root
