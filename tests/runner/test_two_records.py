"""Two recordings of one name that end together."""

import sys

import pytest

from otelreplay.store.root import Run
from tests.support.commands import cli, program


@pytest.mark.slow
def test_record_reports_its_own_recording_even_if_another_replaces_it_at_once(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    replace = Run.replace_with
    monkeypatch.setattr(
        Run, "replace_with", lambda run, new: (replace(run, new), replace(run, run.scratch()))
    )
    app = program("import otelreplay; otelreplay.tool(lambda: 1, name='t')()")
    ran = cli("record", "--run", "r", "--", sys.executable, app)
    assert (ran.code, "run 'r': 1 case, 1 trial, 0 model calls, 1 tool call." in ran.err) == (0, True)
