"""The hook that writes a run's exact calls."""

import logging
from collections.abc import Sequence

from otelreplay.content.redaction.memory import PROCESS
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.intercept import exchange
from otelreplay.intercept.functions.finder import ToolFinder
from otelreplay.model.errors import first_line
from otelreplay.playback.secrets import redacted_call
from otelreplay.settings import load_settings
from otelreplay.store.calls import CallFile
from otelreplay.store.root import Run

_log = logging.getLogger("otelreplay")


class CallRecorder(exchange.Hook):
    """This hook never raises into the agent. If a call cannot be written, the run is marked incomplete."""

    role = "recorder"

    def __init__(self, run: Run, redactor: Redactor, tools: Sequence[str] | None = None) -> None:
        self.finder = ToolFinder(load_settings().tools if tools is None else tools)
        self._run, self._redactor = run, Redactor(redactor.patterns, memory=PROCESS)
        self._file = CallFile(run)
        self._has_lost = False

    def begins(self, exchange: exchange.Exchange) -> None:
        if exchange.call.kind != "llm":
            return
        try:
            self.finder.note_request(exchange.call)
        except Exception:  # the tools are then not held, which `record` reports and a replay refuses
            _log.debug("otelreplay: the tools of %s were not found", exchange.call.name, exc_info=True)

    def after(self, exchange: exchange.Exchange) -> None:
        try:
            trial = exchange.report.trial if exchange.report.case else ""
            self._file.append(redacted_call(exchange.call, self._redactor, trial))
        except Exception as error:
            why = first_line(error) if isinstance(error, OSError) else type(error).__name__
            self._run.note("loss", f"calls were lost ({why})")
            if not self._has_lost:
                self._has_lost = True
                _log.warning("otelreplay: calls of run '%s' are being lost: %s", self._run.name, why)

    def close(self) -> None:
        exchange.flush(self)
        self.finder.close()
        self._file.close()
