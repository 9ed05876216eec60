"""A run that has lost a Parquet file does not pass as whole."""

import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest

import otelreplay
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.store.files import listing
from otelreplay.store.opening import open_store
from otelreplay.store.spans import merges, written
from otelreplay.store.spans.compaction import compact
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot
from tests.support import buckets
from tests.support.commands import cli
from tests.support.replays import recorded
from tests.support.traces import NOW, save, spans, ticket


def fill(count=3, store=".otelreplay"):
    run = open_store(store).run("main")
    for at in range(count):
        add_spans(run, spans(ticket(name=f"c{at}"), NOW + 100 * at), Redactor())
    return run


def files(run):
    return sorted((run.path / "spans").iterdir())


def verdict():
    return otelreplay.compare("main", "main").verdict


def test_a_lost_file_is_named_until_it_is_restored():
    lost = files(fill())[1]
    whole = save("whole.jsonl", [ticket(name=f"c{at}") for at in range(3)])
    assert cli("compare", "main", whole).code == 0
    lost.rename("aside")
    ran = cli("compare", "main", whole, "--format", "json")
    (reason,) = ran.json["reasons"]
    assert (ran.code, lost.name in reason, "restore" in reason) == (3, True, True)
    cli("baseline", "set", "v1", "main").refused(lost.name)
    Path("aside").rename(lost)
    assert cli("compare", "main", whole).code == 0


def test_a_recording_knows_its_files_and_a_new_one_starts_afresh():
    task, run = otelreplay.tool(name="greet")(lambda: "Hi"), open_store(".otelreplay").run("main")
    recorded(task)
    files(run)[0].unlink()
    assert len(run.notes("loss")) == 1
    recorded(task)
    assert verdict() == "pass"


def test_a_file_without_a_marker_is_not_checked():
    run = fill()
    shutil.rmtree(run.path / written.FOLDER)
    files(run)[0].unlink()
    assert verdict() == "pass"


@pytest.mark.parametrize("grace", [0, 3600])
def test_compaction_and_retention_lose_nothing_but_their_file_can_be_lost(monkeypatch, grace):
    monkeypatch.setattr(merges, "GRACE_SECONDS", grace)
    run = fill()
    assert compact(run, (NOW + 50) * 10**9).dropped_spans
    compact(run)
    assert (verdict(), listing(run.path / written.FOLDER)) == ("pass", [files(run)[0].stem])
    merged = files(run)[0]
    fill(1)
    merged.unlink()
    assert verdict() == "inconclusive"


def test_compaction_does_not_forget_a_loss(monkeypatch):
    monkeypatch.setattr(merges, "GRACE_SECONDS", 0)
    files(run := fill())[0].unlink()
    for _ in range(2):
        compact(run)
    assert verdict() == "inconclusive"


@pytest.mark.parametrize("step", [(merges, "_move"), (written, "update")])
def test_a_killed_compaction_is_no_loss(monkeypatch, step):
    run, real = fill(), getattr(*step)

    def dying(*arguments):
        if merges.committed(run):
            raise KeyboardInterrupt
        real(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(*step, dying)
        compact(run)
    assert (run.notes("loss"), verdict()) == ([], "pass")
    monkeypatch.setattr(merges, "GRACE_SECONDS", 0)
    compact(run)
    assert (listing(run.path / "merges"), verdict()) == ([], "pass")


def test_writers_and_compactions_at_work_are_no_loss():
    run, seen = fill(1), set()
    jobs = [lambda: fill(25), lambda: fill(25), lambda: [compact(run) for _ in range(15)]]
    threads = [threading.Thread(target=job) for job in jobs]
    for thread in threads:
        thread.start()
    while any(thread.is_alive() for thread in threads):
        seen.update(run.notes("loss"))
    assert (seen, run.notes("loss")) == (set(), [])


@pytest.mark.skipif(not buckets.WEED, reason="SeaweedFS (`weed`) is not installed")
def test_a_lost_object_in_a_bucket_is_named_until_it_is_restored(workspace, monkeypatch):
    store = f"s3://{buckets.BUCKET}/lost"

    def losses(machine):
        monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / machine))
        return Snapshot.of(open_store(store).run("main")).run.notes("loss")

    (workspace / "weed").mkdir()
    with buckets.seaweed(workspace / "weed") as server, closing(buckets.Gate(server[0])) as gate:
        buckets.point_at(gate.url, monkeypatch)
        monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / "writer"))
        monkeypatch.setattr(merges, "GRACE_SECONDS", 0)
        run = fill(store=store)
        for _ in range(2):
            compact(run)
        fill(1, store)
        assert losses("writer") == losses("reader") == []
        bucket = run.store_root.backend.bucket
        for key in [f"runs/{key}" for key in bucket.list("runs") if key.endswith(".parquet")]:
            data = bucket.get(key)
            bucket.delete(key)
            assert Path(key).name in losses("reader")[0] and losses("writer") == losses("reader")
            bucket.put(key, data)
            assert losses("reader") == []
