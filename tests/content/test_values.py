"""Parsing JSON text, and recognising JSON that was cut short."""

import pytest

from otelreplay.content.values import is_cut_json, parse


def test_every_beginning_of_a_json_text_is_cut():
    text = r'{"a": [true, false,null, -1.5e+3, 2E5, {}], "b\n": "\u00e9 \ud83d\ude00 \\ \" é", "c": [[]]}'
    assert [text[:end] for end in range(2, len(text)) if not is_cut_json(text[:end])] == []
    assert not is_cut_json(text)


@pytest.mark.parametrize(
    "text",
    [
        '{"a": 1}.',
        '{"a": 1} and "so',
        '{"a": 1}\n{"a"',
        '["a" is a letter',
        '["a".',
        '{"a": NaN}',
        '["\\ud83d"]',
    ],
)
def test_complete_json_and_prose_are_not_cut(text):
    assert not is_cut_json(text)


def test_json_that_python_and_javascript_write_beyond_the_standard_is_parsed():
    assert parse('{"mean": NaN, "max": Infinity}') == {"mean": "NaN", "max": "Infinity"}
    assert parse('["cut \\ud83d"]') == ["cut \\ud83d"]
