"""Starts and kills commands alike on every system."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from shutil import which


def runnable(command: Sequence[str]) -> list[str]:
    """Windows looks only for an `.exe`, and so would not find `npx.cmd` as a shell does."""
    if sys.platform == "win32" and (found := which(command[0])) and not found.lower().endswith(".exe"):
        return [found, *command[1:]]
    return list(command)


def kill_with_children(process: "subprocess.Popen[bytes]") -> None:
    """Kills a process that was started with `start_new_session`, and those that it started."""
    if sys.platform == "win32":
        if process.poll() is None:  # `taskkill` finds the children through their parent
            with suppress(OSError):
                subprocess.run(["taskkill", "/F", "/T", "/PID", str(process.pid)], capture_output=True)
            process.kill()
    else:
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
