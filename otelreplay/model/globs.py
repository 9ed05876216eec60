"""Matches the names of cases and tools against the globs that users give."""

from fnmatch import fnmatchcase


def matches(name: str, glob: str | None) -> bool:
    """No glob matches every name. A name matches itself, even one with brackets such as `test[1]`."""
    return glob is None or name == glob or fnmatchcase(name, glob)
