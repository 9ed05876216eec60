"""Finds the code that a case names, as `module:name`. It is imported only when the case runs."""

import sys
from functools import reduce
from importlib import import_module, invalidate_caches
from pathlib import Path
from typing import Any

from otelreplay.checks.base import BadArgument
from otelreplay.model.errors import did_you_mean, first_line


def check_reference(key: str, reference: str) -> None:
    module, _, name = reference.partition(":")
    if (
        not all(part.isidentifier() for part in (*module.split("."), *name.split(".")))
        or module[-3:] == ".py"
    ):
        raise BadArgument(key, f"'{reference}' names no code", "write module:name, as in my_agent:answer")


def folders_from(folder: Path | None) -> list[Path]:
    """Returns the case's folder, its parents up to the project's root, and then the working folder."""
    found = []
    for above in (folder, *folder.parents) if folder else ():
        found.append(above)
        if above == Path.cwd() or (above / "pyproject.toml").is_file() or (above / ".git").exists():
            break
    else:
        found = found[:2]  # outside a project, the search must not reach the root of the disk
    return list(dict.fromkeys([*found, Path.cwd()]))


def load_code(key: str, reference: str, folder: Path | None) -> Any:
    check_reference(key, reference)
    name, _, attribute = reference.partition(":")
    _put_on_path(name, folder)
    try:
        module = import_module(name)
    except (Exception, SystemExit) as error:
        why = f"{type(error).__name__}: {first_line(error)}"
        raise BadArgument(key, f"{name} cannot be imported ({why})", "fix the module, or its name") from error
    try:
        found = reduce(getattr, attribute.split("."), module)
    except AttributeError:
        hint = did_you_mean(attribute, (it for it in vars(module) if not it.startswith("_")))
        raise BadArgument(key, f"{name} has no '{attribute}'{hint}") from None
    if not callable(found):
        raise BadArgument(key, f"{reference} cannot be called", "name a function")
    return found


def _put_on_path(module: str, folder: Path | None) -> None:
    top, *_ = parts = module.split(".")
    for home in folders_from(folder):
        path = home.joinpath(*parts)
        if path.with_suffix(".py").is_file() or (path / "__init__.py").is_file():
            sys.path[:] = [str(home), *(entry for entry in sys.path if entry != str(home))]
            # Two folders of cases may each have their own agent.py.
            loaded = getattr(sys.modules.get(top), "__file__", None)
            if loaded and Path(loaded).resolve().is_relative_to((home / top).resolve()):
                return
            is_other = loaded and Path(loaded).resolve() != (home / f"{top}.py").resolve()
            if is_other and top not in sys.stdlib_module_names:
                for name in [name for name in sys.modules if name.partition(".")[0] == top]:
                    del sys.modules[name]
            invalidate_caches()
            return
