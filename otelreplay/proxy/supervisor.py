"""Runs the command, and ends all of its processes when the command or otelreplay ends, however that happens.

It is run as a script, with `python -I -S supervisor.py PARENT VARIABLES COMMAND...`, so it imports only the
standard library. It stays in otelreplay's process group, so the command keeps the terminal.
"""

import ctypes
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections import defaultdict
from contextlib import suppress

_SET_PDEATHSIG, _SET_CHILD_SUBREAPER = 1, 36  # options of Linux's prctl
_POLL_SECONDS = 0.05
_MOST_ROUNDS = 100


def main(parent: int, variables: dict[str, str | None], command: list[str]) -> int:
    environment = {name: value for name, value in {**os.environ, **variables}.items() if value is not None}
    _prctl(_SET_CHILD_SUBREAPER, 1)  # an orphan then becomes our child, so it can still be found
    dies_with_us = None if sys.platform == "win32" else lambda: _prctl(_SET_PDEATHSIG, signal.SIGKILL)
    if sys.platform == "win32":  # it does not find a program such as npx.cmd by itself
        command = [shutil.which(command[0]) or command[0], *command[1:]]
    try:
        process = subprocess.Popen(command, env=environment, close_fds=False, preexec_fn=dies_with_us)
    except OSError as error:
        print(f"otelreplay: {command[0]}: {error.strerror}; check what follows `--`", file=sys.stderr)
        return 127
    if sys.platform == "win32":
        return process.wait()
    received: list[int] = []

    def on_signal(number: int, _: object) -> None:
        received.append(number)
        if number != signal.SIGINT:  # the terminal sends Ctrl-C to the command too
            process.send_signal(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, on_signal)
    threading.Thread(target=_outlive, args=(parent,), daemon=True).start()
    status = process.wait()
    _end_descendants()
    # A command that was told to stop has not finished its work, even if it exits with 0.
    return status or next((-number for number in received if number != signal.SIGINT), 0)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, int(value), 0, 0, 0)


def _outlive(parent: int) -> None:
    while os.getppid() == parent:
        time.sleep(_POLL_SECONDS)
    _end_descendants()


def _end_descendants() -> None:
    for _ in range(_MOST_ROUNDS):  # a process may start another before it is ended
        children, found = _children(), [os.getpid()]
        for pid in found:
            found += children.pop(pid, [])
        if len(found) == 1:
            return
        for pid in found[1:]:
            with suppress(OSError):
                os.kill(pid, signal.SIGKILL)
        time.sleep(0.005)


def _children() -> dict[int, list[int]]:
    """Maps each process to its living children."""
    children = defaultdict(list)
    if sys.platform == "linux":
        for name in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError, ValueError), open(f"/proc/{name}/stat", "rb") as file:
                state, parent = file.read().rpartition(b")")[2].split()[:2]
                if state != b"Z":
                    children[int(parent)].append(int(name))
    else:
        with subprocess.Popen(["ps", "-A", "-o", "pid=,ppid=,state="], stdout=subprocess.PIPE) as ps:
            for pid, parent, state in map(bytes.split, ps.communicate()[0].splitlines()):
                if int(pid) != ps.pid and not state.startswith(b"Z"):
                    children[int(parent)].append(int(pid))
    return children


if __name__ == "__main__":
    code = main(int(sys.argv[1]), json.loads(sys.argv[2]), sys.argv[3:])
    if code < 0:  # end by the command's own signal, so that otelreplay can name it
        with suppress(OSError):
            signal.signal(-code, signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    sys.exit(code)
