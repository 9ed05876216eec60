"""The processor, with the real SDK: what it keeps, and that it loses nothing."""

import signal
import subprocess
import sys
from pathlib import Path

import duckdb
import pytest
from opentelemetry import trace
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import SpanLimits, TracerProvider

import otelreplay
from otelreplay.capture import recorder, sink
from otelreplay.store.opening import open_store
from otelreplay.store.spans.snapshot import Snapshot
from tests.support.captured_apps import APP, TOOL
from tests.support.commands import cli, column, program, run, sql


@pytest.fixture
def provider():
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
    yield provider
    provider.shutdown()


@pytest.fixture
def tracer(provider):
    return provider.get_tracer("app", "1.2", attributes={"team": "a"})


def stored():
    return {span.name: span for span in Snapshot.of(open_store(".otelreplay").run("main")).spans()}


def names():
    return column("SELECT name FROM spans ORDER BY name")


def plain_duckdb(what):
    return duckdb.sql(f"SELECT {what} FROM read_parquet('{Path.cwd()}/.otelreplay/**/*.parquet')").fetchall()


def test_it_keeps_genai_spans_and_those_that_connect_them(tracer):
    with tracer.start_as_current_span("request"):
        tracer.start_span("db").end()
        with tracer.start_as_current_span("glue"), tracer.start_as_current_span("late") as late:
            late.set_attributes(TOOL)
            tracer.start_span("cache").end()
            tracer.start_span("to another service", kind=trace.SpanKind.CLIENT).end()
    with tracer.start_as_current_span("health"):
        tracer.start_span("ping", kind=trace.SpanKind.CLIENT).end()
    assert names() == ["glue", "late", "request", "to another service"]


def test_a_parent_that_ended_before_its_genai_child_began_is_kept(tracer):
    with tracer.start_as_current_span("request"), tracer.start_as_current_span("enqueue") as parent:
        pass
    tracer.start_span("job", trace.set_span_in_context(parent), attributes=TOOL).end()
    assert names() == ["enqueue", "job", "request"]


def test_a_span_is_stored_whole(provider, tracer):
    state = trace.TraceState([("vendor", "x")])
    remote = trace.SpanContext(0xAB, 0xCD, True, trace.TraceFlags(1), state)
    values = {"n": 3, "digits": "3", "ratio": 0.5, "flag": True, "many": ["a", "b"], "map": {"$bytes": "k"}}
    context = trace.set_span_in_context(trace.NonRecordingSpan(remote))
    links = [trace.Link(remote, {"why": "cause"})]
    with tracer.start_as_current_span(
        "t", context, trace.SpanKind.CLIENT, TOOL | values, links, start_time=5
    ) as live:
        live.add_event("note", {"k": 1}, timestamp=7)
        live.set_status(trace.StatusCode.ERROR, "broke")
    in_journal = stored()["t"]
    provider.shutdown()
    span = stored()["t"]
    assert span == in_journal
    assert (span.trace_id, span.parent_span_id, span.trace_state, span.flags) == (
        f"{0xAB:032x}",
        f"{0xCD:016x}",
        "vendor=x",
        0x301,
    )
    assert (span.start_ns, span.end_ns, span.kind, span.status_code, span.status_message) == (
        5,
        live.end_time,
        3,
        2,
        "broke",
    )
    assert span.attributes == TOOL | values
    assert [(e.name, e.time_ns, e.attributes) for e in span.events] == [("note", 7, {"k": 1})]
    assert [(k.span_id, k.trace_state, k.attributes) for k in span.links] == [
        (f"{0xCD:016x}", "vendor=x", {"why": "cause"})
    ]
    assert type(span.resource.attributes.pop("otelreplay.utc_offset")) is int
    assert span.resource.attributes == {"service.name": "shop"}
    assert (span.scope.name, span.scope.version, span.scope.attributes) == ("app", "1.2", {"team": "a"})


@pytest.mark.parametrize(
    ("value", "kept"),
    [
        ("a\ud83db", "a\\ud83db"),
        ("a\0b", "a\0b"),
        (2**63, str(2**63)),
        (2**70, str(2**70)),
        (float("nan"), '{"$float":"nan"}'),
        (b"\xff\0", '{"$bytes":"/wA="}'),
    ],
    ids=["surrogate", "nul", "2**63", "2**70", "nan", "bytes"],
)
def test_a_bad_value_costs_neither_its_span_nor_the_batch(provider, tracer, value, kept):
    tracer.start_span("before", attributes=TOOL).end()
    with tracer.start_as_current_span(
        "odd", attributes=TOOL | {"x": value, "gen_ai.tool.call.result": value}
    ) as span:
        span.add_event("e", {"x": value})
    tracer.start_span("after", attributes=TOOL).end()
    provider.shutdown()
    assert plain_duckdb("count(*), max(attributes['x'])") == [(3, kept)]
    assert cli("compare", "main", "main").code == 0
    assert cli("export", "main", "--output", "out.jsonl").code == 0
    assert cli("show", "main").code == 0


def test_a_span_that_never_ends_is_stored_as_unfinished(provider, tracer):
    with tracer.start_as_current_span("agent", attributes={"gen_ai.operation.name": "invoke_agent"}):
        tracer.start_span("hangs", attributes=TOOL)
    provider.shutdown()
    assert sql("SELECT name, duration_ns IS NULL AS open FROM spans ORDER BY 1") == [
        {"name": "agent", "open": False},
        {"name": "hangs", "open": True},
    ]
    assert cli("compare", "main", "main").code == 3


def test_a_flush_mid_span_duplicates_nothing(provider, tracer):
    with tracer.start_as_current_span("outer", attributes=TOOL):
        tracer.start_span("inner", attributes=TOOL).end()
        assert provider.force_flush()
        assert plain_duckdb("name") == [("inner",)]
    provider.shutdown()
    assert sorted(plain_duckdb("name, duration_ns IS NULL")) == [("inner", False), ("outer", False)]


def test_two_processors_for_one_run_store_a_span_once(provider, tracer):
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
    tracer.start_span("once", attributes=TOOL).end()
    provider.shutdown()
    assert plain_duckdb("name") == [("once",)]


def test_a_run_deleted_under_a_live_processor_starts_again(tracer):
    tracer.start_span("old", attributes=TOOL).end()
    assert cli("delete", "main").code == 0
    tracer.start_span("new", attributes=TOOL).end()
    assert names() == ["new"]


def test_leaked_spans_are_not_held_without_bound_and_not_lost(provider, tracer, monkeypatch):
    monkeypatch.setattr(recorder, "_MOST_OPEN", 10)
    leaked = [tracer.start_span(f"s{n}", attributes=TOOL) for n in range(50)]
    (active,) = recorder._recorders.values()
    assert len(active._open) == 10
    leaked[0].end()
    provider.shutdown()
    assert sql("SELECT count(*) n, count(duration_ns) ended FROM spans") == [{"n": 50, "ended": 1}]
    assert otelreplay.Store().spans().collect().height == 50


def test_an_internal_error_never_reaches_the_app(tracer, monkeypatch, caplog):
    tracer.start_span("fine", attributes=TOOL).end()
    monkeypatch.setattr(sink.Sink, "ended", lambda *_: 1 / 0)
    for _ in range(3):
        tracer.start_span("lost", attributes=TOOL).end()
    assert [record.name for record in caplog.records] == ["otelreplay"]
    assert cli("compare", "main", "main").code == 3


@pytest.mark.parametrize(
    "limits", [SpanLimits(max_span_attribute_length=20), SpanLimits(max_span_attributes=3)]
)
def test_content_that_a_limit_cut_never_passes(limits):
    provider = TracerProvider(span_limits=limits)
    provider.add_span_processor(otelreplay.ParquetSpanProcessor(run="main"))
    provider.get_tracer("app").start_span(
        "t", attributes=TOOL | {"gen_ai.tool.call.result": "word " * 20, "x": 1}
    ).end()
    provider.shutdown()
    ran = cli("compare", "main", "main")
    assert ran.code == 3
    assert "_LIMIT" in ran.out


@pytest.mark.parametrize("flags", ["01", "00"])
def test_each_root_joins_traceparent_and_is_its_own_trial(tracer, monkeypatch, flags):
    monkeypatch.setenv("TRACEPARENT", f"00-{'ab' * 16}-{'cd' * 8}-{flags}")
    monkeypatch.setenv("TRACESTATE", "ci=1")
    for name in ("one", "two"):
        with tracer.start_as_current_span(name, attributes=TOOL):
            tracer.start_span(f"in {name}", attributes=TOOL).end()
    assert sql("SELECT DISTINCT trace_id, trace_state FROM spans") == [
        {"trace_id": "ab" * 16, "trace_state": "ci=1"}
    ]
    assert stored()["one"].parent_span_id == "cd" * 8
    assert column("SELECT count(*) FROM steps GROUP BY trial") == [2, 2]


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="it reads its peak memory from /proc")
def test_a_burst_of_100000_spans_loses_none_in_bounded_memory():
    source = """
        for n in range(100_000):
            call("t", **{"gen_ai.tool.call.result": f"{n} " + "x" * 2000})
        provider.shutdown()
        print(next(line.split()[1] for line in open("/proc/self/status") if "VmHWM" in line))
    """
    ran = run(sys.executable, program(APP, source))
    assert (ran.code, ran.err) == (0, "")
    assert plain_duckdb("count(*), count(DISTINCT span_id), count(duration_ns)") == [(100_000,) * 3]
    assert int(ran.out) < 300_000  # kilobytes, for 200 MB of content


@pytest.mark.slow
def test_a_burst_against_a_slow_disk_drops_nothing():
    source = """
        write = os.write
        os.write = lambda fd, data: (time.sleep(0.0002), write(fd, data[:700]))[1]
        for n in range(1000):
            call("t", **{"gen_ai.tool.call.result": "x" * 1000})
    """
    assert run(sys.executable, program(APP, source)).code == 0
    assert plain_duckdb("count(*)") == [(1000,)]


@pytest.mark.slow
@pytest.mark.parametrize(
    "end", ["os.kill(os.getpid(), signal.SIGTERM)", "os.kill(os.getpid(), signal.SIGKILL)", "os._exit(9)"]
)
def test_a_killed_process_loses_no_span(end):
    source = f"""
        for n in range(20):
            with span("done"):
                call("child")
        with span("cut short"):
            call("child")
            {end}
    """
    ran = run(sys.executable, program(APP, source))
    assert ran.code in (-signal.SIGTERM, -signal.SIGKILL, 9)
    assert sql("SELECT name, count(*) n, count(duration_ns) ended FROM spans GROUP BY 1 ORDER BY 1") == [
        {"name": "child", "n": 21, "ended": 21},
        {"name": "cut short", "n": 1, "ended": 0},
        {"name": "done", "n": 20, "ended": 20},
    ]
    assert run(sys.executable, program(APP, "call('next')")).code == 0
    assert plain_duckdb("count(*)") == [(43,)]  # the next process flushes the dead one's journal


@pytest.mark.slow
@pytest.mark.parametrize("leave", ["os._exit(0)", "sys.exit(0)"])
def test_a_forked_child_writes_only_its_own_span(leave):
    source = f"""
        call("before")
        with tracer.start_as_current_span("around"):
            if (pid := os.fork()) == 0:
                call("in child")
                {leave}
            os.waitpid(pid, 0)
        call("after")
    """
    assert run(sys.executable, program(APP, source)).code == 0
    assert sorted(plain_duckdb("name")) == [("after",), ("around",), ("before",), ("in child",)]


@pytest.mark.slow
def test_eight_writers_at_once_while_a_reader_reads():
    name = program(
        APP, "for n in range(2500):\n    call(sys.argv[1])\n    n % 1000 or provider.force_flush()"
    )
    writers = [subprocess.Popen([sys.executable, name, f"w{n}"]) for n in range(8)]
    seen = [0]
    while any(writer.poll() is None for writer in writers):
        seen += column("SELECT count(*) FROM spans")
    assert [writer.returncode for writer in writers] == [0] * 8
    assert seen == sorted(seen)
    assert plain_duckdb("count(*), count(DISTINCT span_id), count(DISTINCT name)") == [(20_000, 20_000, 8)]


@pytest.mark.slow
def test_on_a_full_disk_the_app_runs_on_and_the_run_cannot_pass():
    source = """
        import resource
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
        for n in range(500):
            call("t")
        print("finished")
    """
    ran = run(sys.executable, program(APP, source))
    assert (ran.code, ran.out, ran.err.count("\n")) == (0, "finished\n", 1)
    assert "File too large" in ran.err
    assert 0 < column("SELECT count(*) FROM spans")[0] < 500
    gate = cli("compare", "main", "main")
    assert (gate.code, "spans were lost" in gate.out) == (3, True)
    cli("export", "main", "--output", "lossy.jsonl")
    assert cli("compare", "lossy.jsonl", "lossy.jsonl").code == 3


@pytest.mark.slow
def test_on_a_read_only_disk_what_the_run_already_held_cannot_pass():
    assert run(sys.executable, program(APP, "call('t')")).code == 0
    assert cli("compare", "main", "main").code == 0
    # Root ignores permissions, so the refusal comes from an audit hook, as the disk's would.
    refusal = """
        import errno, sys
        def refuse(event, args):
            writes = event == "os.mkdir" or (event == "open" and args[2] & 3)
            if writes and ".otelreplay" in str(args[0]):
                raise OSError(errno.EROFS, "Read-only file system")
        sys.addaudithook(refuse)
    """
    ran = run(sys.executable, program(refusal, APP, "call('t'); call('t'); print('finished')"))
    assert (ran.code, ran.out, ran.err.count("\n")) == (0, "finished\n", 1)
    assert "Read-only file system" in ran.err
    assert cli("compare", "main", "main").code == 3
    assert cli("delete", "main").code == 0
    assert run(sys.executable, program(APP, "call('t')")).code == 0
    assert cli("compare", "main", "main").code == 0


def test_wrong_settings_fail_at_once(monkeypatch):
    monkeypatch.setenv("OTELREPLAY_REDACT", "(unclosed")
    with pytest.raises(otelreplay.OtelreplayError, match="OTELREPLAY_REDACT"):
        otelreplay.ParquetSpanProcessor()
