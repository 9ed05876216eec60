"""A syntax mistake is named on the line where it began, whatever follows it."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from otelreplay.cases.yaml_tree import CaseFileError, Tree

HEAD = 'otelreplay: 1\ndescription: "Two\n  lines"\n'
TAILS = ["", "checks:\n  - no_loop\n", """checks:\n  - contains: "a"\n  - {contains: ['it', '\\d']}\n"""]


@pytest.mark.parametrize("tail", TAILS)
@pytest.mark.parametrize(
    ("written", "line", "said"),
    [
        ('input: "Lunch, $25', 4, 'add " where'),
        ("input: 'Lunch, $25", 4, "add ' where"),
        ('input: {a: "b, c: 1}', 4, 'add " where'),
        ("input: [a, b", 4, "add ] where"),
        ("input: {a: [1}", 4, "add ] where"),
        ("tools:\n  - {tool: a, args: {b: 1}\n  - {tool: c}", 5, "add } where"),
        ("tools:\n  - tool: a\n    args: {b: 1\n    returns: 2", 6, "add } where"),
        ('input: {\n  a: "1"\n  b: 2\n}', 6, "comma"),
        ("input Paris\n\n", 4, "has no colon"),
        ("input:Paris", 4, "no space follows `input:`"),
        ("tools:\n  - tool a\n    args: 1", 5, "has no colon"),
        ("tools:\n  - a\n  -b", 6, "dash"),
        ("input: Note: lunch", 4, "in quotes"),
        ("input: 'it's'", 4, "other kind of quotes"),
        ("input: [urgent] lunch", 4, "closing bracket"),
        ("input: {a: 1}}", 4, "closes nothing"),
        ("input: @ann", 4, "cannot begin with @"),
        ("input: *bold*", 4, "cannot begin with *"),
        ("input: > 5", 4, "block of text"),
        ("input: - a", 4, "line of its own"),
        ('input: "C:\\dir"', 4, "single quotes"),
        ("input: a\n  name: b", 5, "indentation"),
        ("input:\n    a: 1\n  b: 2", 6, "indentation"),
        ("input: a\x07", 4, "U+0007"),
        ("<<<<<<< HEAD\ninput: a", 4, "merge conflict"),
    ],
)
def test_a_mistake_is_named_where_it_began(written, line, said, tail):
    with pytest.raises(CaseFileError) as caught:
        Tree(f"{HEAD}{written}\n{tail}", "c.yaml")
    assert (caught.value.line, said in str(caught.value)) == (line, True), str(caught.value)


@pytest.mark.slow
@settings(max_examples=400)
@given(st.lists(st.sampled_from([*"\"'[]{}:,-#|>*&!?%\\\n\t a", ": ", "\n  ", "- ", "---"])).map("".join))
def test_any_text_is_read_or_refused_at_one_of_its_lines(text):
    try:
        Tree(text, "c.yaml")
    except CaseFileError as error:
        assert 1 <= error.line <= text.count("\n") + 1
