"""Runs one case file for the UI, as `python -m otelreplay.server.ui.worker FILE STORE RESULT`.

A separate process imports the agent's latest code, and a crash of the agent cannot stop the receiver.
"""

import os
import signal
import sys
from pathlib import Path
from threading import Thread

import msgspec

from otelreplay.cases.yaml_tree import CaseFileError
from otelreplay.model.checks import CaseRun
from otelreplay.model.errors import OtelreplayError


class Fault(msgspec.Struct):
    """A message for the editor, with the line of the case file that it is about, if there is one."""

    message: str
    line: int | None = None

    @classmethod
    def of(cls, error: OtelreplayError) -> "Fault":
        if isinstance(error, CaseFileError):  # the editor shows the file and the line itself
            return cls(f"{error.problem}; {error.fix}" if error.fix else error.problem, error.line)
        return cls(str(error))


class Outcome(msgspec.Struct):
    cases: list[CaseRun] = []
    fault: Fault | None = None  # why the remaining cases have no result


def _end_with_server(lifeline: int) -> None:
    """Exits when the server does.

    The server never writes to the pipe, so the read returns only when it closes.
    """
    os.read(lifeline, 1)
    if sys.platform != "win32":
        os.killpg(os.getpid(), signal.SIGKILL)
    os._exit(1)


def _run(file: str, store: str) -> Outcome:
    from otelreplay.cases.loading import load_cases
    from otelreplay.cases.running import run_case
    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.settings import load_settings

    outcome, patterns = Outcome(), list[str]()
    try:
        settings = load_settings(store=store)
        patterns = list(settings.redact)
        for case in load_cases(file):
            outcome.cases.append(run_case(case, settings))
    except OtelreplayError as error:
        outcome.fault = Fault.of(error)
        outcome.fault.message = Redactor(patterns).text(outcome.fault.message)  # it may quote the agent
    return outcome


def main(file: str, store: str, result: str) -> None:
    Thread(target=_end_with_server, args=(os.dup(0),), daemon=True).start()
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)  # an agent that asks for input must not wait
    scratch = Path(f"{result}.tmp")
    scratch.write_bytes(msgspec.json.encode(_run(file, store)))
    scratch.replace(result)


if __name__ == "__main__":
    main(*sys.argv[1:])
