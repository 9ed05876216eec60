"""The spans in trace files, folders of them, or standard input. Formats are told by content."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path

from otelreplay.formats import pages
from otelreplay.formats.documents import Document, Scanner, looks_like_span
from otelreplay.formats.fields import BadRecord
from otelreplay.formats.otlp import proto_files
from otelreplay.formats.readers import flat, tables
from otelreplay.formats.records import Records, holds_records, is_empty
from otelreplay.formats.streams import STDIN, Damaged, Stream, encoding_of, open_stream, unpacked
from otelreplay.model.errors import OtelreplayError, first_line
from otelreplay.model.pages import Page
from otelreplay.model.span import LogRecord, Span

# In a folder, these may quote a span without being a trace file.
_PROSE = (".md", ".rst", ".html", ".ipynb", ".py", ".js", ".ts", ".sh", ".yaml", ".yml", ".toml")
_UNKNOWN = "no spans of a known format here; save the traces as OTLP JSON"


def read_spans(path: Path) -> "Reading":
    return Reading([path])


@dataclass
class Reading:
    """One pass over some paths. With `skip_bad`, what would have been an error is listed in `skipped`."""

    paths: list[Path]
    skip_bad: bool = False
    advance: Callable[[int], None] = lambda size: None
    skipped: list[str] = field(default_factory=list)
    log_records: int = 0
    other_lines: int = 0  # log lines and the like
    other_files: list[Path] = field(default_factory=list)  # in a folder, with no traces in them

    def __post_init__(self) -> None:
        self._files = {path: _files_at(path) for path in self.paths}
        self._records = Records()

    def __iter__(self) -> Iterator[Span | LogRecord]:
        return self.records()

    @property
    def pages(self) -> list[Page]:
        return self._records.pages

    def size(self) -> int | None:
        """The bytes to read, unless some come from a pipe."""
        files = list(chain(*self._files.values()))
        return sum(file.stat().st_size for file in files) if all(map(Path.is_file, files)) else None

    def records(self) -> Iterator[Span | LogRecord]:
        for path, files in self._files.items():
            others = len(self.other_files)
            for file in files:
                yield from self._read(file, is_named=file == path)
            if len(self.other_files) - others == len(files):
                raise OtelreplayError(f"{path}: no trace file in this folder; check the path")
        yield from self._records.rest()

    def _read(self, path: Path, is_named: bool) -> Iterator[Span | LogRecord]:
        file = _File("stdin" if path == STDIN else str(path), self._records, self._broken)
        self._records.file = file.name
        try:
            with open_stream(path, self.advance) as stream:
                for record in file.read(stream):
                    self.log_records += isinstance(record, LogRecord)
                    if pages.is_truncated_span(record):
                        self._records.note_cut(pages.TRUNCATED)
                    yield record
        except Damaged as damage:
            file.broken(None, str(damage))
        except OSError as error:
            raise OtelreplayError(f"{path}: {first_line(error)}; check the path") from error
        if file.is_known:
            self.other_lines += file.other_lines
        elif not is_named:
            self.other_files.append(path)
        elif file.other_lines:
            file.broken(file.first_other, _UNKNOWN)

    def _broken(self, message: str) -> None:
        if not self.skip_bad:
            raise OtelreplayError(message)
        self.skipped.append(message)


def _files_at(path: Path) -> list[Path]:
    if path == STDIN or not path.is_dir():
        return [path]
    return sorted(
        file
        for file in path.rglob("*")
        if not file.is_dir()
        and file.suffix.lower() not in _PROSE
        and not any(part.startswith((".", "__MACOSX")) for part in file.relative_to(path).parts)
    )


@dataclass
class _File:
    name: str
    records: Records
    report: Callable[[str], None]
    is_known: bool = False
    other_lines: int = 0
    first_other: int | None = None

    def broken(self, line: int | None, fault: str) -> None:
        self.is_known = True
        self.report(f"{self.name}:{line}: {fault}" if line else f"{self.name}: {fault}")

    def read(self, stream: Stream) -> Iterator[Span | LogRecord]:
        head, encoding = stream.head, encoding_of(stream.head)
        if proto_files.is_framed(head):
            for frame in proto_files.frames(stream):
                yield from self.read(unpacked(Stream(iter([frame]))))
        elif proto_files.is_request(head) and not encoding:
            yield from self._requests(proto_files.requests(stream))
        elif head.startswith(tables.PARQUET):
            yield from self._documents(tables.parquet_rows(stream))
        elif head.startswith(b"PK\x03\x04") or head[257:262] == b"ustar":
            raise Damaged("an archive; unpack it, and give the folder")
        elif not encoding and b"\0" in head.strip(b"\0") and b'{"' not in head:
            self.other_lines += 1  # some other binary file
        elif mark := tables.delimiter_of(head.decode(encoding or "utf-8-sig", "ignore")):
            yield from self._documents(tables.csv_rows(stream.text(), mark, self.broken))
        else:
            scanner = Scanner(stream.text(), self.broken, self._pass_over)
            yield from self._documents(scanner)

    def _pass_over(self, line: int) -> None:
        self.other_lines += 1
        self.first_other = self.first_other or line

    def _requests(self, requests: Iterable[bytes]) -> Iterator[Span | LogRecord]:
        self.is_known = True
        for request in requests:
            records, faults = proto_files.decode(request)
            for fault in faults:
                self.broken(None, f"{fault}; export the file again")
            yield from records

    def _documents(self, documents: Iterable[Document]) -> Iterator[Span | LogRecord]:
        for document in documents:
            value = document.value
            if holds_records(value) or is_empty(value):
                self.is_known = True
            elif flat.is_log(value) or (document.text and not looks_like_span(document.text)):
                if not ("body" in value and (value.get("event_name") or value.get("attributes"))):
                    self._pass_over(document.line)
                    continue
                self.is_known = True

            def reject(fault: BadRecord, document: Document = document) -> None:
                self.broken(document.line_of(fault.place), f"{fault}; mend or remove that record")

            try:
                yield from self.records.read(value, reject)
            except RecursionError:
                self.broken(document.line, "nested too deeply; mend or remove that record")
