"""Deriving as data arrives gives what deriving from nothing gives, and redoes only what has changed."""

import os
import random
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import msgspec
import pyarrow.parquet as pq
import pytest
from msgspec.structs import replace

from otelreplay import Store
from otelreplay.comparison.digests import digest_trial
from otelreplay.content.masking.masks import Masks
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.conventions.names import TRIAL
from otelreplay.model.call import Answer, Call
from otelreplay.model.span import LogRecord, Scope, Span
from otelreplay.runner import deriving
from otelreplay.server import deriver
from otelreplay.settings import Settings
from otelreplay.store import journal
from otelreplay.store.cache import cache_files, manifest, segment_writer, shards, update
from otelreplay.store.cache.derived import Derived, trial_order
from otelreplay.store.cache.segments import DamagedCache
from otelreplay.store.calls import CallFile
from otelreplay.store.files import unique_name
from otelreplay.store.opening import open_store
from otelreplay.store.spans import lineage, parquet
from otelreplay.store.spans.compaction import compact
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot
from otelreplay.store.sql.tables import run_row
from tests.support.commands import cli, column, run
from tests.support.log_records import details
from tests.support.receivers import eventually, receiver
from tests.support.traces import NOW, answers, asks, case, llm, save, spans, text, ticket, tool

MASKS = Masks(Settings())
encode = msgspec.json.encode


def main():
    return open_store(".otelreplay").run("main")


def add(*traces):
    add_spans(main(), [item for trace in traces for item in trace], Redactor())


def derived(snapshot=None):
    return Derived(snapshot or Snapshot.of(main()), deriving.digester(MASKS))


def check(snapshot=None):
    """Compares the cache with trials that are derived in memory, from all the spans at once."""
    snapshot = snapshot or Snapshot.of(main())
    homes = snapshot.bundles()
    bundles = {}
    for span in snapshot.spans():
        bundles.setdefault(homes.home(span.trace_id), []).append(span)
    expected = sorted(
        derive_trials(bundles.values(), snapshot.calls.get), key=lambda it: trial_order(it.info)
    )
    found = derived(snapshot)
    assert found.infos == [trial.info for trial in expected]
    assert [(t.info, encode(t.steps)) for t in found.load()] == [(t.info, encode(t.steps)) for t in expected]
    assert found.digests == [digest_trial(trial, MASKS) for trial in expected]
    rows = zip(*map(found.column, ("trial", "case_name", "span_id", "parent_span_id")), strict=True)
    assert sorted(rows, key=str) == sorted(
        ((t.info.id, t.info.case_name, s.span_id, s.parent_span_id) for t in expected for s in t.steps),
        key=str,
    )
    row = run_row(found)
    assert (row["trials"], row["cases"]) == (len(expected), len({t.info.case_name for t in expected}))
    assert row["spans"] == sum(map(len, bundles.values()))
    return expected


def chat(chance, at):
    """A conversation of several traces. Many begin alike, so a late turn changes who continues whom."""
    history, traces = [], []
    for turn in range(chance.randint(2, 4)):
        history.append(text("user", chance.choice(["Hi", "Hi", "Go on"])))
        answer = text("assistant", chance.choice(["Yes?", "Yes?", "Well."]))
        traces += spans(llm(history, [answer], tokens=(chance.randrange(99), 7)), at + 3 * turn)
        history.append(answer)
    return traces


def traffic(chance):
    """Spans, log records and exact calls, with each way in which one trace can depend on another."""
    items = []
    for number in range(16):
        at, kind = NOW + chance.randrange(40), number % 8
        if kind == 0:
            items += chat(chance, at) + chat(chance, at + 1)
        elif kind == 1:
            thread = {"gen_ai.conversation.id": chance.choice("ab")}
            items += [s for n in range(3) for s in spans(llm(chance.choice("xyz"), "ok", **thread), at + n)]
        elif kind == 2:  # a tool that runs in a trace of its own
            asked = asks((f"c{number}", "find", {}))
            items += spans(llm("Find", [asked]), at) + spans(tool("find", {}, "x"), at + 1)
            items += spans(llm([text("user", "Find"), asked, answers(f"c{number}", "x")], "Found"), at + 2)
        elif kind == 3:  # one call, reported by two producers
            for scope in "ab":
                items += [replace(s, scope=Scope(scope)) for s in spans(llm(f"Q{number}", "A"), at)]
        elif kind == 4:  # one `case()` block with two traces
            for span in spans(ticket(), at) + spans(llm("More?", "No."), at + 9):
                items.append(replace(span, attributes=span.attributes | {TRIAL: f"trial {number}"}))
        elif kind == 5:
            items += [*(bare := spans(case(llm(None, None)), at)), *details(bare[1])]
        elif kind == 6:
            items += (trace := spans(ticket(name=f"t{number}"), at))
            for price in (1, 2):
                answer = Answer(value={"eur": price})
                items.append(
                    Call(kind="tool", name="get_price", request={}, answer=answer, spans=[trace[2].key])
                )
        else:  # a span that is sent again with other content, and one that is first stored unfinished
            root, asked, _ = trace = spans(ticket(), at)
            items += [*trace, replace(root, end_ns=None), replace(asked, status_code=2)]
    return items


class Writer:
    """Stores items in every way that the product does."""

    def __init__(self, chance):
        self.chance, self.journal, self.calls = chance, None, CallFile(main())

    def write(self, items):
        for call in (item for item in items if isinstance(item, Call)):
            self.calls.append(call)
        add([item for item in items if isinstance(item, LogRecord)])
        own = [item for item in items if isinstance(item, Span)]
        if self.chance.random() < 0.5:
            parquet.write_spans(main().folder("spans") / f"{unique_name()}.parquet", own)
            return
        self.journal = self.journal or journal.Journal(main(), tag=self.chance.choice(["", journal.RECEIVED]))
        for span in own:
            self.journal.append(journal.ENDED if span.end_ns else journal.STARTED, Redactor().span(span)[1])

    def flush(self):
        self.calls.close()
        if self.journal:
            self.journal.close()
        self.journal = None
        parquet.flush_journals(main())


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("OTELREPLAY_TEST_SEEDS", 6))))
def test_any_order_of_arrival_gives_what_deriving_from_nothing_gives(seed, monkeypatch):
    chance = random.Random(seed)
    monkeypatch.setattr(os, "fsync", lambda _: None)
    monkeypatch.setattr(parquet, "_BATCH_ROWS", chance.choice([3, 2048]))
    monkeypatch.setattr(segment_writer, "_MOST_STEPS", chance.choice([6, 20_000]))
    monkeypatch.setattr(segment_writer, "_BLOCK_BYTES", chance.choice([3000, 1 << 20]))
    monkeypatch.setattr(segment_writer, "_SMALL_BLOCK_BYTES", chance.choice([0, 1 << 20]))
    monkeypatch.setattr(update, "_MERGED_AT_ONCE", chance.choice([3, 99]))
    monkeypatch.setattr(cache_files, "GRACE_SECONDS", chance.choice([0, 600]))
    items, writer, joined = traffic(chance), Writer(chance), 0
    spread = chance.choice([5, 1000])
    items = [item for _, item in sorted(enumerate(items), key=lambda it: chance.gauss(it[0], spread))]
    while items:
        size = chance.randint(1, 8)
        writer.write(items[:size])
        del items[:size]
        if chance.random() < 0.3:
            writer.flush()
        if chance.random() < 0.25:
            compact(main(), chance.choice([None, None, (NOW + chance.randrange(15)) * 10**9]))
        if (luck := chance.random()) < 0.15:
            Derived(Snapshot.of(main()))  # a query, which hashes nothing
        elif luck < 0.3:
            snapshot = Snapshot.of(main())
            assert manifest.span_counts(snapshot)[0] == len(list(snapshot.spans()))
        elif luck < 0.9:
            joined += sum(bool(trial.info.turns) for trial in check())
    writer.flush()
    assert check() and joined
    queries = (
        "SELECT * EXCLUDE (start_time) FROM runs",
        "SELECT * EXCLUDE (start_time) FROM steps ORDER BY ALL",
    )
    kept = [Store().sql(query).rows() for query in queries]
    shutil.rmtree(main().path / "cache")
    assert kept == [Store().sql(query).rows() for query in queries]


@pytest.fixture
def redone(monkeypatch):
    """A function that brings the cache up to date, and returns the traces that it read to do so."""
    read, derive_turns = set(), shards.derive_turns

    def watched(bundle, call_of):
        read.update(span.trace_id for span in bundle)
        return derive_turns(bundle, call_of)

    def redone():
        read.clear()
        check()
        return set(read)

    monkeypatch.setattr(shards, "derive_turns", watched)
    return redone


def test_only_the_traces_that_changed_are_read_again(redone):
    old, late, called = (spans(ticket(name=str(n)), NOW + 100 * n) for n in range(3))
    bare, (first, second, *_) = spans(case(llm(None, None)), NOW + 300), chat(random.Random(0), NOW + 400)
    add(old, late[:2], called, bare, [first])
    assert len(redone()) == 5 and redone() == set()
    writer = Writer(random.Random(0))
    writer.journal = journal.Journal(main())
    for span in (late[2], second):
        writer.journal.append(journal.ENDED, Redactor().span(span)[1])
        assert redone() == {span.trace_id}
    assert len(derived().infos[-1].turns) == 2
    add(details(bare[1]))
    assert redone() == {bare[0].trace_id}
    writer.calls.append(Call(kind="tool", name="get_price", request={"a": 1}, spans=[called[2].key]))
    assert redone() == {called[0].trace_id}
    writer.flush()
    assert redone() == set()
    assert compact(main()).files_after == 1 and redone() == set()
    assert compact(main(), (NOW + 50) * 10**9).dropped_spans == 3 and redone() == set()
    assert len(derived().infos) == 4


@pytest.mark.parametrize("merges", [0, 2])
def test_a_trace_that_comes_back_with_the_same_ids_and_other_content_is_read_again(merges):
    def merge():
        for _ in range(merges):
            add(spans(ticket(), NOW + 100))
            compact(main())

    trace = spans(ticket(120))
    add(trace, spans(ticket(), NOW + 100))
    before = check()[0]
    merge()
    compact(main(), (NOW + 50) * 10**9)
    merge()
    add([*trace[:2], replace(trace[2], attributes=spans(ticket(250))[2].attributes)])
    compact(main())
    merge()
    after = check()[0]
    assert after.info.id == before.info.id and encode(after.steps) != encode(before.steps)


def test_a_trickle_of_traces_leaves_few_files(monkeypatch):
    monkeypatch.setattr(cache_files, "GRACE_SECONDS", 0)
    for number in range(20):
        add(spans(ticket(name=str(number))))
        segments = derived().load.segments
    assert len(segments) < 8 and len(list(main().path.glob("cache/*"))) == 3 * len(segments) + 1
    assert len(check()) == 20


def test_a_reader_keeps_its_own_moment_while_the_cache_moves_on():
    trace = spans(ticket())
    add(trace[:2])
    snapshot, early, lazy = Snapshot.of(main()), derived(), Store().steps()
    add(trace[2:])
    assert len(check()[0].steps) == 3
    assert len(next(early.load()).steps) == lazy.collect().height == len(check(snapshot)[0].steps) == 2
    assert len(check()[0].steps) == 3


@pytest.mark.slow
def test_readers_derive_at_once_beside_a_writer():
    items = [item for item in traffic(random.Random(0)) if isinstance(item, Span)]
    with ThreadPoolExecutor(3) as pool:
        checks = []
        for at in range(0, len(items), 10):
            add(items[at : at + 10])
            checks += [pool.submit(check) for _ in range(2)]
    assert all(done.result() for done in checks) and check()


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="forks")
def test_a_kill_at_any_write_leaves_a_cache_that_gives_the_same():
    items = [item for item in traffic(random.Random(1)) if isinstance(item, Span)]
    add(items[::2])
    check()
    add(items[1::2])
    script = """if True:
        import os, shutil, otelreplay.store.cache.update, genai_prices.data
        from otelreplay.runner.deriving import derive_run
        from otelreplay.store.opening import open_store

        run = open_store(".otelreplay").run("main")
        shutil.copytree(run.path / "cache", "start")
        for writes in range(99):
            if not os.fork():
                left = iter(range(writes))
                os.fsync = lambda _: next(left, None) is None and os.kill(os.getpid(), 9)
                derive_run(run)
                os._exit(0)
            print(status := os.waitstatus_to_exitcode(os.wait()[1]), flush=True)
            (run.path / "cache").rename(f"killed{writes}")
            shutil.copytree("start", run.path / "cache")
            if not status:
                break
    """
    *killed, last = map(int, run(sys.executable, "-c", script).out.split())
    assert len(killed) > 5 and set(killed) == {-signal.SIGKILL} and last == 0
    for left in Path().glob("killed*"):
        shutil.rmtree(main().path / "cache")
        left.rename(main().path / "cache")
        check()


def test_a_read_only_store_uses_its_cache_and_derives_the_rest_elsewhere(redone, monkeypatch):
    trace, cache = spans(ticket()), main().path / "cache"
    add(spans(ticket(name="other")), trace[:2])
    redone()
    add(trace[2:])
    before, rename = set(cache.iterdir()), Path.replace

    def refuse(path, target):  # permissions would not stop a test that runs as root
        if target.parent == cache:
            raise PermissionError
        return rename(path, target)

    monkeypatch.setattr(Path, "replace", refuse)
    assert redone() == {trace[0].trace_id} and redone() == set()
    assert column("SELECT count(input) FROM steps") == [4] and set(cache.iterdir()) == before


def test_a_flipped_bit_in_the_cache_never_changes_the_result():
    first, second, *_ = chat(random.Random(0), NOW)
    add(trace := spans(ticket()), [first])
    check()
    shutil.copytree(cache := main().path / "cache", "whole")
    add([second, replace(trace[2], span_id="f" * 16)])
    for name in [path.name for path in cache.iterdir() if path.suffix != ".brief"]:
        for share in (0.02, 0.5, 0.7, 0.99):
            shutil.rmtree(cache)
            path = shutil.copytree("whole", cache) / name
            data, status = bytearray(path.read_bytes()), path.stat()
            data[int(share * len(data))] ^= 1
            path.write_bytes(data)
            os.utime(path, ns=(status.st_atime_ns, status.st_mtime_ns))
            with suppress(DamagedCache):  # this says "try again"
                check()
            check()


def is_derived_and_hashed():
    snapshot = Snapshot.of(main())
    with manifest.opened(snapshot, manifest.DERIVED) as stored:
        digests = [it for segment in stored.segments for it in segment.digests([segment.folder], MASKS.key)]
        return stored.manifest.key == snapshot.key and digests and all(digests)


def test_ingest_derives_and_hashes_as_it_writes():
    cli("ingest", save("t.jsonl", ticket()), "--run", "main")
    assert is_derived_and_hashed()


@pytest.mark.slow
def test_record_derives_and_hashes_and_the_app_itself_does_not():
    app = "import otelreplay\nwith otelreplay.case('c'): otelreplay.tool(lambda: 1)()"
    assert cli("record", "--run", "main", "--", sys.executable, "-c", app).code == 0
    assert is_derived_and_hashed()
    block = (
        "import otelreplay\nwith otelreplay.record('own'), otelreplay.case('c'): otelreplay.tool(lambda: 1)()"
    )
    assert run(sys.executable, "-c", block).code == 0
    assert not Path(".otelreplay/runs/run=own/cache").exists()
    assert column("SELECT trials FROM runs") == [1, 1]


@pytest.mark.slow
def test_the_receiver_derives_while_it_runs_and_as_it_stops(monkeypatch):
    monkeypatch.setattr(deriver, "PAUSE_SECONDS", 0.05)
    monkeypatch.setattr(deriver, "_FEW_BYTES", 1)
    with receiver() as server:
        assert server.send(spans(ticket())).status == 200
        eventually(is_derived_and_hashed, 300)
    monkeypatch.setattr(deriver, "PAUSE_SECONDS", 3600)  # so that only stopping can derive the next trace
    with receiver() as server:
        assert server.send(spans(ticket(name="last"))).status == 200
    assert is_derived_and_hashed() and len(check()) == 2


def test_deriving_in_stages_commits_each_one(monkeypatch, redone):
    for number in range(3):
        add(spans(ticket(name=str(number))))
    commits, write = [], manifest.write
    monkeypatch.setattr(deriving, "_STAGE_BYTES", 1)
    monkeypatch.setattr(manifest, "write", lambda *it: (commits.append(it[2].cases), write(*it)))
    deriving.derive_in_stages(main())
    assert commits == [1, 2, 3] and redone() == set()


def test_a_file_that_is_merged_many_times_between_two_reads_is_not_read_again(redone):
    add(spans(ticket(name="first")))
    add(spans(ticket(name="second")))
    assert len(redone()) == 2
    new = [spans(ticket(name=str(number))) for number in range(4)]
    for trace in new:
        add(trace)
        assert compact(main()).files_after == 1
    assert redone() == {trace[0].trace_id for trace in new}


def test_a_merged_file_names_only_its_newest_ancestors(monkeypatch, redone):
    monkeypatch.setattr(lineage, "_MOST_HELD", 3)
    add(spans(ticket(name="first")))
    redone()
    for number in range(4):
        add(spans(ticket(name=str(number))))
        compact(main())
    assert len(lineage.ancestors(pq.ParquetFile(*Snapshot.of(main()).files))) == 3
    assert len(redone()) == 5
