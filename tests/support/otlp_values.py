"""Spans and attribute values that use every part of OTLP."""

from hypothesis import strategies as st

from otelreplay.model.span import Event, Link, Resource, Scope, Span
from tests.support.traces import case, llm, spans, tool

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats() | st.text() | st.binary(),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["$bytes", "$map", "$float", "k"]), inner)
    ),
    max_leaves=5,
)
ATTRIBUTES = st.dictionaries(st.text(), VALUES, max_size=3)
TIME, COUNT = st.integers(1, 2**63 - 1), st.integers(0, 9)
TRACE_ID, SPAN_ID = (
    st.integers(1, 16**size - 1).map(lambda n, size=size: f"{n:0{size}x}") for size in (32, 16)
)
SPANS = st.builds(
    Span,
    *(TRACE_ID, SPAN_ID, st.none() | SPAN_ID, st.text(), TIME, st.none() | TIME, ATTRIBUTES),
    *(st.integers(0, 5), st.integers(0, 2), st.text(), st.text(), st.integers(0, 2**32 - 1)),
    st.lists(st.builds(Event, st.text(), TIME, ATTRIBUTES, COUNT), max_size=2),
    st.lists(st.builds(Link, TRACE_ID, SPAN_ID, st.text(), COUNT, ATTRIBUTES, COUNT), max_size=2),
    st.builds(Resource, ATTRIBUTES, st.text(), COUNT),
    st.builds(Scope, st.text(), st.text(), ATTRIBUTES, st.text(), COUNT),
    *(COUNT, COUNT, COUNT),
)


def rich_trace():
    trace = spans(case(tool("get", {"id": 1}, {"eur": 120}), llm("120", "It is 120.")))
    trace[1].trace_state, trace[1].flags, trace[1].dropped_links = "vendor=x", 0x301, 2
    trace[1].links = [Link("ab" * 16, "cd" * 8, "other=y", 1, {"why": b"\0"})]
    trace[1].events = [Event("note", 5, {"n": [1, 2.0]})]
    return trace
