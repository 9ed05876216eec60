"""Makes sure that a Python which is started under `record` or `replay` loads otelreplay.

`otelreplay.pth` covers a Python that ignores or replaces PYTHONPATH. This covers what that file cannot: a
subprocess with an environment of its own, and the flag `-S`, under which Python reads no such file.
"""

import functools
import inspect
import os
import re
import shutil
import site
import subprocess
import sys
import traceback
from contextlib import suppress
from typing import Any

from otelreplay.capture.recorder import STAGE
from otelreplay.conventions.content_flags import CONTENT_ON
from otelreplay.intercept.http import ADOPTED
from otelreplay.runner.process.environment import BOOTSTRAP
from otelreplay.runtime.own_processes import OWN_PROCESS

_POPEN = inspect.signature(subprocess.Popen.__init__)
_PYTHON = re.compile(r"(?i)(?:python|pypy)[\d.]*[tw]?(?:\.exe)?")
_FLAGS = re.compile(r"-([bBdEiIOPqRsSuvx]*)([cmWX].*)?", re.DOTALL)


@functools.cache
def install() -> None:
    usual = subprocess.Popen.__init__

    @functools.wraps(usual)
    def init(*args: Any, **options: Any) -> None:
        with suppress(TypeError, ValueError, AttributeError):  # Popen itself reports wrong arguments
            bound = _POPEN.bind(*args, **options)
            if _prepare(bound.arguments):
                args, options = bound.args, bound.kwargs
        usual(*args, **options)

    subprocess.Popen.__init__ = init  # type: ignore[method-assign]


def _prepare(arguments: dict[str, Any]) -> bool:
    """Changes the arguments of `Popen`, and tells whether it did."""
    given = os.environ if arguments.get("env") is None else arguments["env"]
    if OWN_PROCESS in given or (STAGE not in given and STAGE not in os.environ):
        return False
    environment = {os.fsdecode(name): os.fsdecode(value) for name, value in given.items()}
    is_command = environment.get(STAGE) not in (None, os.environ.get(STAGE))  # it follows our own `--`
    if STAGE not in environment:
        if _is_mcp_server():
            return False
        ours = (name for name in os.environ if name.startswith(("OTELREPLAY_", "_OTELREPLAY_")))
        names = [*ours, *(CONTENT_ON.keys() & os.environ.keys())]
        environment = {name: os.environ[name] for name in names if name != "OTELREPLAY_TOKEN"} | environment
        environment[ADOPTED] = "1"
    if isinstance(arguments["args"], list | tuple) and not arguments.get("shell"):
        command = [os.fsdecode(word) for word in arguments["args"]]
        arguments["args"] = _without_blocking_flags(command, environment, is_command) or arguments["args"]
    path = [
        entry for entry in environment.get("PYTHONPATH", "").split(os.pathsep) if entry not in ("", BOOTSTRAP)
    ]
    arguments["env"] = environment | {"PYTHONPATH": os.pathsep.join([BOOTSTRAP, *path])}
    return True


def _is_mcp_server() -> bool:
    """An MCP server's tools are recorded and answered in its client, so the server is left as it is."""
    callers = (str(frame.f_globals.get("__name__")) for frame, _ in traceback.walk_stack(None))
    return any(name.startswith("mcp.client.") for name in callers)


def _without_blocking_flags(command: list[str], environment: dict[str, str], is_command: bool) -> list[str]:
    """Returns the command without the flags that keep otelreplay out, or `[]` if it has none.

    `-I` and `-E` are replaced by their other effects, one of which is to change `environment`.
    """
    pythons = (at for at, word in enumerate(command) if _PYTHON.fullmatch(os.path.basename(word)))
    at = next(pythons, None)
    if at is None or (at > 0 and not (is_command and "run" in command[:at])):  # as in `uv run python`
        return []
    found = shutil.which(command[at], path=environment.get("PATH")) or ""
    is_ours = at == 0 and os.path.dirname(os.path.abspath(found)) == os.path.dirname(sys.executable)
    if not (is_ours or is_command):
        return []
    blocking = "S" if is_ours and _has_site_hook() else "SIE"
    head, rest, removed = command[: at + 1], command[at + 1 :], set[str]()
    while rest and (flags := _FLAGS.fullmatch(rest[0])) and rest[0] != "-":
        removed |= set(flags[1]) & set(blocking)
        kept = "".join(flag for flag in flags[1] if flag not in blocking) + (flags[2] or "")
        head += [f"-{kept}"] if kept else []
        del rest[0]
        if flags[2] in ("W", "X") and rest:
            head.append(rest.pop(0))
        elif (flags[2] or " ")[0] in "cm":
            break
    if removed & {"I", "E"}:
        for name in [name for name in environment if name.startswith("PYTHON")]:
            del environment[name]
    if "I" in removed:
        head[at + 1 : at + 1] = ["-s", "-P"]
    return head + rest if removed else []


@functools.cache
def _has_site_hook() -> bool:
    return any(os.path.exists(os.path.join(folder, "otelreplay.pth")) for folder in site.getsitepackages())
