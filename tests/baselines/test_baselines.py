"""Baselines: what is written, when, and what the chain catches."""

import json
import re
import shutil
import uuid
from datetime import UTC, datetime
from pathlib import Path

import openai
import pytest

import otelreplay
from tests.support.commands import ROOT, cli
from tests.support.replays import ask, cassette_text, provider, recorded, replayed

__all__ = ["provider"]
PRICES = {}


@otelreplay.tool
def price(item):
    return {"eur": PRICES.get(item, 3), "quote": str(uuid.uuid4()), "at": datetime.now(UTC).isoformat()}


def record_shop(monkeypatch, items=("tea", "jam"), **prices):
    monkeypatch.setattr(f"{__name__}.PRICES", prices)
    with otelreplay.record("main"):
        for item in items:
            with otelreplay.case(item):
                price(item)


def files():
    return {path.name.partition("-")[0]: path.read_bytes() for path in Path("baselines/v1").glob("*.jsonl")}


def save(*flags):
    ran = cli("baseline", "set", "v1", "main", *flags)
    assert ran.code == 0, ran.err
    return ran


@pytest.mark.slow
def test_only_changed_cases_are_written_and_the_difference_is_shown(monkeypatch):
    record_shop(monkeypatch)
    save()
    before = files()
    record_shop(monkeypatch)
    assert "2 unchanged" in save().err and files() == before

    record_shop(monkeypatch, tea=4, jam=5)
    shown = save("--case", "t*").out
    assert "eur: 3 -> 4" in shown and "jam" not in shown
    assert files()["jam"] == before["jam"] and files()["tea"] != before["tea"]
    assert otelreplay.compare("v1", "main", case="tea") and not otelreplay.compare("v1", "main", case="jam")

    record_shop(monkeypatch, ["tea", "tea", "ham"], tea=4)
    saved = save("--format", "json").json
    assert (saved["new"], saved["changed"], saved["removed"]) == (["ham"], ["tea"], ["jam"])
    (row,) = cli("baseline", "list", "--format", "json").json
    assert (row["baseline"], row["cases"], row["trials"], row["calls"]) == ("v1", 2, 3, 3)
    cli("baseline", "set", "v1", "main", "--case", "tae").refused("did you mean 'tea'")


@pytest.mark.slow
def test_a_change_that_only_the_request_shows_is_written(provider):
    provider.answers = ["Tea."] * 3
    for options, state in (({}, "1 new"), ({}, "1 unchanged"), ({"stream": True}, "1 changed")):
        recorded(lambda: list(ask("Hello", **options)))  # noqa: B023
        assert state in save().err


@pytest.mark.slow
def test_a_repeated_message_is_stored_once(provider):
    def chat():
        messages = [
            {"role": "system", "content": "You sell tea, and nothing else, to anyone who asks for it."}
        ]
        for turn in range(5):
            messages.append({"role": "user", "content": f"Question {turn}"})
            openai.OpenAI().chat.completions.create(model="gpt-4o-mini", messages=messages)

    recorded(chat)
    save()
    assert cassette_text().count("You sell tea") == 1
    assert cassette_text().count('{"role":"user","content":"Question 0"}') == 1
    assert all(json.loads(line) for line in cassette_text().splitlines())


@pytest.mark.slow
def test_a_failed_or_lossy_recording_needs_force():
    with pytest.raises(ZeroDivisionError):
        recorded(lambda: price("tea") and 1 / 0)
    cli("baseline", "set", "v1", "main").refused("raised ZeroDivisionError", "--force")
    recorded(lambda: price("tea"))
    Path(".otelreplay/runs/run=main/notes").mkdir(exist_ok=True)
    Path(".otelreplay/runs/run=main/notes/loss.disk full").touch()
    cli("baseline", "set", "v1", "main").refused("disk full", "--force")
    assert not Path("baselines").exists()
    save("--force")
    assert replayed(lambda: price("tea"), "v1", check=False)[1].verdict == "inconclusive"


def test_calls_that_cannot_be_written_are_a_loss():
    with otelreplay.record("main", append=True):
        Path(".otelreplay/runs/run=main/calls").touch()
        assert price("tea")["eur"] == 3
    cli("baseline", "set", "v1", "main").refused("calls were lost")


def test_a_cut_last_call_is_skipped_and_a_damaged_one_is_named():
    recorded(lambda: price("tea"))
    (path,) = Path(".otelreplay/runs/run=main/calls").iterdir()
    whole = path.read_bytes()
    path.write_bytes(whole + b'{"kind":"to')
    assert replayed(lambda: price("tea"))[1].hits == 1
    path.write_bytes(whole + b"{}\n")
    cli("baseline", "set", "v1", "main").refused(f"{path.name}:3", "damaged")
    path.write_bytes(whole.replace(b'"format":1', b'"format":2'))
    cli("baseline", "set", "v1", "main").refused("upgrade")


EDITS = {
    "record 3 was changed": lambda lines: [*lines[:2], lines[2].replace(b'":', b'" :', 1), *lines[3:]],
    "record 3 was removed": lambda lines: lines[:2] + lines[3:],
    "record 1 was removed": lambda lines: lines[1:],
    "record 2 was moved": lambda lines: [lines[0], *lines[2:4], lines[1], *lines[4:]],
    "record 4 was moved": lambda lines: [lines[0], lines[3], *lines[1:3], *lines[4:]],
    ":3: a record was added": lambda lines: [*lines[:2], lines[1], *lines[2:]],
    ":2: a record was added": lambda lines: [lines[0], b"<<<<<<< HEAD", *lines[1:]],
    "a record was added after the end": lambda lines: [*lines, lines[1]],
    "cut off after record 3": lambda lines: lines[:3],
    "cut off in record 3": lambda lines: [*lines[:2], lines[2][:30]],
    "cut off after record 0": lambda lines: [],
}


@pytest.mark.parametrize("fault", EDITS)
def test_the_chain_names_the_first_bad_record(fault):
    shutil.copytree(ROOT / "tests/fixtures/cassette-1", "baselines/v1")
    (path,) = Path("baselines/v1").glob("*.jsonl")
    path.write_bytes(b"".join(line + b"\n" for line in EDITS[fault](path.read_bytes().splitlines())))
    verified = cli("baseline", "verify")
    assert verified.code == 1 and fault in verified.out and path.name in verified.out
    cli("compare", "v1", "v1").refused(fault)


def kept_agent():
    """What tests/fixtures/cassette-1 was recorded from."""
    quote = price("tea")
    return quote["eur"], "".join(c.choices[0].delta.content or "" for c in ask(f"Sell {quote}", stream=True))


@pytest.mark.parametrize("ending", [b"\n", b"\r\n"])
def test_a_cassette_of_format_1_still_replays_whatever_its_line_endings(ending):
    shutil.copytree(ROOT / "tests/fixtures/cassette-1", "baselines/v1")
    (path,) = Path("baselines/v1").glob("*.jsonl")
    path.write_bytes(ending.join([*path.read_bytes().splitlines(), b""]))
    assert cli("baseline", "verify", "v1").code == 0
    value, playback = replayed(kept_agent, "v1", check=False)
    assert (value, playback.hits, playback.misses) == ((3, "Tea is 3 euros."), 2, [])
    assert cli("show", "baselines/v1").code == 0


def test_a_newer_format_a_copy_and_a_damaged_cassette(monkeypatch):
    record_shop(monkeypatch, ["tea"])
    save()
    (path,) = Path("baselines/v1").glob("*.jsonl")
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b'{"cassette":1', b'{"cassette":2'))
    cli("baseline", "set", "v1", "main").refused("format 2", "upgrade")
    path.write_bytes(whole[:-40])
    assert "1 changed" in save().err
    shutil.copy(path, path.with_name("copy.jsonl"))
    cli("show", "v1").refused("copy.jsonl", path.name)


def test_any_case_name_gives_a_short_safe_unique_file(monkeypatch):
    long = "tests/test_ü.py::test_refund[../💸:" + "x" * 270
    record_shop(monkeypatch, [long + "1]", long + "2]", "Tea", "tea", "💸", "CON"])
    save()
    names = [path.name for path in Path("baselines/v1").glob("*.jsonl")]
    assert len(names) == 6 and all(re.fullmatch(r"[a-z0-9-]{1,60}\.jsonl", name) for name in names)
    assert otelreplay.compare("v1", "main")
    cli("baseline", "set", "../up", "main").refused("cannot name a baseline")


def test_baselines_sit_beside_pyproject_and_an_ambiguous_name_is_refused(monkeypatch):
    Path("pyproject.toml").write_text('[tool.otelreplay]\nstore = ".otelreplay"\n')
    Path("deep").mkdir()
    monkeypatch.chdir("deep")
    cli("baseline", "verify").refused("no baselines")
    record_shop(monkeypatch)
    for _ in range(2):
        assert cli("baseline", "set", "main", "main").code == 0
    assert Path("../baselines/main").is_dir()
    cli("show", "main").refused("run:main", "baseline:main")
    assert cli("compare", "baseline:main", "run:main").code == 0
    cli("show", "baseline:mian").refused("did you mean 'main'")
