"""Opens a file or standard input, decompresses gzip and zstd, and decodes text."""

import codecs
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any

import zstandard

from otelreplay.formats import limits
from otelreplay.model.errors import OtelreplayError

STDIN = Path("-")
GZIP, ZSTD = b"\x1f\x8b", b"\x28\xb5\x2f\xfd"
_BLOCK = 1 << 16
WAS_CUT = "the file was cut, so export it again"


class Damaged(OtelreplayError):
    """The rest of the file cannot be read. The caller adds the file's name."""


def too_large(what: str, line: int | None = None) -> Damaged:
    problem = f"{what} is larger than {limits.RECORD_SIZE >> 20} MiB"
    return Damaged(problem, line=line, fix="export fewer spans in each record")


def _encoding_of(head: bytes) -> str:
    """Without a byte-order mark, zero bytes may also be binary data, or the padding of a truncated log."""
    encoding = json.detect_encoding(head)
    if encoding.endswith(("-le", "-be")):
        start = head[:16].decode(encoding, "replace")[:4]
        return encoding if all("\t" <= character <= "\xff" for character in start) else "utf-8"
    return encoding


class Stream(io.RawIOBase):
    """A byte stream whose first bytes, `head`, can be inspected before reading, even from a pipe."""

    def __init__(self, blocks: Iterator[bytes]) -> None:
        self._blocks, self._damage = blocks, None
        self.head = b""
        try:
            while len(self.head) < 4096 and (block := next(blocks, b"")):
                self.head += block
        except Damaged as damage:  # it is raised again once the bytes before it have been read
            self._damage = damage
        self.encoding = _encoding_of(self.head)
        self.bytes_read = 0
        self._ready = memoryview(self.head)

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        if not self._ready:
            if self._damage:
                raise self._damage
            self._ready = memoryview(next(self._blocks, b""))
        size = min(len(buffer), len(self._ready))
        buffer[:size], self._ready = self._ready[:size], self._ready[size:]
        self.bytes_read += size
        return size

    def blocks(self) -> Iterator[bytes]:
        return iter(lambda: self.read(_BLOCK), b"")

    def exactly(self, size: int) -> bytes:
        """Reads `size` bytes, or fewer if the stream ends first."""
        found = io.BytesIO()
        while found.tell() < size and (block := self.read(min(size - found.tell(), _BLOCK))):
            found.write(block)
        return found.getvalue()

    def preview(self) -> str:
        """Decodes `head` for choosing a reader. No record is read from this text."""
        return self.head.decode(self.encoding, "replace")

    def text(self) -> Iterator[str]:
        """Yields the text in blocks, with every line ending as a line feed."""
        decoder = codecs.getincrementaldecoder(self.encoding)()
        newlines, line = io.IncrementalNewlineDecoder(None, translate=True), 1
        for block in self.blocks():
            try:
                text = newlines.decode(decoder.decode(block))
            except UnicodeDecodeError as error:
                yield (text := newlines.decode(error.object[: error.start].decode(error.encoding), True))
                line += text.count("\n")
                raise Damaged("not UTF-8 or UTF-16", line=line, fix="save it as UTF-8") from error
            line += text.count("\n")
            yield text
        try:
            yield newlines.decode(decoder.decode(b"", final=True), final=True)
        except UnicodeDecodeError as error:
            problem = f"the {error.encoding.upper()} text ends in the middle of a character"
            raise Damaged(problem, fix=WAS_CUT) from error


@contextmanager
def open_stream(path: Path, advance: Callable[[int], None]) -> Iterator[Stream]:
    """Calls `advance` with the size of each block before decompression, for a progress bar."""
    with nullcontext(sys.stdin.buffer) if path == STDIN else path.open("rb") as file:

        def blocks() -> Iterator[bytes]:
            while block := file.read(_BLOCK):
                advance(len(block))
                yield block

        yield decompressed(Stream(blocks()))


def decompressed(source: Stream) -> Stream:
    stream = source
    for _ in range(3):  # a compressed file may be compressed again when it is downloaded
        if stream.head.startswith(GZIP):
            blocks = _decompressed_blocks(stream, "gzip", lambda: zlib.decompressobj(31))
        elif stream.head.startswith(ZSTD) or stream.head[1:4] == b"\x2a\x4d\x18":  # or a skippable frame
            blocks = _decompressed_blocks(stream, "zstd", zstandard.ZstdDecompressor().decompressobj)
        else:
            break
        stream = Stream(_within_growth(blocks, source))
    return stream


def _within_growth(blocks: Iterator[bytes], source: Stream) -> Iterator[bytes]:
    size = 0
    for block in blocks:
        size += len(block)
        if size > limits.FREE_GROWTH_BYTES + limits.GROWTH * source.bytes_read:
            problem = f"it decompresses to over {limits.GROWTH:,} times its size"
            raise Damaged(problem, fix="if that is right, decompress it first")
        yield block


def _decompressed_blocks(stream: Stream, name: str, start: Callable[[], Any]) -> Iterator[bytes]:
    """Decompresses frame by frame, because zstandard's own reader does not notice a truncated file."""
    frame = None
    while block := stream.read(1024):  # blocks are small, because one may grow 30,000-fold
        while block:
            frame = frame or start()
            try:
                if data := frame.decompress(block):
                    yield data
            except (zlib.error, zstandard.ZstdError) as error:
                raise Damaged(f"the {name} data is damaged", fix="copy or export the file again") from error
            block, frame = (frame.unused_data, None) if frame.eof else (b"", frame)
    if frame is not None:
        raise Damaged(f"the {name} data ends too early", fix=WAS_CUT)
