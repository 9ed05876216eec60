"""`compare` says when `serve` has added several pushes of one case to a run."""

import pytest

from otelreplay.model.span import Resource, Span
from tests.support.commands import cli
from tests.support.receivers import receiver

ATTRIBUTES = {
    "otelreplay.case": "refund",
    "gen_ai.operation.name": "execute_tool",
    "gen_ai.tool.name": "lookup_order",
    "gen_ai.tool.call.arguments": "{}",
    "gen_ai.tool.call.result": "84",
}


def trial(number, start_ms, process):
    resource = Resource({"process.pid": process} if process else {})
    start = 1_800_000_000 * 10**9 + start_ms * 10**6
    return Span(
        f"{number:032x}", f"{number:016x}", None, "tool", start, start + 10**6, ATTRIBUTES, resource=resource
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("processes", "pause_ms", "is_told"),
    [((7, 8), 2, True), ((None, None), 900, True), ((7, 7), 900, False), ((None, None), 2, False)],
)
def test_pushes_are_told_from_the_trials_of_one_process(processes, pause_ms, is_told):
    with receiver() as endpoint:
        for at, process in enumerate(processes):
            endpoint.send([trial(at + 1, at * pause_ms, process)], **{"x-otelreplay-run": "pr"})
        endpoint.send([trial(3, 0, None)], **{"x-otelreplay-run": "main"})
    warnings = cli("compare", "main", "pr", "--format", "json").json["warnings"]
    assert any("'pr' holds several pushes of the case 'refund'" in text for text in warnings) == is_told
