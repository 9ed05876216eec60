import json
import os
import runpy
import sys
from pathlib import Path
from unittest import mock

import pytest
from opentelemetry import trace

import otelreplay
from otelreplay.capture.recorder import STAGE
from otelreplay.demo.model import call, serving
from otelreplay.intercept.player import Player
from otelreplay.playback.plan import load_plan
from otelreplay.runner import recording, sessions
from otelreplay.runner.process.autostart import PLAN
from otelreplay.settings import load_settings
from otelreplay.store.opening import open_store
from tests.support import shop
from tests.support.commands import APPS, cli, column, program


def returns_script(request):
    system, said = (message["content"] for message in request["messages"])
    if system == "Refund.":
        policy = json.loads(said)
        return {"tool_calls": [call("issue_refund", amount=policy["due"], quote=policy["quote"])]}
    if "courier" in system:
        return {"tool_calls": [call("book_courier", speed="slow" if "save" in system else "express")]}
    return {"content": f"{'Dear customer: ' * ('kindly' in system)}{said}."}


def proofs(result):
    return {
        cause["name"] if cause["kind"] == "tool" else "model": cause["proof"] for cause in result["causes"]
    }


def reason(result, name):
    return next(cause["proof_reason"] for cause in result["causes"] if cause["name"] == name)


def smallest(result):
    return result["smallest_set"] and {result["causes"][at]["name"] for at in result["smallest_set"]}


@pytest.fixture
def rerun_here(monkeypatch):
    """Makes the reruns call a function in this process, which saves seconds each."""

    def rerun_here(agent):
        def run_within(command, environment, seconds):
            store_root, folder = open_store(environment["OTELREPLAY_STORE"]), environment[PLAN]
            (target,) = (run for run in store_root.runs() if run.name == environment[STAGE])
            player = Player(load_plan(folder), folder)
            with recording.recording(target, target, load_settings(), [player]):
                try:
                    agent()
                except Exception as error:
                    return 1, repr(error)
            return 0, ""

        monkeypatch.setattr(sessions, "run_within", run_within)

    return rerun_here


@pytest.fixture
def confirm(rerun_here):
    """Records both sides, and confirms."""

    def confirm(*changes, flags=(), rerun=None, agent=shop.shop, sources=("main", "pr")):
        rerun_here(lambda: agent(*(changes if rerun is None else rerun)))
        shop.record("main", agent=agent)
        shop.record("pr", *changes, agent=agent)
        for file in (source for source in sources if source.endswith(".jsonl")):
            cli("export", Path(file).stem, "--output", file)
        shop.ran.clear()
        ran = cli("confirm", *sources, "--level", "actions", "--format", "json", *flags, "--", "true")
        assert ran.out, ran.err
        return ran.json

    return confirm


def test_two_faults_of_a_langgraph_agent_are_proven_offline_and_the_harmless_change_is_left_out(
    monkeypatch, rerun_here
):
    def agent(*changes):
        monkeypatch.setattr(sys, "argv", ["returns.py", *changes])
        runpy.run_path(str(APPS / "returns.py"))

    with serving(returns_script) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        for run, changes in {"main": (), "pr": ("policy", "thrift", "kind")}.items():
            with otelreplay.record(run):
                agent(*changes)
    tools = Path("tools.log").read_text()
    rerun_here(lambda: agent(*changes))
    ran = cli("confirm", "main", "pr", "--level", "actions", "--format", "json", "--", "true")
    assert ran.code == 1, ran.err
    found = {cause["name"]: cause["proof"] for cause in ran.json["causes"]}
    assert found == {"get_policy": "confirmed", "courier": "confirmed", "reply": "refuted"}, ran.json[
        "causes"
    ]
    assert smallest(ran.json) == {"get_policy", "courier"}
    assert Path("tools.log").read_text() == tools
    assert sorted(column("SELECT run FROM runs")) == ["main", "pr"]
    for form in ("table", "markdown", "html", "junit"):
        report = cli("diff", ran.json["id"], "--format", form).out
        assert "issue_refund no longer fails" in report.replace("\\", "") and "smallest set" in report
    exported = cli("export", ran.json["id"], "--output", "-").out
    assert "issue_refund no longer fails" in exported and "smallest_set" in exported
    assert column("SELECT proof FROM divergences WHERE name = 'get_policy'") == ["confirmed"]


@pytest.mark.parametrize("sources", [("main", "pr"), ("main", "pr.jsonl"), ("main.jsonl", "pr.jsonl")])
@pytest.mark.parametrize(
    ("change", "name"), [("price", "get_price"), ("outage", "get_price"), ("double", "model")]
)
def test_an_output_an_error_and_a_prompt_edit_are_confirmed(confirm, change, name, sources):
    result = confirm(change, sources=sources)
    assert proofs(result)[name] == "confirmed", result["causes"]
    assert len(result["smallest_set"]) == 1 and shop.ran == []


def test_a_change_with_no_cascade_is_refuted_unless_it_fails_itself(confirm):
    result = confirm("price", "banner")
    assert proofs(result) == {"get_price": "confirmed", "get_banner": "refuted"}
    assert (smallest(result), result["reruns"]) == ({"get_price"}, 3)
    result = confirm("price", "banner", flags=["--level", "exact"])
    assert proofs(result) == {"get_price": "confirmed", "get_banner": "confirmed"}
    assert smallest(result) == {"get_price", "get_banner"}


def shipping(*changes):
    with otelreplay.case("ship"):
        weight = shop.tool("weigh", lambda: {"grams": 1700 if "scale" in changes else 1300})()["grams"]
        fee = 45 if "flat" in changes else weight // 70
        shop.tool("bill", lambda fee: "billed")(fee=fee)


def test_a_wrong_suspect_is_refuted_with_its_inferred_link(confirm):
    result = confirm("scale", "flat", agent=shipping)
    assert proofs(result) == {"weigh": "refuted"} and "bill still fails" in reason(result, "weigh")
    assert [(d["link"], d["proof"]) for d in result["divergences"]] == [
        (None, "refuted"),
        ("inferred", "refuted"),
    ]
    assert result["smallest_set"] is None


def test_an_inferred_link_that_holds_is_confirmed(confirm):
    result = confirm("scale", agent=shipping)
    assert [(d["link"], d["proof"]) for d in result["divergences"]][1] == ("inferred", "confirmed")


def test_causes_that_meet_in_one_request_are_undecided_until_the_model_may_go_live(confirm):
    result = confirm("price", "double")
    assert proofs(result) == {"get_price": "undecided", "model": "undecided"}
    assert "no recorded call matches the call to gpt-4o-mini" in reason(result, "get_price")
    assert "--live model" in reason(result, "get_price") and shop.ran == []
    with shop.model_server() as heard:
        result = confirm("price", "double", flags=["--live", "model"])
    assert heard and shop.ran == []  # charge(240) is in neither recording, and was not allowed
    assert "--live tool:charge" in reason(result, "get_price")
    with shop.model_server():
        result = confirm("price", "double", flags=["--live", "model", "--live", "tool:charge"])
    assert proofs(result)["model"] == "confirmed" and set(shop.ran) == {"charge"}
    assert len(result["smallest_set"]) == 2


def test_an_added_step_with_no_decision_above_it_cannot_be_undone(confirm):
    result = confirm("audit")
    assert (proofs(result), result["reruns"]) == ({"audit": "undecided"}, 0)
    assert "was added" in reason(result, "audit")


def approval(*changes):
    """No value of the limit reaches the steps below it, so the traces cannot link them to it."""
    with otelreplay.case("approve"):
        limit = shop.tool("get_limit", lambda: {"limit": 731 if "limit" in changes else 512})()["limit"]
        shop.tool("note", lambda: "noted")()
        if limit < 600 and "never" not in changes:
            shop.tool("ask_manager", lambda: "agreed")()
        shop.tool("pay", lambda: "paid")()
        if limit > 600 or "audit" in changes:
            shop.tool("audit", lambda: "filed")()


def test_added_and_removed_steps_that_go_back_with_the_decision_above_them_are_its_effects(confirm):
    result = confirm("limit", agent=approval)
    assert proofs(result) == {"get_limit": "confirmed", "ask_manager": "refuted", "audit": "refuted"}
    assert "no longer added" in reason(result, "audit")
    assert "no longer missing" in reason(result, "ask_manager")
    assert smallest(result) == {"get_limit"} and shop.ran == []


@pytest.mark.parametrize(
    ("edit", "own", "effect"), [("audit", "audit", "ask_manager"), ("never", "ask_manager", "audit")]
)
def test_a_step_that_stays_when_the_decision_is_put_back_is_a_change_in_the_code(confirm, edit, own, effect):
    result = confirm("limit", edit, agent=approval)
    assert (proofs(result)[own], proofs(result)[effect]) == ("confirmed", "refuted")
    assert "the change is in the code" in reason(result, own)
    assert result["smallest_set"] is None and shop.ran == []


def test_changes_are_tried_before_variations(confirm):
    words = iter(["Hello.", "Good day."])

    def agent(*changes):
        with otelreplay.case("greet"):
            shop.ask("Greet.", "Ann")
            shop.tool("greet", lambda: "done")()
        shop.shop(*changes)

    usual = shop.script
    with mock.patch.object(
        shop, "script", lambda r: {"content": next(words)} if "Greet." in str(r) else usual(r)
    ):
        result = confirm("price", agent=agent, flags=["--max-reruns", "2"])
    found = [(cause["nature"], cause["proof"]) for cause in result["causes"]]
    assert found == [("change", "confirmed"), ("variation", "undecided")]
    assert smallest(result) == {"get_price"}


def test_a_command_that_does_not_fail_as_the_candidate_did_proves_nothing(confirm):
    result = confirm("double", rerun=[])
    assert proofs(result) == {"model": "undecided"} and result["smallest_set"] is None
    assert "the candidate's code" in result["causes"][0]["proof_reason"]


def test_the_limit_of_reruns_holds_and_reruns_are_kept_on_request(confirm):
    result = confirm("price", "banner", flags=["--max-reruns", "2", "--keep"])
    assert result["reruns"] == 2 and "--max-reruns" in reason(result, "get_banner")
    assert sorted(column("SELECT run FROM runs")) == ["main", "pr", "rerun-1", "rerun-2"]


def test_a_passing_comparison_is_not_run_again(confirm):
    result = confirm("banner")
    assert (result["verdict"], result["reruns"], result["causes"][0]["proof"]) == ("pass", 0, None)


def nested(*changes):
    with otelreplay.case("nested"):
        rate = shop.tool("rate", lambda: {"rate": 731 if changes else 512})
        shop.tool("pay", lambda rate: "paid")(**shop.tool("quote", rate)())


def test_a_cause_inside_a_tool_needs_that_tool_to_be_allowed(confirm):
    assert "--live tool:quote" in reason(confirm("rate", agent=nested), "rate")
    assert proofs(confirm("rate", agent=nested, flags=["--live", "tool:quote"])) == {"rate": "confirmed"}
    assert shop.ran == ["quote"]


def test_a_tool_that_is_not_intercepted_is_never_run():
    def agent(*changes):
        attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "wire_money"}
        shop.shop(*changes)
        with (
            otelreplay.case("wire"),
            trace.get_tracer("app").start_as_current_span("wire", attributes=attributes),
        ):
            shop.tool("note", str)()

    shop.record("main", agent=agent)
    shop.record("pr", "price", agent=agent)
    cli("confirm", "main", "pr", "--", "touch", "ran").refused("wire_money", "--live tool:wire_money")
    assert not Path("ran").exists()


@pytest.mark.parametrize(("end", "said"), [("sys.exit('boom')", "status 1 (boom)"), ("hang()", "within 6 s")])
def test_an_agent_that_crashes_or_hangs_in_a_rerun_leaves_the_cause_undecided(end, said, monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    app = program(f"""
        import os, pathlib, sys, time, otelreplay
        def hang():
            pathlib.Path("pid").write_text(str(os.getpid()))
            time.sleep(600)
        with otelreplay.case("buy"):
            price = otelreplay.tool(name="get_price")(lambda: 250 if sys.argv[1:] else 120)()
            otelreplay.tool(name="charge")(lambda amount: "paid")(price)
        if sys.argv[1:] and price == 120:
            {end}
    """)
    cli("record", "--run", "main", "--", sys.executable, app)
    cli("record", "--run", "pr", "--", sys.executable, app, "new")
    limit = "6" if "hang" in end else "60"
    result = cli(
        "confirm", "main", "pr", "--timeout", limit, "--format", "json", "--", sys.executable, app, "new"
    ).json
    assert proofs(result) == {"get_price": "undecided"} and said in reason(result, "get_price")
    if Path("pid").exists():
        with pytest.raises(ProcessLookupError):
            os.kill(int(Path("pid").read_text()), 0)
