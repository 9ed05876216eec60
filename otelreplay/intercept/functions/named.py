"""Resolves the setting `tools` to functions."""

import inspect
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import FunctionType
from typing import Any

from otelreplay.model.errors import OtelreplayError


def checked_entries(entries: Sequence[str]) -> list[tuple[str, str]]:
    """Splits each entry into a module's name and a path inside that module."""
    found = []
    for entry in entries:
        module, _, path = entry.partition(":")
        parts = [*module.split("."), *path.split(".")]
        if not all(part.isidentifier() for part in (parts[:-1] if parts[-1] == "*" else parts)):
            fix = "write MODULE:FUNCTION, MODULE:CLASS.METHOD or MODULE:*"
            raise OtelreplayError(f"'{entry}' does not name a function", place="the setting tools", fix=fix)
        found.append((module, path))
    return found


def loaded_modules(name: str) -> Iterator[Any]:
    """A script is known by its own name, although Python calls it `__main__`."""
    if (module := sys.modules.get(name)) is not None:
        yield module
    main = sys.modules.get("__main__")
    spec, file = getattr(main, "__spec__", None), getattr(main, "__file__", None)
    if name == (spec.name if spec else file and Path(file).stem):
        yield main


def functions_at(module: Any, path: str) -> Iterator[tuple[str, FunctionType]]:
    """`*` stands for the public functions that are defined in the module, not those that it imports."""
    *above, last = path.split(".")
    holder = module
    for part in above:
        holder = getattr(holder, part, None)
    for name in list(getattr(holder, "__dict__", ())) if last == "*" else [last]:
        if (function := _function_in(getattr(holder, name, None))) is None:
            continue
        if last != "*" or (function.__module__ == module.__name__ and not name.startswith("_")):
            yield name, function


def _function_in(value: Any) -> FunctionType | None:
    """Looks through bound methods and decorators, whose wrappers may hide that a function is async."""
    value = inspect.unwrap(value.__func__ if inspect.ismethod(value) else value) if callable(value) else None
    return value if isinstance(value, FunctionType) else None
