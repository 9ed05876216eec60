"""The units that numbers are written with, and whether an answer's unit agrees with a source's."""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import Any

Units = frozenset[str]

SCALES = {"k": 3, "thousand": 3, "m": 6, "mn": 6, "mln": 6, "million": 6}
SCALES |= {"b": 9, "bn": 9, "billion": 9, "trillion": 12}
NONE: Units = frozenset()
PERCENT: Units = frozenset(["%"])
FRACTION: Units = frozenset(["fraction"])  # 15% read as 0.15
NOT_A_SCALE: dict[str, Units] = {"m": frozenset(["m", "min"]), "B": frozenset(["byte"])}

# Units and their spellings are grouped by what they measure. A spelling may stand for several units.
_TABLE = {
    "money": """usd $ us$ dollar; cad $ c$ ca$ dollar; aud $ a$ au$ dollar; nzd $ nz$ dollar; sgd $ s$ dollar;
        hkd $ hk$ dollar; mxn $ peso; brl r$ reais; eur € euro; gbp £ pound; jpy ¥ yen; cny ¥ yuan rmb;
        inr ₹ rupee; krw ₩; chf franc; sek kr kronor; nok kr kroner; dkk kr kroner; pln zł; czk; zar; aed;
        ₽ ruble rouble; ₺ lira; btc ₿ bitcoin; eth; cent ¢; pence""",
    "mass": """kg kgs kilo kilogram; g gram; mg milligram; mcg µg μg microgram; lb lbs pound; oz ounce;
        tonne ton""",
    "length": """km kms kilometer kilometre; m meter metre; cm centimeter centimetre;
        mm millimeter millimetre; mi mile; ft foot feet; inch inches; yd yard""",
    "area": "m² m2 sqm; km² km2; ft² sqft; acre; hectare",
    "volume": "l liter litre; ml milliliter millilitre; gal gallon; cup; tsp teaspoon; tbsp tablespoon",
    "time": """ms millisecond; s sec secs second; min mins minute m; h hr hrs hour; day night; week wk wks;
        month; year yr yrs""",
    "speed": "km/h kmh kph; mph; m/s; knot",
    "temperature": "°c ℃ celsius ° degree; °f ℉ fahrenheit ° degree; kelvin",
    "data": "byte; kb kib kilobyte; mb mib megabyte; gb gib gigabyte; tb tib terabyte",
    "rate of data": "kbps; mbps; gbps",
    "power": "watt; kw kilowatt; mw megawatt; hp horsepower",
    "energy": "wh; kwh; mwh; kcal calorie; kj",
    "frequency": "hz; khz; mhz; ghz",
    "pressure": "psi; kpa; hpa; mmhg",
    "share": "% percent pct percentage",
}
_PHRASES = {"per cent": "%", "miles per hour": "mph", "miles an hour": "mph"}
_PHRASES |= {f"{km} per hour": "kph" for km in ("km", "kilometers", "kilometres")}
_PHRASES |= {
    f"{degree}{scale}": f"°{scale[0]}"
    for degree in ("degrees ", "degree ", "° ", "°", "º")
    for scale in ("celsius", "fahrenheit", "c", "f")
}
_PHRASES |= {
    f"{land} dollars": code for land, code in (("us", "usd"), ("canadian", "cad"), ("australian", "aud"))
}


def _read_table() -> tuple[dict[str, Units], dict[str, str]]:
    spelled: dict[str, Units] = defaultdict(frozenset)
    measures = {}
    for measure, text in _TABLE.items():
        for words in map(str.split, text.split(";")):
            measures[words[0]] = measure
            for word in words:
                for spelling in (word, f"{word}s") if len(word) > 2 else (word,):
                    spelled[spelling] |= {words[0]}
    return spelled | {phrase: spelled[word] for phrase, word in _PHRASES.items()}, measures


_SPELLED, _MEASURES = _read_table()
_MONEY = [word for word, found in _SPELLED.items() if any(_MEASURES[it] == "money" for it in found)]


def _either(spellings: list[str]) -> str:
    return "|".join(map(re.escape, sorted(spellings, key=len, reverse=True)))


_BEFORE = re.compile(
    rf"(?i)((?<![a-z])(?:{_either([word for word in _MONEY if len(word) <= 3])})|[$€£]) ?[-\u2212]?\Z"
)
_AFTER = re.compile(
    rf"(?i)[ \xa0\u202f-]?(?:(?:business|working|calendar) )?({_either(list(_SPELLED))}|(?-i:[CF]))"
    r"(?:(?<![a-z])(?!\d)|(?![\w'\u2019]|-\d|\.[a-z]))"
)
_FOLLOWS_NUMBER = re.compile(r"\d ?\Z")
_KEY_WORDS = re.compile(r"[A-Z]+(?![a-z])|[A-Za-z][a-z]*|%")
# In a field's name, these more often mean something else: `min_price`, `second_leg`, `year`.
_NO_UNIT_IN_KEY = {
    "min",
    "second",
    "minute",
    "hour",
    "day",
    "night",
    "week",
    "month",
    "year",
    "m",
    "s",
    "h",
    "l",
}
_SHARES = re.compile(
    r"(?i)%|(?<![a-z])(?:percent\w*|pct|rates?|ratio|shares?|discounts?|off|humidity|probability|chance"
    r"|likelihood|confidence|battery|charge|tax|vat|tip|fee|interest|apr|apy|yield|return|growth|change|margin"
    r"|markup|commission|progress|complet\w+|accuracy|precision|recall|score|coverage|usage|used|utili\w+|load"
    r"|cpu|memory|disk|uptime|availability|occupancy|churn|conversion|retention|inflation|rain|precip\w*"
    r"|cloud\w*|level|increase|decrease)(?![a-z])"
)


def around(text: str, start: int, end: int) -> tuple[int, int, Units]:
    """Widens the range of a number's digits to include its unit. Returns the new range and the unit."""
    reach = max(0, start - 8)
    before, after = _BEFORE.search(text, reach, start), _AFTER.match(text, end)
    if before and before[0][-1] == " " and _FOLLOWS_NUMBER.search(text, reach, before.start()):
        before = None  # it is the unit of the number before, as in "5 € 6 €"
    first = _SPELLED.get(before[1].lower(), NONE) if before else NONE
    last = (
        _SPELLED.get(f"°{after[1]}".lower() if after[1] in "CF" else after[1].lower(), NONE)
        if after
        else NONE
    )
    if before and not (last and _measures(last) & _measures(first)):
        return before.start(), end, first
    return before.start() if before else start, after.end() if after else end, first & last or last


def _measures(units: Units) -> set[str]:
    return {_MEASURES[unit] for unit in units}


@dataclass(frozen=True)
class Context:
    """What nearby fields say about a bare number, such as the key `weight_kg` or a `currency` field."""

    units: Units = NONE
    power: int = 0  # as in `revenue_millions`
    is_share: bool = False  # it may be a percentage

    def among(self, fields: dict[Any, Any]) -> "Context":
        named = [
            _SPELLED.get(value.strip().lower()) or _SPELLED.get(f"°{value.lower()}", NONE)
            for key, value in fields.items()
            if isinstance(value, str) and re.search(r"(?i)unit|currency|ccy", str(key))
        ]
        labels = " ".join(value for value in fields.values() if isinstance(value, str) and len(value) < 40)
        return self._with(NONE.union(*named)).within(labels)

    def under(self, key: str) -> "Context":
        units, power, words = _in_key(key)
        return replace(self._with(units), power=power or self.power).within(words)

    def within(self, text: str) -> "Context":
        return replace(self, is_share=True) if not self.is_share and _SHARES.search(text) else self

    def _with(self, units: Units) -> "Context":
        """Adds units. A unit from a nearer field replaces an outer one that measures the same thing."""
        if not units:
            return self
        kept = {unit for unit in self.units if _MEASURES[unit] not in _measures(units)}
        return replace(self, units=units | kept, is_share=self.is_share or "%" in units)


@lru_cache(maxsize=4096)
def _in_key(key: str) -> tuple[Units, int, str]:
    words = [word.lower() for word in _KEY_WORDS.findall(key)]
    own = words[: words.index("per")] if "per" in words else words
    found = [_SPELLED.get(word, NONE) for word in own if word not in _NO_UNIT_IN_KEY]
    if own[1:] and own[-1] in ("c", "f"):
        found.append(_SPELLED[f"°{own[-1]}"])
    powers = [SCALES.get(word.removesuffix("s"), 0) for word in own[1:]]
    return NONE.union(*found), max(powers, default=0), " ".join(words)


def agree(said: Units, source: Units, context: Context) -> bool:
    """An answer may add a unit to a bare number, or leave one out. Percentages are the exception."""
    if said == FRACTION:
        return not source
    if source:
        return bool(said & source) if said else source != PERCENT
    if said == PERCENT:
        return context.is_share
    return bool(said & context.units) or not _measures(said) & _measures(context.units)
