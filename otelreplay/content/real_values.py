"""Reads the content of an object whose repr may hide it, where that has no side effect on the application."""

import weakref
from contextlib import suppress
from typing import Any

import xxhash

from otelreplay.content import typed
from otelreplay.content.values import digest, to_json

_MOST_BYTES = 1 << 20  # Larger content is stored as its hash.
_DEEPEST = 4
# Readers are chosen by the library that defines the class, so that no method of the application is called.
_READERS: dict[str, tuple[tuple[str, dict[str, Any]], ...]] = {
    "pandas": (("to_csv", {}),),
    "polars": (("to_dicts", {}), ("to_list", {})),
    "pyarrow": (("to_pylist", {}),),
    "PIL": (("tobytes", {}),),
    "_io": (("getvalue", {}),),
}
# An argument that a tool has modified is a handle, such as a fake database. A replayed tool would not
# modify it, so its content is not compared.
_changed: "weakref.WeakValueDictionary[int, Any]" = weakref.WeakValueDictionary()


def real_values(objects: list[Any], are_arguments: bool) -> list[Any]:
    """Returns `{"content": ...}` for each object, or its repr if that is unreadable or not compared."""
    found = (None if are_arguments and _changed.get(id(item)) is item else _content(item) for item in objects)
    return [
        typed.as_json(item) if content is None else {"content": content}
        for item, content in zip(objects, found, strict=True)
    ]


def note_changes(arguments: list[Any], before: list[Any]) -> None:
    """Remembers the arguments whose content a tool call modified."""
    for item, was in zip(arguments, before, strict=True):
        is_own = type(item).__module__.partition(".")[0] not in _READERS
        if is_own and isinstance(was, dict) and was["content"] != _content(item):
            with suppress(TypeError):
                _changed[id(item)] = item


def _content(item: Any, depth: int = 0) -> Any:
    try:
        found = _read(item, depth)
    except Exception:  # The object's content then stays unknown.
        return None
    if isinstance(found, bytes):
        return xxhash.xxh3_128_hexdigest(found)
    return f"hash {digest(found).hex()}" if len(to_json(found)) > _MOST_BYTES else found


def _read(item: Any, depth: int) -> Any:
    kind = type(item)
    if (library := kind.__module__.partition(".")[0]) in _READERS:
        name, options = next((name, options) for name, options in _READERS[library] if hasattr(kind, name))
        found = getattr(item, name)(**options)
        return found if isinstance(found, bytes) else typed.as_json(found)
    if depth >= _DEEPEST or callable(item) or hasattr(kind, "__next__") or hasattr(kind, "__anext__"):
        return None
    slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ()) if name[:2] != "__"]
    fields = getattr(item, "__dict__", {}) | {
        name: getattr(item, name) for name in slots if hasattr(item, name)
    }
    with typed.collecting() as inner:
        plain = typed.as_json(fields)
    nested = [_content(other, depth + 1) for other in inner]
    if not fields or None in nested:
        return None
    return {"fields": plain, "objects": nested} if nested else plain
