"""The errors that users see."""

import os
from collections.abc import Iterable
from difflib import get_close_matches

Place = str | os.PathLike[str]


class OtelreplayError(Exception):
    """A wrong call or unreadable input.

    Its message is one line, `PLACE:LINE: PROBLEM; FIX`, with the parts that it has. Code that needs
    one of the parts reads that field, and never the message.
    """

    # These defaults serve an error that a replay rebuilt without calling its constructor.
    problem: str = ""
    place: str | None = None
    line: int | None = None
    fix: str | None = None

    def __init__(
        self, *args: object, place: Place | None = None, line: int | None = None, fix: str | None = None
    ) -> None:
        self.problem = str(args[0]) if args else ""
        self.place = None if place is None else os.fspath(place)
        self.line, self.fix = line, fix
        if place is None and line is None and fix is None:
            super().__init__(*args)
        else:
            super().__init__(f"{self.fault}; {fix}" if fix else self.fault)

    @property
    def fault(self) -> str:
        """The message without the fix."""
        where = ":".join(str(part) for part in (self.place, self.line) if part is not None)
        return f"{where}: {self.problem}" if where else self.problem


class NewerFormat(OtelreplayError):
    """A later version of otelreplay wrote the file, so it is not damaged and must not be replaced."""


def check_version(found: int, newest: int, place: Place, line: int | None = None) -> None:
    """Refuses a file whose format version is later than the newest one that this code reads."""
    if found > newest:
        problem = f"it is from a newer version (format {found}; this one reads {newest})"
        raise NewerFormat(problem, place=place, line=line, fix="upgrade otelreplay")


def suggestion(name: str, known: Iterable[str]) -> str | None:
    """Returns "did you mean 'x'?" for an error's `fix`, or `None` if no known name is close."""
    options = {option.casefold(): option for option in known}
    nearest = get_close_matches(name.casefold(), options, n=1, cutoff=0.5)
    return f"did you mean '{options[nearest[0]]}'?" if nearest else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """Returns the suggestion as a suffix for a message, or an empty string if there is none."""
    found = suggestion(name, known)
    return f"; {found}" if found else ""


def first_line(error: BaseException) -> str:
    """Summarises another library's error in one short line, for quoting in a message."""
    if isinstance(error, OSError) and error.strerror:
        return error.strerror.splitlines()[0]
    return next(iter(str(error).strip().splitlines()), type(error).__name__)[:200]
