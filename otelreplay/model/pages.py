"""What an export says about its own completeness."""

from collections.abc import Iterator
from typing import Protocol, runtime_checkable

from msgspec import Struct

from otelreplay.model.span import LogRecord, Span


class Page(Struct, frozen=True, kw_only=True):
    """One answer of a tracing tool's API."""

    series: str  # the format of its rows; empty when it has none
    key: str  # a hash that tells it from other pages
    file: str = ""
    more: str = ""  # the field which says that another page follows
    is_later: bool = False  # it says that another page comes before it
    number: int = 0  # of `total`, where pages are numbered
    total: int = 0
    cut: str = ""  # why it lacks spans that no other page has, and the fix


@runtime_checkable
class Export(Protocol):
    """Records from outside. `pages` is complete once they have all been read."""

    @property
    def pages(self) -> list[Page]: ...

    def __iter__(self) -> Iterator[Span | LogRecord]: ...
