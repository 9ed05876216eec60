"""Sets up recording or replay in each Python process that `otelreplay record` or `replay` starts."""

import atexit
import os
import sys

from otelreplay.capture.autostart import under_record
from otelreplay.model.errors import first_line

PLAN = "_OTELREPLAY_PLAN"  # this variable names the folder that holds a replay's plan


def start() -> None:
    folder = os.environ.get(PLAN)
    try:
        is_ready = _start(folder)
    except Exception as error:
        if not folder:
            raise
        is_ready = False
        print(f"otelreplay: {first_line(error)}", file=sys.stderr)
    if folder and not is_ready:  # otherwise Python would go on, and every call would be live
        print(
            "otelreplay: the replay could not start in this process, so it ends", file=sys.stderr, flush=True
        )
        os._exit(2)


def _start(folder: str | None) -> bool:
    from otelreplay.content.redaction.redactor import Redactor
    from otelreplay.guards.hooks import from_settings
    from otelreplay.intercept import adapters, hooks
    from otelreplay.intercept.call_recorder import CallRecorder
    from otelreplay.runner.process import children
    from otelreplay.settings import load_settings

    adapters.install()
    children.install()
    if (run := under_record()) is None:
        return False
    call_recorder = CallRecorder(run, Redactor(load_settings().redact))
    guards = from_settings()
    atexit.register(call_recorder.close)
    hooks.attach_everywhere(call_recorder, *guards)
    if folder:
        from otelreplay.intercept.connections import Firewall
        from otelreplay.intercept.player import Player
        from otelreplay.playback.plan import load_plan
        from otelreplay.runner.process.loading import mark_loaded

        plan = load_plan(folder)
        hooks.attach_everywhere(Player(plan, folder, prints_miss=True), Firewall(plan, run))
        mark_loaded(folder)
    return True
