"""`otelreplay record` puts this folder first on PYTHONPATH, so Python runs this file as it starts."""

import os
import sys
from importlib.machinery import PathFinder
from importlib.util import find_spec, module_from_spec


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != here]
    if find_spec("otelreplay") is not None:  # a tool may start some other Python
        from otelreplay.runner.process.autostart import start

        start()
    hidden = PathFinder.find_spec("sitecustomize")
    if hidden is not None and hidden.loader is not None:
        hidden.loader.exec_module(module_from_spec(hidden))


_start()
