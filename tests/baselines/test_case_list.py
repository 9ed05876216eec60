"""The list of a baseline's cases: a deleted cassette never drops out of the gate unseen."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

import otelreplay
from otelreplay.baselines.cassettes import Cassette
from otelreplay.baselines.folders import baseline_named
from tests.support.commands import cli, run

LIST = Path("baselines/v1/cases.txt")


@otelreplay.tool
def price(item):
    return 3


def shop(*items):
    for item in items:
        with otelreplay.case(item):
            price(item)


def save(*items, flags=()):
    with otelreplay.record("main"):
        shop(*items)
    ran = cli("baseline", "set", "v1", "main", "--format", "json", *flags)
    assert ran.code == 0, ran.err
    return ran.json


def delete(item):
    baseline_named("v1").file_for(item).unlink()


def faults():
    ran = cli("baseline", "verify", "--format", "json")
    found = [row["fault"] for row in ran.json if row["fault"]]
    assert ran.code == bool(found)
    return "\n".join(found)


def test_no_reader_passes_over_a_deleted_cassette():
    save("tea", "jam")
    delete("jam")
    words = 'the cassette of case "jam" is missing'
    assert words in faults()
    for source in ("v1", "baseline:v1", "baselines/v1"):
        cli("compare", source, "main").refused(words, "restore it from git")
    cli("replay", "v1", "--", "true").refused(words)
    with pytest.raises(otelreplay.OtelreplayError, match=words), otelreplay.replay("v1"):
        shop("tea")
    delete("tea")
    assert words in faults() and '"tea" is missing' in faults()


@pytest.mark.slow
def test_each_fix_for_a_deleted_cassette_works():
    save("tea", "jam", "ham", "oil")
    for item in ("jam", "ham", "oil"):
        delete(item)
    assert save("jam", flags=("--case", "jam"))["new"] == ["jam"]
    assert save("jam", flags=("--case", "ham"))["removed"] == ["ham"]
    assert '"oil" is missing' in faults() and "\n" not in faults()
    LIST.write_text(LIST.read_text().replace('"oil"\n', ""))
    assert not faults()
    delete("tea")
    assert save("jam")["removed"] == ["tea"] and LIST.read_text() == 'otelreplay baseline 1\n"jam"\n'
    save("tea", flags=("--case", "jam"))
    assert list(LIST.parent.iterdir()) == []


def test_a_lost_list_is_refused_and_an_unlisted_cassette_still_counts():
    save("tea", "jam")
    whole = LIST.read_text()
    LIST.unlink()
    cli("compare", "v1", "main").refused("cases.txt", "is missing")
    assert "is missing" in faults()
    assert save("tea", flags=("--case", "tea"))["unchanged"] == ["tea"] and LIST.read_text() == whole

    LIST.write_text(whole.replace('"jam"\n', ""))
    assert 'add the line "jam"' in faults()
    assert cli("compare", "v1", "main").code == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (b"", "cases.txt:1: expected `otelreplay baseline 1`"),
        (b"otelreplay baseline 2\n", "upgrade otelreplay"),
        (b"otelreplay baseline 1\ntea\n", "cases.txt:2: expected a case's name"),
        (b'otelreplay baseline 1\n"te', "cases.txt:2: expected a case's name"),
        (b'otelreplay baseline 1\n"\xff"', "cases.txt:2: expected a case's name"),
        (b'otelreplay baseline 1\n"tea"\n<<<<<<< HEAD\n', "cases.txt:3: a merge conflict"),
    ],
)
def test_a_damaged_list_is_named_and_left_as_it_is(text, words):
    save("tea")
    LIST.write_bytes(text)
    assert words in faults()
    cli("compare", "v1", "main").refused(words)
    cli("baseline", "set", "v1", "main").refused(words)
    assert LIST.read_bytes() == text


def test_any_name_survives_the_list_and_an_editor():
    save('a "b"\nc', "tü\N{LINE SEPARATOR}r", "é", "<<<<<<< x")
    LIST.write_bytes(b"\xef\xbb\xbf" + LIST.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert not faults() and cli("compare", "v1", "main").code == 0


def test_a_list_that_an_editor_saved_as_utf_16_is_read():
    save("tea", "é")
    LIST.write_bytes(LIST.read_bytes().decode().encode("utf-16"))
    assert not faults() and cli("compare", "v1", "main").code == 0


def test_parallel_writers_lose_no_line():
    baseline, cases = baseline_named("v1"), {f"case {number}" for number in range(40)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda case: baseline.update([Cassette(case)]), cases))
    assert baseline.listed() == cases


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("git"), reason="git is not on the path")
def test_git_merges_two_branches_that_each_add_a_case():
    for name, added in (("base", ()), ("theirs", ("ale",)), ("ours", ("tea",))):
        save("jam", *added)
        shutil.copy(LIST, name)
    save("ale", "jam", "tea")
    assert run("git", "merge-file", "-p", "ours", "base", "theirs").out == LIST.read_text()
