"""What the receiver has acknowledged is never lost, and it asks for a retry when it cannot store."""

import errno
import http.client
import os
import signal
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest

from otelreplay.server.refusals import PROTOBUF
from otelreplay.store.journal import Journal
from otelreplay.store.opening import open_store
from otelreplay.store.spans import group_commit, parquet
from otelreplay.store.spans.snapshot import Snapshot
from tests.support.commands import column
from tests.support.receivers import eventually, in_parquet, numbered, protobuf, receiver, served


def ids(batch):
    return [span.span_id for span in batch]


def readable():
    return column("SELECT span_id FROM spans ORDER BY 1")


@pytest.fixture
def disk(monkeypatch):
    """Each fsync of a journal waits until `free` is set."""
    sync = Journal.sync

    class Disk:
        free, syncs = threading.Event(), 0

    def slow(journal):
        Disk.syncs += 1
        assert Disk.free.wait(30)
        sync(journal)

    monkeypatch.setattr(Journal, "sync", slow)
    return Disk


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGTERM])
def test_a_signal_under_load_loses_nothing_that_was_acknowledged(how):
    batches = [numbered(n * 20, 20, text="x" * 500) for n in range(240)]
    bodies, acknowledged = [protobuf(batch) for batch in batches], []

    def send(n):
        with suppress(OSError, http.client.HTTPException):
            if server.call(bodies[n])[0] == "OK" if n % 3 == 0 else server.post(bodies[n]).status == 200:
                acknowledged.extend(ids(batches[n]))
                if len(acknowledged) >= 1000 and first.acquire(blocking=False):
                    server.process.send_signal(how)

    first = threading.Lock()
    with served("--run", "main") as server, ThreadPoolExecutor(12) as pool:
        list(pool.map(send, range(len(batches))))
        assert server.process.wait(60) == (0 if how == signal.SIGTERM else -how)
    assert len(acknowledged) >= 1000
    assert set(acknowledged) <= set(readable())
    if how == signal.SIGTERM:
        assert in_parquet() == sorted(acknowledged)
    else:
        assert len(acknowledged) < 4800
    with receiver() as server:  # a sender that got no response sends everything again
        assert {server.post(body).status for body in bodies} == {200}
    assert in_parquet() == readable() == [i for batch in batches for i in ids(batch)]
    assert not list(Path(".otelreplay").glob("**/*.journal"))


def test_sigterm_lets_an_open_request_finish():
    body = protobuf(batch := numbered(0, 3))
    with served() as server, closing(http.client.HTTPConnection(server.http[7:], timeout=30)) as connection:
        headers = {"Content-Type": PROTOBUF, "Content-Length": len(body)}
        connection.request("POST", "/v1/traces", body[:10], headers)
        server.request("/health", method="GET")  # once this returns, the first request has been read
        server.process.terminate()

        def is_closed():
            try:
                server.request("/health", method="GET")
            except OSError:
                return True

        eventually(is_closed)
        connection.send(body[10:])
        assert (connection.getresponse().status, server.process.wait(30)) == (200, 0)
    assert in_parquet() == ids(batch)


def test_the_answer_waits_for_the_disk_and_requests_share_an_fsync(disk, monkeypatch):
    add, queued = group_commit.GroupCommitWriter.add, []
    monkeypatch.setattr(
        group_commit.GroupCommitWriter, "add", lambda *given: (add(*given), queued.append(1))[0]
    )
    with receiver() as server, ThreadPoolExecutor(20) as pool:
        answers = [pool.submit(server.send, numbered(n, 1)) for n in range(20)]
        eventually(lambda: len(queued) == 20)
        assert not any(answer.done() for answer in answers)
        disk.free.set()
        assert {answer.result().status for answer in answers} == {200}
    assert (disk.syncs <= 2, len(in_parquet())) == (True, 20)


@pytest.mark.parametrize("limit", [{"requests": 1}, {"held_bytes": 100}])
def test_overload_gets_a_retryable_answer(disk, limit):
    with receiver(**limit) as server, ThreadPoolExecutor(1) as pool:
        first = pool.submit(server.send, numbered(0, 5))
        eventually(lambda: disk.syncs)
        busy = server.send(numbered(5, 5))
        assert (busy.status, busy.headers["retry-after"]) == (503, "1")
        assert server.call(protobuf(numbered(5, 5)))[0] == "UNAVAILABLE"
        disk.free.set()
        assert first.result().status == server.send(numbered(5, 5)).status == 200
    assert in_parquet() == ids(numbered(0, 10))


def test_a_flush_that_falls_behind_holds_senders_back(monkeypatch):
    free = threading.Event()
    monkeypatch.setattr(group_commit, "FLUSH_BYTES", 1)
    monkeypatch.setattr(
        group_commit, "flush_journals", lambda *given: free.wait(30) and parquet.flush_journals(*given)
    )
    with receiver(unflushed_bytes=1) as server:
        eventually(lambda: server.send(numbered(0, 1)).status == 503)
        free.set()
        eventually(lambda: server.send(numbered(1, 1)).status == 200)
    assert in_parquet() == ids(numbered(0, 2))


@pytest.mark.parametrize("step", ["write", "sync"])
def test_a_full_disk_gets_a_retryable_answer_and_the_retry_is_stored_once(monkeypatch, step):
    write = Journal.write

    def full(journal, data=b""):
        write(journal, data[: len(data) * 2 // 3 + 1])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with receiver() as server:
        assert server.send(numbered(0, 5)).status == 200
        with monkeypatch.context() as patch:
            patch.setattr(Journal, step, full)
            assert server.send(numbered(5, 5)).status == 503
            assert server.call(protobuf(numbered(5, 5)))[0] == "UNAVAILABLE"
            health = server.request("/health", method="GET")
            assert (health.status, "No space" in health.json["reason"]) == (503, True)
        assert server.send(numbered(5, 5)).status == 200
        assert readable() == ids(numbered(0, 10))
    assert in_parquet() == ids(numbered(0, 10))


def test_a_run_that_is_deleted_meanwhile_starts_again():
    with receiver() as server:
        server.send(numbered(0, 2))
        open_store(".otelreplay").run("main").delete()
        server.send(numbered(1, 2))
        assert readable() == ids(numbered(1, 2))


def test_more_runs_than_open_files():
    with receiver() as server:
        for n in [*range(70), 0]:
            assert server.send(numbered(n, 1), x_otelreplay_run=f"run-{n}").status == 200
    assert in_parquet() == ids(numbered(0, 70))


def test_an_idle_receiver_flushes_and_a_resend_is_recognised_within_the_stated_bound(monkeypatch):
    monkeypatch.setattr(group_commit, "FLUSH_SECONDS", 0.01)
    monkeypatch.setattr(parquet, "RESEND_FILES", 2)
    with receiver() as server:
        for n, expected in ((0, 1), (1, 2), (0, 2), (2, 3), (0, 4)):
            server.send(numbered(n, 1))
            eventually(lambda: not list(Path(".otelreplay").glob("runs/*/journal/*")))
            assert len(in_parquet()) == expected
    assert readable() == ids(numbered(0, 3))


def test_a_finished_span_replaces_its_unfinished_version():
    (unfinished,), finished = numbered(0, 1), numbered(0, 1)
    unfinished.end_ns = None
    for batch, duration in (([unfinished], None), (finished, 1), ([unfinished], 1)):
        with receiver() as server:
            server.send(batch)
        assert column("SELECT duration_ns FROM spans") == [duration]


def test_zeros_after_a_power_cut_hide_no_acknowledged_span():
    with receiver() as server:
        server.send(numbered(0, 2))
        with next(Path(".otelreplay").glob("**/*.journal")).open("ab") as file:
            file.write(bytes(4096))
        assert readable() == ids(numbered(0, 2))


def test_reading_20000_spans_and_receiving_do_not_wait_for_each_other(disk, monkeypatch):
    monkeypatch.setattr(group_commit, "FLUSH_BYTES", 500_000)
    disk.free.set()
    with receiver() as server, ThreadPoolExecutor(1) as pool:
        for start in range(0, 20_000, 4000):
            server.send(numbered(start, 4000))
        reading = Snapshot.of(open_store(".otelreplay").run("main")).spans()
        next(reading)
        assert server.send(numbered(20_000, 4000)).status == 200  # while a reader is half-way
        disk.free.clear()
        syncs, waiting = disk.syncs, pool.submit(server.send, numbered(24_000, 1))
        eventually(lambda: disk.syncs > syncs)
        assert sum(1 for _ in reading) == 19_999  # while a writer is half-way
        assert column("SELECT count(*) >= 24000 FROM spans") == [True]
        assert not waiting.done()
        disk.free.set()
