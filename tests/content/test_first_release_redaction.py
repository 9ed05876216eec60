"""A baseline in which the first release redacted ordinary data still passes, and a newer one is strict."""

import shutil
from pathlib import Path

import pytest

import otelreplay
from tests.apps import catalog
from tests.support.commands import ROOT, cli, run
from tests.support.replays import missed, provider, recorded
from tests.support.traces import case, save, tool

__all__ = ["provider"]
KEY = f"sk-{catalog.TOKEN}"


@pytest.fixture
def old_baseline(provider, monkeypatch):
    """Two trials of tests/apps/catalog.py, as the first release wrote them."""
    shutil.copytree(ROOT / "tests/fixtures/release-1-redacted", "baselines/v1")
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    provider.answers = ["A blue shoe."] * 4


@pytest.mark.parametrize("trials", [1, 2])
@pytest.mark.parametrize(("left", "expected"), [(3, "pass"), (4, "fail")])
def test_an_old_baseline_passes_the_same_agent_and_fails_another(old_baseline, trials, left, expected):
    with otelreplay.record("pr"):
        for _ in range(trials):
            catalog.main(left)
    assert otelreplay.compare("v1", "pr").verdict == expected


@pytest.mark.slow
def test_an_old_baseline_replays(old_baseline, provider):
    with otelreplay.replay("v1") as playback:
        catalog.main()
    assert (playback.verdict, playback.hits, provider.requests) == ("pass", 5, [])
    with pytest.raises(otelreplay.TrajectoryDivergenceError), otelreplay.replay("v1"):
        catalog.main(left=4)


def test_a_new_recording_tells_a_secret_from_data():
    recorded(lambda: catalog.stock(KEY))
    recorded(lambda: catalog.stock(catalog.SKU), "pr")
    assert cli("baseline", "set", "v2", "main").code == 0
    assert otelreplay.compare("v2", "pr").verdict == "fail"
    assert "no recorded call matches" in missed(lambda: catalog.stock(catalog.SKU), "v2")


@pytest.mark.parametrize(
    ("old", "new"),
    [([KEY], [catalog.SKU]), (["[REDACTED]", catalog.SKU], ["[REDACTED]", "sk-red-running-shoe-38"])],
    ids=["a secret", "a placeholder of the app's own"],
)
def test_a_trace_file_tells_a_secret_from_data(old, new):
    files = [save(f"{name}.jsonl", case(tool("t", {"x": x}))) for name, x in (("a", old), ("b", new))]
    assert otelreplay.compare(*files).verdict == "fail"
    assert cli("baseline", "set", "v2", files[0]).code == 0
    assert otelreplay.compare("v2", files[1]).verdict == "fail"


@pytest.mark.slow
def test_a_test_with_such_a_parameter_keeps_its_name():
    Path("test_shop.py").write_text(
        "import otelreplay, pytest\n"
        "@pytest.mark.otelreplay\n"
        f"@pytest.mark.parametrize('sku', [{catalog.SKU!r}])\n"
        "def test_stock(sku): otelreplay.tool(lambda sku: 3, name='stock')(sku)\n"
    )
    assert run("python", "-m", "pytest", "--otelreplay-record", OTELREPLAY_INSTRUMENTATION="none").code == 0
    assert "test_stock[[REDACTED]] #" in Path("baselines/test_shop/cases.txt").read_text()
