"""Follows docs/tutorial.md as a reader would: each command is run, and each edit is made."""

import re
import shutil
from pathlib import Path

import yaml

from tests.support.commands import ROOT, run
from tests.support.manual import blocks, page, samples

TUTORIAL = page("tutorial.md")
AUTHOR = {f"GIT_{who}_{part}": "reader" for who in ("AUTHOR", "COMMITTER") for part in ("NAME", "EMAIL")}


def shell(command):
    return run("bash", "-c", f"{command} 2>&1", COLUMNS="120", PYTHONUNBUFFERED="1", **AUTHOR)


def edit(diff):
    old, new = (line[1:] for line in diff.splitlines())
    app = Path("app.py")
    assert app.read_text().count(old + "\n") == 1, old
    app.write_text(app.read_text().replace(old + "\n", new + "\n"))


def follow(transcript):
    for step in re.split(r"^\$ ", transcript, flags=re.MULTILINE)[1:]:
        command, _, shown = step.partition("\n")
        ran = shell(command)
        assert ran.code == (1 if shown.startswith("FAIL") else 0), ran.out
        assert re.search(".*".join(map(re.escape, shown.split("...\n"))), ran.out, re.DOTALL), ran.out
        if command.startswith("otelreplay replay"):
            assert "PAID" not in ran.out
        yield command


def test_the_tutorial_prints_what_it_shows():
    shutil.copytree(ROOT / "examples/tutorial", ".", dirs_exist_ok=True)
    assert shell("git init -q").code == 0
    commands = []
    for language, text in samples(TUTORIAL):
        if language == "diff":
            edit(text)
        elif language == "console":
            commands += follow(text)

    assert "baselines/support/cases.txt" in shell("git ls-files").out
    assert ".otelreplay" not in shell("git status --short").out
    (workflow,) = blocks(TUTORIAL, "yaml")
    assert yaml.safe_load(workflow)["jobs"]["gate"]["steps"][-1]["with"]["command"] == commands[-1]
