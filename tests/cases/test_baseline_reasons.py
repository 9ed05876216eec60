"""A baseline's case is never listed as changed without what changed."""

from pathlib import Path

import pytest

import otelreplay
from tests.support.commands import cli


@pytest.mark.slow
@pytest.mark.parametrize(("result", "said"), [((1, 2), "tuple"), ([1, 3], "goes from 2 to 3")])
def test_a_change_that_the_comparison_passes_is_spelt_out(result, said):
    Path("pyproject.toml").write_text('[tool.otelreplay]\nlevel = "actions"\ninstrumentation = "none"\n')
    results = iter([[1, 2], [1, 2], result])

    @otelreplay.tool
    def seats():
        return next(results)

    shown = []
    for run in ("first", "same", "other"):
        with otelreplay.record(run), otelreplay.case("trip"):
            seats()
        shown.append(cli("baseline", "set", "v1", run).out)
    assert ("changed" in shown[1], said in " ".join(shown[2].split())) == (False, True), shown[2]
