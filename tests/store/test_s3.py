"""Each `machine` has a spool of its own, so whatever it sees of another's has been through the bucket."""

import os
import shutil
import threading
from contextlib import closing
from pathlib import Path

import pytest

import otelreplay
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.call import Call
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import LogRecord, Resource
from otelreplay.store.calls import add_calls, read_calls
from otelreplay.store.files import listing
from otelreplay.store.opening import open_store
from otelreplay.store.s3 import remote_merges, uploader
from otelreplay.store.s3.bucket import Bucket, Unreachable
from otelreplay.store.spans import group_commit, merges
from otelreplay.store.spans.compaction import compact
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot
from tests.support import buckets
from tests.support.commands import ROOT, cli, column, program, run
from tests.support.receivers import eventually, numbered, receiver
from tests.support.traces import NOW, agent, llm, save, spans, text, ticket
from tests.support.traffic import traffic as generated_traffic
from tests.support.ui import get

pytestmark = pytest.mark.skipif(not buckets.WEED, reason="SeaweedFS (`weed`) is not installed")
APP = """
    import sys
    from opentelemetry import trace
    from opentelemetry.sdk.trace import TracerProvider
    import otelreplay

    provider = TracerProvider()
    trace.set_tracer_provider(provider)
    if sys.argv[2:]:
        provider.add_span_processor(otelreplay.ParquetSpanProcessor(run=sys.argv[2]))
    attributes = {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": sys.argv[1]}
    provider.get_tracer("app").start_span("tool", attributes=attributes).end()
"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with buckets.seaweed(tmp_path_factory.mktemp("weed")) as found:
        yield found


@pytest.fixture(autouse=True)
def gate(server, workspace, monkeypatch):
    with closing(buckets.Gate(server[0])) as own:
        buckets.point_at(own.url, monkeypatch)
        monkeypatch.setenv("OTELREPLAY_STORE", f"s3://{buckets.BUCKET}/{workspace.name}/store")
        monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / "first"))
        yield own


def machine(name):
    os.environ["OTELREPLAY_SPOOL"] = os.path.abspath(name)
    return open_store(os.environ["OTELREPLAY_STORE"])


def ids(run):
    """The span id of every stored row, so that a duplicate shows."""
    return sorted(int(span_id, 16) - 1 for (span_id,) in Snapshot.of(run).rows("span_id"))


def add(run, start, count=10):
    add_spans(run, numbered(start, count), Redactor())


def objects(ending=".parquet"):
    return [key for key in machine("lister").backend.bucket.list("runs") if key.endswith(ending)]


def test_what_one_machine_ingests_another_queries_compares_and_deletes():
    cli("ingest", save("main.jsonl", ticket()), "--run", "main")
    cli("ingest", save("pr.jsonl", ticket(250)), "--run", "pr/4 81")
    local = cli("compare", "main.jsonl", "pr.jsonl", "--store", "local", "--format", "json").json
    machine("second")
    result = cli("compare", "main", "pr/4 81", "--format", "json").json
    assert (result["verdict"], result["divergences"]) == ("fail", local["divergences"])
    machine("first")
    assert column("SELECT id FROM comparisons") == [result["id"]]
    assert otelreplay.Store().spans("main").collect().height > 0
    assert cli("delete", "main", result["id"]).code == 0
    machine("second")
    assert column("SELECT run FROM runs") == ["pr/4 81"] and column("SELECT id FROM comparisons") == []
    cli("show", "main").refused("no run 'main' in s3://traces/")
    assert len(objects()) == 1 and not Path(".otelreplay").exists()


def test_an_app_sends_its_spans_as_it_exits_and_record_replaces_the_run_everywhere():
    ran = run("python", program(APP), "old", "main")
    assert (ran.code, ran.err) == (0, "")
    machine("reader")
    assert column("SELECT tool_name FROM steps") == ["old"]
    machine("recorder")
    assert run("otelreplay", "record", "--run", "main", "--", "python", "app.py", "new").code == 0
    machine("reader")
    assert column("SELECT run || ' ' || tool_name FROM steps") == ["main new"]
    assert len(objects()) == 1


def test_the_results_of_cases_travel_with_their_run():
    name = program("otelreplay: 1\ntext: Hello.\nchecks: [contains: Bye]", name="c.yaml")
    assert cli("test", name, "--run", "main").code == 1
    machine("second")
    assert cli("test", name, "--since", "main").code == 0


def test_losses_calls_and_log_records_travel_with_the_run():
    here, there = machine("here").run("main"), machine("there").run("main")
    add(here, 0)
    assert ids(there) == list(range(10))
    here.note("loss", "spans were lost (No space left on device)")
    add_calls(here, [Call(kind="tool", name="t", request=1)])
    span = numbered(0, 1)[0]
    record = LogRecord("said", 1, "1" * 32, "2" * 16, {}, span.resource, span.scope, body="hello")
    add_spans(here, [record], Redactor())
    assert [record.body for record in Snapshot.of(there).loose_records()] == ["hello"]
    assert (there.notes("loss"), read_calls(there)) == (here.notes("loss"), read_calls(here))
    here.replace_with(here.scratch())
    assert (ids(there), there.notes("loss"), read_calls(there), there.exists()) == ([], [], [], True)


def test_two_receivers_lose_nothing_that_they_acknowledged_in_an_outage(gate, monkeypatch, caplog):
    monkeypatch.setattr(group_commit, "FLUSH_SECONDS", 0.05)
    monkeypatch.setattr(uploader, "FIRST_WAIT_SECONDS", 0.05)
    one, other, reader = (machine(name) for name in ("one", "other", "reader"))
    with receiver(store=one.path) as staying:
        gate.is_open = False
        with receiver(store=other.path) as leaving:
            assert staying.send(numbered(0, 10)).status == leaving.send(numbered(10, 10)).status == 200
        assert "The spans are safe in" in caplog.text
        gate.is_open = True
        eventually(lambda: ids(reader.run("main")) == list(range(10)), 120)
        with receiver(store=other.path):
            eventually(lambda: ids(reader.run("main")) == list(range(20)), 120)
    assert listing(one.run("main").path / "spans") == []  # a spool that only writes does not grow


def test_a_reader_that_cannot_reach_the_bucket_refuses_though_it_has_a_mirror(gate, monkeypatch):
    cli("ingest", save("main.jsonl", ticket()), "--run", "main")
    assert cli("compare", "main", "main").code == 0
    gate.is_open = False
    for command in (["compare", "main", "main"], ["list"], ["history"], ["sql", "FROM spans"]):
        cli(*command).refused("s3://traces/", "cannot reach")
    assert "cannot reach" in (doctor := cli("doctor")).out and doctor.code == 1
    gate.is_open = True
    cli("list", "--store", "s3://absent/store").refused("no bucket 'absent'")
    cli("list", "--store", "s3://key:secret@traces").refused("s3://BUCKET/PREFIX")
    cli("list", "--store", "gs://traces").refused("s3://BUCKET/PREFIX")
    machine("first").backend.bucket.put("store.json", b'{"format": 99}')
    cli("list").refused("newer version")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "another-made-up-secret")
    cli("list").refused("credentials")


def test_the_setting_names_the_same_store(monkeypatch):
    add(machine("first").run("main"), 0)
    Path("pyproject.toml").write_text(f'[tool.otelreplay]\nstore = "{os.environ["OTELREPLAY_STORE"]}/"')
    monkeypatch.delenv("OTELREPLAY_STORE")
    assert column("SELECT count(*) FROM spans") == [10]


@pytest.fixture
def after_each_write(monkeypatch):
    """Calls a function between any two changes to the bucket, to check every state that a reader can see."""
    watchers, lock = [], threading.Lock()

    def watched(change):
        def wrapper(*arguments):
            with lock:
                change(*arguments)
                for watch in watchers:
                    watch()

        return wrapper

    for name in ("put", "copy", "delete", "delete_folder"):
        monkeypatch.setattr(Bucket, name, watched(getattr(Bucket, name)))
    return watchers


def test_a_reader_sees_the_old_run_or_the_new_and_never_a_mix(after_each_write):
    writer, reader, seen = machine("writer").run("main"), machine("reader").run("main"), []
    add(writer, 0)
    scratch = writer.scratch()
    after_each_write.append(
        lambda: seen.append((ids(reader), [run.name for run in reader.store_root.runs()]))
    )
    for start in (10, 20, 30):
        add(scratch, start)
    writer.replace_with(scratch)
    assert {(tuple(found), *names) for found, names in seen} == {
        (tuple(range(10)), "main"),
        (tuple(range(10, 40)), "main"),
    }


@pytest.mark.parametrize("change", ["replace", "compact"])
def test_a_reader_that_is_overtaken_in_mid_fetch_starts_again(change, monkeypatch):
    writer, reader = machine("writer").run("main"), machine("reader").run("main")
    add(writer, 0)
    add(writer, 10)
    add(scratch := writer.scratch(), 50)
    listed, changes = (
        Bucket.list,
        [lambda: writer.replace_with(scratch) if change == "replace" else compact(writer)],
    )

    def overtaken(*arguments, **options):
        found = listed(*arguments, **options)
        if changes:
            changes.pop()()
        return found

    monkeypatch.setattr(Bucket, "list", overtaken)
    assert ids(reader) == list(range(50, 60) if change == "replace" else range(20))


def test_an_object_that_goes_once_it_is_open_is_missing_and_no_outage():
    bucket = machine("reader").backend.bucket
    bucket.put("going", b"spans")
    with pytest.raises(FileNotFoundError), bucket.opened("going") as file:
        bucket.delete("going")
        file.read()


def test_a_recording_that_cannot_be_sent_is_kept_and_the_old_run_cannot_pass(gate):
    writer = machine("writer").run("main")
    add(writer, 0)
    gate.is_open = False
    with pytest.raises(OtelreplayError, match="the recording is 'main~"), otelreplay.record("main"):
        pass
    gate.is_open = True
    assert cli("compact").code == 0
    reader = machine("reader").run("main")
    assert ids(reader) == list(range(10)) and "could not be replaced" in reader.notes("loss")[0]


def test_at_each_step_of_a_compaction_readers_see_each_span_once(after_each_write, monkeypatch):
    writer, reader, seen = machine("writer").run("main"), machine("reader").run("main"), []
    for start in (0, 10, 20):
        add(writer, start)
    before = Snapshot.of(reader)
    after_each_write.append(lambda: seen.extend([ids(reader), ids(machine(f"new-{len(seen)}").run("main"))]))
    assert compact(writer).files_after == 1
    assert len(seen) > 12 and all(found == list(range(30)) for found in seen)
    assert len(list(before.spans())) == 30 and len(objects()) == 1
    after_each_write.clear()
    monkeypatch.setattr(merges, "GRACE_SECONDS", 0)
    assert compact(writer, before_ns=12).dropped_spans == 10
    assert ids(reader) == list(range(10, 30)) and len(objects("merge.json")) == 1


def test_the_next_compaction_finishes_a_killed_one_and_two_never_run_at_once(monkeypatch):
    one, other = machine("one").run("main"), machine("other").run("main")
    add(one, 0)
    add(one, 10)

    def cut(*_):
        raise Unreachable("cut off")

    with monkeypatch.context() as patch, pytest.raises(Unreachable):
        patch.setattr(Bucket, "delete", cut)
        compact(one)
    assert len(objects()) == 3 and ids(other) == list(range(20))
    with pytest.raises(OtelreplayError, match="another machine"):
        compact(other)
    monkeypatch.setattr(remote_merges, "CLAIM_SECONDS", -1)
    compact(other)
    assert len(objects()) == 1 and ids(one) == list(range(20))


def test_a_bucket_and_a_spool_of_format_1_open_whole():
    """The run was replaced and compacted, and the spool has one file that it has yet to send."""
    fixture, old = ROOT / "tests/fixtures/bucket-1", machine("old")
    for path in (fixture / "objects").rglob("*"):
        if path.is_file():
            old.backend.bucket.put(path.relative_to(fixture / "objects").as_posix(), path.read_bytes())
    reader = machine("reader").run("main")
    assert ids(reader) == list(range(4))
    shutil.copytree(fixture / "spool", old.path, dirs_exist_ok=True)
    assert ids(old.run("main")) == ids(reader) == list(range(6))


def test_the_web_ui_shows_what_another_machine_stored():
    cli("ingest", save("main.jsonl", ticket(name="Paris trip")), "--run", "main")
    cli("ingest", save("pr.jsonl", ticket(250, name="Paris trip")), "--run", "pr")
    made = cli("compare", "main", "pr", "--format", "json").json["id"]
    reader = machine("reader")
    with receiver(store=reader.path) as site:
        home = get(site, "/").text
        assert all(said in home for said in ("run=main", "run=pr", made))
        assert listing(reader.run("pr").path / "spans") == []  # the list of runs fetches none
        assert "Paris trip" in get(site, "/traces", run="pr", tool="get_price", text="250").text
        assert "<title>FAIL" in get(site, "/compare", baseline="run:main", candidate="run:pr").text
        assert "get_price" in get(site, f"/comparisons/{made}").text


def test_a_comparison_of_populations_fetches_only_its_own_runs():
    for seed, name in enumerate(("old", "new", "other")):
        cli("ingest", save(f"{name}.jsonl", generated_traffic(40, seed)), "--run", name)
    reader = machine("reader")
    assert cli("compare", "old", "new", "--unpaired", "--candidate-where", "status_code < 2").code == 0
    assert listing(reader.run("new").path / "spans") and not listing(reader.run("other").path / "spans")
    machine("third")
    assert "40 and 40 trials" in cli("diff", "last").out


DAY = 86_400


def add_traces(name, traces):
    """Adds one file to the run in the bucket, and the same to a store in a folder."""
    for store_root in (machine("writer"), open_store("local")):
        add_spans(store_root.run(name), [span for trace in traces for span in trace], Redactor())


def add_days(name, days):
    """A file a day, with that day's version on its resource. Tool calls fail from the third day on."""
    for day in days:
        traces = generated_traffic(35, day, start=NOW + day * DAY, errors=0.8 if day >= 2 else 0)
        for trace in traces:
            trace[0].attributes["padding"] = os.urandom(20_000).hex()
            for span in trace:
                span.resource = Resource({"service.version": str(day)})
        add_traces(name, traces)


def compared_from(spool, *arguments):
    """Checks that a new machine finds what a folder gives, and counts the files that it fetched."""
    reader, flags = machine(spool), ("--unpaired", "--format", "json")
    found, local = (cli("compare", *arguments, *flags, *store).json for store in ((), ("--store", "local")))
    assert (found["verdict"], found["populations"]) == (local["verdict"], local["populations"])
    assert [it["evidence"]["measures"][0]["what"] for it in found["causes"]] == [
        it["evidence"]["measures"][0]["what"] for it in local["causes"]
    ]
    return found, sum(len(listing(run.path / "spans")) for run in reader.local_runs())


@pytest.mark.slow
def test_conditions_fetch_only_the_files_with_their_trials_and_the_columns_that_they_name(gate):
    add_days("prod", range(8))
    stored = sum(it.size for it in machine("lister").backend.bucket.list("runs").values())
    version = "resource['service.version'] = '{}'"
    by_version = "--baseline-where", version.format(1), "--candidate-where", version.format(5)
    gate.passed.clear()
    found, fetched = compared_from("reader", "prod", *by_version)
    assert (found["causes"][0]["name"], fetched) == ("lookup_order", 2)
    assert sum(gate.passed) < 0.45 * stored  # a quarter, and the footers
    by_time = "start_time::DATE = '2026-05-28'", "start_time >= '2026-06-04 00:00:00'"
    assert (
        compared_from("timed", "prod", "--baseline-where", by_time[0], "--candidate-where", by_time[1])[1]
        == 2
    )
    # The rest of a run, and a condition that looks at other spans, need all of it.
    newest = "resource['service.version'] = (SELECT max(resource['service.version']) FROM spans)"
    assert compared_from("rest", "prod", *by_version[2:])[1] == 8
    assert compared_from("newest", "prod", *by_version[:3], newest)[1] == 8
    machine("mistaken")
    cli("compare", "prod", "--unpaired", *by_version[:3], "nope = 1").refused("--candidate-where")
    assert not listing(machine("mistaken").run("prod").path / "spans")
    cli("compare", "prod", "--unpaired", "--baseline-where", "false", "--candidate-where", "false").refused(
        "no trial"
    )
    machine("reader")
    assert column("SELECT trials FROM runs") == [8 * 35]


@pytest.mark.slow
def test_a_split_fetches_only_its_side_of_each_run_and_notices_a_lost_file():
    add_days("old", range(3))
    add_days("new", range(3))
    arguments = "old", "new", "--split-at", "2026-05-29T12:00"
    assert compared_from("reader", *arguments)[1] == 1 + 2
    machine("writer").backend.bucket.delete(f"runs/{min(objects())}")
    assert "is missing" in cli("compare", *arguments, "--unpaired").out


@pytest.mark.slow
def test_a_chosen_conversation_is_followed_into_files_that_no_condition_chose():
    said = []
    for turn in range(7):
        said.append(asked := f"Question {turn}")
        call = llm(list(said), f"Answer {turn}", tokens=(10, 1))
        add_traces("prod", [spans(agent("bot", call, asked=asked, turn=turn), NOW + 1500 * turn)])
        said.append(text("assistant", f"Answer {turn}"))
    for day in (1, 2):
        add_traces("prod", [spans(agent("bot", llm("Hi", "Hello"), turn=-day), NOW + day * DAY)])
    flags = "--baseline-where", "attributes['turn'] = '0'", "--candidate-where", "attributes['turn'] = '-1'"
    found, fetched = compared_from("reader", "prod", *flags)
    assert (found["baseline_totals"]["tokens"], fetched) == (7 * 11, 8)
