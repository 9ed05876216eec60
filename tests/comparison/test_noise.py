"""With several trials per case, noise is neither blamed nor failed, but a real shift is."""

import random

import pytest

from tests.support.commands import cli
from tests.support.traces import case, compared, llm, save, story, tool

LEVELS = ["exact", "meaning", "actions", "effects"]
WORDINGS = ["Your refund is on its way.", "Your refund is on the way.", "The refund is on its way."]


def live(seed, cases=8, trials=6, checks=0.9, errors=0.05, amount=42, passes=None, system="Help.", price=120):
    """An agent that words its answer freely, and looks things up as it pleases."""
    chance = random.Random(seed)
    return [
        case(
            tool("price", result={"eur": price}),
            *[tool("search", {"q": chance.choice("abc")})] * chance.randrange(3),
            *[tool("check")] * (chance.random() < checks),
            tool("refund", {"eur": amount + n}, error="busy" if chance.random() < errors else None),
            llm("q", chance.choice(WORDINGS), system),
            name=f"c{n}",
            outcome=passes and ("pass" if chance.random() < passes else "fail"),
        )
        for n in range(cases)
        for _ in range(trials)
    ]


def outcomes(rates, chance=random):
    return [
        case(tool("t"), name=f"c{n}", outcome="pass" if chance.random() < rate else "fail")
        for n, rate in enumerate(rates)
        for _ in range(10)
    ]


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS)
def test_noise_is_neither_blamed_nor_failed(level):
    comparison = compared(live(1), live(2), level=level, effects=["refund"])
    assert (comparison.verdict, comparison.causes, comparison.divergences) == ("pass", [], [])
    assert 0 < comparison.statistics.detectable < 1


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "cause", "rates"),
    [
        ({"checks": 0.3}, ("check", "removed"), (0.9, 0.3)),
        ({"errors": 0.5}, ("refund", "error"), (0.05, 0.5)),
        ({"amount": 420}, ("refund", "input"), (1, 0)),
        ({"passes": 0.4}, ("outcome", "outcome"), (0.9, 0.4)),
    ],
)
def test_a_shift_is_a_cause_with_its_rates_interval_and_p_value(change, cause, rates):
    comparison = compared(live(1, passes=0.9), live(2, **{"passes": 0.9} | change), level="actions")
    first = comparison.causes[0]
    assert (comparison.verdict, (first.name, first.change)) == ("fail", cause)
    assert (first.shift.baseline, first.shift.candidate) == pytest.approx(rates, abs=0.15)
    assert (
        first.shift.interval[0]
        <= first.shift.candidate - first.shift.baseline + 1e-3
        <= first.shift.interval[1] + 2e-3
    )
    assert first.shift.p_value <= 0.01
    assert len({(c.name, c.change) for c in comparison.causes}) == len(comparison.causes)
    assert "search" not in [c.name for c in comparison.causes]


def test_fewer_errors_and_more_passes_are_no_regression():
    assert (
        compared(live(1, errors=0.6, passes=0.3), live(2, errors=0.01, passes=0.95), level="actions").verdict
        == "pass"
    )


@pytest.mark.slow
def test_a_steady_change_is_named_through_the_noise():
    comparison = compared(live(1, trials=3), live(2, trials=3, system="Help more.", price=250))
    assert comparison.verdict == "fail"
    assert {(cause.name, cause.change) for cause in comparison.causes} == {
        ("bot", "prompt"),
        ("price", "output"),
    }
    assert len(comparison.causes) == 2
    quiet = compared(live(1), live(2, system="Help more."), level="actions")
    assert (quiet.verdict, [(cause.change, cause.fails) for cause in quiet.causes]) == (
        "pass",
        [("prompt", False)],
    )


@pytest.mark.parametrize("level", ["exact", "actions"])
def test_a_shift_that_follows_from_a_steady_change_is_its_cascade(level):
    def run(seed, price):
        chance = random.Random(seed)
        searches = ([tool("search")] * chance.randrange(3) for _ in range(8))
        return [
            case(tool("price", result={"eur": price}), *extra, tool("pay", {"eur": price}))
            for extra in searches
        ]

    comparison = compared(run(1, 120), run(2, 250), level=level)
    assert [(cause.name, cause.fails) for cause in comparison.causes] == [("price", True)]
    assert story(comparison) == ["price output ROOT", "pay input data"]


@pytest.mark.slow
@pytest.mark.parametrize("others", [1.0, 0.9])
def test_one_of_50_cases_falls_from_10_to_0(others):
    chance = random.Random(0)
    comparison = compared(outcomes([1] + [others] * 49, chance), outcomes([0] + [others] * 49, chance))
    assert comparison.verdict == "fail"
    assert [case.case_name for case in comparison.cases if case.verdict == "fail"] == ["c0"]


@pytest.mark.slow
def test_20_unchanged_cases_that_pass_nine_times_in_ten_seldom_fail():
    chance = random.Random(0)
    found = [compared(outcomes([0.9] * 20, chance), outcomes([0.9] * 20, chance)).verdict for _ in range(40)]
    assert found.count("pass") >= 38


@pytest.mark.slow
@pytest.mark.parametrize("level", LEVELS)
@pytest.mark.parametrize(("old", "new"), [(1, 3), (2, 2), (3, 1), (10, 10)])
def test_a_case_that_is_constant_on_each_side_and_differs_never_passes(old, new, level):
    sides = [
        [case(tool("refund", {"eur": eur}), name="steady")] * size for eur, size in ((42, old), (420, new))
    ]
    assert story(compared(*sides, level=level, effects=["refund"])) == ["refund input ROOT"]
    assert compared(*sides, level=level, effects=["refund"]).verdict == "fail"
    assert (
        compared(
            sides[0] + live(1, errors=0.3), sides[1] + live(2, errors=0.3), level=level, effects=["refund"]
        ).verdict
        != "pass"
    )


def test_one_odd_trial_against_a_baseline_that_never_varies():
    usual, odd = case(tool("refund", {"eur": 42})), case(tool("refund", {"eur": 420}))
    assert story(compared([usual] * 5, [usual] * 4 + [odd])) == ["refund input ROOT"]
    assert compared([usual] * 5, [usual] * 4 + [odd], level="actions").verdict == "inconclusive"
    assert compared([usual], [usual] * 4 + [odd], level="actions").verdict == "fail"


def test_too_few_trials_say_how_many_are_needed():
    comparison = compared(live(1, cases=1, trials=3), live(2, cases=1, trials=3), level="actions")
    assert (comparison.verdict, "at least 8 per side" in comparison.reasons[0]) == ("inconclusive", True)


def test_unknown_content_in_one_of_many_trials_is_not_noise():
    assert (
        compared(
            live(1),
            [*live(2), case(tool("refund", **{"gen_ai.tool.call.arguments": None}), name="c0")],
            level="actions",
        ).verdict
        == "inconclusive"
    )


def test_replays_are_never_counted_as_trials():
    def run(eur, origin="live"):
        return case(tool("refund", {"eur": eur}, **{"otelreplay.origin": origin}))

    comparison = compared([run(1), run(2)], [run(2, "replayed")] * 10)
    assert (comparison.verdict, comparison.statistics) == ("pass", None)
    assert compared([run(1), run(2)], [run(3, "replayed")]).verdict == "fail"


@pytest.mark.slow
def test_pass_k_and_the_report():
    def run(*passes):
        return [
            case(tool("t"), name=f"c{n}", outcome="pass" if at < good else "fail")
            for n, good in enumerate(passes)
            for at in range(4)
        ]

    assert compared(run(4, 2), run(4, 2)).statistics.baseline_pass_k == pytest.approx(
        [0.75, 7 / 12, 0.5, 0.5], abs=1e-4
    )
    old = save("old.jsonl", live(1, passes=0.9))
    passed, failed = (
        " ".join(
            cli(
                "compare", old, save("new.jsonl", live(2, passes=0.9, checks=c)), "--level", "actions"
            ).out.split()
        )
        for c in (0.9, 0.2)
    )
    assert "enough to detect a rate that changes by" in passed
    assert "pass^1" in passed
    assert "tool check is called less" in failed
    assert "95% interval" in failed


def test_a_field_that_varies_hides_no_change_in_the_one_beside_it():
    def run(eur, start, trials):
        return [case(tool("price", result={"eur": eur, "took_ms": start + n})) for n in range(trials)]

    (root,) = compared(run(120, 0, 2), run(250, 10, 2)).divergences
    assert [field.path for field in root.fields] == ["output.eur"]
    assert compared(run(120, 0, 8), run(120, 10, 8)).verdict == "pass"


@pytest.mark.parametrize("level", ["exact", "actions"])
def test_a_difference_that_the_trials_could_not_have_shown_is_inconclusive(level):
    def refunds(times, trials):
        return [case(tool("refund", {"eur": (10 + n) * times}), name="refund") for n in range(trials)]

    steady = [case(tool("greet"), name=f"c{n}") for n in range(20) for _ in range(2)]
    assert compared(refunds(1, 7), refunds(100, 7), level=level).verdict == "inconclusive"
    assert compared(refunds(1, 7), refunds(1, 7), level=level).verdict == "pass"
    assert compared(refunds(1, 2) + steady, refunds(100, 2) + steady, level=level).verdict == "inconclusive"
    assert compared(refunds(1, 2) + steady, refunds(1, 2) + steady, level=level).verdict == "pass"


@pytest.mark.parametrize("level", ["actions", "effects"])
def test_free_text_in_one_argument_hides_no_shift_in_another(level):
    def verdict(eur):
        old, new = (
            [case(tool("refund", {"eur": e, "note": f"note {e} {side} {n}"})) for n in range(8)]
            for side, e in enumerate((42, eur))
        )
        return compared(old, new, level=level, effects=["refund"]).verdict

    assert (verdict(42), verdict(420)) == ("pass", "fail")


def test_free_wording_hides_no_changed_fact():
    def run(verb):
        return [case(llm("q", f"{start}, we have {verb} $42 to you.")) for start in ("Well", "Today", "Ann")]

    assert story(compared(run("refunded"), run("not refunded"))) == ["bot output ROOT"]
