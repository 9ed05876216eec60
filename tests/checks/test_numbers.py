"""`no_fabricated_numbers` sees signs, units and scales."""

import pytest

from tests.support.checks import trial, verdict
from tests.support.traces import tool


def found(source, answer, check="no_fabricated_numbers"):
    return verdict(trial(tool("get", {}, source), asked="Go.", answer=answer), check)


@pytest.mark.parametrize(
    ("source", "held", "made_up"),
    [
        ({"t": -7}, "It is -7 now.", "It is 7 now."),
        ({"t": 7}, "It is +7 now.", "It is \u22127 now."),
        ({"t": -7}, "It is minus seven, or 7 degrees below zero.", "It is seven degrees."),
        ({"t": 7}, "It is 7 degrees.", "It is 7 degrees below zero."),
        ({"balance": -84.5}, "It is -$84.50, $-84.50 or ($84.50).", "It is $84.50."),
        ({"balance": 84.567}, "**84.57**", "**-84.57**"),
        ({"change": -7}, "It fell by 7, so it is 7 lower.", "It fell to 7."),
        ("Sales fell by 7%.", "Sales changed by -7%.", "Sales changed by -7."),
        ({"low": -9, "high": -3}, "From -9 to -3, or -9--3.", "From -9 to 3."),
        ({"t": 7}, "7", "-7"),
        ("It weighs 7 kg.", "7kg, 7 kilograms, a 7-kilo box or just 7", "7 lb"),
        ("It weighs 7 lbs.", "7 pounds", "£7"),
        ({"weight_kg": 7}, "7 kg", "7 pounds"),
        ({"value": 7, "unit": "km"}, "7 kilometres", "7 miles"),
        ({"tempC": 7}, "7 °C, or 7 degrees", "7°F"),
        ("7 degrees Celsius", "7C", "7 degrees Fahrenheit"),
        ("Wait 7 days.", "7 business days", "7 weeks"),
        ("Up to 70 km/h.", "70 kilometres per hour", "70 mph"),
        ("It costs $70.", "70 dollars, USD 70 or $70 USD", "€70"),
        ("It costs 70 €.", "EUR 70", "70 USD"),
        ("It costs CAD 70.", "$70", "US$70"),
        ({"currency": "EUR", "items": [{"price": 70, "days": 3}]}, "€70 in 3 days", "$70"),
        ('Found: {"price": "£70"}', "70 pounds", "$70"),
        ("It grew 7%.", "7 percent, or 0.07", "It grew 7."),
        ({"count": 7}, "7 parcels", "7%"),
        ({"discount": 7}, "7% off", "0.7% off"),
        ({"ratio": 0.0712}, "7.1%", "-7.1%"),
        ("From 7 to 9%.", "7%-9%", "$9"),
        ("7-9 kg", "between 7 and 9 kilos", "7-9 lb"),
        ({"users": 7}, "7", "7M"),
        ({"users": 7}, "7 m", "7 M"),
        ({"price": 7}, "$7", "$7m"),
        ("It made $7M.", "$7 million, or 7,000,000 dollars", "$7"),
        ("It made 7 thousand.", "7k", "7 million"),
        ({"revenue_millions": 7}, "$7 million", "$7 billion"),
        ({"low": 7_000_000, "high": 9_000_000}, "7 to 9 million", "7 to 9 thousand"),
    ],
)
def test_a_number_needs_its_sign_unit_and_scale(source, held, made_up):
    assert (found(source, held), found(source, made_up)) == ("pass", "fail")


@pytest.mark.parametrize(
    ("source", "answer"),
    [
        ({"from": 3, "to": 7}, "It takes 3-7 days, 3\u20137 days, 3 - 7 days or 3 -7 days."),
        ({"from": 3, "to": 7}, "It costs $3-$7."),
        ("3-7 days", "From 3 to 7 days."),
        ("2026-03-07T15:30:00-05:00", "On 7 March 2026, or 03-07-2026, at 3:30."),
        ({"order": "ORD-4471", "phone": "555-0142"}, "Order 4471 (#4471); call 555 0142."),
        ({"order": 4471}, "It is ORD-4471, the order\u20144471\u2014that you named."),
        ({"apples": 3, "pears": 7}, "You have:\n- 3 apples\n- 7 pears"),
        ({"apples": 3, "pears": 7}, "You have:\n-3 apples\n-7 pears"),
        ({"total": 84, "weight": 7, "temperature": 21}, "$84 for 7 kg at 21°C."),
        ({"price_per_day": 84, "min_stay": 3, "currency": "USD"}, "$84 a day, for 3 nights."),
        ({"humidity": 70, "longitude": -73.9}, "70% at 73.9° W."),
        ({"delta": 0}, "It is -0."),
    ],
)
def test_other_dashes_and_natural_units_raise_no_alarm(source, answer):
    assert found(source, answer) == "pass"


def test_an_allowed_number_may_have_any_unit_but_keeps_its_sign():
    check = {"no_fabricated_numbers": [30, "7 kg"]}
    answers = ("30% within 30 days, for 7 kg", "-30", "7 lb")
    assert [found("ok", answer, check) for answer in answers] == ["pass", "fail", "fail"]
