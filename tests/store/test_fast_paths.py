"""Each fast path gives exactly the result of the slow path."""

import io
import json
import os
import pickle
import random
import shutil
import subprocess
import sys
from copy import deepcopy
from pathlib import Path

import msgspec
import pytest
from genai_prices import Usage
from genai_prices.data_snapshot import get_snapshot

from otelreplay import Store
from otelreplay.comparison import judging
from otelreplay.comparison.digests import digest_trial
from otelreplay.comparison.engine import compare_sides
from otelreplay.comparison.rules import Rules
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.content.values import parse
from otelreplay.conventions import messages
from otelreplay.conventions.assembly import prices
from otelreplay.conventions.assembly.steps import read_step
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.conventions.message_cache import MessageCache
from otelreplay.model.errors import OtelreplayError
from otelreplay.runner.comparing import compare_sources, side_of
from otelreplay.runner.deriving import digester
from otelreplay.runner.sources import Source
from otelreplay.runtime import progress, workers
from otelreplay.runtime.workers import Workers
from otelreplay.settings import Settings
from otelreplay.store.cache import update
from otelreplay.store.cache.derived import Derived
from otelreplay.store.cache.shards import ShardPlan
from otelreplay.store.cache.trial_codec import pack, unpack
from otelreplay.store.opening import open_store
from otelreplay.store.spans import group_commit, parquet
from otelreplay.store.spans.ingest import add_spans
from otelreplay.store.spans.snapshot import Snapshot
from tests.benchmarks.speed.data import as_spans, long_trace
from tests.support.receivers import eventually, in_parquet, numbered, receiver
from tests.support.traces import answers, asks, case, llm, spans, text

encode = msgspec.json.encode


def test_a_text_that_extends_another_parses_as_it_would_alone():
    chance = random.Random(0)
    pieces = ["1", "true", "1.0", '"a,]"', '{"a": [1]}', "NaN", "[]", "", "]", '"cut', " 2 ", '"\\ud800"']
    for _ in range(500):
        shared, items = MessageCache(), []
        for _ in range(6):
            items = items[: chance.choice([9, 9, 9, 1])] + chance.choices(pieces, k=chance.randint(0, 2))
            written = "[" + ",".join(items) + chance.choice(["]", "]", "]", "] ", ""])
            assert repr(shared.parse(written)) == repr(parse(written)), written


def test_a_standard_message_is_read_as_the_general_rules_read_it(monkeypatch):
    chance = random.Random(3)
    values = [None, "", "a", 1, {"a": 1}, '{"a": 1}', [], "ResponseFunctionToolCall(name='f')"]
    keys = ["content", "text", "id", "call_id", "name", "arguments", "response", "function", "toolUse"]
    items = [
        {
            "role": chance.choice(["user", "assistant", "tool", "system", "human", [], None]),
            "parts": [
                {key: chance.choice(values) for key in chance.sample(keys, 3)}
                | {"type": chance.choice(["text", "tool_call", "tool_call_response", "blob"])}
            ],
        }
        for _ in range(3000)
    ]
    assert sum(messages._standard(item) is not None for item in items) > 200
    quick = [messages.conversation([item]) for item in items]
    monkeypatch.setattr(messages, "_standard", lambda _: None)
    assert repr(quick) == repr([messages.conversation([item]) for item in items])


def test_a_marker_is_found_in_every_prompt_that_repeats_it():
    talk = [
        text("user", "Hi " * 99),
        text("assistant", "Yes?"),
        text("user", "[omitted]"),
        text("user", "So?"),
    ]
    trace = spans(case(*(llm(talk[:end], "ok") for end in (1, 2, 3, 4, 2, 4))))
    (trial,) = derive_trials([trace])
    assert [bool(step.gaps) for step in trial.steps[1:]] == [False, False, True, True, False, True]


def tangled(chance):
    """Histories that grow, branch, shrink and are edited, with answers out of order and reused ids."""
    talks, steps = [[text("system", "Be brief."), text("user", "Hi")], [text("user", "Hi")]], []
    for _ in range(12):
        talk = list(chance.choice(talks))
        for _ in range(chance.randint(0, 3)):
            value, call = chance.choice([1, True, 1.5, "1"]), chance.choice("abc")
            added = [asks(("a", "f", {"n": value}), (call, "g", {})), answers(call, {"n": value})]
            talk.append(chance.choice([*added, text("system", "More."), text("user", str(value))]))
        if chance.random() < 0.2 and len(talk) > 1:
            del talk[chance.randrange(len(talk))]
        talks.append(talk)
        steps.append(llm(talk, "ok", system=chance.choice([None, "Be kind."])))
    return spans(case(*steps))


def test_shared_messages_read_pack_and_hash_as_separate_ones_do():
    masks, chance = Rules(Settings()).masks, random.Random(1)
    for _ in range(60):
        trace = tangled(chance)
        (trial,) = derive_trials([trace])
        assert encode([step.input for step in trial.steps]) == encode([read_step(s).input for s in trace])
        apart = deepcopy(trial)
        for step in apart.steps:
            step.input = json.loads(json.dumps(step.input))
        unpacked = unpack(pack(trial))
        assert (unpacked.info, encode(unpacked.steps)) == (apart.info, encode(apart.steps))
        assert digest_trial(trial, masks) == digest_trial(apart, masks) == digest_trial(unpacked, masks)


def test_a_text_that_an_earlier_trial_had_is_still_masked_and_counted():
    def digest(**settings):
        (trial,) = derive_trials([spans(case(llm("Where is ORD-4471?", "The key is [REDACTED].")))])
        return digest_trial(trial, Rules(Settings(**settings)).masks)

    first, again, masked = digest(), digest(), digest(mask_patterns=[r"ORD-\d+"])
    assert first.redacted == again.redacted == 1 and first.fingerprint == again.fingerprint
    assert masked.masked > first.masked and masked.fingerprint != first.fingerprint


def test_linear_rates_give_the_price_tables_own_figure():
    chance, tiered = random.Random(2), 0
    for provider in get_snapshot().providers:
        for model in provider.models:
            listed = model.prices[-1].prices if isinstance(model.prices, list) else model.prices
            price = prices._Price(listed)
            tiered += bool(price.tier_starts)
            edges = [start + over for start in price.tier_starts for over in (0, 1, 999)]
            for size in (chance.choice([0, 1, chance.randrange(10**6)]), *edges):
                read, written = (chance.choice([0, chance.randint(0, size // 2)]) for _ in range(2))
                output = chance.randrange(5000)
                cached = {"cache_read_tokens": read or None, "cache_write_tokens": written or None}
                try:
                    usage = Usage(input_tokens=size, output_tokens=output, **cached)
                    expected = float(listed.calc_price(usage)["total_price"])
                except ValueError:
                    expected = None
                assert prices._cost(price, size, output, read, written) == expected, model.id
    assert tiered


@pytest.fixture
def runs(tmp_path):
    made = [open_store(tmp_path / "store").run(name) for name in "ab"]
    for side, run in enumerate(made):
        traces = (long_trace(number, 3, side) for number in [*range(31), 0, 1])  # two cases have two trials
        add_spans(run, as_spans(traces, side), Redactor())
    return made


def compare(runs, judge):
    rules = Rules(Settings())
    return compare_sides(*(side_of(Source(run.name, Snapshot.of(run)), rules) for run in runs), rules, judge)


def test_chunks_judged_in_workers_give_the_same_comparison(runs, monkeypatch):
    alone = compare(runs, map)
    monkeypatch.setattr(judging, "_CHUNK_STEPS", 10)
    monkeypatch.setattr(judging, "attribute_trials", lambda *_: pytest.fail("judged in this process"))
    with Workers() as workers:
        assert encode(compare(runs, workers.map)) == encode(alone)
    assert sum(case.verdict == "fail" for case in alone.cases) == 4


def test_a_run_derived_in_shards_is_the_same_to_the_byte(runs, monkeypatch):
    def derived():
        shutil.rmtree(runs[0].path / "cache", ignore_errors=True)
        found = Derived(Snapshot.of(runs[0]), digester(Rules(Settings()).masks))
        return len(found.load.segments), encode([found.digests, list(found.load())]), len(found.infos)

    alone = derived()
    monkeypatch.setattr(update, "_MANY_SPANS", 0)
    monkeypatch.setattr(workers, "cores", lambda: 2)
    monkeypatch.setattr(ShardPlan, "turns", lambda *_: pytest.fail("read in one pass"))
    shared = derived()
    assert shared[0] > alone[0] and shared[1:] == alone[1:] and alone[2] == 33


def compared(runs, **settings):
    comparison = compare_sources("a", "b", Settings(store=str(runs[0].store_root.path), **settings))
    comparison.id = comparison.created = ""
    return comparison


def afresh(runs, **settings):
    for run in runs:
        shutil.rmtree(run.path / "cache")
    return compared(runs, **settings)


@pytest.mark.parametrize("level", ["exact", "meaning", "actions", "effects"])
def test_a_cached_attribution_is_judged_as_a_fresh_one(runs, monkeypatch, level):
    rules = {"level": level, "effects": ["check_*", "get_*"]}
    compared(runs, level="actions")
    with monkeypatch.context() as patch:
        patch.setattr(judging, "attribute_trials", lambda *_: pytest.fail("attributed again"))
        again = compared(runs, **rules)
    assert again.divergences and encode(again) == encode(afresh(runs, **rules))


@pytest.mark.parametrize(
    "settings",
    [{"tolerances": {"next_order": 1}}, {"mask_paths": ["order"]}, {"mask_patterns": [" It is late."]}],
)
def test_an_attribution_is_not_reused_for_other_settings(runs, settings):
    before, after = compared(runs), compared(runs, **settings)
    assert encode(before) != encode(after) == encode(afresh(runs, **settings))


def test_an_attribution_is_not_reused_for_other_spans_with_the_same_ids(runs):
    before = compared(runs)
    runs[0].delete()
    add_spans(runs[0], as_spans(long_trace(number, 2, 0) for number in range(31)), Redactor())
    assert encode(before) != encode(compared(runs)) == encode(afresh(runs))


def test_attributions_are_kept_while_the_candidate_only_gains_trials(runs, monkeypatch):
    compared(runs)
    add_spans(runs[1], as_spans([long_trace(99, 3, 1)], 4), Redactor())
    with monkeypatch.context() as patch:
        patch.setattr(judging, "attribute_trials", lambda *_: pytest.fail("attributed again"))
        again = compared(runs)
    assert encode(again) == encode(afresh(runs))
    *_, tool, _ = as_spans([long_trace(10, 3, 1)])
    root = next(s for s in Snapshot.of(runs[1]).spans() if s.attributes.get("otelreplay.case") == "case 10")
    late = msgspec.structs.replace(tool, trace_id=root.trace_id, parent_span_id=root.span_id)
    add_spans(runs[1], [late], Redactor())
    assert encode(again) != encode(compared(runs)) == encode(afresh(runs))


@pytest.mark.parametrize(
    ("query", "reads_content"),
    [
        ("SELECT model, sum(input_tokens) FROM steps GROUP BY 1", False),
        ("SELECT count(*) FROM (SELECT * FROM steps)", False),
        ("DESCRIBE steps", False),
        ("SELECT * EXCLUDE (start_time) FROM steps", True),
        ("SELECT count(*) FROM steps WHERE input IS NULL", True),
        ("SELECT count(output) FROM steps", True),
        ("SELECT count(TRY(output::JSON)) FROM steps", True),
        ("SELECT max(length(s::VARCHAR)) FROM steps s", True),
        ("SELECT count(*) FROM steps NATURAL JOIN steps other", True),
        ("SELECT max(length(COLUMNS('put$'))) FROM steps", True),
    ],
)
def test_content_columns_are_built_only_for_a_query_that_reads_it(runs, query, reads_content):
    store = Store(runs[0].store_root.path)
    found = store.sql(query)
    assert any(runs[0].path.glob("cache/*.steps")) == reads_content
    assert sorted(found.rows(), key=repr) == sorted(store.sql(f"SELECT 1; {query}").rows(), key=repr)


def test_a_judge_that_loses_a_chunk_cannot_pass(runs):
    with pytest.raises(RuntimeError, match="lost"):
        compare(runs, lambda *_: [])


def test_a_busy_receiver_flushes_to_parquet_in_a_worker(monkeypatch):
    monkeypatch.setattr(group_commit, "_WORKER_BYTES", 0)
    monkeypatch.setattr(group_commit, "cores", lambda: 2)
    monkeypatch.setattr(parquet, "flush_journal", lambda *_, **__: None)  # but only in this process
    with receiver() as server:
        assert [server.send(numbered(0, 30)).status for _ in range(2)] == [200, 200]
    assert len(in_parquet()) == 30


def _where(number):
    return number, os.getpid()


@pytest.mark.slow
def test_a_pool_on_two_cores_is_this_process_and_one_worker(monkeypatch):
    monkeypatch.setattr(workers, "cores", lambda: 2)
    with workers.pool() as pool:
        numbers, processes = zip(*pool.map(_where, range(50)), strict=True)
    assert numbers == tuple(range(50))
    assert os.getpid() in processes and len(set(processes)) == 2


def _dies_elsewhere(parent):
    return "here" if os.getpid() == parent else os._exit(1)


def test_the_work_of_a_dead_worker_is_done_here():
    with Workers() as workers:
        assert list(workers.map(_dies_elsewhere, [os.getpid()] * 3)) == ["here"] * 3


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_workers_exit_when_their_parent_is_killed():
    script = """if True:
        import os
        from otelreplay.runtime.workers import Workers
        workers = Workers()
        print(*workers.map(os.readlink, ["/proc/self"]), os.getpid(), flush=True)
        os.kill(os.getpid(), 9)
    """
    worker, parent = subprocess.run([sys.executable, "-c", script], capture_output=True).stdout.split()
    assert worker != parent

    def has_exited():
        try:
            return not Path("/proc", worker.decode(), "cmdline").read_bytes()  # a zombie has none
        except (FileNotFoundError, ProcessLookupError):
            return True

    eventually(has_exited, 30)


def test_a_script_without_a_main_guard_runs_once(runs, tmp_path):
    script = tmp_path / "script.py"
    script.write_text(
        "import os, otelreplay\n"
        "from otelreplay.runner import comparing\n"
        "from otelreplay.runtime import workers\n"
        "from otelreplay.store.cache import update\n"
        "update._MANY_SPANS = comparing._MANY_CHUNKS = 0\n"
        "workers.cores = lambda: 2\n"
        f"print(otelreplay.compare('a', 'b', store={str(runs[0].store_root.path)!r}).verdict)\n"
        "print(os.times().children_user > 0.1)\n"
    )
    done = subprocess.run([sys.executable, script], capture_output=True, text=True, check=True)
    assert (done.stdout, done.stderr) == ("fail\nTrue\n", "")


def test_a_damaged_cache_is_an_error_once(runs):
    derived = Derived(Snapshot.of(runs[0]))
    ids, load = [derived.infos[0].id], pickle.loads(pickle.dumps(derived.load))
    before = list(load(ids))
    with load.segments[0].path("trials").open("r+b") as file:
        file.seek(40)
        file.write(b"damage")
    with pytest.raises(OtelreplayError, match="try again"):
        list(derived.load(ids))
    assert list(Derived(Snapshot.of(runs[0])).load(ids)) == before


@pytest.mark.parametrize("is_terminal", [True, False])
def test_progress_shows_only_on_a_terminal(monkeypatch, is_terminal):
    stream = io.StringIO()
    stream.isatty = lambda: is_terminal
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(progress, "_QUIET_SECONDS", 0)
    assert list(progress.progress("abc", "[work]", 3)) == ["a", "b", "c"]
    if is_terminal:
        assert "[work]: 2 of 3" in stream.getvalue() and stream.getvalue().endswith("\x1b[2K")  # erased
    else:
        assert stream.getvalue() == ""
