"""Recognises the common date formats, and tells whether a text is a given day."""

import re
from datetime import date

# The names are in English, German, French and Spanish.
_MONTH_NAMES = (
    "January Jan Januar janvier enero",
    "February Feb Februar février febrero",
    "March Mar März mars marzo",
    "April Apr avril abril",
    "May Mai mai mayo",
    "June Jun Juni juin junio",
    "July Jul Juli juillet julio",
    "August Aug août agosto",
    "September Sept Sep septembre septiembre",
    "October Oct Oktober octobre octubre",
    "November Nov novembre noviembre",
    "December Dec Dezember décembre diciembre",
)
_WEEKDAY_NAMES = (
    "Monday Mon Montag lundi lunes",
    "Tuesday Tues Tue Dienstag mardi martes",
    "Wednesday Wed Mittwoch mercredi miércoles",
    "Thursday Thurs Thu Donnerstag jeudi jueves",
    "Friday Fri Freitag vendredi viernes",
    "Saturday Sat Samstag samedi sábado",
    "Sunday Sun Sonntag dimanche domingo",
)
MONTHS = {name: number for number, names in enumerate(_MONTH_NAMES, 1) for name in names.split()}
MONTHS |= {name.upper(): MONTHS[name] for names in _MONTH_NAMES for name in (names[:3], names.split()[0])}
WEEKDAYS = {name: number for number, names in enumerate(_WEEKDAY_NAMES) for name in names.split()}


def _any_of(names: list[str]) -> str:
    return f"(?:{'|'.join(sorted(names, key=len, reverse=True))})"


_MONTH = _any_of(list(MONTHS))
ENGLISH_MONTH = _any_of([name for names in _MONTH_NAMES for name in (names[:3], names.split()[0])] + ["Sept"])
WEEKDAY = _any_of(list(WEEKDAYS))
_ORDINAL = "(?:st|nd|rd|th|er)"
DATE = "|".join(
    (
        rf"\d{{4}}(?:[-/.]\d\d?[-/.]|[ -]{_MONTH}[ -])\d\d?",
        r"\d{4}(?:年|년) ?\d\d?(?:月|월) ?\d\d?(?:日|일)",
        r"20\d\d[01]\d[0-3]\d",
        r"\d\d?(?:/\d\d?/|-\d\d?-|\. ?\d\d?\. ?)(?:\d{4}|\d\d)",
        rf"\d\d?(?:{_ORDINAL}|\.)?[ /-](?:of |de )?{_MONTH}(?:\.?,?[ /-](?:de )?\d{{4}}|-\d\d|\b)",
        rf"{ENGLISH_MONTH}\.?(?:  ?|-)\d\d?{_ORDINAL}?(?:(?:,? |-)\d{{4}})?",
    )
)

_PART = re.compile(rf"(\d+){_ORDINAL}?|({_MONTH})")
_ORDERS = {3: ("ymd", "mdy", "dmy"), 2: ("md", "dm")}


def spellings(text: str, day: date) -> list[str]:
    """Returns each format, such as `m/d/y`, in which a match of `DATE` is this day. `04/04/2026` has two."""
    if str(day.day) not in text:  # This rules out most dates quickly.
        return []
    if text.isdigit():
        return ["ymd"] if text == f"{day:%Y%m%d}" else []
    parts = _PART.findall(text)
    return [
        _form(text, order)
        for order in _ORDERS.get(len(parts), ())
        if all(
            _is_part(field, digits, month, day) for field, (digits, month) in zip(order, parts, strict=True)
        )
    ]


def _is_part(field: str, digits: str, month: str, day: date) -> bool:
    if month:
        return field == "m" and MONTHS[month] == day.month
    if field == "y":
        return digits in (f"{day:%Y}", f"{day:%y}")
    return len(digits) <= 2 and int(digits) == (day.month if field == "m" else day.day)


def _form(text: str, order: str) -> str:
    """Returns a date's format, without what varies by day: padding, ordinals and month name length."""
    fields = iter(order)

    def field(part: re.Match[str]) -> str:
        letter = next(fields)
        return letter.upper() if part[2] or len(part[1]) == 4 else letter

    return " ".join(_PART.sub(field, text).replace("M.", "M").split())
