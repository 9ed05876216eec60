"""What an export says about its own completeness."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

from msgspec import Struct

from otelreplay.model.span import LogRecord, Span


class Page(Struct, frozen=True, kw_only=True):
    """One response from a tracing tool's API."""

    series: str  # the name of the reader of its rows; empty when it has no rows
    key: str  # a hash that identifies the page
    file: str = ""
    more: str = ""  # the field which says that another page follows
    is_later: bool = False  # whether the page says that another one comes before it
    number: int = 0  # its number out of `total`, where pages are numbered
    total: int = 0
    cut: str = ""  # the reason and the fix, if spans are missing that no other page has


@runtime_checkable
class Export(Protocol):
    """The records of a tool's export. `pages` is complete once they have all been read."""

    @property
    def pages(self) -> list[Page]: ...

    def __iter__(self) -> Iterator[Span | LogRecord]: ...
