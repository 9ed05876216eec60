"""Opens the files in a zip archive, one at a time. None of them is unpacked to disk."""

import shutil
import tempfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import PurePosixPath

from otelreplay.formats.streams import Damaged, Stream, decompressed

ZIP = (b"PK\x03\x04", b"PK\x05\x06")  # the second starts an empty archive
# An archive may unpack to this many times its size, after a first allowance. Deflate reaches 1,032.
GROWTH, FREE_BYTES = 1100, 64 << 20
_BLOCK = 1 << 16
_UNPACK = "unpack it, and give the folder"
_AGAIN = f"download it again, or {_UNPACK}"
_FAULTS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError, OSError)


def members(stream: Stream, is_wanted: Callable[[PurePosixPath], bool]) -> Iterator[tuple[str, Stream]]:
    """Yields the name and the decompressed content of each wanted file, in the order of their names."""
    # An archive lists its files at its end, and a pipe cannot seek there.
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        budget = _Budget(FREE_BYTES + GROWTH * copy.tell())
        try:
            archive = zipfile.ZipFile(copy)
        except _FAULTS as error:
            raise Damaged("the zip archive is cut or damaged", fix=_AGAIN) from error
        for entry in sorted(archive.infolist(), key=lambda entry: entry.filename):
            name = entry.filename.replace("\\", "/")  # Windows PowerShell writes backslashes.
            if not name.endswith("/") and is_wanted(PurePosixPath(name)):
                budget.spend(entry.file_size)
                packed = Stream(_blocks(archive, entry))
                content = decompressed(packed)
                if content.head.startswith(ZIP):
                    raise Damaged(f"{name} is an archive inside an archive", fix=_UNPACK)
                yield name, content if content is packed else Stream(budget.counted(content))


class _Budget:
    """Limits the size of all files together, since entries may share data or be compressed once more."""

    def __init__(self, size: int) -> None:
        self._left = size

    def spend(self, size: int) -> None:
        self._left -= size
        if self._left < 0:
            raise Damaged(f"it unpacks to over {GROWTH:,} times its size", fix=f"if that is right, {_UNPACK}")

    def counted(self, stream: Stream) -> Iterator[bytes]:
        for block in stream.blocks():
            self.spend(len(block))
            yield block


def _blocks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    if entry.flag_bits & 1:
        raise Damaged("it is encrypted", fix=_UNPACK)
    # `zipfile` does not limit how much the other methods unpack at once.
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise Damaged("it is packed with a method other than deflate", fix=_UNPACK)
    try:
        with archive.open(entry) as file:
            while block := file.read(_BLOCK):
                yield block
    except _FAULTS as error:
        raise Damaged("the zip data is damaged", fix=_AGAIN) from error
