"""Python values and errors survive a round trip through JSON."""

import dataclasses
import enum
import json
import sys
import tempfile
from collections import OrderedDict
from datetime import datetime
from typing import NamedTuple
from zoneinfo import ZoneInfo

import pydantic
import pytest
from hypothesis import given
from hypothesis import strategies as st

from otelreplay.baselines.interning import restored, with_shared
from otelreplay.content.typed import NotRebuilt, decode, encode
from otelreplay.content.values import to_json

TEXT = st.text() | st.sampled_from(["$type", "@", "@json", "@@", '{"a": 1}', '{"a":  "é"}'])
KEYS = TEXT | st.integers() | st.tuples(st.integers()) | st.uuids()
LEAVES = st.one_of(
    st.none(),
    st.booleans(),
    KEYS,
    st.floats(allow_nan=False),
    st.binary(),
    st.decimals(allow_nan=False),
    st.dates(),
    st.datetimes(),
    st.timedeltas(),
    st.frozensets(st.integers(0, 5)),
)


def again(value):
    return decode(json.loads(to_json(encode(value))))


@pytest.mark.slow
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.tuples(inner) | st.dictionaries(KEYS, inner)))
def test_plain_data_comes_back_equal_and_of_its_type(value):
    assert again(value) == value and type(again(value)) is type(value)


class Size(enum.Enum):
    BIG = 2


class Point(NamedTuple):
    x: int


class Label(str):
    pass


@dataclasses.dataclass(frozen=True, slots=True)
class Parcel:
    size: Size
    at: Point

    def __post_init__(self):
        BUILT.append(self)


BUILT = []


def test_classes_come_back_without_their_constructors():
    class Local(pydantic.BaseModel, extra="allow"):
        order_id: int = pydantic.Field(alias="orderId")
        note: str = ""

    paris = datetime(2030, 1, 1, tzinfo=ZoneInfo("Europe/Paris"))
    values = [Parcel(Size.BIG, Point(1)), Local(orderId=1, more=b"x"), OrderedDict(a=1), Label("a"), paris]
    built = len(BUILT)
    assert [(type(v), repr(v)) for v in again(values)] == [(type(v), repr(v)) for v in values]
    assert again(values[1]).model_dump(exclude_unset=True) == {"order_id": 1, "more": b"x"}
    assert len(BUILT) == built


def test_errors_keep_their_class_message_and_fields():
    class Local(Exception):
        def __init__(self, *, code):
            super().__init__(f"code {code}")
            self.code = code

    for error in (KeyError("a"), FileNotFoundError(2, "No such file", "a.txt"), Local(code=7)):
        back = again(error)
        assert (type(back), str(back), vars(back)) == (type(error), str(error), vars(error))
    unloaded = decode(encode(ValueError("no")) | {"classes": ["gone.away:Refused", "builtins:ValueError"]})
    assert (type(unloaded).__name__, str(unloaded), isinstance(unloaded, ValueError)) == (
        "Refused",
        "no",
        True,
    )


@pytest.mark.parametrize(
    "name", ["this:Zen", "os:system", "subprocess:Popen", f"{tempfile.__name__}:_TemporaryFileCloser"]
)
def test_reading_imports_nothing_and_calls_nothing(name):
    with pytest.raises(NotRebuilt):
        decode({"$type": name, "value": {"args": "true"}})
    assert "this" not in sys.modules


def test_a_value_that_holds_itself_is_no_crash():
    loop = []
    loop.append(loop)
    with pytest.raises(NotRebuilt):
        again(loop)


JSON = st.recursive(
    st.none() | st.integers(-9, 9) | TEXT | st.binary(max_size=60),
    lambda inner: st.lists(inner) | st.dictionaries(TEXT, inner),
)


@pytest.mark.slow
@given(JSON)
def test_sharing_loses_nothing(value):
    records = [{"a": value}, {"a": [value, json.dumps([repr(value)])]}]
    shared, back = {}, []
    for record in json.loads(to_json(list(with_shared(records)))):
        record = restored(record, shared)
        if "shared" in record:
            shared[record["shared"]] = record["value"]
        else:
            back.append(record)
    assert back == records
