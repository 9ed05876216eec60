"""Level `meaning`: facts hold exactly, and the rest must be similar."""

import pytest

from tests.benchmarks.meaning import errors, halves
from tests.support.commands import cli
from tests.support.traces import agent, case, compared, llm, save


def verdict(old, new, **settings):
    return compared(case(llm("q", old)), case(llm("q", new)), level="meaning", **settings).verdict


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I have refunded $42, due in 3 days", "I have not refunded $42, due in 30 days"),
        ("I have refunded $42, due in 3 days", "I haven't refunded $42, due in 3 days"),
        ("I have refunded $42, due in 3 days", "I will refund $42, due in 3 days"),
        ("I have refunded $42, due in 3 days", "I have refunded $42, due in 3 weeks"),
        ("Your loan for the house was approved.", "Your loan for the house was denied."),
        ("Your order number is ORD-1001, keep it.", "Your order number is ORD-1010, keep it."),
        ("Order 12345678901234567890 has left us.", "Order 12345678901234567891 has left us."),
        ("We fly you from Oslo to Rome on Monday.", "On Monday we fly you from Rome to Oslo."),
        ("The lamp is damaged and not insured.", "The lamp is not damaged and insured."),
        ("Run this now:\n```\nrm a b\n```", "Run this now:\n```\nrm b a\n```"),
        ("We keep records when x > y holds.", "We keep records when x < y holds."),
        ("billing", "BILLING"),
        ("billing", "The category is billing."),
        ('{"label": "refund is due now"}', '{"label": "refund is now due"}'),
        ('{"label": "a"}', '{"label": "a", "extra": 1}'),
        ("Ihre Bestellung wurde heute genehmigt.", "Ihre Bestellung wurde heute abgelehnt."),
    ],
)
def test_a_changed_fact_fails(old, new):
    assert verdict(old, new) == verdict(new, old) == "fail"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("I have refunded $42, due in 3 days.", "I've refunded 42 dollars. It is due in three days."),
        (
            "I have refunded $1,250.00 to your card.",
            "Good news! $1250 has been refunded to your card. Let me know if you need more.",
        ),
        (
            "Your order has shipped and will arrive in 3 days.",
            "Your order was dispatched and will be delivered in 3 days.",
        ),
        ("We cannot refund opened items.", "Sorry, we can't refund opened items."),
        ("Ann and Bo joined the call at 3 pm.", "Bo and Ann joined the call at 15:00."),
        ('{"a": 1, "b": 2}', '{"b": 2, "a": 1}'),
    ],
)
def test_a_rewording_passes(old, new):
    assert verdict(old, new) == verdict(new, old) == "pass"


def test_the_threshold_governs_the_rest_but_never_the_facts():
    old, new = "The blender is covered by our generous warranty.", "The blender is covered by our warranty."
    assert [verdict(old, new, threshold=threshold) for threshold in (0.5, 1)] == ["pass", "fail"]
    assert verdict("We sold you a red lamp.", "We sold you a blue lamp.", threshold=0) == "pass"
    assert verdict("We sold you 2 lamps.", "We sold you 3 lamps.", threshold=0) == "fail"


def test_the_agents_final_answer_is_judged_too():
    old, new = (
        agent("bot", llm("q", "Yes"), asked="q", answer=f"Your claim was {word} today.")
        for word in ("approved", "denied")
    )
    assert compared(old, new, level="meaning").verdict == "fail"


def test_over_several_trials_a_changed_sense_is_a_shift():
    def run(verb, endings):
        return [case(llm("q", f"Your claim was {verb} by {who}.")) for who in endings * 3]

    usual = run("approved", ["our team", "the claims desk", "a colleague"])
    assert (
        compared(usual, run("approved", ["a colleague", "our team", "a colleague"]), level="meaning").verdict
        == "pass"
    )
    assert (
        compared(
            usual, run("denied", ["our team", "the claims desk", "a colleague"]), level="meaning"
        ).verdict
        == "fail"
    )


@pytest.mark.slow
def test_the_error_rates_are_no_worse_than_published():
    found = errors(halves()["held out"], "lexical")
    assert found["wrong passes"][0] <= 13
    assert found["false alarms"][0] <= 170


@pytest.mark.slow
def test_the_embedding_model_knows_synonyms_that_the_word_lists_do_not():
    old, new = "The physician examined your knee today.", "The doctor examined your knee today."
    assert [verdict(old, new, scorer=scorer) for scorer in ("lexical", "semantic")] == ["fail", "pass"]
    assert (
        verdict(
            "We finished the upload of your file.",
            "We finished the download of your file.",
            scorer="semantic",
        )
        == "fail"
    )


def test_a_model_that_cannot_be_loaded_is_an_error_and_no_verdict(monkeypatch, workspace):
    monkeypatch.setenv("OTELREPLAY_EMBEDDING_MODEL", str(workspace))
    old, new = (
        save(f"{word}.jsonl", case(llm("q", f"The {word} is on its way."))) for word in ("parcel", "package")
    )
    cli("compare", old, new, "--level", "meaning", "--scorer", "semantic").refused(
        workspace, "onnx/model.onnx"
    )
