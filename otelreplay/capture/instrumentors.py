"""Enables the installed instrumentations, one for each library."""

import functools
import logging
import os
import sys
import warnings
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.metadata import EntryPoint, entry_points
from importlib.util import find_spec
from typing import Any

from opentelemetry.instrumentation.dependencies import get_dist_dependency_conflicts
from opentelemetry.instrumentation.instrumentor import BaseInstrumentor
from wrapt import register_post_import_hook

from otelreplay.conventions.content_flags import FAMILIES, family_of

_log = logging.getLogger("otelreplay")
_Patch = tuple[Any, str, Any]
_enabled: dict[str, tuple[BaseInstrumentor, list[_Patch]]] = {}  # by entry-point name
_blocks = 0


def available() -> dict[str, list[EntryPoint]]:
    """Returns the instrumentors whose library is installed, keyed by the library's name."""
    disabled = {
        name.strip() for name in os.environ.get("OTEL_PYTHON_DISABLED_INSTRUMENTATIONS", "").split(",")
    }
    found = defaultdict(list)
    for entry in entry_points(group="opentelemetry_instrumentor"):
        usable = entry.dist is None or get_dist_dependency_conflicts(entry.dist) is None
        if (
            usable
            and not disabled & {entry.name, "*"}
            and (entry.name != "langchain" or find_spec("langchain_core"))
        ):
            found[entry.name].append(entry)
    return found


def chosen(entries: list[EntryPoint], family: str) -> EntryPoint:
    """Picks one of several packages that instrument a library, preferring the family in the settings."""
    order = [family, *FAMILIES, ""]
    return min(entries, key=lambda entry: order.index(family_of(entry.module)))


def switch_on(family: str) -> None:
    """Instruments every installed library that the app has not instrumented itself."""
    global _blocks
    _blocks += 1
    if family == "none" or _blocks > 1:
        return
    _yield_to_app()
    for name, entries in _available_once().items():
        if any(entry.module in sys.modules and _is_on(entry) for entry in entries):
            continue
        entry = chosen(entries, family)
        try:
            # The app did not ask for this import, so a deprecation warning must not stop it under `-W error`.
            with warnings.catch_warnings(action="ignore"):
                instrumentor = entry.load()()
                with _recording_patches() as made:
                    instrumentor.instrument(skip_dep_check=True)
            _enabled[name] = instrumentor, made
        except ModuleNotFoundError:
            continue
        except Exception as error:
            _log.warning("otelreplay: %s did not start (%r); its calls will be missing", entry.module, error)
    instrument_pydantic_ai()


@contextmanager
def switched_on(family: str) -> Iterator[None]:
    global _blocks
    switch_on(family)
    try:
        yield
    finally:
        _blocks -= 1
        for name in [] if _blocks else list(_enabled):
            _switch_off(name)


def instrument_pydantic_ai() -> None:
    """Pydantic AI has built-in instrumentation and no entry point, so it is enabled when it is imported."""
    register_post_import_hook(_instrument_agents, "pydantic_ai")


def _instrument_agents(module: Any) -> None:
    with suppress(Exception):
        if not module.Agent._instrument_default:
            module.Agent.instrument_all()


_available_once = functools.cache(available)


def _is_on(entry: EntryPoint) -> bool:
    with suppress(Exception):
        instance = entry.load()._instance
        return bool(instance and instance.is_instrumented_by_opentelemetry)
    return False


def _switch_off(name: str) -> None:
    instrumentor, made = _enabled.pop(name)
    with suppress(Exception):
        instrumentor.uninstrument()
    for parent, attribute, wrapper in reversed(made):
        if attribute in vars(parent) and vars(parent)[attribute] is wrapper:
            setattr(parent, attribute, wrapper.__wrapped__)


@contextmanager
def _recording_patches() -> Iterator[list[_Patch]]:
    """Records the patches that an instrumentor applies, so that they can be undone.

    Traceloop's `uninstrument` leaves its patches in place, and instrumenting again would duplicate every
    span.
    """
    made: list[_Patch] = []
    patches: Any = sys.modules["wrapt.patches"]
    apply = patches.apply_patch

    def recording(parent: Any, attribute: str, replacement: Any) -> None:
        made.append((parent, attribute, replacement))
        apply(parent, attribute, replacement)

    patches.apply_patch = recording
    try:
        yield made
    finally:
        patches.apply_patch = apply


@functools.cache
def _yield_to_app() -> None:
    """When the app instruments a library itself, this removes our instrumentor so that the app's is used."""
    instrument = BaseInstrumentor.instrument

    @functools.wraps(instrument)
    def replacing(self: BaseInstrumentor, **kwargs: Any) -> Any:
        for name in list(_enabled):
            if any(type(self).__module__.startswith(entry.module) for entry in _available_once()[name]):
                _switch_off(name)
        return instrument(self, **kwargs)

    BaseInstrumentor.instrument = replacing  # type: ignore[method-assign]
