"""Merging the comparisons of separate cases ranks their causes as one comparison of all cases would."""

from otelreplay.comparison.merging import merged
from otelreplay.model.comparison import Cause, Comparison, Divergence, Shift


def comparison(causes, divergences=()):
    return Comparison(
        baseline="main",
        candidate="pr",
        verdict="fail",
        level="exact",
        causes=causes,
        divergences=[*divergences],
    )


def changed(case, *steps):
    """Returns a comparison of one case, with a root cause for each (tool, change, fails)."""
    ids = dict.fromkeys(("baseline_trace_id", "candidate_trace_id", "baseline_span_id"))
    causes, roots = [], []
    for at, (name, change, fails) in enumerate(steps):
        shared = {"kind": "tool", "name": name, "change": change, "fails": fails}
        causes.append(Cause(cases=1, **shared))
        roots.append(
            Divergence(case_name=case, candidate_span_id=name, role="root_cause", cause=at, **ids, **shared)
        )
    return comparison(causes, roots)


def test_a_shared_cause_is_listed_once_and_the_parts_are_not_modified():
    first = changed("a", ("search", "output", True), ("price", "output", False))
    second = changed("b", ("price", "output", True), ("refund", "added", True))
    whole = merged([first, second])
    assert [(it.name, it.cases, it.example_case) for it in whole.causes] == [
        ("refund", 1, "b"),
        ("price", 2, "b"),
        ("search", 1, "a"),
    ]
    assert all(whole.causes[row.cause].name == row.name for row in whole.divergences)
    assert [row.cause for row in (*first.divergences, *second.divergences)] == [0, 1, 0, 1]


def test_a_shift_with_no_divergence_is_kept_and_counts_the_cases_of_every_part():
    shift = Shift(measure="pass rate", baseline=1, candidate=0, interval=(-1, -0.6), p_value=0.001)
    part = comparison([Cause(kind="outcome", name="outcome", change="outcome", cases=1, shift=shift)])
    whole = merged([changed("a", ("price", "output", True)), part, part])
    assert [(it.name, it.cases, it.shift) for it in whole.causes] == [
        ("outcome", 2, shift),
        ("price", 1, None),
    ]
