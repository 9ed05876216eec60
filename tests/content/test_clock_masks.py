"""Today's date and the current time are masked in every spelling and zone, and durations are not."""

import time
from datetime import UTC, datetime, timedelta, timezone

import pytest

import otelreplay
from otelreplay.content.masking.clock import NOW as MASKED_NOW
from otelreplay.content.masking.clock import Clock
from otelreplay.conventions import names
from otelreplay.model.span import Resource
from tests.support.commands import cli
from tests.support.replays import missed, recorded, replayed
from tests.support.traces import NOW, case, compared, spans, tool

DAY, HOUR = 86_400, 3600
DATES = [
    *("%Y-%m-%d", "%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%d/%m/%Y", "%m/%d/%y", "%d.%m.%Y", "%d-%b-%Y"),
    *("%d %B %Y", "%B %d, %Y", "%b %d %Y", "%A, %B %d", "%A, %Y-%m-%d", "%Y-%m-%d (%a)", "%a, %d %b %Y"),
    *("{month}/{day}/%Y", "%B {day}{th}, %Y", "%A the {day}{th} of %B, %Y", "%Y年{month}月{day}日", "%A"),
    *("%a %b {day:2} %H:%M:%S %Y", "%a %b %d %H:%M:%S CET %Y", "%Y-%m-%d %H:%M", "%Y%m%d_%H%M%S"),
    *("%A, %B %d, %Y at %I:%M %p", "%d/%m/%Y %H:%M:%S", "%Y-%m-%d %H:%M:%S %A"),
]


def spelled(form, seconds, offset=0):
    moment = datetime.fromtimestamp(seconds, timezone(timedelta(seconds=offset)))
    ending = {1: "st", 2: "nd", 3: "rd"}.get(moment.day % 20, "th")
    return moment.strftime(form.format(day=moment.day, month=moment.month, th=ending))


def trace(result, at, offset=None, seconds=0, name="t"):
    found = spans(case(tool(name, result=result)), at)
    found[0].end_ns += seconds * 10**9
    for span in found:
        span.resource = Resource({} if offset is None else {names.UTC_OFFSET: offset})
    return found


def verdict(old, new):
    return compared(old, new).verdict


@pytest.mark.slow
@pytest.mark.parametrize("offset", [None, 12 * HOUR, 5 * HOUR + 2700])
@pytest.mark.parametrize("form", DATES)
def test_today_is_masked_in_the_machines_zone_and_another_day_is_not(form, offset):
    def said(at, shift=0):
        return trace(f"Today is {spelled(form, at + shift, offset or 0)}.", at, offset)

    later = NOW + 221 * DAY - 9 * HOUR  # the fourth of January
    assert verdict(said(NOW), said(later)) == "pass"
    for shift in (-DAY, DAY):
        assert verdict(said(NOW), said(later, shift)) == "fail"
        assert verdict(said(NOW, shift), said(later)) == "fail" or shift < 0  # that is UTC's today
        assert verdict(said(NOW), said(NOW, shift)) == "fail"


@pytest.mark.parametrize(
    ("old", "new"), [("28. Mai 2026", "1. Juni 2026"), ("jeudi 28 mai 2026", "lundi 1er juin 2026")]
)
def test_other_languages(old, new):
    assert verdict(trace(old, NOW), trace(new, NOW + 4 * DAY)) == "pass"
    assert verdict(trace(old, NOW), trace(new, NOW + 5 * DAY)) == "fail"


def test_utcs_date_is_today_too_on_a_machine_elsewhere():
    at_noon, at_night = NOW - 20 * HOUR, NOW + 3 * DAY  # in a zone that is twelve hours ahead
    old, new = (trace(spelled("%Y-%m-%d", at), at, 12 * HOUR) for at in (at_noon, at_night))
    assert verdict(old, new) == "pass"


def test_both_sides_must_spell_today_in_one_way():
    def on(month, day, text):
        return trace(text, int(datetime(2026, month, day, 12, tzinfo=UTC).timestamp()))

    assert verdict(on(3, 4, "03/04/2026"), on(3, 5, "03/05/2026")) == "pass"
    assert verdict(on(3, 4, "04/03/2026"), on(4, 4, "04/04/2026")) == "pass"
    assert verdict(on(3, 4, "03/04/2026"), on(3, 4, "04/03/2026")) == "fail"
    assert verdict(on(3, 4, "03/04/2026"), on(3, 5, "05/03/2026")) == "fail"
    assert verdict(on(3, 4, "2026-03-04"), on(3, 5, "March 5, 2026")) == "fail"


@pytest.mark.parametrize("is_known", [True, False])
@pytest.mark.parametrize("offset", [0, -7 * HOUR, 5 * HOUR + 1800])
@pytest.mark.parametrize("form", ["%H:%M:%S", "[%H:%M:%S] started", "%I:%M:%S %p", "The time is %H:%M:%S."])
@pytest.mark.parametrize("later", [20, 5 * HOUR + 7, 3 * HOUR + 2100])  # a round minute, and past midnight
def test_the_current_time_on_a_clock_is_masked(form, offset, is_known, later):
    old, new = (
        trace(spelled(form, at, offset), at, offset if is_known else None) for at in (NOW, NOW + later)
    )
    assert verdict(old, new) == "pass"


def test_a_clock_from_an_unknown_zone_matches_this_machines():
    old = trace(spelled("%H:%M:%S", NOW, 2 * HOUR), NOW)
    assert verdict(old, trace(spelled("%H:%M:%S", NOW + 500), NOW + 500, 0)) == "pass"
    assert verdict(old, trace("01:02:03", NOW + 500, 0)) == "fail"


def test_a_time_to_the_minute_is_masked_only_where_it_is_called_the_present():
    for form, expected in (("Current time: %H:%M", "pass"), ("Meet at %H:%M", "fail")):
        assert verdict(*(trace(spelled(form, at), at) for at in (NOW, NOW + HOUR))) == expected


@pytest.mark.parametrize(
    "spell",
    [lambda t: {"duration": t}, lambda t: {"elapsed_time": t}, "It took {}.".format, "{} left".format],
)
def test_a_duration_is_data_even_if_it_equals_the_time(spell):
    old, new = (trace(spell(spelled("%H:%M:%S", NOW + n)), NOW, seconds=300) for n in (11, 47))
    assert verdict(old, new) == "fail"


def test_an_unnamed_duration_is_not_taken_for_another_zones_time():
    old, new = (trace({"x": spelled("%H:%M:%S", NOW + n, 5 * HOUR)}, NOW, seconds=300) for n in (11, 47))
    assert verdict(old, new) == "fail"


@pytest.mark.slow
@pytest.mark.parametrize(("offsets", "most"), [([], 0.007), ([2 * HOUR], 0.013)])
def test_few_bare_times_are_hidden_in_a_five_minute_trial(offsets, most):
    clock = Clock([(NOW * 10**9, (NOW + 300) * 10**9)], offsets)
    values = [spelled("%H:%M:%S", second) for second in range(0, DAY, 7)]
    assert 0 < sum(clock.stand_in("clock", value) == MASKED_NOW for value in values) / len(values) < most


@pytest.fixture
def zone(monkeypatch):
    def move(name):
        monkeypatch.setenv("TZ", name)
        time.tzset()

    yield move
    monkeypatch.undo()
    time.tzset()


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="the zone cannot be changed")
@pytest.mark.parametrize("form", ["%d %B %Y", "%A, %m/%d/%Y %H:%M"])
def test_a_replay_in_another_zone_matches_the_recordings_local_date(zone, form):
    note = otelreplay.tool(lambda text: f"Noted: {text}", name="note")

    def agent(days=0):
        return note(f"Today is {datetime.now() + timedelta(days):{form}}.")

    zone("EAST-14")  # these two zones are never on the same day
    recorded(agent)
    assert cli("baseline", "set", "v1", "main").code == 0
    zone("WEST12")
    assert replayed(agent, "v1")[1].hits == 1
    assert "no recorded call matches" in missed(lambda: agent(days=5), "v1")
