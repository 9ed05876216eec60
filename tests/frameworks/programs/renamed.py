"""Runs a program as if its framework had renamed something: `renamed.py PACKAGE:NAME PROGRAM [SCENE]`."""

import re
import runpy
import sys
from importlib.machinery import SourceFileLoader

package, name = sys.argv[1].split(":")
usual = SourceFileLoader.get_code


def get_code(loader, module):
    if f"{module}.".startswith(f"{package}."):
        source, count = re.subn(rf"\b{name}\b", f"{name}2", loader.get_source(module))
        if count:
            return compile(source, loader.path, "exec", dont_inherit=True)
    return usual(loader, module)


SourceFileLoader.get_code = get_code
del sys.argv[:2]
runpy.run_path(sys.argv[0], run_name="__main__")
