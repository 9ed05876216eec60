"""The traces of one conversation are one trial. Only independent attempts count as repeated trials."""

import random
import shutil
import sys

import pytest
from msgspec.structs import replace

from otelreplay.conventions.assembly import conversations as joining
from otelreplay.conventions.assembly.trials import derive_trials
from otelreplay.model.span import Resource, Scope
from tests.support.commands import APPS, ROOT, cli, column, run
from tests.support.receivers import receiver
from tests.support.replays import provider
from tests.support.traces import (
    NOW,
    agent,
    answers,
    asks,
    case,
    compared,
    llm,
    save,
    spans,
    story,
    text,
    tool,
    traces_of,
    trials,
)

__all__ = ["provider"]
LEVELS = [{"level": "exact"}, {"level": "actions"}, {"level": "effects", "effects": ["refund", "pay"]}]
AGENTS = ["chat", "decorated", "responses", "claude", "gemini", "approvals"]


def loop(total=84, task="Refund A-1.", with_tools=False, window=99, ids="call_"):
    """A plain tool loop, in which each call is a trace of its own."""
    history, made = [task], []
    plan = [("note", {"page": n}, f"note {n}") for n in range(4)]
    plan += [("look", {}, {"total": total}), ("refund", {"usd": total}, "done")]
    for at, (name, arguments, result) in enumerate(plan):
        asked = asks((call_id := ids and f"{ids}{at}", name, arguments))
        made += [llm(history[-window:], asked), *[tool(name, arguments, result)] * with_tools]
        history = [*history, asked, answers(call_id, result)]
    return [*made, llm(history[-window:], "Refunded.")]


def shapes(source):
    return [(trial.info.case_name, len(trial.steps)) for trial in trials(source)]


@pytest.mark.parametrize("settings", LEVELS)
@pytest.mark.parametrize("options", [{}, {"with_tools": True}, {"window": 3}, {"ids": None}], ids=str)
def test_a_loop_is_one_trial_whose_cause_is_the_tool(options, settings):
    assert [name for name, _ in shapes(loop(**options))] == ["Refund A-1."]
    assert compared(loop(**options), loop(**options), later=500, **settings).verdict == "pass"
    changed = compared(loop(**options), loop(8400, **options), **settings)
    assert (changed.verdict, [(c.name, c.change) for c in changed.causes]) == ("fail", [("look", "output")])


def test_a_tool_that_runs_twice_for_one_request_fails():
    once = loop(with_tools=True)
    twice = compared(once, [*once[:-1], *once[-2:]], level="effects", effects=["refund"])
    assert (twice.verdict, story(twice)) == ("fail", ["refund added ROOT"])


def test_each_fresh_start_of_a_task_is_a_trial():
    assert shapes(loop() * 3 + loop(task="Refund B-2.")) == [("Refund A-1.", 7)] * 3 + [("Refund B-2.", 7)]


@pytest.mark.parametrize("seed", range(10))
def test_conversations_that_interleave_are_told_apart_in_any_order_of_arrival(seed):
    chance = random.Random(seed)
    waiting = [loop(task=f"Task {n % 3}.", ids=chance.choice(["call_", f"c{n}_"])) for n in range(6)]
    calls = []
    while waiting := [rest for rest in waiting if rest]:
        calls.append(chance.choice(waiting).pop(0))
    traces = traces_of(calls)
    chance.shuffle(traces)
    found = [(trial.info.case_name, len(trial.steps)) for trial in derive_trials(traces)]
    assert sorted(found) == sorted([(f"Task {n % 3}.", 7) for n in range(6)])


@pytest.mark.parametrize("seed", range(5))
def test_equal_tool_calls_go_to_the_conversations_that_made_them(seed):
    def talk(n):
        asked, result = asks((f"c{n}", "open_ticket", {})), f"ticket {n % 4}"
        last = llm([f"Task {n}.", asked, answers(f"c{n}", result)], "Done.")
        return [llm(f"Task {n}.", asked), tool("open_ticket", {}, result), last]

    def run(chance):
        waiting, calls = [talk(n) for n in range(12)], []
        while waiting := [rest for rest in waiting if rest]:
            calls.append(chance.choice(waiting).pop(0))
        return calls

    assert compared(run(random.Random(seed)), run(random.Random(seed + 9))).verdict == "pass"


@pytest.mark.slow
def test_the_work_of_joining_grows_with_the_number_of_traces(monkeypatch):
    tried, usual = [], joining._may_join
    monkeypatch.setattr(joining, "_may_join", lambda *cases: tried.append(1) or usual(*cases))
    counts = []
    for size in (100, 400):
        tried.clear()
        assert len(trials([call for call in loop()[:2] for _ in range(size)])) == size
        counts.append(len(tried))
    assert counts[1] < 6 * counts[0]


def turns(key, ids, scale=1):
    """Only the id ties each "Yes." to its order."""
    return [
        agent("bot", step, asked=said, **{key: thread})
        for n, thread in enumerate(ids)
        for said, step in (
            (f"Refund {n}.", llm("q", "Sure?")),
            ("Yes.", tool("pay", {"usd": (n + 1) * scale})),
        )
    ]


@pytest.mark.parametrize("key", ["gen_ai.conversation.id", "session.id"])
def test_a_shared_id_joins_turns(key):
    assert shapes(turns(key, "abcdefgh")) == [(f"Refund {n}.", 4) for n in range(8)]
    assert compared(turns(key, "abcdefgh"), turns(key, "stuvwxyz"), level="actions").verdict == "pass"
    assert compared(turns(key, "abcdefgh"), turns(key, "stuvwxyz", 100), level="actions").verdict == "fail"


def test_a_fixed_thread_id_does_not_join_trials():
    assert shapes(turns("gen_ai.conversation.id", "a") * 3) == [("Refund 0.", 4)] * 3


def test_a_session_of_tasks_that_run_side_by_side_is_not_a_conversation():
    tasks = [spans(agent("bot", llm(said, "Done."), **{"session.id": "batch"})) for said in ("One", "Two")]
    assert sorted(shapes(tasks)) == [("One", 2), ("Two", 2)]


def test_blocks_and_cases_with_names_of_their_own_stay_apart():
    for labels in ([{"otelreplay.trial": n} for n in "12"], [{"otelreplay.case": n} for n in "ab"]):
        calls = [replace_attributes(call, more) for call, more in zip(loop()[:2], labels, strict=True)]
        assert len(trials(calls)) == 2
    assert shapes([replace_attributes(call, {"otelreplay.case": "mine"}) for call in loop()]) == [("mine", 7)]


def replace_attributes(node, more):
    node.attributes |= more
    return node


def test_an_example_in_a_prompt_does_not_link_traces():
    shots = ["Great!", text("assistant", "positive")]
    assert len(trials([llm([*shots, f"Review {n}"], "positive") for n in range(4)])) == 4


def test_a_resume_with_no_thread_id_follows_the_pause_and_names_no_case():
    def paused(n):
        return agent("bot", tool("pay", {"n": n}, error="GraphInterrupt: (Pay?)"), asked=f"Pay {n}.")

    resumed = [agent("bot", tool("pay", {"n": n}), asked='{"resume": true}') for n in range(3)]
    assert shapes([turn for n in range(3) for turn in (paused(n), resumed[n])]) == [
        (f"Pay {n}.", 4) for n in range(3)
    ]


def test_resumes_whose_start_is_missing_are_not_repeated_trials():
    def resumes(scale):
        return [agent("bot", tool("pay", {"usd": n * scale}), asked='{"resume": true}') for n in range(1, 20)]

    assert compared(resumes(1), resumes(1), level="actions").verdict == "pass"
    assert compared(resumes(1), resumes(100), level="actions").verdict == "fail"


def test_stages_that_are_given_the_same_words_are_not_repeated_trials():
    def stages(last="no", count=12):
        return [llm("The ticket.", last if n == count - 1 else f"{n}", f"Stage {n}.") for n in range(count)]

    assert compared(stages(), stages()).verdict == "pass"
    assert story(compared(stages(), stages("yes"))) == ["gpt-4o-mini output ROOT"]
    assert compared(stages(), stages()[:-1]).verdict == "fail"


def test_conversations_that_begin_alike_are_not_repeated_trials():
    def talks(wrong=None):
        greeted = ["Hi", text("assistant", "Hello.")]
        paid = [asks(("c", "pay", {"usd": n * (100 if n == wrong else 1)})) for n in range(12)]
        return [c for n in range(12) for c in (llm("Hi", "Hello."), llm([*greeted, f"Pay {n}."], paid[n]))]

    assert compared(talks(), talks(), level="actions").verdict == "pass"
    assert compared(talks(), talks(wrong=5), level="actions").verdict == "fail"


def test_a_prompt_that_varies_from_process_to_process_is_noise():
    def attempts(start):
        made = traces_of([llm("Task", asks(("c", "pay", {})), f"Example {start + n}") for n in range(8)])
        return [[replace(s, resource=Resource({"service.instance.id": s.span_id}))] for (s,) in made]

    comparison = compared(attempts(0), attempts(50)[:3], level="actions")
    assert (comparison.verdict, comparison.cases[0].baseline_trials) == ("pass", 8)


def test_the_wait_between_two_turns_does_not_count_as_the_current_time():
    def talk(hour):
        said = f"Due 2026-05-29T{hour}:00:07Z"
        turn = [agent("bot", llm(q, a), **{"session.id": "s"}) for q, a in (("Hi", "Yes?"), ("When?", said))]
        return [spans(turn[0]), spans(turn[1], NOW + 3 * 86400)]

    assert compared(talk(10), talk(11)).verdict == "fail"


def lone(node, scope, at=NOW):
    return [replace(span, scope=Scope(scope)) for span in spans(node, at)]


@pytest.mark.parametrize(
    ("other", "calls"),
    [
        (llm("Spam?", "yes"), 1),
        (llm("Refund?", "yes"), 2),
        (llm("Spam?", "yes", **{"gen_ai.response.id": "two"}), 2),
        (llm("Spam?", "yes", **{"otelreplay.case": "another"}), 2),
    ],
)
def test_calls_that_overlap_are_one_only_on_evidence(other, calls):
    first = case(llm("Spam?", "yes", **{"gen_ai.response.id": "one"}))
    found = trials([lone(first, "framework"), lone(other, "sdk")])
    assert sum(step.kind == "llm" for trial in found for step in trial.steps) == calls


def test_quick_calls_one_after_the_other_are_all_kept():
    made = [lone(llm("q", "ok", **{"gen_ai.response.id": "x"}), f"sdk {n % 2}") for n in range(16)]
    quick = [[replace(s, start_ns=n * 2000, end_ns=n * 2000 + 1000)] for n, (s,) in enumerate(made)]
    assert len(trials(quick)) == 16


@pytest.mark.slow
def test_files_and_the_receiver_join_alike():
    with receiver() as live:
        for trace in reversed(traces_of(loop())):
            assert live.send(trace).status == 200
    assert cli("ingest", save("loop.jsonl", loop()), "--run", "file").code == 0
    assert column("SELECT count(DISTINCT trial) FROM steps GROUP BY run") == [1, 1]
    assert cli("compare", "main", save("bad.jsonl", loop(8400)), "--level", "actions").code == 1


def under(provider, *command, name, **variables):
    provider.requests.clear()  # The mock numbers its answers, so each run starts from zero.
    app = sys.executable, APPS / "conversations.py", name
    return run(
        "otelreplay", *command, "--", *app, OTEL_PYTHON_DISABLED_INSTRUMENTATIONS="openai", **variables
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", AGENTS)
def test_a_real_agent_against_a_baseline_that_holds_its_turns_as_trials(provider, name):
    shutil.copytree(ROOT / "tests/fixtures/release-1-turns" / name, "baselines/v1")
    assert "3 cases, 3 trials" in under(provider, "record", "--run", "same", name=name).err
    assert (ran := cli("compare", "v1", "same")).code == 0, ran.out
    assert (ran := under(provider, "replay", "v1", name=name)).code == 0, ran.out
    assert not provider.requests

    under(provider, "record", "--run", "bad", name=name, SKY="hail", SCALE="100")
    result = cli("compare", "v1", "bad", "--format", "json").json
    cause = ("pay", "input", 3) if name == "approvals" else ("forecast", "output", 3)
    assert [(c["name"], c["change"], c["cases"]) for c in result["causes"]] == [cause]

    if name == "chat":
        cli("baseline", "set", "v1", "same", "--case", "*Oslo*").refused("without --case")
    assert cli("baseline", "set", "v1", "same").code == cli("baseline", "verify", "v1").code == 0
    assert cli("compare", "v1", "same").code == 0


@pytest.mark.slow
def test_trials_of_one_command_stay_trials_under_a_fixed_thread_id(provider):
    assert (
        "3 cases, 6 trials" in under(provider, "record", "--trials", "2", "--run", "a", name="approvals").err
    )
