# ruff: noqa: F811
import sys

import pydantic
import pytest

import otelreplay
from otelreplay.assertions import Check, assert_checks, assert_text
from tests.support.checks import ANSWER, outcome, refund, trial, verdict
from tests.support.replays import provider, recorded, replayed  # noqa: F401
from tests.support.traces import case, llm, retrieval, save, tool

LABEL = {"type": "object", "required": ["label"]}
POLITE = {"judge": {"rubric": "It is polite.", "model": "gpt-4o-mini"}}
GOOD = '{"reason": "It says thanks.", "score": 0.9}'


@pytest.mark.parametrize(
    ("passing", "failing"),
    [
        ({"contains": ["refunded", "$84"]}, {"contains": ["refunded", "$85"]}),
        ({"contains": {"text": "WE", "ignore_case": True}}, {"contains": "WE"}),
        ({"tool_called": "refund"}, {"tool_called": "refun"}),
        *(
            tuple({"tool_called": {"tool": "refund", "args": args}} for args in pair)
            for pair in [({"amount": 84.0}, {"amount": "84"}), ({"approved": True}, {"approved": 1})]
        ),
        ({"tool_order": ["lookup", "refund"]}, {"tool_order": ["refund", "lookup"]}),
        ({"tool_order": ["lookup", "refund"]}, {"tool_order": ["lookup", "refund", "refund"]}),
    ],
)
def test_checks_pass_and_fail(passing, failing):
    assert (verdict(refund(), passing), verdict(refund(), failing)) == ("pass", "fail")


def test_the_answer_is_the_agents_own_and_whole():
    check, cut = {"contains": "refunded"}, {"otelreplay.truncated": ["gen_ai.output.messages"]}
    assert verdict(trial(llm("Hi", ANSWER), answer="Something went wrong."), check) == "fail"
    assert verdict(trial(llm("Hi", ANSWER), error="Timeout"), check) == "fail"
    assert verdict(trial(llm("Hi", ANSWER), llm("Was it refunded?", "No.")), check) == "fail"
    for subject in (trial(llm("Hi", ANSWER, **cut)), trial(llm("Hi", None)), trial(tool("a", {}, ANSWER))):
        assert verdict(subject, check) == "inconclusive"


def test_only_the_answer_in_a_graphs_state_is_checked():
    subject = trial(llm("Was it refunded?", "No idea."))
    subject.steps[0].output = {"question": "Was it refunded?", "answer": "No idea."}
    assert [verdict(subject, {"contains": text}) for text in ("idea", "refunded")] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        ('{"label": "spam"}', "pass"),
        ('```json\n{"label": "spam"}\n```', "pass"),
        ('{"kind": "spam"}', "fail"),
        ('{"label": NaN}', "fail"),
        ('Sure! {"label": "spam"}', "fail"),
        ("", "fail"),
    ],
)
def test_json_schema(answer, expected):
    assert verdict(answer, {"json_schema": LABEL}) == expected


def test_a_schema_from_pydantic_is_taken():
    class Item(pydantic.BaseModel):
        price: int = pydantic.Field(le=5, description="In euros.", examples=[1], deprecated=True)

    class Cart(pydantic.BaseModel):
        items: list[Item] = []

    check = {"json_schema": Cart.model_json_schema()}
    assert [verdict(f'{{"items": [{{"price": {n}}}]}}', check) for n in (5, 6)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("source", "held", "made_up"),
    [
        (1250.5, "$1,250.50", "$1,250.05"),
        (1250.5, "1.250,50 €", "1.250 €"),
        (1250000, "1 250 000, or 1.25 million, or 1.3M", "1.4M"),
        (0.15, "15%", "16%"),
        (84.567, "84.57", "84.58"),
        (84.5, "84.50", "85"),
        (42, "forty-two", "forty-three"),
        (142, "142", "42"),
        ("2026-03-07T15:30", "March 7, 2026 at 3:30", "March 8"),
        ("3835ac94-c9ec-49d4-8e74-a25bafe09bda", "3835AC94-c9ec-49d4-8e74-a25bafe09bda", "in 49 days"),
        (True, "1. Pack it.\n2. Send it.", "1 day"),
    ],
)
def test_each_number_needs_a_source(source, held, made_up):
    found = [
        verdict(trial(tool("get", {}, {"it": source}), asked="Go.", answer=answer), "no_fabricated_numbers")
        for answer in (held, made_up)
    ]
    assert found == ["pass", "fail"]


def test_where_numbers_may_come_from():
    def found(*steps, check="no_fabricated_numbers", asked="Go."):
        return verdict(trial(*steps, asked=asked, answer="It takes 30 days."), check)

    assert found(tool("a"), asked="Is it 30?") == found(retrieval("terms", ["30 days"])) == "pass"
    assert found(tool("a"), check={"no_fabricated_numbers": [30]}) == "pass"
    assert found(tool("a", {"days": 30})) == found(llm("Go.", "30")) == "fail"
    assert found(tool("a", {}, None)) == "inconclusive"


@pytest.mark.parametrize(
    ("name", "score"), [("tool_precision", 0.5), ("tool_recall", 2 / 3), ("tool_f1", 4 / 7)]
)
def test_tool_scores_against_a_golden_trial(name, score):
    golden = save("golden.jsonl", case(tool("a", {"n": 1}), tool("b"), tool("c")))
    subject = trial(tool("a", {"n": 2}), tool("b"), tool("b"), tool("d"))
    (result,) = assert_checks(subject, {name: {"golden": golden, "min": 0.5}})
    assert result.score == pytest.approx(score)
    found, message = outcome(assert_checks, subject, {name: golden})
    assert (found, "missing: c(); extra: b(), d()" in message) == ("fail", True)
    assert verdict(subject, {name: {"golden": golden, "min": 0.5, "args": True}}) == "fail"
    assert verdict(trial(llm("Hi", "Ho")), {name: golden}) == "fail"
    for blank in (llm(None, None), case(answer="Hi")):
        assert verdict(trial(llm("Hi", "Ho")), {name: save("blank.jsonl", blank)}) == "inconclusive"


def test_a_plain_text_has_an_input_and_no_steps():
    assert_text("It is $84.", {"contains": "84"}, "no_fabricated_numbers", input="total: 84")
    assert verdict("It is $85.", "no_fabricated_numbers", input="total: 84") == "fail"
    for check in ("no_loop", "completion", {"approval_gate": "pay"}, {"cost_under": 1}):
        assert verdict("Hello.", check) == "inconclusive"


class Brief(Check):
    words: int = 10
    controls = ("House style 4",)

    def evaluate(self, trial):
        count = len(trial.answer.split())
        return self.passed() if count <= self.words else self.failed(f"it has {count} words")


class Doing(Check):
    act: object

    def evaluate(self, trial):
        return self.act(self, trial)


def test_a_custom_check():
    (result,) = assert_checks(refund(), Brief())
    assert (result.check, result.controls) == ("brief", ["House style 4"])
    assert outcome(assert_text, ANSWER, Brief(words=3)) == ("fail", "fail: brief words=3\n  it has 7 words")


@pytest.mark.parametrize("act", [lambda *_: None, lambda *_: True, lambda *_: 1 / 0, lambda *_: sys.exit(0)])
def test_a_check_that_crashes_is_inconclusive(act):
    assert verdict(refund(), Doing(act)) == "inconclusive"


def test_a_custom_check_does_not_pass_on_missing_content():
    no_drop = Doing(lambda self, it: self.failed("!") if "DROP" in str(it.calls[0].input) else self.passed())
    step = tool("sql", {"q": "DROP"})
    assert verdict(trial(step), no_drop) == "fail"
    del step.attributes["gen_ai.tool.call.arguments"]
    assert verdict(trial(step), no_drop) == "inconclusive"


@pytest.mark.parametrize("model", ["gpt-4o-mini", "claude-haiku-4-5"])
def test_a_judge_behind_either_api(provider, model):
    check = {"judge": {"rubric": "It is polite.", "model": model}}
    provider.answers = [f"Here you are:\n```json\n{GOOD}\n```", '{"reason": "It is curt.", "score": 0.2}']
    (result,) = assert_text("Thanks!", check, input="Bye.")
    assert (result.score, result.reason) == (0.9, "scored 0.9: It says thanks.")
    assert ("max_tokens" in provider.requests[0]) == model.startswith("claude")
    assert all(
        part in provider.requests[0]["messages"][-1]["content"] for part in ("polite", "Bye.", "Thanks!")
    )
    found, message = outcome(assert_text, "Go away.", check)
    assert (found, "scored 0.2, under 0.7: It is curt." in message) == ("fail", True)


@pytest.mark.parametrize(
    "replies",
    [
        [401],
        [503, 503, 503],
        ["Looks fine."],
        ['{"score": 9}'],
        ['{"score": "1"}'],
        ['{"score": NaN}'],
        ['{"reason": "It is", "sco'],
        ['{"score": 0.1} since it only says {"score": 1}'],
    ],
)
def test_a_judge_that_fails_is_inconclusive(provider, replies, monkeypatch):
    monkeypatch.setattr("otelreplay.checks.endpoints._RETRY_DELAYS", (0, 0))
    provider.answers = list(replies)
    assert (verdict("Thanks!", POLITE), len(provider.requests)) == ("inconclusive", len(replies))


@pytest.mark.slow
def test_a_judge_tries_again_and_takes_its_model_from_the_environment(provider, monkeypatch):
    assert "OTELREPLAY_JUDGE_MODEL" in outcome(assert_text, "Thanks!", {"judge": "It is polite."})[1]
    monkeypatch.setenv("OTELREPLAY_JUDGE_MODEL", "local")
    provider.answers = [429, GOOD]
    assert_text("Thanks! My key is sk-proj-" + "a1B2" * 12, {"judge": "It is polite."})
    assert [request["model"] for request in provider.requests] == ["local", "local"]
    assert "a1B2" not in str(provider.requests)


@pytest.mark.parametrize("url", ["http://127.0.0.1:9/v1", "http://127.0.0.1:port", "http://[", "localhost"])
def test_a_judge_that_cannot_be_reached_is_inconclusive(url, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", url)
    assert verdict("Thanks!", POLITE) == "inconclusive"


def test_a_judge_may_be_a_function():
    def judged(function, subject="Thanks!"):
        return verdict(subject, {"judge": {"rubric": "Thanks", "function": function}})

    def finds(rubric, given, answer):
        return rubric in answer

    assert (judged(finds), judged(finds, "No."), judged(lambda *_: (0.5, "So-so."))) == (
        "pass",
        "fail",
        "fail",
    )
    assert judged(lambda *_: 1, " ") == "fail"
    for broken in (lambda *_: None, lambda *_: "no", lambda *_: 1 / 0, lambda *_: sys.exit(0), lambda: 1):
        assert judged(broken) == "inconclusive"
    for unknown in (trial(llm("Hi", None)), trial(llm(None, "Thanks!"))):
        assert judged(lambda *_: 1, unknown) == "inconclusive"


@pytest.mark.parametrize("threshold", [0, float("nan"), 70])
def test_a_threshold_that_cannot_fail_is_refused(threshold):
    with pytest.raises(otelreplay.OtelreplayError, match=r"judge\.threshold"):
        assert_text("Hi", {"judge": {"rubric": "Polite.", "threshold": threshold}})


def test_a_judges_call_is_replayed_and_is_not_counted_as_the_agents(provider):
    def task():
        otelreplay.tool(name="greet")(lambda: "Hi")()
        return assert_text("Thanks!", POLITE)[0].score

    provider.answers = [GOOD]
    assert recorded(task) == 0.9
    score, playback = replayed(task)
    assert (score, playback.hits, len(provider.requests)) == (0.9, 2, 1)
    assert_checks("main", {"step_count": 1})
