"""Runs one case file for the UI, as `python -m otelreplay.server.ui.worker FILE STORE RESULT`.

In a process of its own, the agent's code is read afresh, and its crash cannot take the receiver along.
"""

import os
import signal
import sys
from pathlib import Path
from threading import Thread

import msgspec

from otelreplay.model.checks import CaseRun
from otelreplay.model.errors import OtelreplayError


class Outcome(msgspec.Struct):
    cases: list[CaseRun] = []
    fault: str | None = None  # why the other cases have no result


def _end_with_server(lifeline: int) -> None:
    """The server never writes to the pipe, so it is at its end once the server is gone."""
    os.read(lifeline, 1)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _run(file: str, store: str) -> Outcome:
    from otelreplay.cases.loading import load_cases
    from otelreplay.cases.running import run_case
    from otelreplay.settings import load_settings

    outcome = Outcome()
    try:
        settings = load_settings(store=store)
        for case in load_cases(file):
            outcome.cases.append(run_case(case, settings))
    except OtelreplayError as error:
        outcome.fault = str(error)
    return outcome


def main(file: str, store: str, result: str) -> None:
    Thread(target=_end_with_server, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # an agent that asks for input must not wait
    scratch = Path(f"{result}.tmp")
    scratch.write_bytes(msgspec.json.encode(_run(file, store)))
    scratch.replace(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
