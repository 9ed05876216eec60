"""Services unlike the generated one: several routes, conversations, and tools with their own wording."""

import json

import pytest

from tests.support.traces import NOW, Node, agent, llm, spans, text, tool
from tests.support.traffic import WORDS, between, named, pool
from tests.unpaired.test_causes import PROMPT_CHANGED, calling, made, prompted

BARE_PROMPT = [("llm", "model", "prompt")]
OUTPUT, ERROR = [("tool", "find", "output")], [("tool", "find", "error")]


def words(chance, count=4):
    return " ".join(chance.sample(WORDS.split(), count))


def routed(request, seed, share=0.5):
    """Calls with no agent around them, of which only some are of the route that `request` makes."""

    def make(chance, asked):
        other = f"Summarise the following ticket in one line: {asked}"
        return llm(request(chance) if chance.random() < share else other, f"Done with {asked}.")

    return made(80, seed, make)


def returning(result, seed, count=60, calls=1):
    def make(chance):
        return [tool("find", {"query": chance.random()}, result(chance)) for _ in range(calls)]

    return calling(make, seed, count)


def assert_found(old, same, new, wanted):
    assert named(between(old, new).causes) == wanted and between(old, new).verdict == "fail"
    assert between(old, same).verdict == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    "edited",
    ["Translate into {}, and shorten it: {}", "Render this in {} for our readers abroad: {}"],
)
def test_an_edit_to_one_of_several_templates_is_no_change_of_inputs(edited):
    def side(template, seed, share=0.5):
        return routed(lambda chance: template.format(words(chance, 1), words(chance)), seed, share)

    usual = "Translate into {}, keeping every name as it is: {}"
    assert_found(side(usual, 0), side(usual, 1, 0.9), side(edited, 1), BARE_PROMPT)


@pytest.mark.slow
def test_a_rewritten_route_is_found_but_a_slot_at_the_start_is_none():
    def side(first, seed):
        routes = first + " for {}, and read the invoice first.", "Greet {} and ask what is the matter."
        return prompted(lambda chance: chance.choice(routes).format(words(chance)), seed, 80)

    def rewritten(chance):
        routes = "As our billing clerk, never pay {} anything back.", "Greet {} and ask what is the matter."
        return chance.choice(routes).format(words(chance))

    assert_found(side("Acme Ltd", 0), side("Zenith Inc", 1), prompted(rewritten, 1, 80), PROMPT_CHANGED)


@pytest.mark.slow
def test_routes_may_share_a_passage_and_a_prompt_may_open_with_a_retrieved_text():
    def side(first, seed):
        routes = first, "Greet {} and ask what is the matter."
        ending = " {}. Never give away what another customer has said to you."
        return prompted(lambda c: (c.choice(routes) + ending).format(words(c), words(c)), seed, 80)

    usual = "You settle bills for {}, so read the invoice first."
    assert_found(
        side(usual, 0), side(usual, 1), side("As our clerk, pay {} nothing back.", 1), PROMPT_CHANGED
    )

    def retrieving(popular, seed):
        def write(chance):
            article = popular if chance.random() < 0.4 else words(chance, 8)
            asking = f"{article} Answer from the text above, and from nothing else."
            return chance.choice([asking, asking, "Greet them and ask what is the matter."])

        return prompted(write, seed)

    old = retrieving("Parcels that arrive damaged are replaced within a week.", 0)
    assert between(old, retrieving("Gift cards never expire and are good in any shop!", 1)).causes == []


@pytest.mark.slow
@pytest.mark.parametrize("answer", ["housing", None])
def test_examples_in_the_request_are_part_of_the_prompt(answer):
    def side(answer, seed):
        examples = ["My wifi is down", text("assistant", answer)] if answer else []
        return routed(lambda chance: [text("system", "Label the ticket."), *examples, words(chance)], seed)

    assert_found(side("network", 0), side("network", 1), side(answer, 1), BARE_PROMPT)


@pytest.mark.slow
def test_a_prompt_that_went_and_a_computed_limit_that_fell_are_found():
    def side(system, limit, seed):
        def make(chance, asked):
            return llm(asked, asked, system, **{"gen_ai.request.max_tokens": limit - chance.randrange(400)})

        return made(40, seed, make)

    old, same = side("Be kind.", 8000, 0), side("Be kind.", 8000, 1)
    assert_found(old, same, side(None, 8000, 1), BARE_PROMPT)
    assert_found(old, same, side("Be kind.", 1000, 1), [("llm", "model", "parameters")])


def test_the_part_of_the_day_is_a_slot():
    old, new = (prompted(lambda _, it=it: f"It is {it} here. Be kind.", 0, 30) for it in ("morning", "night"))
    assert between(old, new).causes == []


def conversations(turns, pause, seed):
    traces = []
    for at in range(50):
        said = []
        for turn in range(turns):
            said.append(asked := f"Question {seed} {at} {turn}")
            call = llm(list(said), answer := f"Answer {seed} {at} {turn}")
            trace = spans(
                agent("bot", call, tool("find", {"about": "rooms " * 9 + asked}), asked=asked), NOW + 100 * at
            )
            for span in trace:
                span.start_ns, span.end_ns = span.start_ns + turn * pause, span.end_ns + turn * pause
            traces.append(trace)
            said.append(text("assistant", answer))
    return traces


@pytest.mark.slow
def test_longer_conversations_are_a_change_of_inputs_unless_no_person_could_reply_so_fast():
    def side(long_ones, pause, seed):
        short = conversations(1, pause, seed)[long_ones:]
        return pool(conversations(3, pause, seed + 2)[: 3 * long_ones] + short)

    by_people = between(side(8, 9 * 10**9, 0), side(42, 9 * 10**9, 1))
    assert (by_people.verdict, named(by_people.causes)) == ("pass", [("input", "mix", "input")])
    assert between(side(8, 10**8, 0), side(42, 10**8, 1)).verdict == "fail"


def block(value):
    return {"content": [{"type": "text", "text": json.dumps(value)}], "isError": False}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("usual", "broken", "wanted"),
    [
        ("Booked it.", "Could not book: the calendar is unavailable (503).", ERROR),
        ("Booked it.", "<html><h1>502 Bad Gateway</h1></html>", ERROR),
        ({"ok": True}, {"ok": False, "message": "The index is being rebuilt."}, ERROR),
        ({"status": 200}, {"status": 503}, ERROR),
        (block("Booked."), block("Busy.") | {"isError": True}, ERROR),
        ("Sunny, 20 degrees", "No results found.", OUTPUT),
        ({"data": {"rooms": [1], "page": 1}}, {"data": {"rooms": [], "page": 1}}, OUTPUT),
        ({"hits": [1], "facets": [2]}, {"hits": [], "facets": [2]}, OUTPUT),
        ({"rooms": [{"rate": 1}, {"rate": 2}]}, {"rooms": [{"rate": 1}, {"id": 2}]}, OUTPUT),
        ({"id": 1, "user": {"age": 3}}, {"id": 1, "user": {}}, OUTPUT),
        ([{"tags": [1]}, {"tags": []}], [{"tags": []}, {"tags": []}], OUTPUT),
        ({"sum": 1, "warnings": []}, {"sum": 1, "warnings": ["stale"]}, OUTPUT),
        ({"id": 1, "name": "Ada"}, {"id": 1, "name": ""}, OUTPUT),
        (block({"total": 1}), block({"total": "1"}), OUTPUT),
        ("Booked.\nDoor code: 4411", "Booked.", OUTPUT),
    ],
)
def test_a_fault_is_found_however_the_tool_words_it(usual, broken, wanted):
    def side(faults, seed):
        return returning(lambda chance: broken if chance.random() < faults else usual, seed, 40)

    assert_found(side(0, 0), side(0, 1), side(0.7, 1), wanted)


@pytest.mark.slow
def test_other_values_and_fewer_empty_lists_are_no_fault():
    def side(sky, empty, seed):
        def result(chance):
            return {"data": {"sky": sky, "rooms": [] if chance.random() < empty else [{"seats": 4}]}}

        return returning(result, seed)

    assert between(side("sunny", 0.7, 0), side("clear", 0, 1)).verdict == "pass"
    day, night = (returning(lambda c, it=it: f"{it}, {c.random()} degrees", 0) for it in ("Sunny", "Clear"))
    assert between(day, night).causes == []


@pytest.mark.slow
def test_a_trial_of_many_calls_hides_no_shift_by_having_everything_once():
    def failing(share, seed):
        return returning(lambda c: "Error: busy" if c.random() < share else "Found it.", seed, 40, 20)

    def choosing(share, seed):
        def make(chance):
            modes = ["fast" if chance.random() < share else "exact" for _ in range(20)]
            return [tool("find", {"mode": it, "about": f"{words(chance, 9)} and so on"}) for it in modes]

        return calling(make, seed, 40)

    assert_found(failing(0.2, 0), failing(0.2, 1), failing(0.6, 1), ERROR)
    assert_found(choosing(0.25, 0), choosing(0.25, 1), choosing(0.75, 1), [("tool", "find", "input")])


@pytest.mark.slow
def test_a_retriever_that_writes_no_document_found_none_unless_it_never_writes_any():
    def side(empty, seed):
        def make(chance):
            attributes = {"openinference.span.kind": "RETRIEVER", "input.value": words(chance)}
            if chance.random() >= empty:
                attributes["retrieval.documents.0.document.content"] = words(chance)
            return Node("find", attributes)

        return calling(make, seed, 60)

    assert_found(side(0.05, 0), side(0.05, 1), side(0.7, 1), [("retrieval", "find", "output")])
    assert between(side(1, 0), side(1, 1)).verdict == "inconclusive"


@pytest.mark.slow
def test_without_content_a_new_model_still_fails_and_hidden_definitions_have_not_gone():
    def hidden(model, seed):
        return made(300, seed, lambda c, _: llm(None, None, model=model if c.random() < 0.12 else "usual"))

    assert named(between(hidden("old", 0), hidden("new", 1)).causes) == [("llm", "model", "model")]
    defined = {"gen_ai.tool.definitions": json.dumps([{"name": "find"}])}
    shown = calling(lambda _: llm("Hi", "Done.", **defined), 0, 40)
    comparison = between(shown, calling(lambda _: llm(None, None), 1, 40))
    assert (comparison.verdict, comparison.causes) == ("inconclusive", [])


@pytest.mark.parametrize(
    "said", ["Sorry, that\u2019s not something I can help with.", "I'm unable to share that."]
)
def test_refusals_in_other_words_are_counted(said):
    old, new = (calling(lambda _, it=it: llm("Hi", it), 0, 30) for it in ("I can't wait to see you.", said))
    assert named(between(old, new).causes) == [("llm", "bot", "output")]
