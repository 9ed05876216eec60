"""What the Collector has accepted reaches the store once, whatever is killed on the way."""

import threading
from collections import Counter
from contextlib import contextmanager, suppress
from http.client import HTTPException

import pytest

from otelreplay.model.span import LogRecord, Resource, Scope
from otelreplay.store.opening import open_store
from otelreplay.store.spans.snapshot import Snapshot
from tests.collector.servers import TOKEN, Serve
from tests.support.commands import sql
from tests.support.log_records import bare, details
from tests.support.receivers import eventually, in_parquet, numbered, protobuf, receiver

pytestmark = pytest.mark.slow

COPY, BALANCER = "otlp_http/otelreplay", "load_balancing"
_MOST_BATCHES = 5000  # for each sender, so that the load ends by itself


def note(span):
    return LogRecord("note", span.start_ns, span.trace_id, span.span_id, {}, Resource(), Scope(), "text")


class Load:
    """Senders of spans and log records, over HTTP and gRPC. They note what was accepted, and never resend."""

    def __init__(self, endpoint):
        self._endpoint, self.stopped = endpoint, threading.Event()
        self.sent, self.spans, self.records = set(), set(), set()

    def send(self, sender):
        for batch in range(_MOST_BATCHES):
            if self.stopped.wait(0.05):
                return
            # Each batch holds a part of ten traces, and ten batches make them whole.
            start = (sender * _MOST_BATCHES + batch // 10 * 10) * 10
            spans = numbered(start, 100, prompt="word " * 200)[batch % 10 :: 10]
            ids = {span.span_id for span in spans}
            self.sent |= ids
            if self._is_accepted(sender, "traces", spans):
                self.spans |= ids
            if self._is_accepted(sender, "logs", [note(span) for span in spans]):
                self.records |= ids

    def _is_accepted(self, sender, signal, items):
        if sender % 2:
            return self._endpoint.call(protobuf(items), signal)[0] == "OK"
        with suppress(OSError, HTTPException):
            return self._endpoint.send(items).status == 200
        return False

    def wait_for(self, count):
        """Waits until so many more spans have been accepted."""
        wanted = len(self.spans) + count
        eventually(lambda: len(self.spans) >= wanted, 60)


@contextmanager
def loaded(endpoint):
    load = Load(endpoint)
    senders = [threading.Thread(target=load.send, args=(number,)) for number in range(4)]
    for sender in senders:
        sender.start()
    try:
        yield load
    finally:
        load.stopped.set()
        for sender in senders:
            sender.join()


def stored(store=".otelreplay", run="production"):
    snapshot = Snapshot.of(open_store(store).run(run))
    return list(snapshot.spans()), list(snapshot.loose_records())


def assert_each_arrived_once(load):
    """A request that a kill cut off has no answer, so its spans may arrive or not."""
    spans, records = stored()
    assert load.spans <= {span.span_id for span in spans} <= load.sent
    assert in_parquet() == sorted(span.span_id for span in spans)  # no file holds a second copy
    counts = Counter(record.span_id for record in records)
    assert load.records <= set(counts) and set(counts.values()) == {1}


def test_tee_loses_nothing_when_the_receiver_and_then_the_collector_are_killed(collector):
    with receiver(store="backend") as backend, Serve() as serve:
        variables = {"BACKEND_ENDPOINT": backend.http, "OTELREPLAY_TOKEN": TOKEN}
        with collector("tee", [serve], **variables) as tee:
            with loaded(tee.endpoint) as load:
                load.wait_for(500)
                serve.kill()
                load.wait_for(500)
                assert tee.queued(COPY) >= 40
                tee.kill()  # with a backlog, which only the disk now holds
                tee.start()
                load.wait_for(200)  # its ports open before it handles signals
                tee.stop()  # an orderly stop must not give the backlog up either
                tee.start()
                serve.start()
                before = len(stored()[0])
                eventually(lambda: len(stored()[0]) > before)
                tee.kill()  # while it delivers
                tee.start()
                load.wait_for(300)
            tee.drain(COPY)
        serve.stop()
    assert_each_arrived_once(load)


def test_gateway_loses_nothing_when_both_receivers_and_then_the_collector_are_killed(collector):
    with Serve() as one, Serve() as other:
        with collector("gateway", [one, other], OTELREPLAY_TOKEN=TOKEN) as gateway:
            with loaded(gateway.endpoint) as load:
                load.wait_for(300)
                one.kill()  # the other now gets its half of each batch again with every retry
                load.wait_for(300)
                other.kill()
                load.wait_for(300)
                assert gateway.queued(BALANCER) >= 40
                gateway.kill()
                gateway.start()
                load.wait_for(200)
                gateway.stop()
            one.start(), other.start(), gateway.start()
            gateway.drain(BALANCER)
        one.stop(), other.stop()
    assert_each_arrived_once(load)


def send_in_parts(endpoint, spans, records):
    """No request holds a whole trace, and records come both before and after their spans."""
    for part in range(2):
        assert endpoint.send(spans[part::2]).status == 200
        assert endpoint.send(records[1 - part :: 2]).status == 200


def test_gateway_sends_all_of_a_traces_spans_to_one_receiver(collector):
    """Each receiver has a store of its own here, which shows what it was sent."""
    spans = numbered(0, 600)
    with (
        receiver(TOKEN, "one") as one,
        receiver(TOKEN, "other") as other,
        collector("gateway", [one, other], OTELREPLAY_TOKEN=TOKEN) as gateway,
    ):
        send_in_parts(gateway.endpoint, spans, [note(span) for span in spans])
        gateway.drain(BALANCER)
    (spans_here, records_here), (spans_there, records_there) = (stored(it, "main") for it in ("one", "other"))
    for share in (spans_here, spans_there, records_here, records_there):
        assert set(Counter(item.trace_id for item in share).values()) == {10}
    assert sorted(span.key for span in spans_here + spans_there) == [span.key for span in spans]
    assert len(records_here + records_there) == len(spans)


def test_gateways_receivers_join_spans_to_the_content_in_their_log_records(collector):
    """The Collector hashes a record's trace id in another way, so about half meet only in the store."""
    traces = [bare() for _ in range(60)]
    records = [record for _, call in traces for record in details(call, f"Answer {call.trace_id}.")]
    with Serve() as one, Serve() as other:
        with collector("gateway", [one, other], OTELREPLAY_TOKEN=TOKEN) as gateway:
            send_in_parts(gateway.endpoint, [span for trace in traces for span in trace], records)
            gateway.drain(BALANCER)
        one.stop(), other.stop()  # each derives steps from its own files now
    calls = sql("SELECT trace_id, input, output FROM steps WHERE kind = 'llm'")
    assert len({call["trace_id"] for call in calls}) == len(calls) == len(traces)
    assert all(call["trace_id"] in call["input"] and "Done." in call["output"] for call in calls)
    spans, loose = stored()
    assert (len(spans), loose) == (2 * len(traces), [])


def test_local_keeps_spans_while_otelreplay_restarts(collector):
    with Serve() as serve, collector("local", [serve], OTELREPLAY_TOKEN=TOKEN) as local:
        serve.kill()
        assert local.endpoint.send(numbered(0, 30)).status == 200
        serve.start()
        local.drain(COPY)
    assert len(stored()[0]) == 30


@pytest.mark.parametrize("name", ["local", "gateway"])
def test_the_largest_request_that_a_collector_takes_is_stored(collector, name):
    spans = numbered(0, 31, image=bytes(2**20))
    with receiver(TOKEN) as server, collector(name, [server], OTELREPLAY_TOKEN=TOKEN) as front:
        assert front.endpoint.call(protobuf(spans))[0] == "OK"
        front.drain(BALANCER if name == "gateway" else COPY)
    assert [span.attributes for span in stored(run="main")[0]] == [span.attributes for span in spans]
