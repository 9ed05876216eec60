"""A baseline in which the first release kept a secret still passes, although it is redacted today."""

import shutil
from pathlib import Path

import pytest

import otelreplay
from otelreplay.baselines.cassettes import safe_name
from tests.apps import repairs
from tests.support.commands import ROOT, cli, run
from tests.support.replays import cassette_text, provider

__all__ = ["provider"]
pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def old_baseline(provider, monkeypatch):
    """One trial of tests/apps/repairs.py, as the first release wrote it."""
    shutil.copytree(ROOT / "tests/fixtures/release-1-secrets", "baselines/v1")
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    monkeypatch.setenv("DB_PASSWORD", repairs.PASSWORD)
    provider.answers = ["Yes."] * 4
    assert repairs.PASSWORD in cassette_text()


@pytest.mark.parametrize("knows_password", [True, False])
@pytest.mark.parametrize(("database", "expected"), [("shop", "pass"), ("bank", "fail")])
def test_the_same_agent_passes_and_another_fails(database, expected, knows_password, monkeypatch):
    with otelreplay.record("pr"):
        repairs.main(database)
    if not knows_password:
        monkeypatch.delenv("DB_PASSWORD")
    report = cli("compare", "v1", "pr", "--format", "json")
    assert [case["verdict"] for case in report.json["cases"]] == [expected] * 2
    assert f"--password {repairs.KEY}" not in report.out and repairs.PASSWORD not in report.out


@pytest.mark.parametrize("knows_password", [True, False])
def test_it_replays_with_its_answers_as_they_were(provider, knows_password, monkeypatch):
    if not knows_password:
        monkeypatch.delenv("DB_PASSWORD")
    with otelreplay.replay("v1") as playback:
        repairs.main()
    assert (playback.verdict, playback.hits, provider.requests) == ("pass", 5, [])
    with pytest.raises(otelreplay.TrajectoryDivergenceError), otelreplay.replay("v1"):
        repairs.main("bank")


def test_saving_it_again_removes_the_secrets():
    with otelreplay.record("pr"):
        repairs.main()
    saved = cli("baseline", "set", "v1", "pr")
    assert repairs.PASSWORD not in cassette_text() and repairs.KEY not in cassette_text()
    assert "Warning" not in saved.err


def test_a_tests_name_loses_its_secret_unless_it_was_recorded_with_it():
    Path("test_db.py").write_text(
        "import otelreplay, pytest\n"
        "@pytest.mark.otelreplay\n"
        "@pytest.mark.parametrize('flags', ['--password tulip1 a', '--password tulip2 b'])\n"
        "def test_db(flags): otelreplay.tool(lambda flags: 3, name='run')(flags)\n"
    )
    kept = "test_db.py::test_db[--password tulip1 a]"
    Path("baselines/v1", f"{safe_name(kept)}.jsonl").touch()
    assert run("python", "-m", "pytest", "--otelreplay-record").code == 0
    cases = Path("baselines/test_db/cases.txt").read_text()
    assert kept in cases and "test_db[--password [REDACTED] b] #" in cases
    assert run("python", "-m", "pytest").code == 0
