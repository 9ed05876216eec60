"""Matches the names of cases and tools against the globs that users give."""

from fnmatch import fnmatchcase


def matches(name: str, glob: str | None) -> bool:
    """A glob of `None` matches every name. A name always matches itself, even `test[1]` with its brackets."""
    return glob is None or name == glob or fnmatchcase(name, glob)
