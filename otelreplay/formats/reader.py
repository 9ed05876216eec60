"""The interface of a reader, which turns the records of one tool's export into spans."""

from abc import ABC, abstractmethod
from collections.abc import Iterable
from typing import Any, ClassVar

from otelreplay.formats.fields import Record, Reject
from otelreplay.model.span import LogRecord, Span


class Reader(ABC):
    """Reads one tool's records. A record is a JSON object, or a row of a CSV or Parquet table.

    Decompression, text decoding, wrapping objects and pagination are handled before a reader is called.
    One instance reads all the files of a command, so it can join records from different files.
    """

    name: ClassVar[str]  # stored runs match the pages of an export by this name, so it must not change

    @abstractmethod
    def claims(self, record: Record) -> bool:
        """Tells from the record's keys whether this reader understands it."""

    @abstractmethod
    def read(self, record: Record, reject: Reject, trace_id: Any) -> Iterable[Span | LogRecord]:
        """Yields the record's spans. `fields.attempt` passes one that cannot be read to `reject`.

        `trace_id` is the id that an enclosing object gives, or None.
        """

    def why_incomplete(self, record: Record) -> str:
        """Returns the reason and the fix if the record says that spans are missing from it."""
        return ""

    def finish(self) -> Iterable[Span | LogRecord]:
        """Yields whatever the reader still holds back after the last file."""
        return ()
