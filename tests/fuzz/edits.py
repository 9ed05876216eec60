"""Hypothesis strategies that damage a sound input: its bytes, or the values in its JSON."""

import copy

from hypothesis import strategies as st

_TOKENS = [
    *(bytes([byte]) for byte in b'\0\1\2\3\n\r\t "\\,:[]{}\x92\xdc\xff'),
    *(
        b"null",
        b"1e999",
        b"-1",
        b"\\ud800",
        b"\xef\xbb\xbf",
        b"\x1f\x8b",
        b"\x28\xb5\x2f\xfd",
        b"\n\n",
        b'{"',
    ),
    *(b"data: ", b"event: ", b'{"data":[', b"\xff\xff\xff\x7f", b"\0\0\0\0"),
]
_ODD = [None, True, 0, -1, 2**31, 2**63, 2**64, 10**400, 1.5, 1e308, float("nan"), float("inf")]
_ODD += ["", " ", "0", "-1", "x", "\ud800", "\0", "9" * 5000, "1e99", "{", "[]", '{"a":1}', "0001-01-01", "٣"]
_ODD += [[], [[]], [None], [1, 2], ["a", "b"], [{}], {}, {"": 0}, {"a": {}}, {"@": "x"}, {"@bytes": 1}]


@st.composite
def damaged_bytes(draw, data, most=4):
    data = bytearray(data)
    for _ in range(draw(st.integers(1, most))):
        at = draw(st.integers(0, len(data)))
        how = draw(st.sampled_from(["flip", "cut", "drop", "zero", "write", "insert", "repeat", "copy"]))
        size = draw(st.integers(1, 200))
        if how == "flip" and at < len(data):
            data[at] ^= 1 << size % 8
        elif how == "cut":
            del data[at:]
        elif how == "drop":
            del data[at : at + size]
        elif how == "zero":
            data[at : at + size] = bytes(len(data[at : at + size]))
        elif how == "copy":
            start = draw(st.integers(0, len(data)))
            data[at:at] = data[start : start + size]
        else:
            token = draw(st.sampled_from(_TOKENS) | st.binary(min_size=1, max_size=12))
            data[at : at + (len(token) if how == "write" else 0)] = token * (
                size**2 if how == "repeat" else 1
            )
    return bytes(data)


def _places(value):
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in keys:
        yield value, key
        yield from _places(value[key])


def every_single_edit(sound):
    """Yields the value with each place set to each odd value, wrapped in a list, and dropped.

    It is the same object each time, so use it before asking for the next. Random edits miss some of these.
    """
    value = copy.deepcopy(sound)
    for holder, key in list(_places(value)):
        whole, own = holder.copy(), holder[key]
        for holder[key] in (*_ODD, [own]):
            yield value
        del holder[key]
        yield value
        holder.clear()
        (holder.update if isinstance(holder, dict) else holder.extend)(whole)


@st.composite
def damaged_value(draw, value):
    value = copy.deepcopy(value)
    for _ in range(draw(st.integers(1, 3))):
        if not (places := list(_places(value))):
            break
        holder, key = draw(st.sampled_from(places))
        how = draw(st.sampled_from(["odd", "odd", "odd", "drop", "swap", "wrap"]))
        if how == "odd":
            holder[key] = copy.deepcopy(draw(st.sampled_from(_ODD)))
        elif how == "drop":
            del holder[key]
        elif how == "swap":
            other, name = draw(st.sampled_from(places))
            holder[key] = copy.deepcopy(other[name])
        else:
            for _ in range(draw(st.sampled_from([1, 1, 2, 70]))):
                holder[key] = [holder[key]]
    return value
