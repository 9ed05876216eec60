"""The seeded, quick form of the fuzzer, and the kinds of input that only a long run finds."""

import sys
from pathlib import Path

import pytest

from otelreplay.baselines.cassettes import read_cassette
from otelreplay.content.redaction.redactor import Redactor
from otelreplay.model.errors import OtelreplayError
from otelreplay.model.span import Link, Resource, Scope, Span
from otelreplay.store.spans.columns import from_batch, to_batch
from tests.fuzz.targets import TARGETS, chained
from tests.support.commands import ROOT, run


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no resource limits")
def test_any_input_gives_a_result_or_a_clear_error():
    ran = run(sys.executable, "-m", "tests.fuzz", "--seconds", 0, "--seed", 0, PYTHONPATH=str(ROOT))
    assert (ran.code, ran.out.count(", 0 faults")) == (0, len(TARGETS)), ran.out + ran.err


def test_every_text_of_a_span_is_stored_whatever_it_holds():
    half, key = "\ud800", "sk-" + "a1B2" * 10
    links = [Link("1" * 32, "2" * 16, f"{half},key={key}")]
    parts = {"links": links, "resource": Resource({}, half), "scope": Scope(half, half, {}, half)}
    (span,) = from_batch(to_batch([Redactor().span(Span("1" * 32, "3" * 16, None, "a", 1, 2, **parts))[0]]))
    assert {span.resource.schema_url, span.scope.name, span.scope.version, span.scope.schema_url} == {
        r"\ud800"
    }
    assert span.links[0].trace_state == r"\ud800,key=[REDACTED]"


@pytest.mark.parametrize("part", [{"scope": []}, {"resource": [{}]}, {"events": {"name": "a", "time_ns": 1}}])
def test_a_cassette_with_a_list_in_the_wrong_place_is_refused(part):
    ids = {"trace_id": "1" * 32, "span_id": "2" * 16, "parent_span_id": None}
    records = [{"cassette": 1, "case": "a", "trials": 1}, {"span": "a", **ids, "start_ns": 1, "end_ns": 2}]
    (path := Path("a.jsonl")).write_bytes(chained(records))
    assert len(read_cassette(path).spans) == 1
    path.write_bytes(chained([records[0], records[1] | part]))
    with pytest.raises(OtelreplayError, match="not a record"):
        read_cassette(path)
