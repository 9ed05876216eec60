"""Searches the process's memory for whatever has a tool's name: functions, and frameworks' tool objects."""

import functools
import gc
import inspect
import os
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from otelreplay.intercept import holds

_LIBRARIES = (Path(sysconfig.get_path("stdlib")).resolve(), Path(__file__).resolve().parents[2])
_NAME_FIELDS = ("name", "tool_name", "_tool_name")
# A message about a tool has its name too, but only the tool itself has a description.
_DESCRIPTION_FIELDS = ("description", "tool_description", "_tool_spec")


@dataclass
class Found:
    functions: dict[str, list[FunctionType]] = field(default_factory=lambda: defaultdict(list))
    nested: list[CodeType] = field(default_factory=list)  # the app may make more functions from this code
    in_frameworks: set[str] = field(default_factory=set)


def search(names: Collection[str]) -> Found:
    """Walks all objects once, which takes some tens of milliseconds in a large process."""
    found, objects = Found(), gc.get_objects()
    own = [each for each in objects if type(each) is FunctionType and _is_own(each.__globals__)]
    for function in own:
        if function.__code__.co_name in names:
            found.functions[function.__code__.co_name].append(function)
        found.nested += (code for code in _nested_code(function.__code__) if code.co_name in names)
    if unnamed := set(names) - set(found.functions):
        for name, function in _assigned(unnamed, own):
            found.functions[name].append(function)
    if packages := holds.working_packages():
        kinds = {id(kind): kind for kind in map(type, objects)}
        theirs = {key for key, kind in kinds.items() if holds.package_of(kind) in packages}
        tools = (name for each in objects if id(type(each)) in theirs for name in _tool_names(each))
        found.in_frameworks = {name for name in tools if name in names}
    return found


def _assigned(names: set[str], own: list[FunctionType]) -> Iterator[tuple[str, FunctionType]]:
    """Yields the functions that got their name by assignment, as a lambda or a factory's product does."""
    yield from ((function.__name__, function) for function in own if function.__name__ in names)
    for module in list(sys.modules.values()):
        if type(module) is ModuleType and _is_own(vars(module)):
            for name in names:
                if type(value := vars(module).get(name)) is FunctionType and _is_own(value.__globals__):
                    yield name, value


def _nested_code(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield constant
            yield from _nested_code(constant)


def _is_own(namespace: dict[str, Any]) -> bool:
    """Tells whether a module is the app's own. A notebook's has no file."""
    file = namespace.get("__file__")
    return _is_own_file(file) if type(file) is str else namespace.get("__name__") == "__main__"


@functools.cache
def _is_own_file(file: str) -> bool:
    return _is_own_folder(os.path.dirname(file))


@functools.cache
def _is_own_folder(folder: str) -> bool:
    path = Path(folder).resolve()
    is_installed = not {"site-packages", "dist-packages"}.isdisjoint((*path.parts, *Path(folder).parts))
    return not is_installed and not any(map(path.is_relative_to, _LIBRARIES))


def _tool_names(candidate: Any) -> Iterator[str]:
    """Reads attributes statically, since a property could run any code."""
    read = functools.partial(inspect.getattr_static, candidate)
    if any(read(key, read) is not read for key in _DESCRIPTION_FIELDS):
        yield from (name for key in _NAME_FIELDS if type(name := read(key, None)) is str)
    elif type(listed := read("_tool_output_schemas", None)) is dict:  # an MCP session's list of tools
        yield from list(listed)
