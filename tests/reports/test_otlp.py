"""What a person reads in a trace viewer, once a comparison is exported."""

import pytest

from otelreplay.formats.otlp.json_codec import decode_spans
from otelreplay.runner.exporting import comparison_documents
from tests.support.traces import case, compared, llm, tool
from tests.support.traffic import between, pool, traffic


def shown(comparison):
    """The spans in a viewer's order."""
    comparison.created = "2026-01-01T00:00:00+00:00"
    spans = [span for document in comparison_documents(comparison) for span in decode_spans(document)]
    times = [time for span in spans for time in (span.start_ns, *(event.time_ns for event in span.events))]
    assert len({time // 1000 for time in times}) == len(times) and max(times) < spans[0].end_ns
    return sorted(spans, key=lambda span: span.start_ns)


def descriptions(comparison):
    return [span.attributes["description"] for span in shown(comparison)]


def priced(name, **result):
    return case(tool("price", {"id": 1}, result), name=name)


def test_a_failed_case_comes_first_and_each_span_says_what_changed():
    old = [priced(name, eur=120, tax=1) for name in "abc"]
    whole, failed, cause, *same = shown(compared(old, [*old[:2], priced("c", eur=250, tax=2)]))
    finding = "tool price changed its output (eur: 120 -> 250, and 1 more field)"
    assert whole.status_message == whole.attributes["description"] == f"FAIL: {finding}"
    assert [event.name for event in whole.events] == [
        "1 of 3 cases failed, 1 root cause",
        f"Root cause 1, in 1 case: {finding}",
    ]
    assert (failed.name, cause.name, cause.status_message) == ("case c", "root_cause tool price", finding)
    assert [event.name for event in cause.events] == ["eur: 120 -> 250", "tax: 1 -> 2"]
    assert [(span.attributes["description"], span.status_message) for span in same] == [
        ("PASS: no divergence", "")
    ] * 2


def test_a_pass_an_unknown_and_a_variation_do_not_read_alike():
    same, unknown = case(llm("Hi", "Hello")), case(llm(None, None))
    assert descriptions(compared(same, same))[0] == "PASS: 1 case compared, no divergence"
    whole, undecided = descriptions(compared(same, unknown))[:2]
    assert all(text.startswith("INCONCLUSIVE: ") and "not recorded" in text for text in (whole, undecided))
    whole, _, varied, *_ = descriptions(compared(same, case(llm("Hi", "Hey"))))
    assert whole == f"FAIL: {varied}" and varied.endswith('"Hello" -> "Hey"), which may be chance')


def test_many_long_changes_are_cut():
    old, new = (priced("a", **{f"field{at}": word * 900 for at in range(50)}) for word in ("a\n", "b\n"))
    spans = shown(compared(old, new))
    texts = [text for it in spans for text in (it.attributes["description"], *(e.name for e in it.events))]
    assert all(len(text) <= 500 and "\n" not in text for text in texts)
    assert len(spans[2].events) == 31 and "otelreplay diff" in spans[2].events[-1].name


@pytest.mark.slow
def test_a_shift_between_populations_says_how_far_it_moved_and_why_it_passes():
    well, ill = pool(traffic(100)), pool(traffic(100, 1, errors=0.5))
    whole, cause = shown(between(well, ill))[:2]
    assert whole.status_message == f"FAIL: {cause.status_message}"
    assert cause.status_message.startswith("tool lookup_order fails more often (trials with an error: 4% -> ")
    assert "95% interval" in cause.events[0].name
    whole, cause = descriptions(between(ill, well))[:2]
    assert whole.startswith("PASS: ") and cause.endswith("; an improvement does not fail")
