"""The quick searches that come before the rules never hide a secret from them."""

import random
import re
import sys
from concurrent.futures import ThreadPoolExecutor
from re import _parser

import pytest

from otelreplay.content.prefilter import word_finder
from otelreplay.content.redaction import names
from otelreplay.content.redaction.literals import Literals
from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.content.redaction.rules import cues, logins, scanner, shapes

KEY = "Zq7x9" + "LmB4vT2cR8nW5kP"  # made up


def example(nodes, rng):
    """Draws a text that matches a parsed regular expression."""
    text = ""
    for kind, part in nodes:
        if kind is _parser.LITERAL:
            text += chr(part)
        elif kind is _parser.RANGE:
            text += chr(rng.randint(*part))
        elif kind is _parser.CATEGORY or (kind is _parser.IN and part[0][0] is _parser.NEGATE):
            text += "a"
        elif kind is _parser.IN:
            text += example([rng.choice(part)], rng)
        elif kind is _parser.BRANCH:
            text += example(rng.choice(part[1]), rng)
        elif kind is _parser.SUBPATTERN:
            text += example(part[3], rng)
        else:
            text += "".join(example(part[2], rng) for _ in range(rng.randint(part[0], min(part[1], 50))))
    return text


@pytest.fixture(params=["hyperscan", "re2"])
def engine(request, monkeypatch):
    if request.param == "re2":
        monkeypatch.setitem(sys.modules, "hyperscan", None)


@pytest.mark.slow
def test_every_name_and_shape_has_a_cue(engine):
    has_cue, rng = cues._finder.__wrapped__(), random.Random(1)
    for pattern in (names.STRONG, names.WEAK, "|".join(shapes._KEYS), shapes.PROGRAM, shapes._WEBHOOK):
        parsed = _parser.parse(pattern)
        for text in {example(parsed, rng) for _ in range(4000)}:
            assert re.fullmatch(pattern, text)
            assert has_cue(text.encode() + rng.choice([b"=", b" ", b'"', b"\\", b"\xa5"])), text


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [*logins._BEFORE, *logins._AFTER, logins._ORACLE], ids=len)
def test_every_login_has_a_cue(pattern):
    parsed, rng = _parser.parse(pattern), random.Random(1)
    for text in {example(parsed, rng) for _ in range(300)}:
        assert re.fullmatch(pattern, text)
        assert cues.has_cue(text.encode() + b" "), text


@pytest.mark.parametrize(
    "form",
    [
        "token=#",
        "mysql -u root " + "-v " * 80 + "-p#",
        "postgres://app:#" + "x" * 3000 + "@db",
        '{"value": "#' + "x" * 9000 + '", "name": "token"}',
    ],
    ids=len,
)
def test_a_secret_is_found_on_either_side_of_a_blocks_edge(form):
    redactor, text = Redactor(), form.replace("#", KEY)
    expected = redactor.text(text)
    assert KEY not in expected
    for back in {*range(12), len(text) // 2, *range(len(text) - 12, len(text) + 2)}:
        before = " " * (2 * scanner._BLOCK - back)
        assert redactor.text(before + text + before) == before + expected + before


def test_a_name_may_end_the_text():
    assert Redactor().text(f"value: {KEY}, name: token") == f"value: {REDACTED}, name: token"


def test_threads_share_a_search(engine):
    find, data = word_finder([b"a\0.", b"Two"], [b"three"]), b"two " * 20_000
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(lambda end: sorted(find(data + end)), [b"a\0.", b"a\0b", b"THREE Two"] * 20))
    assert found == [[0], [], [1, 2]] * 20


def test_values_are_found_before_and_after_they_are_compiled(engine):
    literals = Literals(["first-1", "pässword-2"])
    for padding in (0, 2_000_000, 0):
        literals.add([f"size-{padding}"])
        data = b" " * padding + f"pässword-2 size-{padding}".encode()
        assert set(literals.found_in(data)) == {"pässword-2", f"size-{padding}"}
    literals.discard(["pässword-2"])
    assert literals.found_in("pässword-2 first-1".encode()) == ["first-1"]
