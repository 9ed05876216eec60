"""What a comparison of two populations names, and what it leaves alone."""

import json
import math
import random
from dataclasses import replace
from functools import cache

import msgspec
import pytest

from otelreplay.unpaired import statistics
from otelreplay.unpaired.statistics import Sample
from tests.benchmarks.unpaired import is_named_alone, split_alarms, tau_bench
from tests.support.traces import NOW, agent, llm, spans, tool
from tests.support.traffic import PLANTED, PROMPT, between, drawn, judged, named, pool, traffic

PROMPT_CHANGED = [("llm", "bot", "prompt")]
ERRORS = ("tool", "lookup_order", "error")
DAY = 86_400


@cache
def usual():
    return pool(traffic(700))


def against_usual(count=200, settings=None, **changes):
    return between(usual(), pool(traffic(count, 1, start=NOW + 3 * DAY, **changes)), **settings or {})


def made(count, seed, make, start=NOW):
    chance = random.Random(seed)
    return pool([spans(make(chance, f"Ticket {seed} {at}"), start + at) for at in range(count)])


def prompted(write, seed, count=150, start=NOW):
    def make(chance, asked):
        return agent("bot", llm(asked, "Done.", write(chance)), asked=asked)

    return made(count, seed, make, start)


def calling(call, seed, count=100):
    return made(count, seed, lambda chance, asked: agent("bot", call(chance), asked=asked))


@pytest.mark.slow
@pytest.mark.parametrize("kind", PLANTED)
def test_a_planted_change_is_named_alone(kind):
    deploy, wanted = PLANTED[kind]
    is_subtle = kind in ("tool called more", "outcomes", "loops", "cut answers", "refusals", "empty results")
    comparison = against_usual(700 if is_subtle or kind.startswith("error") else 200, deploy=deploy)
    assert is_named_alone(comparison, wanted), named(comparison.causes)
    assert comparison.verdict == ("pass" if kind in ("latency", "tokens", "input mix") else "fail")
    cause = comparison.causes[0]
    first = cause.evidence.measures[0]
    assert first.interval[0] - 1e-9 <= first.candidate - first.baseline <= first.interval[1] + 1e-9
    assert cause.nature == "change" and len(cause.evidence.examples) == 3
    assert sum(it.trials for it in cause.evidence.timeline) == first.baseline_trials + first.candidate_trials


@pytest.mark.slow
def test_unchanged_traffic_passes_however_it_is_split():
    assert split_alarms(usual(), 30, 350) == {"pass": 30, "with any shift": 0}


@pytest.mark.slow
def test_real_trials_pass_also_when_whole_tasks_go_to_one_side(shared):
    real = tau_bench(shared / "trials")
    assert split_alarms(real, 10, 50)["pass"] == 10
    assert split_alarms(real, 30, 12, real.read("ids").cases)["pass"] == 30


@pytest.mark.slow
def test_other_names_dates_and_retrieved_texts_are_no_change_of_prompt():
    articles = ("Lamps are shipped in two boxes on the same day.", "The kettle has a warranty of two years.")
    comparison = against_usual(names=("Mo", "Nia", "Olu", "Pia"), articles=articles)
    assert (comparison.verdict, comparison.causes) == ("pass", [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "added"),
    [
        ("Refund at most $100 to {}.", "Refund at most $1000 to {}.", "$1000"),
        ("Hi {}. Never refund twice.", "Hi {}. Refund twice.", "Refund twice"),
        ("Hi {}. Be kind.", "Hi {}. Be kind. Be brief.", "Be brief."),
        ("{}: yes {}", "{}: no {}", "no"),
        ("{}. Look it up. Then refund.", "{}. Then refund. Look it up.", "refund. Look"),
        ("{}、必ず注文を確認してください。", "{}、必ず返金を確認してください。", "返金"),
        ("{} कृपया पहले आदेश देखें", "{} कृपया पहले रसीदें देखें", "रस"),
        ("For {}: offers end on 2027-01-31.", "For {}: offers end on 2027-03-31.", None),
    ],
)
def test_an_edit_between_slots_is_found(old, new, added):
    def filled(template):
        return lambda chance: template.replace("{}", f"N{chance.randrange(999)}")

    comparison = between(prompted(filled(old), 0, 60), prompted(filled(new), 1, 60))
    assert named(comparison.causes) == PROMPT_CHANGED
    assert added is None or added in " ".join(comparison.causes[0].evidence.added)
    assert between(prompted(filled(old), 0, 60), prompted(filled(old), 1, 60)).causes == []


def test_todays_date_and_weekday_are_slots_even_if_each_side_is_one_day():
    old = prompted(lambda _: "Today is Thursday, 2026-05-28. Offers end on 2026-05-28.", 0, 40)
    new = prompted(lambda _: "Today is Friday, 2026-05-29. Offers end on 2026-05-28.", 1, 40, NOW + DAY)
    assert between(old, new).causes == []


@pytest.mark.slow
def test_an_edit_is_found_in_a_prompt_that_few_trials_use_or_that_few_trials_got():
    def routed(ending):
        billing = "You settle disputes about bills for {}. Read the invoice first, and then " + ending
        return lambda chance: (billing if chance.random() < 0.2 else "Greet {}.").format(chance.random())

    old = prompted(routed("ask."), 0, 300)
    assert named(between(old, prompted(routed("pay."), 1, 300)).causes) == PROMPT_CHANGED
    assert between(old, prompted(routed("ask."), 1, 300)).causes == []
    canary = pool(traffic(170, 1) + traffic(30, 2, prompt=PROMPT.replace("thorough", "brief")))
    assert named(between(usual(), canary).causes) == PROMPT_CHANGED


def test_one_arm_of_an_experiment_is_replaced():
    old, new = (
        prompted(lambda c, arm=arm: c.choice(["Be kind.", arm]), 0) for arm in ("Be brief.", "Be rude.")
    )
    assert named(between(old, new).causes) == PROMPT_CHANGED


@pytest.mark.slow
def test_a_template_in_the_users_message_is_a_prompt_but_what_users_ask_is_not():
    def bare(templates, seed):
        return made(100, seed, lambda chance, asked: llm(chance.choice(templates).format(asked), "Done."))

    old = bare(["Summarise this ticket in one line: {}"], 0)
    assert named(between(old, bare(["Summarise this ticket in ten lines: {}"], 1)).causes) == [
        ("llm", "model", "prompt")
    ]
    mixed = between(old, bare(["Summarise this ticket in one line: {}", "Where is my parcel? {}"], 1))
    assert (mixed.verdict, named(mixed.causes)) == ("pass", [("input", "mix", "input")])


def test_a_tool_definition_with_a_slot_and_an_unknown_attribute_are_compared():
    def side(description, effort, seed):
        def make(chance):
            defined = [{"name": "search", "description": f"{description} for customer {chance.random()}"}]
            extra = {"gen_ai.tool.definitions": json.dumps(defined), "gen_ai.request.novel_effort": effort}
            return llm("Hi", "Done.", **extra)

        return calling(make, seed, 40)

    old = side("Search the orders", "low", 0)
    assert named(between(old, side("Search the archive", "low", 1)).causes) == [("llm", "bot", "tools")]
    assert named(between(old, side("Search the orders", "high", 1)).causes) == [("llm", "bot", "parameters")]
    assert between(old, side("Search the orders", "low", 1)).causes == []


@pytest.mark.slow
@pytest.mark.parametrize("baseline_retries", [True, False])
def test_retries_stand_under_the_error_that_they_follow(baseline_retries):
    old = pool(traffic(300, retries=True)) if baseline_retries else usual()
    (cause,) = between(old, pool(traffic(300, 1, errors=0.3, retries=True))).causes
    assert named([cause, *cause.effects]) == [ERRORS, ("tool", "lookup_order", "added")]


@pytest.mark.slow
def test_loops_in_other_trials_than_the_errors_are_a_cause_of_their_own():
    comparison = against_usual(300, errors=0.3, loops=0.3)
    assert named(comparison.causes) == [ERRORS, ("tool", "lookup_order", "added")]


def test_errors_stand_under_the_arguments_that_cause_them():
    def side(wrong, seed):
        def call(chance):
            is_wrong = chance.random() < wrong
            return tool(
                "pay", {"unit": "cents" if is_wrong else "usd"}, error="bad unit" if is_wrong else None
            )

        return calling(call, seed, 150)

    (cause,) = between(side(0.03, 0), side(0.4, 1)).causes
    assert named([cause, *cause.effects]) == [("tool", "pay", "input"), ("tool", "pay", "error")]


@pytest.mark.slow
def test_a_moved_mix_takes_its_effects_but_hides_no_fault():
    comparison = against_usual(300, refund_requests=0.85, errors=0.3)
    assert (comparison.verdict, named(comparison.causes)) == ("fail", [ERRORS, ("input", "mix", "input")])
    (effect,) = comparison.causes[1].effects
    assert (effect.name, effect.change, effect.fails) == ("issue_refund", "added", False)


@pytest.mark.slow
def test_a_fault_in_just_the_requests_that_became_more_common_still_fails():
    def side(refunds, failures, seed):
        def make(chance, _):
            if chance.random() >= refunds:
                return agent("bot", tool("track"), asked=f"Parcel {chance.random()}", outcome="pass")
            outcome = "fail" if chance.random() < failures else "pass"
            return agent("bot", tool("refund"), asked=f"Refund {chance.random()}", outcome=outcome)

        return made(250, seed, make)

    old = side(0.3, 0.4, 0)
    assert between(old, side(0.8, 0.4, 1)).verdict == "pass"
    worse = between(old, side(0.8, 0.95, 1))
    assert (worse.verdict, worse.causes[0].kind) == ("fail", "outcome")


@pytest.mark.slow
def test_trials_that_only_repeat_their_cases_add_no_certainty():
    def side(seed, errors, times):
        return [drawn(pool(traffic(80, seed, errors=errors)), {seed: slice(None)})] * times

    once, repeated = (judged(*side(0, 0.02, times), *side(1, 0.7, times)) for times in (1, 5))
    stored = msgspec.json.decode(msgspec.json.encode(repeated))
    low, high = once.causes[0].shift.interval
    assert stored["causes"][0]["shift"]["interval"] == pytest.approx([low, high], abs=0.01)


def test_an_error_in_the_result_counts_and_fewer_errors_pass():
    healthy = calling(lambda _: tool("pay", {}, {"paid": True}), 0)
    broken = calling(lambda c: tool("pay", {}, {"error": "no"} if c.random() < 0.5 else {"paid": True}), 1)
    worse, better = between(healthy, broken), between(broken, healthy)
    assert (worse.verdict, better.verdict) == ("fail", "pass")
    assert named(worse.causes) == named(better.causes) == [("tool", "pay", "error")]


def test_ids_and_dates_in_arguments_and_keys_may_move_on():
    def side(day, first):
        def call(chance):
            number = first + chance.randrange(500)
            given = {"order_id": number, "code": f"A-{number}", "day": day, "on": f"2026-06-{day}"}
            return tool("find", given, {str(number): {"total": 1}})

        return calling(call, day)

    assert between(side(15, 1000), side(17, 9000)).causes == []


def test_masks_hide_arguments_fields_and_slots():
    def side(word):
        steps = (
            llm("Hi", "Done.", f"You serve shop {word}."),
            tool("find", {"shard": word}, {"meta": {word: 1}}),
        )
        return [spans(agent("bot", *steps, asked=f"Ticket {at}"), NOW + at) for at in range(40)]

    masks = {"mask_paths": ["input.shard", "output.meta"], "mask_patterns": ["shop \\w+"]}
    assert len(between(pool(side("north")), pool(side("south"))).causes) == 3
    assert between(pool(side("north"), **masks), pool(side("south"), **masks)).causes == []


@pytest.mark.slow
def test_usage_fails_only_over_a_budget_and_levels_decide_what_else_fails():
    slow = pool(traffic(200, 1, lookup_ms=400, prompt="Be brief."))
    verdicts = {
        name: between(usual(), slow, level="actions", budgets={"time": name}).verdict
        for name in ("10%", "500%")
    }
    assert verdicts == {"10%": "fail", "500%": "pass"}
    euros = pool(traffic(100, 1, currency="EUR"))
    for effect, verdict in (("issue_*", "fail"), ("lookup_*", "pass"), ("typo", "inconclusive")):
        assert between(usual(), euros, level="effects", effects=[effect]).verdict == verdict


def test_a_few_cases_that_repeat_show_a_new_prompt_but_cannot_pass_another_wide_shift():
    def side(first, prompt, name):
        cases = [
            agent("bot", llm("Hi", "Ok", prompt), tool(name), case=f"task {first + at}") for at in range(6)
        ]
        return pool([spans(case) for case in cases * 8])

    old = side(0, "Be kind.", "pay")
    assert between(old, side(6, "Be kind.", "pay")).verdict == "pass"
    assert PROMPT_CHANGED[0] in named(between(old, side(6, "Be rude.", "pay")).causes)
    assert between(old, side(6, "Be kind.", "ship")).verdict == "inconclusive"


def test_a_budget_that_cannot_be_checked_does_not_pass():
    old, new = (calling(lambda _: llm("Hi", "Done."), seed, 40) for seed in (0, 1))
    assert between(old, new).verdict == "pass"
    for budget in ("tokens", "cost"):
        assert between(old, new, budgets={budget: "10%"}).verdict == "inconclusive"


@pytest.mark.slow
def test_missing_content_lost_steps_and_tiny_samples_never_pass():
    whole = calling(lambda _: llm("Hi", "Done."), 0, 40)
    hidden = between(whole, calling(lambda _: llm(None, None), 1, 40))
    assert hidden.verdict == "inconclusive" and "content of llm bot is unknown" in hidden.reasons[0]
    tiny = between(whole, calling(lambda _: llm("Hi", "Done."), 1, 29))
    assert tiny.verdict == "inconclusive" and "29 whole trials" in tiny.reasons[0]
    traces = traffic(60, 1)
    for trace in traces[:5]:
        trace[0].end_ns = None
    unfinished = between(pool(traffic(60)), pool(traces))
    assert unfinished.verdict == "inconclusive" and "5 " in unfinished.reasons[0]


@pytest.mark.slow
def test_a_significant_shift_must_also_be_large_enough_and_a_pass_says_what_it_could_see():
    def side(errors):
        traces = [
            spans(agent("bot", tool("pay", error="no" if at < errors else None), asked="Pay"))
            for at in range(100)
        ]
        return pool(traces)

    def many(old, new):
        sides = [drawn(part, {at: slice(None)}) for at, part in enumerate((old, new))]
        return judged(*(replace(portion) for portion in sides * 500))

    old = side(20)
    small = many(old, side(23))
    assert small.verdict == "pass" and small.populations.baseline.trials == 50_000
    assert 0.55 < small.populations.detectable_from_50_percent < 0.57
    assert many(old, side(26)).verdict == "fail"


def test_the_exact_test_agrees_with_the_hypergeometric_tail():
    chance = random.Random(0)
    for _ in range(100):
        m, n = chance.randint(1, 60), chance.randint(1, 60)
        a, c = chance.randint(0, m), chance.randint(0, n)
        drawn_hits = range(a, m + 1) if a / m > c / n else range(a + 1)
        ways = sum(math.comb(m, k) * math.comb(n, a + c - k) for k in drawn_hits if k <= a + c)
        if a / m != c / n:
            found = statistics.p_value(Sample.of_rate(a, m), Sample.of_rate(c, n), is_rate=True)
            assert found == pytest.approx(min(1, 2 * ways / math.comb(m + n, a + c)), rel=1e-6)
