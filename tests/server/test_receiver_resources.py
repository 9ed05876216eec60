"""The receiver keeps no memory of finished requests, and deriving waits while it is busy."""

import gc
import threading
import tracemalloc
import weakref
from contextlib import closing

import pytest

from otelreplay.runtime.workers import Workers
from otelreplay.server import deriver, running
from otelreplay.store.opening import open_store
from otelreplay.store.spans import group_commit
from tests.support.receivers import eventually, in_parquet, numbered, receiver


@pytest.fixture
def no_automatic_collection():
    gc.disable()
    yield
    gc.enable()


@pytest.mark.slow
@pytest.mark.parametrize(("way", "refusal"), [("post", 400), ("call", "INVALID_ARGUMENT")])
def test_a_refused_body_is_freed_at_once(no_automatic_collection, way, refusal):
    body = b"\xff" * 1_000_000
    with receiver() as server:
        tracemalloc.start()
        try:
            answers = [getattr(server, way)(body) for _ in range(10)]
            held = tracemalloc.get_traced_memory()[0]
        finally:
            tracemalloc.stop()
    assert {answer.status if way == "post" else answer[0] for answer in answers} == {refusal}
    assert held < 5 * len(body)


@pytest.mark.slow
def test_reference_cycles_are_collected_while_it_serves(no_automatic_collection, monkeypatch):
    monkeypatch.setattr(running, "_COLLECT_SECONDS", 0)
    monkeypatch.setattr(running, "_COLLECT_OBJECTS", 0)
    cycle = threading.Event()
    cycle.itself, alive = cycle, weakref.ref(cycle)
    del cycle
    with receiver() as server:
        assert server.send(numbered(0, 1)).status == 200
        eventually(lambda: alive() is None)


def test_no_round_of_deriving_starts_while_decoding_takes_most_of_the_time(monkeypatch):
    shares, seen, done = iter([0.9, 1.8, 0.6, 0.1]), [], threading.Event()
    made = threading.Event()

    class Stop(threading.Event):
        """Each pause passes at once, with the next share of it spent on decoding."""

        def wait(self, pause):
            if (share := next(shares, None)) is None:
                return super().wait()
            made.wait()
            seen.append(share)
            background.note_decoding(share * pause)
            return False

    monkeypatch.setattr(deriver, "Event", Stop)
    monkeypatch.setattr(Workers, "call", lambda *_: (seen.append("derived"), done.set()))
    with closing(deriver.BackgroundDeriver()) as background:
        background.note(open_store(".otelreplay").run("main"), 1)
        made.set()
        assert done.wait(30)
    assert seen == [0.9, 1.8, 0.6, 0.1, "derived"]


def test_the_receiver_reports_its_decoding_to_the_deriver(monkeypatch):
    noted = []
    monkeypatch.setattr(deriver.BackgroundDeriver, "note_decoding", lambda _, seconds: noted.append(seconds))
    with receiver() as server:
        assert [server.send(numbered(number, 1)).status for number in range(2)] == [200, 200]
    assert len(noted) == 2


def test_a_worker_starts_once_before_its_journal_is_full(monkeypatch):
    flushed = []
    monkeypatch.setattr(group_commit, "_WORKER_BYTES", 0)
    monkeypatch.setattr(group_commit, "cores", lambda: 2)
    monkeypatch.setattr(Workers, "call", lambda _, flush, own: (flush(own), flushed.append(len(own))))
    with receiver() as server:
        assert [server.send(numbered(number, 1)).status for number in range(3)] == [200] * 3
        assert (eventually(lambda: flushed), in_parquet()) == ([0], [])
    assert (flushed, len(in_parquet())) == ([0, 1], 3)
