"""Finds out whether the adapter of an imported framework has its hold on that framework's tools."""

import functools
import sys
from dataclasses import dataclass
from importlib.machinery import PathFinder

from otelreplay.intercept import holds
from otelreplay.model.call import Miss


@dataclass(frozen=True)
class Framework:
    """An adapter declares one of these as `FRAMEWORK`."""

    name: str
    package: str
    needed: tuple[str, ...]  # without a patch in each of these modules, a tool could run in a replay
    sign: str | None = None  # an attribute that tells the framework from an app's package of that name


known: list[Framework] = []


def refusal() -> Miss | None:
    """Returns why no call can be replayed safely in this process, if that is so.

    A tool's call may be hidden in a model's text, so no model answer is safe to hand over either.
    """
    for framework in known:
        package = sys.modules.get(framework.package)
        if package is None or (framework.sign and framework.sign not in vars(package)):
            continue
        for module in framework.needed:
            if module in holds.failed or (
                module not in sys.modules and not _exists(framework.package, module)
            ):
                return Miss(
                    f"this version of {framework.name} has changed {module}, so its tools cannot be stopped",
                    fix="upgrade otelreplay, use the version in its manual, or let the tools run with",
                    option=("live", "tools"),
                )
    return None


@functools.cache
def _exists(package: str, module: str) -> bool:
    """Looks for a module without importing it, since a framework may import it only when it is needed."""
    name, path = package, getattr(sys.modules[package], "__path__", None)
    for part in module.removeprefix(f"{package}.").split("."):
        name = f"{name}.{part}"
        if path is None or (spec := PathFinder.find_spec(name, path)) is None:
            return False
        path = spec.submodule_search_locations
    return True
