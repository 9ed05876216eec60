import os
import threading
import time
from pathlib import Path

import duckdb
import pytest

import otelreplay
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.conventions.names import TRIAL
from otelreplay.model.call import Call
from otelreplay.model.errors import OtelreplayError
from otelreplay.store import journal
from otelreplay.store.calls import add_calls, read_calls
from otelreplay.store.files import listing, unique_name
from otelreplay.store.opening import open_store
from otelreplay.store.spans import compaction, merges, parquet
from otelreplay.store.spans.snapshot import Snapshot
from tests.support.commands import cli, column, program
from tests.support.commands import run as run_process
from tests.support.traces import spans, ticket

SIZE = len(spans(ticket()))
DAY = 86400


def main():
    return open_store(".otelreplay").run("main")


def write(found, run=None):
    parquet.write_spans((run or main()).folder("spans") / f"{unique_name()}.parquet", found)
    return [span.key for span in found]


def fill(files, run=None):
    return sorted(key for at in range(files) for key in write(spans(ticket(name=f"c{at}")), run))


def keys(snapshot=None):
    """Every stored row, so that a duplicate shows."""
    return sorted(a + b for a, b in (snapshot or Snapshot.of(main())).rows("trace_id", "span_id"))


def plain():
    rows = duckdb.sql("SELECT trace_id || span_id FROM '.otelreplay/**/*.parquet'").fetchall()
    return sorted(key for (key,) in rows)


def journalled(found):
    file = journal.Journal(main())
    for span in found:
        file.append(journal.ENDED, Redactor([]).span(span)[1])
    return file


def test_small_files_and_dead_journals_become_one_file_and_the_rest_is_kept():
    fill(5)
    journalled(spans(ticket())).close()
    main().note("loss", "disk full")
    add_calls(main(), [Call(kind="tool", name="t", request=1)])
    logs = journal.Journal(main(), journal.LOGS)
    logs.close()
    before = sorted(Snapshot.of(main()).spans(), key=lambda span: span.key)
    assert cli("compact").out == "main: 6 files, now 1\n"
    assert sorted(Snapshot.of(main()).spans(), key=lambda span: span.key) == before
    assert plain() == [span.key for span in before]
    assert (main().notes("loss"), len(read_calls(main())), logs.path.exists()) == (["disk full"], 1, True)
    files = listing(main().path / "spans")
    again = {"run": "main", "files_before": 1, "files_after": 1, "dropped_spans": 0}
    assert cli("compact", "main", "--format", "json").json == [again]
    assert listing(main().path / "spans") == files


@pytest.mark.parametrize("limits", [{"_GROUP_ROWS": 3 * SIZE}, {"_GROUP_BYTES": 4000, "_MOST_BYTES": 6000}])
def test_row_groups_stay_bounded_when_each_merge_puts_a_small_file_first(monkeypatch, limits):
    for name, limit in limits.items():
        monkeypatch.setattr(parquet, name, limit)
    written = []
    # A writer's file is named when its journal is opened, so it sorts before a later merge's file.
    for name in [unique_name() for _ in range(30)]:
        found = spans(ticket())
        parquet.write_spans(main().folder("spans") / f"{name}.parquet", found)
        written += [span.key for span in found]
        compaction.compact(main())
    groups = list(Snapshot.of(main()).batches())
    assert keys() == sorted(written)
    assert 1 < len(groups) <= 15
    assert max(group.num_rows for group in groups) <= parquet._GROUP_ROWS
    assert max(group.nbytes for group in groups) <= parquet._MOST_BYTES


def test_readers_in_mid_read_keep_their_files_until_the_grace_is_over(monkeypatch):
    expected = fill(4)
    snapshot, lazy = Snapshot.of(main()), otelreplay.Store().spans()
    cli("compact")
    fill(1)
    cli("compact")
    assert keys(snapshot) == expected
    assert lazy.collect().height == len(expected)
    monkeypatch.setattr(merges, "GRACE_SECONDS", 0)
    cli("compact")
    assert listing(main().path / "retired") == listing(main().path / "merges") == []
    assert len(keys()) == 5 * SIZE


def test_a_query_outlasts_a_compaction_that_comes_after_its_listing(monkeypatch):
    fill(3)
    connect = duckdb.connect
    monkeypatch.setattr(duckdb, "connect", lambda **how: compaction.compact(main()) and connect(**how))
    assert column("SELECT count(*) FROM spans") == [3 * SIZE]


def test_beside_a_writer_and_another_compaction_no_reader_sees_a_span_twice_or_not_at_all():
    written, stop = fill(3), threading.Event()

    def churn():
        while not stop.is_set():
            file = journalled(found := spans(ticket()))
            file.close()
            written.extend(span.key for span in found)
            compaction.compact(main())

    threads = [threading.Thread(target=churn) for _ in range(2)]
    for thread in threads:
        thread.start()
    try:
        while len(written) < 30 * SIZE and all(thread.is_alive() for thread in threads):
            known, seen = set(written), keys()
            assert len(seen) == len(set(seen)) and known <= set(seen)
    finally:
        stop.set()
        for thread in threads:
            thread.join()
    assert keys() == plain() == sorted(written) and len(written) >= 30 * SIZE


KILLED = """
    import os, sys
    from otelreplay.store.spans.compaction import compact
    from otelreplay.store.opening import open_store

    for step in range(1, 99):
        if not (child := os.fork()):
            moves = []
            def die(event, arguments):
                if event == "os.rename" and (moves.append(1) or len(moves) == step):
                    os.kill(os.getpid(), 9)
            sys.addaudithook(die)
            compact(open_store(f"store-{step}").run("main"))
            os._exit(0)
        if not os.waitpid(child, 0)[1]:
            break
    print(step)
"""


def test_a_kill_before_any_move_loses_and_duplicates_nothing():
    expected = {step: fill(3, open_store(f"store-{step}").run("main")) for step in range(1, 8)}
    assert run_process("python", program(KILLED)).out == "7\n"
    for step, written in expected.items():
        os.rename(f"store-{step}", ".otelreplay")
        assert keys() == written
        assert plain() == written  # the read above finished the moves
        assert cli("compact").code == 0
        assert keys() == plain() == written and len(listing(main().path / "spans")) == 1
        os.rename(".otelreplay", f"store-{step}")


def test_a_reader_that_cannot_finish_a_killed_compaction_still_reads_it_whole(monkeypatch):
    expected = fill(3)
    monkeypatch.setattr(merges, "_move", lambda *_: None)
    compaction.compact(main())
    assert [path.suffix for path in Snapshot.of(main()).files] == [".new"]
    assert keys() == expected and column("SELECT count(*) FROM spans") == [len(expected)]


def test_a_run_that_is_replaced_meanwhile_gets_none_of_the_old_spans(monkeypatch):
    fill(3)
    scratch = main().scratch()
    expected, commit = fill(1, scratch), merges.commit
    monkeypatch.setattr(merges, "commit", lambda *merge: main().replace_with(scratch) or commit(*merge))
    with pytest.raises(OtelreplayError, match="replaced"):
        compaction.compact(main())
    assert keys() == expected


def test_retention_drops_whole_trials_and_never_half_of_one():
    def aged(days, trial=None):
        found = spans(ticket(), at=int(time.time()) - days * DAY)
        for span in found if trial else ():
            span.attributes[TRIAL] = trial
        return found

    old, still_written = aged(40), aged(40)
    write(old[:1])
    kept = write(old[1:] + aged(2))[SIZE - 1 :]
    kept += write(aged(40, "long")) + write(aged(1, "long")) + write(still_written[1:])
    live = journalled(still_written[:1])
    assert cli("compact", "--older-than", "30d").out == f"main: 5 files, now 1; dropped {SIZE} spans\n"
    assert keys() == sorted([*kept, still_written[0].key])
    live.close()
    assert cli("compact", "--older-than", "1h", "--format", "json").json[0]["files_after"] == 0
    assert keys() == []


def test_wrong_calls_change_nothing_and_a_damaged_run_holds_up_no_other():
    expected = fill(2)
    cli("compact", "--older-than", "30").refused("30d")
    cli("compact", "--older-than", "0d").refused("30d")
    cli("compact", "main", "mian", "--older-than", "1h").refused("did you mean 'main'")
    fill(1, broken := open_store(".otelreplay").run("broken"))
    Path(broken.path, "spans", "bad.parquet").write_bytes(b"no")
    ran = cli("compact")
    assert (ran.code, ran.out) == (2, "main: 2 files, now 1\n") and "bad.parquet" in ran.err
    assert keys() == expected and len(listing(broken.path / "spans")) == 2
