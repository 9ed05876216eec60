"""Reads the spans in trace files, folders or standard input. Formats are recognised by content."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path, PurePath

from otelreplay.formats import archives, node_console, pages, tables
from otelreplay.formats.documents import FIX_RECORD, Document, Scanner, looks_like_span
from otelreplay.formats.fields import BadRecord
from otelreplay.formats.otlp import proto_files
from otelreplay.formats.readers import flat
from otelreplay.formats.records import Records, is_empty
from otelreplay.formats.streams import STDIN, Damaged, Stream, decompressed, open_stream
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.pages import Page
from otelreplay.model.span import LogRecord, Span

# These files are ignored in a folder, because they may quote a span without being a trace file.
_IGNORED_SUFFIXES = (".md", ".rst", ".html", ".ipynb", ".py", ".js", ".ts", ".sh", ".yaml", ".yml", ".toml")


def read_spans(path: Path) -> "Reading":
    return Reading([path])


@dataclass
class Reading:
    """Reads the paths once. With `skip_bad`, a broken record is listed in `skipped` and does not raise."""

    paths: list[Path]
    skip_bad: bool = False
    advance: Callable[[int], None] = lambda size: None
    skipped: list[str] = field(default_factory=list)
    log_records: int = 0
    other_lines: int = 0  # lines that hold no span, such as log output
    other_files: list[Path] = field(default_factory=list)  # files in a folder that hold no traces

    def __post_init__(self) -> None:
        self._files = {path: _files_at(path) for path in self.paths}
        self._records = Records()

    def __iter__(self) -> Iterator[Span | LogRecord]:
        return self.records()

    @property
    def pages(self) -> list[Page]:
        return self._records.pages

    def size(self) -> int | None:
        """Returns the number of bytes to read, or None if some come from a pipe."""
        files = list(chain(*self._files.values()))
        return sum(file.stat().st_size for file in files) if all(map(Path.is_file, files)) else None

    def records(self) -> Iterator[Span | LogRecord]:
        for path, files in self._files.items():
            others = len(self.other_files)
            for file in files:
                yield from self._read(file, is_named=file == path)
            if len(self.other_files) - others == len(files):
                raise OtelreplayError("no trace file in this folder", place=path, fix="check the path")
        yield from self._records.finish()

    def _read(self, path: Path, is_named: bool) -> Iterator[Span | LogRecord]:
        file = _File("stdin" if path == STDIN else str(path), self._records, self._broken)
        self._records.file = file.name
        try:
            with open_stream(path, self.advance) as stream:
                for record in file.read(stream):
                    self.log_records += isinstance(record, LogRecord)
                    if pages.is_truncated_span(record):
                        self._records.note_incomplete(pages.TRUNCATED)
                    yield record
        except Damaged as damage:
            file.broken(damage.line, damage.problem, damage.fix)
        except OSError as error:
            raise OtelreplayError(first_line(error), place=path, fix="check the path") from error
        if file.is_known:
            self.other_lines += file.other_lines
        elif not is_named:
            self.other_files.append(path)
        elif file.other_lines:
            file.broken(file.first_other, "no spans of a known format here", "save the traces as OTLP JSON")

    def _broken(self, error: OtelreplayError) -> None:
        if not self.skip_bad:
            raise error
        self.skipped.append(str(error))


def _files_at(path: Path) -> list[Path]:
    if path == STDIN or not path.is_dir():
        return [path]
    return sorted(
        file for file in path.rglob("*") if not file.is_dir() and _is_wanted(file.relative_to(path))
    )


def _is_wanted(name: PurePath) -> bool:
    """Tells whether to read the file that has this name inside a folder or an archive."""
    is_hidden = any(part.startswith((".", "__MACOSX")) for part in name.parts)
    return not is_hidden and name.suffix.lower() not in _IGNORED_SUFFIXES


def _is_utf16_text(stream: Stream) -> bool:
    return not stream.encoding.startswith("utf-8")


@dataclass
class _File:
    """Reads one file: it recognises the container, and passes the documents in it to `records`."""

    name: str
    records: Records
    report: Callable[[OtelreplayError], None]
    is_known: bool = False  # whether anything in it looked like traces
    other_lines: int = 0
    first_other: int | None = None

    def broken(self, line: int | None, problem: str, fix: str | None) -> None:
        self.is_known = True
        self.report(OtelreplayError(problem, place=self.name, line=line, fix=fix))

    def read(self, stream: Stream, is_frame: bool = False) -> Iterator[Span | LogRecord]:
        head = stream.head
        if proto_files.is_framed(head):
            if is_frame:
                raise Damaged("a frame inside a frame", fix=proto_files.EXPORT_AGAIN)
            for frame in proto_files.frames(stream):
                yield from self.read(decompressed(Stream(iter([frame]))), is_frame=True)
        elif proto_files.is_request(head) and not _is_utf16_text(stream):
            yield from self._requests(proto_files.requests(stream))
        elif head.startswith(tables.PARQUET):
            yield from self._documents(tables.parquet_rows(stream))
        elif head.startswith(archives.ZIP) and not is_frame:
            yield from self._archive(stream)
        elif head[257:262] == b"ustar":
            raise Damaged("an archive", fix="unpack it, and give the folder")
        elif b"\0" in head.strip(b"\0") and b'{"' not in head and not _is_utf16_text(stream):
            self.other_lines += 1  # this is a binary file of another kind, such as an image
        elif mark := tables.delimiter_of(stream.preview()):
            yield from self._documents(tables.csv_rows(stream.text(), mark, self.broken))
        else:
            scanner = Scanner(node_console.as_json_text(stream.text()), self.broken, self._count_log_line)
            yield from self._documents(scanner)

    def _archive(self, stream: Stream) -> Iterator[Span | LogRecord]:
        for name, content in archives.members(stream, _is_wanted):
            member = _File(f"{self.name}/{name}", self.records, self.report)
            self.records.file = member.name
            try:
                yield from member.read(content)
            except Damaged as damage:
                member.broken(damage.line, damage.problem, damage.fix)
            self.is_known |= member.is_known
            self.other_lines += member.other_lines if member.is_known else 0
        if not self.is_known:
            self.other_lines += 1

    def _count_log_line(self, line: int) -> None:
        self.other_lines += 1
        self.first_other = self.first_other or line

    def _requests(self, requests: Iterable[bytes]) -> Iterator[Span | LogRecord]:
        self.is_known = True
        for request in requests:
            records, faults = proto_files.decode(request)
            for fault in faults:
                self.broken(None, str(fault), proto_files.EXPORT_AGAIN)
            yield from records

    def _documents(self, documents: Iterable[Document]) -> Iterator[Span | LogRecord]:
        for document in documents:
            value = document.value
            if self.records.found_in(value) or is_empty(value):
                self.is_known = True
            elif flat.is_log(value) or (document.text and not looks_like_span(document.text)):
                if not ("body" in value and (value.get("event_name") or value.get("attributes"))):
                    self._count_log_line(document.line)
                    continue
                self.is_known = True

            def reject(fault: BadRecord, document: Document = document) -> None:
                self.broken(document.line_of(fault.place), str(fault), FIX_RECORD)

            try:
                yield from self.records.read(value, reject)
            except RecursionError:
                self.broken(document.line, "nested too deeply", FIX_RECORD)
