import re
import shlex
import shutil
from pathlib import Path

import pytest

import otelreplay
from tests.support import shop
from tests.support.commands import BIN, ROOT, cli, column

CHECKS = """otelreplay: 1
agent: app:run
checks:
  - arg_lte: {tool: charge, arg: amount, value: 150}
  - tool_called: thank
"""


def till(price=250, thanks=True):
    with otelreplay.case("buy"):
        amount = shop.tool("get_price", lambda: price)()
        shop.tool("charge", lambda amount: "paid")(amount=amount)
        if thanks:
            shop.tool("thank", lambda: "sent")()


@pytest.fixture
def forks():
    for run, price in (("main", 120), ("pr", 250)):
        with otelreplay.record(run):
            till(price)
    for name, price, thanks in (("far", 300, False), ("near", 300, True), ("right", 120, True)):
        with otelreplay.fork("pr", at="get_price", name=name, answer=price, live="tools"):
            till(thanks=thanks)


def listed(*flags):
    return {row["name"]: row for row in cli("branch", "list", "--format", "json", *flags).json}


def ranked(*words):
    ran = cli("rank", *words, "--format", "json")
    assert ran.code == 0, ran.err
    return ran.json


@pytest.mark.slow
def test_the_example_forks_a_failed_trial_three_ways_ranks_them_and_abandons_two(monkeypatch):
    shutil.copytree(ROOT / "examples" / "branches", "example", ignore=shutil.ignore_patterns(".otelreplay"))
    monkeypatch.chdir("example")
    said = {}
    for command in re.findall(r"^otelreplay (.*)", Path("README.md").read_text(), re.MULTILINE):
        ran = cli(*(BIN / word if word == "python" else word for word in shlex.split(command)))
        assert ran.code == 0, ran
        said[command.split()[0]] = ran.out
    assert re.findall(r"^\d  (\w+) +(\w+)", said["rank"], re.MULTILINE) == [
        ("fresh", "pass"),
        ("firm", "fail"),
        ("bigger", "fail"),
    ]
    assert "tool send_receipt" in said["rank"] and "└─ fresh" in said["branch"]
    assert list(listed()) == ["failed", "fresh"] and listed()["fresh"]["verdict"] == "pass"
    assert listed("--all")["bigger"]["totals"]["cost_usd"] > 5 * listed()["failed"]["totals"]["cost_usd"]


@pytest.mark.slow
def test_branches_are_ranked_by_closeness_and_by_checks(forks):
    assert listed()["right"]["verdict"] is None  # differing from its parent is no failure
    rows = ranked("--baseline", "main", "--level", "actions")
    assert [(row["source"], row["verdict"], round(row["closeness"], 2)) for row in rows] == [
        ("right", "pass", 1),
        ("near", "fail", 0.67),
        ("far", "fail", 0.33),
    ]
    assert (rows[1]["failed_step"]["name"], rows[1]["root_cause"]["name"]) == ("charge", "get_price")
    assert [row["verdict"] for row in listed().values()] == [None, "fail", "fail", "pass"]
    Path("buy.yaml").write_text(CHECKS)
    rows = ranked("far", "near", "pr", "right", "--checks", "buy.yaml")
    assert [(row["rank"], row["source"], row["checks_passed"]) for row in rows] == [
        (1, "right", 2),
        (2, "near", 1),
        (2, "pr", 1),
        (4, "far", 0),
    ]
    assert "arg_lte" in cli("rank", "--checks", "buy.yaml").out


@pytest.mark.slow
def test_the_trials_of_a_run_are_ranked_and_what_is_unknown_does_not_pass(forks):
    with otelreplay.record("tries"):
        till(250, False), till(120), till(250)
        with otelreplay.case("sell"):
            shop.tool("thank", lambda: "sent")()
    rows = ranked("tries", "--baseline", "main")
    assert [row["verdict"] for row in rows] == ["pass", "fail", "fail", "inconclusive"]
    assert [row["totals"]["steps"] for row in rows] == [3, 3, 2, 1] and "lacks" in rows[3]["reason"]
    with pytest.raises(ZeroDivisionError), otelreplay.record("crashed"):
        till(120), 1 / 0
    Path("buy.yaml").write_text(CHECKS)
    for measure in (["--baseline", "main"], ["--checks", "buy.yaml"]):
        assert ranked("crashed", *measure)[0]["verdict"] == "inconclusive"


@pytest.mark.slow
def test_abandoning_hides_a_branch_and_deletes_nothing(forks):
    with otelreplay.fork("near", at="charge", name="child", answer="declined"):
        till()
    cli("branch", "switch", "far")
    cli("branch", "abandon", "far", "nea", "--reason", "x").refused("did you mean 'near'")
    assert "far" in listed()
    assert cli("branch", "abandon", "far", "near", "--reason", "too dear").code == 0
    assert list(listed()) == ["pr", "near", "child", "right"]  # `near` is shown for `child`
    assert listed("--all")["far"]["abandoned"] == "too dear" and cli("show", "far").code == 0
    assert {row["source"] for row in ranked("--baseline", "main")} == {"child", "right"}
    cli("show").refused("SOURCE is missing")
    cli("branch", "switch", "far")
    assert listed()["far"]["abandoned"] is None


@pytest.mark.slow
def test_the_default_branch_is_announced_and_never_applies_in_ci(forks, monkeypatch):
    monkeypatch.delenv("CI", raising=False)
    cli("branch", "switch", "far")
    cli("branch", "switch", "right")
    assert [name for name, row in listed().items() if row["is_default"]] == ["right"]
    for words in (["show"], ["compare", "main"], ["checkpoint", "create", "end"]):
        ran = cli(*words)
        assert ran.code == 0 and "Using 'right'" in ran.err, ran
    ran = cli("compare", "main", "--level", "actions", "near")
    assert (ran.code, ran.err) == (1, "")
    monkeypatch.setenv("CI", "true")
    cli("compare", "main").refused("CANDIDATE is missing", "CI")
    monkeypatch.delenv("CI")
    cli("branch", "switch", "--none")
    cli("show").refused("branch switch")


@pytest.mark.slow
def test_a_branch_goes_with_its_run_and_outlives_its_parent(forks):
    cli("branch", "switch", "far")
    cli("delete", "far", "pr")
    with otelreplay.record("near"):
        till()
    assert cli("compact").code == 0
    assert {name: row["totals"] is None for name, row in listed().items()} == {"pr": True, "right": False}
    cli("show").refused("SOURCE is missing")


@pytest.mark.slow
def test_bad_input_is_refused(forks):
    cli("rank").refused("--baseline", "--checks")
    cli("rank", "--checks", "none.yaml").refused("none.yaml")
    cli("branch", "switch", "rihgt").refused("did you mean 'right'")
    cli("branch", "abandon", "main", "--reason", "x").refused("is not a branch")
    cli("branch", "abandon", "far", "--reason", " ").refused("--reason")
    record = Path(".otelreplay/runs/run=far/branch.json")
    record.write_text('{"format": 2}')
    cli("branch", "list").refused(record, "upgrade")
    record.write_text('{"format": 1, "at')
    cli("branch", "list").refused(record, "unreadable")
    assert len(column("SELECT run FROM runs")) == 5


def test_a_bucket_is_refused_before_it_is_reached(monkeypatch, tmp_path):
    monkeypatch.setenv("OTELREPLAY_SPOOL", str(tmp_path))
    for name in ("AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"):
        monkeypatch.setenv(name, "http://127.0.0.1:9")
    for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"):
        monkeypatch.setenv(name, "unused")
    monkeypatch.setenv("OTELREPLAY_STORE", "s3://traces/agent")
    for words in (
        "branch list",
        "checkpoint list",
        "checkpoint create a pr",
        "fork pr --at a --name b -- true",
    ):
        cli(*words.split()).refused("s3://traces/agent", "bucket")


def test_branches_and_checkpoints_of_format_1_still_open():
    shutil.copytree(ROOT / "tests" / "fixtures" / "branches-1", ".otelreplay")
    branch = listed("--all")["cheap"]
    assert (branch["parent"], branch["at"]["name"], branch["abandoned"]) == ("pr", "get_price", "too cheap")
    assert listed("--all")["pr"]["is_default"]
    checkpoint = otelreplay.restore_checkpoint("priced")
    assert (checkpoint.state, checkpoint.source) == ({"turn": 3}, "pr")
    assert Path("notes.txt").read_text() == "a lamp\n"


@pytest.mark.slow
def test_a_verdict_goes_when_its_run_is_recorded_again(forks):
    ranked("pr", "--baseline", "main")
    assert listed()["pr"]["measure"] == "against main at level exact"
    with otelreplay.record("pr"):
        till(120)
    with otelreplay.fork("pr", at="get_price", name="next", answer=1, live="tools"):
        till()
    roots = [row for row in cli("branch", "list", "--format", "json").json if row["name"] == "pr"]
    assert [(row["gone"], row["verdict"]) for row in roots] == [("recorded again", None), (None, None)]


@pytest.mark.slow
def test_a_baseline_that_was_replaced_is_no_longer_the_parent(forks):
    assert cli("baseline", "set", "v1", "main").code == 0
    with otelreplay.fork("baseline:v1", at="get_price", name="next", answer=1, live="tools"):
        till()
    assert listed()["v1"]["gone"] is None
    assert cli("baseline", "set", "v1", "pr").code == 0
    assert listed()["v1"]["gone"] == "recorded again"
