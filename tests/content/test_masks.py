"""Masks hide what changes on every run, and never a real change."""

import json
import tomllib
import uuid
from datetime import UTC, datetime, timedelta, timezone
from hashlib import md5

import pytest

from tests.support.traces import NOW, answers, asks, case, compared, llm, story, together, tool

DAY = 86_400
X, Y, P, Q = (str(uuid.UUID(int=n * 0x1111_1111_1111_1111_1111_1111_1111_1111)) for n in range(1, 5))


def verdict(old, new, **settings):
    return compared(case(*old), case(*new), later=3 * DAY, **settings).verdict


@pytest.mark.parametrize(
    "spell",
    [
        lambda t: t.isoformat(),
        lambda t: t.astimezone(timezone(timedelta(hours=-7))).isoformat(),
        lambda t: str((t + timedelta(hours=5, minutes=30)).replace(tzinfo=None)),
        lambda t: f"Today is {t:%Y-%m-%d}.",
        lambda t: f"Today is {t:%A, %B %d, %Y}.",
        lambda t: f"{t:%a, %d %b %Y %H:%M:%S} GMT",
        lambda t: int(t.timestamp() * 1000),
        lambda t: t.timestamp(),
    ],
)
def test_the_current_time_is_masked_and_another_time_is_not(spell):
    now, later = (datetime.fromtimestamp(seconds, UTC) for seconds in (NOW, NOW + 3 * DAY))
    assert verdict([tool("t", result={"at": spell(now)})], [tool("t", result={"at": spell(later)})]) == "pass"
    assert (
        verdict(
            [tool("t", result={"at": spell(now)})], [tool("t", result={"at": spell(later + timedelta(2))})]
        )
        == "fail"
    )


@pytest.mark.parametrize("day", ["2026-06-28", "2026-05-28"], ids=["next month", "today"])
def test_an_appointment_is_data(day):
    old, new = (case(tool("book", {"at": f"{day}T{hour}:00:00"})) for hour in (10, 15))
    assert compared(old, new).verdict == "fail"


def test_a_fixed_date_that_was_today_for_one_side_only_is_no_change():
    steps = [tool("book", {"day": "2026-05-28"}, "Booked for 2026-05-28.")]
    assert verdict(steps, steps) == "pass"


def test_ids_addresses_and_key_order_are_masked_and_counted():
    def run(fresh, call_id, address, order):
        result = dict([("id", fresh), ("n", 1)][::order])
        asked = asks((call_id, "make", {}))
        quoted = f"Got {json.dumps(result)} from <Client object at {address}>"
        return case(
            llm("q", asked),
            tool("make", {}, result, call_id),
            llm(["q", asked, answers(call_id, result), quoted], f"Made {fresh}."),
        )

    comparison = compared(run(X, "call_a", "0x7f3a2c001d90", 1), run(Y, "call_b", "0x7f99aa001230", -1))
    assert (comparison.verdict, comparison.masked) == ("pass", 4)


@pytest.mark.parametrize(
    ("old", "new"),
    [(1, True), ("1.10", "1.1"), (None, ""), ("4471", 4471), ([1, 2], [2, 1]), (2**70, 2**70 + 1)],
)
def test_values_that_only_look_alike_differ(old, new):
    assert verdict([tool("t", {"x": old})], [tool("t", {"x": new})]) == "fail"


@pytest.mark.parametrize("level", ["exact", "actions", "effects"])
@pytest.mark.parametrize(
    ("listed", "chosen", "expected"),
    [
        ((X, Y), Y, "fail"),
        ((P, Q), Q, "fail"),
        ((Y, X), Y, "fail"),
        ((P, Q), Y, "fail"),
        ((P, Q), P, "pass"),
        ((X, Y), X, "pass"),
    ],
    ids=[
        "the other",
        "the other, fresh ids",
        "the other, listed first",
        "an unlisted one",
        "the same, fresh ids",
        "the same",
    ],
)
def test_an_id_keeps_its_identity(listed, chosen, expected, level):
    def run(ids, picked):
        return [tool("list", result={"ids": list(ids)}), tool("cancel", {"id": picked})]

    assert verdict(run((X, Y), X), run(listed, chosen), level=level, effects=["cancel"]) == expected


def test_an_id_follows_its_record_through_a_reordered_list():
    old = [tool("list", result=[{"id": X, "name": "a"}, {"id": Y, "name": "b"}]), tool("cancel", {"id": X})]
    listed = tool("list", result=[{"id": Q, "name": "b"}, {"id": P, "name": "a"}])
    assert verdict(old, [listed, tool("cancel", {"id": P})], level="actions") == "pass"
    assert verdict(old, [listed, tool("cancel", {"id": Q})], level="actions") == "fail"


def test_an_id_from_a_changed_step_is_no_second_change():
    old, new = (
        case(tool("draft", {"text": text}, {"id": fresh}), tool("send", {"id": fresh}))
        for text, fresh in (("Hi", X), ("Hello", Y))
    )
    comparison = compared(old, new)
    assert (story(comparison), len(comparison.divergences[0].fields)) == (["draft input ROOT"], 1)


def test_an_id_that_two_parallel_calls_are_given_may_reach_either_first():
    old, new = (
        case(llm("q", "a"), together(*(tool(name, {"key": fresh}) for name in names)))
        for names, fresh in (("ab", X), ("ba", Y))
    )
    assert compared(old, new).verdict == "pass"


@pytest.mark.parametrize(
    ("spell", "expected"),
    [
        (lambda n: uuid.UUID(int=n << 100, version=4).hex, "pass"),
        (lambda n: f"Interrupt(value=5, id='{md5(bytes(n)).hexdigest()}')", "pass"),
        (lambda n: md5(bytes(n)).hexdigest(), "fail"),
        (lambda n: uuid.UUID(int=n << 100, version=4).hex + "abcdef", "fail"),
    ],
    ids=["uuid without dashes", "interrupt", "checksum", "longer checksum"],
)
def test_32_hex_digits_are_an_id_only_when_they_show_it(spell, expected):
    assert verdict([tool("t", result=spell(1))], [tool("t", result=spell(2))]) == expected


def test_an_id_in_the_cases_input_is_data():
    assert verdict([llm(f"Cancel {X}", "ok")], [llm(f"Cancel {Y}", "ok")]) == "fail"


@pytest.mark.parametrize(
    "settings",
    [{"mask_paths": ["ticket"]}, {"mask_paths": ["open:output.meta.*"]}, {"mask_patterns": [r"T-\d+"]}],
)
def test_a_users_mask_follows_its_value_and_hides_nothing_else(settings):
    def run(ticket, state="open"):
        asked, result = asks(("1", "open", {})), {"meta": {"ticket": ticket}, "state": state}
        return [
            llm("q", asked),
            tool("open", {}, result, "1"),
            llm(["q", asked, answers("1", result)], f"Your ticket is {ticket}."),
        ]

    assert verdict(run("T-1001"), run("T-2002")) == "fail"
    assert verdict(run("T-1001"), run("T-2002"), **settings) == "pass"
    assert verdict(run("T-1001"), run("T-2002", "closed"), **settings) == "fail"


@pytest.mark.parametrize("tolerances", [{"score": 0.01}, {"rank:output.score": "2%"}])
def test_numeric_tolerances(tolerances):
    def run(score):
        asked = asks(("1", "rank", {}))
        return [
            llm("q", asked),
            tool("rank", {}, {"score": score}, "1"),
            llm(["q", asked, answers("1", {"score": score})], "ok"),
        ]

    assert verdict(run(0.8), run(0.81), tolerances=tolerances) == "pass"
    assert verdict(run(0.8), run(0.85), tolerances=tolerances) == "fail"


@pytest.mark.parametrize("spell", [lambda i: {"ref": i}, lambda i: f"Saved as job_{i}, thanks."])
def test_the_suggested_mask_works(spell):
    old, new = (
        [tool("save", result=spell(i)), llm(f"It said {spell(i)}", "ok")]
        for i in ("9f8e7d6c5b", "0a1b2c3d4e")
    )
    (line,) = compared(case(*old), case(*new)).suggested_masks
    assert verdict(old, new, **tomllib.loads(line)) == "pass"


@pytest.mark.parametrize("new", [{"ref": "0a1b2c3d4e", "eur": 250}, {"ref": "9f8e7d6c5b", "eur": 12000000}])
def test_no_mask_is_suggested_for_a_real_change(new):
    assert (
        compared(
            case(tool("t", result={"ref": "9f8e7d6c5b", "eur": 120})), case(tool("t", result=new))
        ).suggested_masks
        == []
    )
