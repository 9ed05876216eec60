"""Calls that a test causes outside its own trial: in a wider fixture, and in its teardown."""

import shutil
from pathlib import Path

import pytest

from tests.support.commands import ROOT
from tests.support.sessions import OFFLINE, RECORD, cassettes, edit, model, project, session, tool_runs

__all__ = ["model"]
pytestmark = pytest.mark.slow
TESTS = """
@pytest.fixture(scope="module")
def catalog():
    return quote("sofa")

@pytest.fixture(scope="session")
def rug():
    yield get_price("rug")
    get_price("broom")

def test_unmarked(catalog):
    assert "costs" in catalog

@pytest.mark.otelreplay
@pytest.mark.parametrize("item", ["lamp", "desk"])
def test_quote(catalog, rug, item, tmp_path):
    assert quote(item) == catalog
"""


def test_a_wider_fixture_replays_whichever_test_comes_first():
    project(TESTS)
    assert session(RECORD).code == 0
    assert {"fixture catalog of test_shop.py", "fixture rug of test_shop.py"} < cassettes().keys()
    Path("ran.txt").unlink()
    alone = session("-k", "desk", **OFFLINE)
    assert alone.code == 0 and "7 replayed and 1 live calls" in alone.out, alone.out
    assert tool_runs() == ["broom"] and "teardown made 1 live call" in alone.out

    edit(
        "test_shop.py",
        "    return quote(",
        "    try: quote('bed')\n    except Exception: pass\n    return quote(",
    )
    changed = session(**OFFLINE)
    assert list(changed.outcomes.values()) == ["passed", "failure", "failure"], changed.out
    assert "The fixture catalog of test_shop.py did not pass" in changed.texts["test_quote[desk]"]


def test_beside_a_baseline_of_the_first_release_it_runs_and_is_counted():
    project("""
    @pytest.fixture(scope="module")
    def rug():
        return get_price("rug")

    @pytest.mark.otelreplay
    def test_quote(rug):
        quote("lamp")
    """)
    shutil.copytree(ROOT / "tests/fixtures/release-1-pytest", "baselines/test_shop")
    old = session(**OFFLINE)
    assert old.code == 0 and "3 replayed and 1 live calls" in old.out, old.out
    assert "record its tests again" in old.out and tool_runs() == ["rug"]
