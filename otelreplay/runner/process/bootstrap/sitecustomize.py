"""`otelreplay record` puts this folder first on `sys.path`, so Python runs this file as it starts."""

import os
import sys
from importlib import import_module
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def _start() -> None:
    here, plan = os.path.dirname(os.path.abspath(__file__)), os.environ.get("_OTELREPLAY_PLAN")
    is_installed = find_spec("otelreplay") is not None  # a tool may start some other Python
    if plan and not is_installed:
        import_module("_otelreplay_unloaded").watch(plan)
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if is_installed:
        try:
            from otelreplay.runner.process.autostart import start
        except Exception as error:
            if plan:  # otherwise Python would go on, and every call would be live
                print(f"otelreplay: it cannot load here, so the replay ends: {error!r}", file=sys.stderr)
                sys.stderr.flush()
                os._exit(2)
            raise
        start()
    hidden = PathFinder.find_spec("sitecustomize")
    if hidden is not None and hidden.loader is not None:
        hidden.loader.exec_module(module_from_spec(hidden))


_start()
