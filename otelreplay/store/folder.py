"""The backend of a store that is a local folder. There is nothing to download or upload."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from otelreplay.store.files import listing, whole_file
from otelreplay.store.merge_record import Merge
from otelreplay.store.root import Backend, FileChoice, Run, StoreRoot, Uploads
from otelreplay.store.spans import losses, merges


class _NoUploads:
    def soon(self) -> None:
        pass

    def now(self) -> bool:
        return True

    def close(self) -> None:
        pass


@dataclass(frozen=True)
class FolderBackend(Backend):
    url = None

    def runs(self, store_root: StoreRoot) -> list[Run]:
        return store_root.local_runs()

    def exists(self, run: Run) -> bool:
        return run.path.is_dir()

    def fetched(self, run: Run, choose: FileChoice | None = None) -> AbstractContextManager[None]:
        return nullcontext()

    def send(self, run: Run) -> None:
        pass

    def uploader(self, store_root: StoreRoot) -> Uploads:
        return _NoUploads()

    def stage(self, scratch: Run) -> None:
        pass

    def replacing(self, run: Run, scratch: Run | None) -> AbstractContextManager[None]:
        return nullcontext()

    def compacting(self, run: Run) -> AbstractContextManager[Callable[[Merge], None]]:
        return nullcontext(partial(merges.commit, run))

    def detected_losses(self, run: Run) -> list[str]:
        return losses.detect(run, losses.lost_local_files)

    def span_opener(self, run: Run) -> None:
        return None

    def uploaded(self) -> dict[str, dict[str, tuple[int, float]]]:
        return {}

    def put(self, store_root: StoreRoot, key: str, data: bytes) -> None:
        store_root.create()
        (store_root.path / key).parent.mkdir(exist_ok=True)
        with whole_file(store_root.path / key) as scratch:
            scratch.write_bytes(data)

    def local_copy(self, store_root: StoreRoot, key: str) -> Path:
        return store_root.path / key

    def delete(self, store_root: StoreRoot, key: str) -> None:
        (store_root.path / key).unlink(missing_ok=True)

    def names(self, store_root: StoreRoot, folder: str) -> list[str]:
        return listing(store_root.path / folder)

    def write_times(self, store_root: StoreRoot, folder: str) -> dict[str, float]:
        times: dict[str, float] = {}
        for name in listing(store_root.path / folder):
            with suppress(FileNotFoundError):
                times[name] = (store_root.path / folder / name).stat().st_mtime
        return times
