"""A key, and wrong values to put at each place of an OTLP request."""

from hypothesis import strategies as st

KEY = "sk-madeUp0123456789abcdefghij"
JUNK = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from(["", "x", "\ud83d", "-1"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["key", "values"]), inner),
    max_leaves=3,
)


def places(value):
    for key in value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ():
        yield value, key
        yield from places(value[key])
