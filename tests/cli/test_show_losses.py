"""`show` says that a run is incomplete."""

import pytest

from otelreplay.store.opening import open_store
from tests.support.commands import cli
from tests.support.traces import case, llm, save


@pytest.mark.parametrize("options", [(), ("--format", "json"), ("--case", "other")])
def test_a_runs_losses_are_shown(options):
    cli("ingest", save("input.jsonl", case(llm("q", "a"))), "--run", "main")
    assert "incomplete" not in cli("show", "main", *options).err
    open_store(".otelreplay").run("main").note("loss", "spans were lost (the disk is full)")
    shown = cli("show", "main", *options)
    assert shown.code == 0 and "'main' is incomplete: spans were lost (the disk is full)." in shown.err
