"""Properties that hold for any generated program, and faults planted in programs and public traces."""

import random

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from otelreplay.capture.convert import Converter, attributes_of
from tests.benchmarks import attribution, trials
from tests.support.programs import Execution, plant
from tests.support.traces import NOW, agent, case, compared, llm, story, together, tool

SEEDS = st.integers(0, 10**6)


def ran(seed, faults=None, chance=0, at=NOW):
    provider, exporter = TracerProvider(shutdown_on_exit=False), InMemorySpanExporter()
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    Execution(provider.get_tracer("programs"), seed, faults or {}, chance=random.Random(chance)).run(
        at * 10**9
    )
    return [Converter().whole(span, attributes_of(span), {}) for span in exporter.get_finished_spans()]


@pytest.mark.slow
@given(SEEDS)
def test_a_run_equals_itself(seed):
    trace = ran(seed, plant(seed))
    assert (compared(trace, trace).verdict, compared(trace, trace).divergences) == ("pass", [])


def any_tree(seed, last):
    """Few names and values, so that many steps look alike; containers may be empty and silent."""
    pick = random.Random(seed).choice

    def node(depth):
        kind = pick(["tool", "llm", "agent", "agent", "together"] if depth < 4 else ["tool", "llm"])
        if kind == "llm":
            return llm(pick("pq"), pick("ab"), system=pick([None, "s"]))
        children = [node(depth + 1) for _ in range(pick([0, 0, 1, 2, 3]))] if depth < 4 else []
        if kind == "tool":
            return tool(pick("AB"), {"n": pick([1, 2])}, pick("xy"), children=children[:1])
        if kind == "together" and children:
            return together(*children)
        return agent(pick("xy"), *children, asked=pick([None, "p", "q"]), answer=pick([None, None, "a"]))

    return case(*(node(0) for _ in range(pick([1, 2, 4]))), tool("last", result=last))


@pytest.mark.slow
def test_one_change_in_any_tree_is_one_divergence():
    found = {seed: story(compared(any_tree(seed, "old"), any_tree(seed, "new"))) for seed in range(300)}
    assert {seed: rows for seed, rows in found.items() if rows != ["last output ROOT"]} == {}


@pytest.mark.slow
@given(SEEDS, SEEDS)
def test_ids_clocks_span_order_and_the_order_of_concurrent_steps_change_nothing(seed, chance):
    again = ran(seed, chance=chance + 1, at=NOW + chance)
    random.Random(chance).shuffle(again)
    comparison = compared(ran(seed), again)
    assert (comparison.verdict, comparison.divergences) == ("pass", [])


@pytest.mark.slow
@given(SEEDS, SEEDS)
def test_every_cascade_leads_to_a_root_cause(seed, other):
    for candidate in (ran(seed, plant(seed), chance=1), ran(other)):
        candidate[-1].attributes["otelreplay.case"] = f"case-{seed}"
        rows = compared(ran(seed), candidate).divergences
        roots = {row.span_id for row in rows if row.role == "root_cause"}
        assert all(
            set(row.caused_by) <= roots - {row.span_id} and (row.caused_by or row.span_id in roots)
            for row in rows
        )
        assert len({row.span_id for row in rows}) == len(rows)


@pytest.mark.slow
@given(SEEDS)
def test_a_fault_never_passes_and_the_same_input_gives_the_same_output(seed):
    faults = plant(seed)
    old, new = ran(seed), ran(seed, faults, chance=1)
    first = compared(old, new)
    assert first.verdict == ("fail" if faults else "pass")
    assert msgspec.json.encode(first) == msgspec.json.encode(compared(old[::-1], new[::-1]))


def assert_good(score):
    assert score.exact >= 0.98 * score.cases, score
    assert score.right_causes >= 0.95 * score.cascades > 0, score
    assert score.false_alarms == 0 < score.unchanged


@pytest.mark.slow
def test_faults_planted_in_programs_are_found():
    assert_good(attribution.generated(range(150)))


@pytest.mark.slow
def test_faults_planted_in_the_public_data_are_found(shared):
    assert_good(attribution.planted(shared / "planted"))


@pytest.mark.slow
def test_real_trials_of_an_unchanged_agent(shared):
    real = trials.Trials(shared / "trials")
    verdicts = trials.effects(real)
    assert set(verdicts["pass/pass"]) == {"pass"}
    assert verdicts["pass/fail"]["fail"] >= 0.75 * verdicts["pass/fail"].total()
    assert trials.splits(real, 3)["pass"] == trials.splits(real, 3, removed=0.6)["named first"] == 3
