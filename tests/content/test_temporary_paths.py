"""A temporary folder is followed as a generated id is, and the rest of a path is data."""

import json
import random
import string

import pytest

import otelreplay
from otelreplay.content.masking.volatile import ids_in
from tests.support.replays import ask, missed, provider, recorded, replayed
from tests.support.traces import case, compared, llm, tool, trials

__all__ = ["provider"]
OLD = "/tmp/pytest-of-ann/pytest-0/test_report0"
FOLDERS = [
    (OLD, "/tmp/pytest-of-ann/pytest-11/test_report0"),
    (OLD, "/private/var/folders/k3/x_9w/T/pytest-of-ci.bot/pytest-3/popen-gw1/test_report2"),
    (OLD, "C:\\Users\\Ann Lee\\AppData\\Local\\Temp\\pytest-of-Ann\\pytest-2\\test_report0"),
    ("/build/base/popen-gw0/test_report0", "/build/base/popen-gw3/test_report0"),
    ("/tmp/tmpk2j_9xq1", "/var/folders/k3/x_9w/T/tmpzqwhrtbv"),
    ("/srv/tmp/jobs/tmp8a7sd6f5/tmpq1w2e3r4", "/srv/tmp/jobs/tmp0o9i8u7y/tmpz5x6c7v8"),
    ("/tmp/tmp.Xk29fLq0Za", "/tmp/tmp.b7YtR41mNc"),
]


def steps(folder, name="a.txt"):
    path = f"{folder}/{name}"
    return case(llm(f"Count the lines of {path}.", f"Reading {path}"), tool("count", {"path": path}, 2))


@pytest.mark.parametrize(("old", "new"), FOLDERS)
def test_the_folder_is_masked_and_the_files_name_is_not(old, new):
    assert compared(steps(old), steps(new)).verdict == "pass"
    assert compared(steps(old), steps(new, "b.txt")).verdict == "fail"


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("/tmp/pytest-of-ann/pytest-0/inbox0", "/tmp/pytest-of-ann/pytest-1/trash0"),
        ("/tmp/tmp_reports", "/tmp/tmp_backups"),
        ("/tmp/tmpfile0001", "/tmp/tmpfile0002"),
        ("/tmp/tmp20240101", "/tmp/tmp20240102"),
        ("/tmp/inbox/tmpk2j_9xq1", "/tmp/trash/tmpzqwhrtbv"),
        ("/data/tmpk2j_9xq1", "/data/tmpzqwhrtbv"),
        ("/tmp/tmpk2j_9xq1", "/home/ann"),
    ],
)
def test_a_name_that_someone_chose_is_data(old, new):
    assert compared(steps(old), steps(new)).verdict == "fail"


def test_two_folders_keep_their_identities():
    def run(number, chosen):
        folders = [f"/tmp/pytest-of-ann/pytest-{number}/data{n}" for n in range(2)]
        return case(
            tool("copy", dict(zip("ab", folders, strict=True))), tool("drop", {"it": folders[chosen]})
        )

    assert compared(run(0, 0), run(1, 0)).verdict == "pass"
    assert compared(run(0, 0), run(1, 1)).verdict == "fail"


def test_nearly_every_name_of_tempfile_is_known():
    letters, chance = string.ascii_lowercase + string.digits + "_", random.Random(0)
    paths = ["/tmp/tmp" + "".join(chance.choices(letters, k=8)) for _ in range(5000)]
    assert sum(list(ids_in(json.dumps(path))) != [path] for path in paths) < 25


def test_an_unnamed_case_keeps_its_name():
    (old,), (new,) = (trials(llm(f"Count {folder}/a.txt", "2")) for folder in FOLDERS[1])
    assert old.info.case_name == new.info.case_name == "Count <test_report>/a.txt"


@pytest.mark.slow
@pytest.mark.parametrize(("old", "new"), FOLDERS)
def test_a_replayed_answer_quotes_this_runs_folder(provider, old, new):
    count = otelreplay.tool(lambda path: {"path": path, "lines": 2}, name="count")

    def agent(folder, name="a.txt"):
        return count(ask(f"Which file in {folder} is {name}?").removeprefix("It is "))["path"]

    provider.answers = [f"It is {old}/a.txt"]
    recorded(lambda: agent(old))
    assert replayed(lambda: agent(new))[0] == f"{new}/a.txt"
    assert "no recorded call matches" in missed(lambda: agent(new, "b.txt"))
