"""A service that runs for long: it leaks spans, and its run is deleted or replaced beneath it."""

import os
import shutil
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from opentelemetry.propagate import extract
from opentelemetry.sdk.trace import TracerProvider

import otelreplay
from otelreplay.capture import recorder, sink
from otelreplay.model.call import Call
from otelreplay.store.calls import CallFile, read_calls
from otelreplay.store.opening import open_store
from otelreplay.store.spans import parquet
from tests.support.captured_apps import APP, TOOL
from tests.support.commands import cli, column, program, run, sql
from tests.support.receivers import in_parquet
from tests.support.traces import save, ticket

posix = pytest.mark.skipif(sys.platform == "win32", reason="Windows refuses to remove a run that is open")


@pytest.fixture
def provider():
    provider = TracerProvider()
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
    yield provider
    provider.shutdown()


def main():
    return open_store(".otelreplay").run("main")


def request(provider, number):
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("POST", extract({"traceparent": f"00-{number:032x}-{number:016x}-01"})):
        tracer.start_span(f"call {number}", attributes=TOOL).end()


@posix
@pytest.mark.parametrize(
    "remove",
    [
        lambda: main().delete(),
        lambda: main().replace_with(main().scratch()),
        lambda: (shutil.rmtree(".otelreplay"), threading.Event().wait(0.002)),
        lambda: (os.rename(".otelreplay", "moved"), threading.Event().wait(0.002)),
    ],
    ids=["deleted", "replaced", "store deleted", "store moved"],
)
def test_every_span_after_the_run_was_removed_is_stored(provider, remove):
    request(provider, 1)
    remove()
    for number in range(2, 12):
        request(provider, number)
    assert provider.force_flush()
    assert sql("SELECT calls, spans, losses FROM runs") == [{"calls": 10, "spans": 20, "losses": []}]
    assert cli("compare", "main", "main").code == 0


@posix
def test_a_trial_that_lost_its_first_steps_with_the_run_cannot_pass(provider):
    tracer = provider.get_tracer("app")
    with tracer.start_as_current_span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        tracer.start_span("first", attributes=TOOL).end()
        main().delete()
        tracer.start_span("second", attributes=TOOL).end()
    gate = cli("compare", "main", "main")
    assert (gate.code, "deleted with their run" in gate.out) == (3, True)


@posix
def test_exact_calls_go_on_after_the_run_was_deleted():
    file = CallFile(main())
    file.append(Call(kind="tool", name="before", request={}))
    main().delete()
    file.append(Call(kind="tool", name="after", request={}))
    file.close()
    assert [call.name for call in read_calls(main())] == ["after"]


@posix
def test_a_flush_of_a_replaced_run_adds_nothing_to_the_new_one(provider, monkeypatch):
    request(provider, 1)
    to_batch, scratch = parquet.to_batch, main().scratch()
    monkeypatch.setattr(parquet, "to_batch", lambda spans: main().replace_with(scratch) or to_batch(spans))
    provider.force_flush()
    assert in_parquet() == []


@pytest.mark.slow
def test_what_a_span_writes_does_not_depend_on_how_many_are_open(provider, monkeypatch):
    monkeypatch.setattr(sink, "_FLUSH_BYTES", 50_000)
    monkeypatch.setattr(sink, "_COPY_BYTES", 10_000)
    tracer = provider.get_tracer("app")
    leaked = [tracer.start_span("leaked", attributes=TOOL) for _ in range(1000)]
    sizes, write, own = [], os.write, threading.get_ident()

    def counting(descriptor, data):
        if threading.get_ident() == own:
            sizes[-1] += len(data)
        return write(descriptor, data)

    with monkeypatch.context() as patch:
        patch.setattr(os, "write", counting)
        for number in range(500):
            sizes.append(0)
            (tracer.start_span("t", attributes=TOOL) if number % 5 else leaked.pop()).end()
    assert 10_000 < max(sizes) < 15_000  # the open spans take over 400,000 bytes
    assert sum(sizes) < 500 * 2000
    assert provider.force_flush()
    recorder._recorders[main()]._sink._flush_thread.join()
    assert sql("SELECT count(*) n, count(duration_ns) ended FROM spans") == [{"n": 1400, "ended": 500}]
    provider.shutdown()
    assert len(in_parquet()) == len(set(in_parquet())) == 1400


@pytest.mark.slow
def test_a_kill_while_open_spans_are_copied_loses_none_and_shows_none_twice():
    source = f"""
        from otelreplay.capture import sink
        sink._FLUSH_BYTES, sink._COPY_BYTES = 20_000, 2_000
        sink.Sink._flush_in_background = lambda self: None
        leaked = [tracer.start_span("leaked", attributes={TOOL}) for _ in range(100)]
        for one in leaked[::10]:
            one.end()
        os._exit(0)
    """
    run(sys.executable, program(APP, source))
    assert len(list(Path(".otelreplay").glob("runs/*/journal/*"))) == 2
    assert sql("SELECT count(*) n, count(duration_ns) ended FROM spans") == [{"n": 100, "ended": 10}]


@pytest.mark.slow
def test_many_replacements_at_once_all_succeed_and_leave_one_whole_run():
    def replace(number):
        (scratch := main().scratch()).note("commit", str(number))
        main().replace_with(scratch)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(replace, range(60)))
    assert len(main().notes("commit")) == 1
    assert [it.name for it in main().store_root.runs()] == ["main"]
    assert list(Path(".otelreplay").glob(".removed*")) == []


def test_a_replacement_that_fails_leaves_the_old_run(monkeypatch):
    cli("ingest", save("t.jsonl", ticket()), "--run", "main")
    scratch, replace = main().scratch(), Path.replace

    def refuse(source, target):
        if source == scratch.path:
            raise OSError(5, "Input/output error")
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", refuse)
    with pytest.raises(OSError, match="Input/output"):
        main().replace_with(scratch)
    assert column("SELECT count(*) FROM spans") == [3]
