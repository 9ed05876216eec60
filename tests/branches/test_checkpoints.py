import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import otelreplay
from otelreplay import OtelreplayError, create_checkpoint, list_checkpoints, restore_checkpoint
from otelreplay.branches.checkpoint_records import save_checkpoint
from otelreplay.branches.file_commits import File, commit_files
from otelreplay.demo import agent as support
from otelreplay.store.opening import open_store
from tests.support import shop
from tests.support.commands import ROOT, cli, program, sql


def write(path, content):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Path(path).write_bytes(content)


def files_under(folder):
    return {str(path): path.read_bytes() for path in Path(folder).rglob("*") if path.is_file()}


def agent(price=120):
    with otelreplay.case("buy"):
        amount = shop.ask("Price it.", str(shop.tool("get_price", lambda: price)()))
        create_checkpoint("priced", state={"amount": amount})
        return shop.ask("Confirm.", amount)


@pytest.mark.slow
def test_a_checkpoint_of_a_killed_process_is_restored_in_another_and_forked(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    app = program("""
        import os, pathlib, otelreplay
        with otelreplay.case("buy"):
            price = otelreplay.tool(name="get_price")(lambda: 120)()
            pathlib.Path("cart.txt").write_text("lamp")
            otelreplay.create_checkpoint("priced", state={"price": price}, files="cart.txt")
            os._exit(9)
    """)
    cli("record", "--run", "main", "--", sys.executable, app)
    Path("cart.txt").unlink()
    checkpoint = restore_checkpoint("priced")
    assert (checkpoint.state, checkpoint.source, Path("cart.txt").read_text()) == (
        {"price": 120},
        "main",
        "lamp",
    )
    shop.ran.clear()
    with otelreplay.fork("main", at="priced", name="on", live="tools"), otelreplay.case("buy"):
        shop.tool("charge", lambda amount: "paid")(amount=shop.tool("get_price", lambda: 0)())
    assert shop.ran == ["charge"]
    assert sql("SELECT input FROM steps WHERE tool_name = 'charge'") == [{"input": '{"amount":120}'}]


@pytest.mark.slow
def test_a_running_agent_names_its_latest_call_and_a_replay_leaves_that_alone():
    with shop.model_server() as heard:
        for price in (99, 120):
            with otelreplay.record("main"):
                agent(price)
        with otelreplay.replay("main"):
            agent()
        heard.clear()
        with otelreplay.fork("main", at="priced", name="on"):
            agent()
        assert [request["messages"][0]["content"] for request in heard] == ["Confirm."]
        (checkpoint,) = list_checkpoints()
        assert checkpoint.state == {"amount": "120"}
        assert [it["parts"][0]["content"] for it in checkpoint.conversation] == ["Price it.", "120", "120"]
        with otelreplay.record("pr"):
            agent(250)
    cli("checkpoint", "restore", "priced").refused("'main', 'pr'", "--source")
    assert restore_checkpoint("priced", source="pr").state == {"amount": "250"}
    cli("fork", "main-replay", "--at", "priced", "--name", "b", "--", "true").refused("fork 'main' instead")


@pytest.mark.slow
def test_the_conversation_of_a_langgraph_agent_ends_with_the_tools_answer(model_url):
    with otelreplay.record("main"):
        support.answer(support.build_agent(), support.TICKETS[0])
        assert create_checkpoint("end").conversation[-1]["parts"][0]["content"].startswith("We have refunded")
    Path("memory.json").write_text('{"turn": 3}')
    words = ["checkpoint", "create", "paid", "main", "--at", "issue_refund", "--state", "@memory.json"]
    assert cli(*words).code == 0
    cli(*words).refused("already has")
    restored = cli("checkpoint", "restore", "paid", "--format", "json").json
    asked, answered = (message["parts"][0] for message in restored["conversation"][-2:])
    assert (asked["name"], answered["id"], answered["response"]["refunded"]) == (
        "issue_refund",
        asked["id"],
        84,
    )
    assert restored["state"] == {"turn": 3} and '"turn": 3' in cli("checkpoint", "restore", "paid").out
    assert "tool issue_refund" in cli("checkpoint", "list").out


def test_files_come_back_byte_for_byte_and_the_users_repository_is_not_touched(monkeypatch):
    subprocess.run(["git", "init", "-q"], check=True)
    contents = {"a.txt": b"one\r\n", 'sub/é "q"\n.bin': bytes(range(256)), "run.sh": b"", ".gitignore": b"*"}
    for path, content in (contents | {".env": b"KEY=1"}).items():
        write(path, content)
    Path("run.sh").chmod(0o755)
    Path("link").symlink_to("a.txt")
    before = files_under(".git")
    for name in ("GIT_DIR", "GIT_OBJECT_DIRECTORY", "GIT_INDEX_FILE"):  # as inside a git hook
        monkeypatch.setenv(name, os.path.abspath(".git"))
    create_checkpoint("all", files="a.txt")
    assert create_checkpoint("all", files=["."]).files == sorted(contents)
    Path("copy").mkdir()
    restore_checkpoint("all", workspace="copy")
    assert files_under("copy") == {f"copy/{path}": content for path, content in contents.items()}
    assert os.access("copy/run.sh", os.X_OK) and not os.access("copy/a.txt", os.X_OK)
    assert files_under(".git") == before


def test_a_changed_file_stops_the_whole_restore_unless_it_is_forced():
    write("a.txt", b"one"), write("b.txt", b"two")
    create_checkpoint("both", files="*.txt")
    write("b.txt", b"changed"), write("c.txt", b"new"), Path("a.txt").unlink()
    cli("checkpoint", "restore", "both").refused("b.txt changed", "--force")
    assert not Path("a.txt").exists()
    assert cli("checkpoint", "restore", "both", "--force").code == 0
    assert [Path(f"{name}.txt").read_text() for name in "abc"] == ["one", "two", "new"]


def test_nothing_is_written_outside_the_workspace():
    write("work/sub/a.txt", b"one"), write("work/b.txt", b"two"), write("outside/b.txt", b"theirs")
    made = create_checkpoint("work", files=".", workspace="work")
    shutil.rmtree("work/sub"), Path("work/b.txt").unlink()
    Path("work/sub").symlink_to("../outside"), Path("work/b.txt").symlink_to("../outside/b.txt")
    restore = ["checkpoint", "restore", "work", "--workspace", "work", "--force"]
    cli(*restore).refused("sub/a.txt", "outside")
    Path("work/sub").unlink()
    assert cli(*restore).code == 0 and Path("work/b.txt").read_text() == "two"
    store_root = open_store(".otelreplay")
    for path in ("../outside/c.txt", ".git/config"):
        try:
            made.commit = commit_files(store_root, "damaged", "", [File(path, b"x", False)])
        except OtelreplayError:
            continue  # newer versions of git refuse such a path themselves
        save_checkpoint(store_root, made)
        cli(*restore).refused(path)
    assert files_under("outside") == {"outside/b.txt": b"theirs"} and not Path("work/.git").exists()


def test_the_samples_of_the_manual_run(capsys):
    def run_agent():
        with otelreplay.case("refund"):
            shop.tool("get_policy", lambda: {"percent": 50})()

    with otelreplay.record("failed"):
        run_agent()
    write("notes/a.txt", b"one")
    for sample in re.findall(r"```python\n(.*?)```", (ROOT / "docs/branches.md").read_text(), re.DOTALL):
        exec(sample, {"otelreplay": otelreplay, "run_agent": run_agent})
    printed = capsys.readouterr().out
    assert "get_policy" in printed and "{'turn': 3} [] ['notes/a.txt']" in printed


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such a name")
def test_a_file_whose_name_is_no_utf_8_comes_back():
    write("notes/\udcff.txt", b"one")
    create_checkpoint("odd", files="notes")
    shutil.rmtree("notes")
    assert cli("checkpoint", "restore", "odd", "--format", "json").code == 0
    assert files_under("notes") == {"notes/\udcff.txt": b"one"}


def test_a_secret_is_removed_from_the_state(caplog):
    create_checkpoint("key", state={"api_key": "Ab3dE6gH9jK2mN5pQ8sT", "max_tokens": 5})
    assert restore_checkpoint("key").state == {"api_key": "[REDACTED]", "max_tokens": 5}
    assert "secret was removed" in caplog.text


def test_bad_input_is_refused_and_changes_nothing():
    circle = []
    circle.append(circle)
    write("work/a.txt", b""), write("b.txt", b"")
    for options, said in (
        ({"state": {"seen": [{1}]}}, r"state.seen\[0\] is a set"),
        ({"state": {1: 2}}, "keys are text"),
        ({"state": (1, 2)}, "tuple"),
        ({"state": float("nan")}, "not JSON"),
        ({"state": circle}, "holds itself"),
        ({"files": ["b.txt", "none*"]}, "no such file"),
        ({"files": "../b.txt", "workspace": "work"}, "outside the workspace"),
        ({"at": "get_price"}, "give `source`"),
    ):
        with pytest.raises(OtelreplayError, match=said):
            create_checkpoint("a", **options)
    assert not Path(".otelreplay").exists()
    shop.record("main")
    cli("checkpoint", "create", "a", "main", "--state", "{a: 1}").refused("--state: not JSON")
    cli("checkpoint", "create", "a", "main", "--at", "nowhere").refused("no step")
    cli("checkpoint", "create", " ", "main").refused("cannot name")
    cli("checkpoint", "restore", "a").refused("no checkpoint")
    assert list_checkpoints() == []
