"""`compare --engine ray` gives what the local engine gives, whatever becomes of its workers."""

import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from importlib.util import find_spec
from pathlib import Path

import duckdb
import pytest

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.assembly.trials import derive_turns
from otelreplay.store.cache.shards import ShardPlan
from otelreplay.store.opening import open_store
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot
from tests.support import buckets, clusters
from tests.support.commands import cli, program, run, sql
from tests.support.log_records import bare, details
from tests.support.receivers import eventually, receiver
from tests.support.traces import NOW, Node, answers, asks, case, llm, save, spans, ticket, tool, traces_of
from tests.support.traffic import traffic as generated_traffic

needs_ray = pytest.mark.skipif(not find_spec("ray"), reason="Ray is not installed")
# The real command, in small chunks. `before` is run by the worker at the start of each task.
DRIVER = """
    import os, signal, sys, time
    from pathlib import Path
    import ray
    from otelreplay.cli import main
    from otelreplay.comparison import judging
    from otelreplay.runner.cluster import ray_cluster

    judging._CHUNK_STEPS = 40
    here = Path.cwd()

    def is_first(name):
        try:
            (here / name).touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    def watched(key, function, argument):
        phase = "judge" if isinstance(argument, judging.Chunk) else "digest"
        node = ray.get_runtime_context().get_node_id()
        (here / f"{phase}-{node}.ran").touch()
        before(phase, node, argument)
        return ray_cluster._call(key, function, argument)  # the worker's own

    ray_cluster._call = watched
"""
START = "sys.exit(main(sys.argv[1:]))"


@pytest.fixture(scope="module")
def started():
    with clusters.two_nodes() as found:
        yield found


@pytest.fixture
def cluster(started, monkeypatch):
    for name, value in started.variables.items():
        monkeypatch.setenv(name, value)
    return started


def traffic(is_changed):
    """Spans and log records of every kind that ties a trial to more than its own file."""
    made = [ticket(120 + (is_changed and n % 3 == 0), name=f"ticket {n}") for n in range(24 - is_changed)]
    for trial in range(8):
        calls = [tool("search", {"try": n}) for n in range(1 + trial % 2 + 3 * is_changed)]
        made.append(case(*calls, name="noisy", outcome="fail" if is_changed else "pass"))
    block = {"otelreplay.case": "two traces", "otelreplay.trial": f"block {is_changed}"}
    made += [tool("first", **block), case(llm("Hi", "Echoed."), name="echo")]
    asked = asks(("call_1", "look", {}))
    talk = [llm("Look.", asked), llm(["Look.", asked, answers("call_1", f"v{is_changed}")], "Seen.")]
    traces = traces_of(talk, NOW - 9) + traces_of(made, NOW)
    echo = spans(llm("Hi", "Echoed."), NOW + len(made) - 1)
    echo[0].scope = type(echo[0].scope)("second instrumentor")
    logged, last = bare(), spans(tool("second", result=f"v{is_changed}", **block), NOW + 99)
    found = [span for trace in (echo, *traces, logged, last) for span in trace]
    return found, details(logged[1], "Be long." if is_changed else "Be brief.")


def fill(store=".otelreplay"):
    """Each trace is spread over three files."""
    for name in ("main", "pr"):
        found, records = traffic(name == "pr")
        for part in (found[0::3], found[1::3], found[2::3], records):
            add_spans(open_store(store).run(name), part, Redactor())


def timeless(ran):
    assert ran.out, ran.err
    return ran.code, ran.json | {"id": None, "created": None}


def on_ray(before, *arguments):
    return run("python", program(DRIVER, before, START), "compare", *arguments, "--engine", "ray")


def test_shards_hold_each_trial_once_in_the_order_of_one_machine():
    found, _ = traffic(False)
    add_spans(main := open_store(".otelreplay").run("main"), found[::2], Redactor())
    with receiver() as live:
        assert live.send(found[1::2]).status == 200
        snapshot = Snapshot.of(main)
    assert snapshot.files and snapshot.journals
    whole = list(ShardPlan(snapshot, True).turns())
    homes, bundles = snapshot.bundles(), {}
    for span in snapshot.spans():
        bundles.setdefault(homes.home(span.trace_id), []).append(span)
    expected = [turn for bundle in bundles.values() for turn in derive_turns(bundle, snapshot.calls.get)]
    assert len(whole) == len(expected) and all(turn in whole for turn in expected)
    for most_spans, is_shared in ((1, True), (7, False), (1000, True)):
        plan = ShardPlan(snapshot, is_shared)
        assert [turn for cut in plan.cut(most_spans) for turn in plan.elsewhere(cut).turns()] == whole


@needs_ray
def test_a_file_and_a_run_compare_as_they_do_locally_and_leave_parquet(cluster):
    fill()
    arguments = "compare", save("old.jsonl", [traffic(False)[0]]), "pr", "--format", "json"
    ran = run("otelreplay", *arguments, "--engine", "ray")
    assert timeless(ran) == timeless(cli(*arguments)) and (ran.code, ran.err) == (1, "")
    path = Path(".otelreplay", "divergences", f"{ran.json['id']}.pq")
    written = duckdb.sql(f"FROM read_parquet('{path}')").to_arrow_table().to_pylist()
    assert written == sql(f"FROM divergences WHERE comparison_id = '{ran.json['id']}'") != []
    assert cli("delete", ran.json["id"]).code == 0 and not path.exists()


@needs_ray
@pytest.mark.skipif(not buckets.WEED, reason="SeaweedFS (`weed`) is not installed")
def test_workers_read_the_bucket_themselves_even_beside_a_compaction(cluster, workspace, monkeypatch):
    before = """
        def before(phase, node, argument):
            from otelreplay.store.cache import shards
            from otelreplay.store.spans.compaction import compact
            from otelreplay.store.opening import open_store

            # The worker is on another machine, which has no copy of the spool.
            for shard in [argument] if phase == "digest" else [argument.baseline.__self__]:
                shard.parts = [p._replace(path=here / "absent" / "spans" / p.path.name) for p in shard.parts]
            if phase == "judge" and is_first("compacted"):
                compact(open_store(here / "other").run("main"))
    """
    watch = """
        from otelreplay.store.cache.shards import Shard

        def read(self, group, read=Shard._read):
            (here / ("stood-in" if self.open_remote else "read-here")).touch()
            assert not self.open_remote or (here / "compacted").exists()
            return read(self, group)

        Shard._read = read
    """
    with buckets.seaweed(workspace):
        monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / "writer"))
        fill(store := f"s3://{buckets.BUCKET}/store")
        Path("other").symlink_to(open_store(store).path)
        monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / "driver"))
        arguments = "main", "pr", "--store", store, "--format", "json"
        local = cli("compare", *arguments)
        ran = on_ray(before + watch, *arguments)
        assert timeless(ran) == timeless(local) and Path("stood-in").exists()
        assert open_store(store).backend.bucket.has(f"divergences/{ran.json['id']}.pq")


@needs_ray
@pytest.mark.parametrize(
    ("fault", "said"),
    [
        ('ray_cluster.code_key = lambda: "other"', "its code differs"),
        ('Path(".otelreplay/runs/run=main/spans").rename("away")', "mount the store at the same path"),
    ],
)
def test_a_worker_with_other_code_or_without_the_store_is_refused(cluster, fault, said):
    fill()
    before = f"""
        def before(*_):
            pass

        def faulty(self, *arguments, map=ray_cluster.Cluster.map):
            {fault}
            return map(self, *arguments)

        ray_cluster.Cluster.map = faulty
    """
    on_ray(before, "main", "pr").refused("on a Ray worker", said)


@needs_ray
def test_after_a_failure_no_task_is_left_in_flight(cluster):
    """Ray would retry such a task while it shuts down, and sometimes log that beside our error."""
    fill()
    before = """
        def before(*_):
            while not (here / "go").exists():
                time.sleep(0.05)

        def fail(self, function, promise, argument):
            raise ray_cluster.OtelreplayError("broken")

        def wait(*arguments, wait=ray.wait, **options):
            (here / "go").touch()
            return wait(*arguments, **options)

        def shutdown(*arguments, wait=ray.wait, shutdown=ray.shutdown, **options):
            _, left = wait(sent, num_returns=len(sent), timeout=0)
            (here / "left").write_text(f"{len(left)} of {len(sent)}")
            (here / "go").touch()
            shutdown(*arguments, **options)

        def remember(self, *arguments, start=ray_cluster.Cluster.__init__):
            start(self, *arguments)
            send = self._task.remote
            self._task.remote = lambda *arguments: sent.append(send(*arguments)) or sent[-1]

        sent = []
        ray_cluster.Cluster.__init__, ray_cluster.Cluster._result = remember, fail
        ray.wait, ray.shutdown = wait, shutdown
    """
    on_ray(before, "main", "pr").refused("broken")
    left, sent = map(int, Path("left").read_text().split(" of "))
    assert left == 0 and sent > 1


@needs_ray
def test_the_cluster_compares_populations_as_this_machine_does(cluster):
    fill()
    for name, errors in (("main", 0.02), ("pr", 0.6)):
        made = [span for trace in generated_traffic(60, len(name), errors=errors) for span in trace]
        add_spans(open_store(".otelreplay").run(name), made, Redactor())
    arguments = "main", "pr", "--unpaired", "--baseline-where", "name <> 'x'", "--format", "json"
    ran = on_ray("def before(*_): pass", *arguments)
    assert not list(Path(".otelreplay").glob("runs/*/cache/*.texts"))
    shared, local = ran.json, cli("compare", *arguments).json
    assert (ran.code, shared["populations"]) == (1, local["populations"])
    assert shared["causes"][0]["name"] == "lookup_order" and shared["causes"][0] == local["causes"][0]


@needs_ray
def test_the_cluster_gives_the_warnings_that_this_machine_does(cluster):
    store_root = open_store(".otelreplay")
    add_spans(store_root.run("main"), [*spans(ticket()), *spans(ticket(), NOW + 60)], Redactor())
    store_root.run("main").note("received", "by serve")
    add_spans(store_root.run("pr"), spans(Node("GET /", {"http.route": "/"})), Redactor())
    warnings = on_ray("def before(*_): pass", "main", "pr", "--format", "json").json["warnings"]
    assert warnings == cli("compare", "main", "pr", "--format", "json").json["warnings"]
    assert all(said in " ".join(warnings) for said in ("several pushes", "no span of 'pr' is a step"))


@needs_ray
def test_a_killed_worker_and_a_killed_node_change_nothing(cluster):
    """This test comes last, since it leaves the cluster with one node."""
    fill()
    before = """
        def before(phase, node, _):
            if phase == "digest" and is_first("worker-killed"):
                os.kill(os.getpid(), signal.SIGKILL)
            is_second = any(n["NodeID"] == node and "second" in n["Resources"] for n in ray.nodes())
            if phase == "judge" and is_second and is_first("at-work"):
                signal.pause()
            while phase == "judge" and not (here / "at-work").exists():
                time.sleep(0.05)  # or the first node might do every chunk by itself
    """
    with ThreadPoolExecutor() as pool:
        running = pool.submit(on_ray, before, "main", "pr", "--format", "json")
        eventually(lambda: Path("at-work").exists() or running.done(), 170)
        cluster.kill_second_node()
        ran = running.result()
    assert Path("worker-killed").exists() and Path("at-work").exists(), ran
    assert len(list(Path().glob("judge-*.ran"))) == 2
    assert timeless(ran) == timeless(cli("compare", "main", "pr", "--format", "json"))
    verdicts = {case["case_name"]: case["verdict"] for case in ran.json["cases"]}
    assert [verdicts[name] for name in ("noisy", "two traces", "case", "Look.", "echo")] == [
        *["fail"] * 4,
        "pass",
    ]
    assert len(verdicts) == 29 and ran.json["statistics"]


def test_without_ray_or_a_cluster_it_says_what_to_do(runs, monkeypatch):
    command = "compare", "main", "main", "--engine", "ray"
    monkeypatch.delenv("RAY_ADDRESS", raising=False)
    cli(*command).refused("RAY_ADDRESS", "HOST:PORT")
    with socket.socket() as own:
        own.bind(("127.0.0.1", 0))
        monkeypatch.setenv("RAY_ADDRESS", address := f"127.0.0.1:{own.getsockname()[1]}")
        cli(*command).refused(f"no answer at {address}")
    monkeypatch.setenv("RAY_ADDRESS", "auto")
    monkeypatch.setitem(sys.modules, "ray", None)
    cli(*command).refused("`ray` extra")
