"""Drafting, editing and running cases in the web UI, over plain HTTP."""

import os
import re
import socket
from html import unescape
from pathlib import Path

import pytest

from tests.support.commands import cli
from tests.support.hostile import hostile_case
from tests.support.receivers import eventually, receiver, served
from tests.support.traces import spans
from tests.support.ui import CASE, get, post, site, write_agent  # noqa: F401

# ruff: noqa: F811

# The agent and its child share a connection to the test, which closes when both have ended.
HANGS = """\
import socket, subprocess, sys, time
def answer(port):
    line = socket.create_connection(("127.0.0.1", port))
    subprocess.Popen([sys.executable, "-c", "import time; time.sleep(300)"], pass_fds=[line.fileno()])
    line.send(b"x")
    time.sleep(300)
"""


def key_in(answer):
    return re.search(r'name="key" value="(\w*)"', answer.text)[1]


def text_in(answer):
    return unescape(re.search(r"(?s)<textarea[^>]*>\n(.*)</textarea>", answer.text)[1])


def save(site, text=CASE, file="a.yaml", key="", do="save", **options):
    return post(site, "/case", file=file, text=text, key=key, do=do, **options)


def result(site, file="a.yaml"):
    return eventually(lambda: "Running…" not in (page := get(site, "/case", file=file).text) and page, 120)


def files():
    return {str(path) for path in Path().rglob("*") if path.is_file() and path.suffix != ".pyc"}


@pytest.mark.parametrize(
    ("old", "new", "line", "said"),
    [("contains", "contians", 7, "did you mean"), ("input: Paris", "input: a: b", 3, "not valid YAML")],
)
def test_a_mistake_is_shown_by_line_and_not_saved(site, old, new, line, said):
    answer = save(site, text := CASE.replace(old, new))
    assert (answer.status, text_in(answer), Path("cases").exists()) == (422, text, False)
    assert f"Line {line}<" in answer.text and f'class="fail">{line}<' in answer.text and said in answer.text


def test_saving_keeps_what_was_not_edited_and_never_overwrites_unasked(site):
    assert save(site, file="shop/a.yaml").status == 303
    path = Path("cases/shop/a.yaml")
    path.write_bytes(old := f"\n# </textarea> &amp; \u202e\n{CASE}".replace("\n", "\r\n").encode())
    path.chmod(0o640)
    opened = get(site, "/case", file="shop/a.yaml")
    assert "Line 2</a>: it holds the hidden character U+202E" in opened.text
    edited = text_in(opened).replace("Paris", "Rome").replace("\n", "\r\n")
    assert save(site, edited, "shop/a.yaml", key_in(opened)).status == 303
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (old.replace(b"Paris", b"Rome"), 0o640)
    for stale in (key_in(opened), ""):
        refused = save(site, CASE, "shop/a.yaml", stale)
        assert (refused.status, text_in(refused), b"Rome" in path.read_bytes()) == (409, CASE, True)
        assert save(site, CASE, "shop/a.yaml", key_in(refused)).status == 409
    seen = re.search(r'name="seen" value="(\w*)"', refused.text)[1]
    assert save(site, CASE, "shop/a.yaml", key_in(opened), "replace", seen=key_in(opened)).status == 409
    assert save(site, CASE, "shop/a.yaml", key_in(opened), "replace", seen=seen).status == 303
    assert path.read_text() == CASE


def test_only_yaml_inside_the_cases_folder_is_read_or_written(site):
    for folder in ("cases", "outside"):
        Path(folder).mkdir()
    Path("outside/b.yaml").write_text("private: 1")
    Path("cases/link").symlink_to("../outside")
    Path("cases/b.yaml").symlink_to("../outside/b.yaml")
    before = files()
    names = ["../outside/b.yaml", str(Path("outside/b.yaml").absolute()), "link/b.yaml", "link/c.yaml"]
    for name in (
        *names,
        "b.yaml",
        "conftest.py",
        ".git/a.yaml",
        "a\\b.yaml",
        "a\0.yaml",
        "",
        "x" * 300 + ".yml",
    ):
        for answer in (get(site, "/case", file=name), save(site, file=name)):
            assert (answer.status in (400, 403), "private" in answer.text) == (True, False), name
    assert "symbolic link" in get(site, "/cases").text
    assert (files(), Path("outside/b.yaml").read_text()) == (before, "private: 1")


def test_no_other_site_and_no_remote_visitor_edits_or_runs(site):
    proxied = {"origin": site.http, "x_forwarded_for": "192.0.2.1"}
    for headers in (
        {},
        {"origin": "http://other.test"},
        {"host": "a.test", "origin": "http://a.test"},
        proxied,
    ):
        assert save(site, do="run", headers=headers).status == 403, headers
    assert get(site, "/case", file="a.yaml", text=CASE, do="run").status == 200
    assert not Path("cases").exists()
    save(site)
    with receiver(token="s3cret") as remote:  # configured as if it were not on loopback
        headers = {"authorization": "Bearer s3cret", "origin": remote.http}
        assert save(remote, do="run", headers=headers).status == 403
        page = get(remote, "/case", headers, file="a.yaml").text
        assert " readonly" in page and "<button" not in page and "Running…" not in page


def test_the_list_is_paged_and_survives_broken_files(site):
    Path("cases").mkdir()
    for number in range(30):
        Path(f"cases/{number:02}.yaml").write_text(CASE)
    Path("cases/00.yaml").write_bytes(b"\xff")
    Path("cases/01.yaml").write_text("otelreplay: 1\nagnet: x")
    first, second = (get(site, "/cases", page=page).text for page in (1, 2))
    assert [page.count('href="/case?') for page in (first, second)] == [25, 5]
    assert "not UTF-8" in first and "01.yaml:2" in first


def test_a_draft_equals_that_of_the_command_and_overwrites_no_file(site):
    site.send(trace := spans(hostile_case(1200)))
    draft = get(site, "/draft", run="main", id=trace[0].trace_id)
    assert not Path("cases").exists()
    written = Path(cli("draft", trace[0].trace_id, "--format", "json").json["file"])
    assert text_in(draft) == written.read_text() and written.name in draft.text
    assert f"{written.stem}-2.yaml" in get(site, "/draft", run="main", id=trace[0].trace_id).text


def test_a_run_with_no_result_says_why_and_does_not_pass(site):
    write_agent("import os\ndef answer(_):\n    print('last words, sk-' + 'a1B2' * 10)\n    os._exit(0)")
    before = files()
    save(site, do="run")
    page = result(site)
    assert "exited with status 0 before" in page and "last words" in page and "a1B2a1B2" not in page
    assert "? inconclusive" in get(site, "/cases").text
    assert files() - before == {"cases/a.yaml"}
    save(site, CASE.replace("shop:answer", "shop:anwser"), "b.yaml", do="run")
    assert re.search(r"Line 2</a>: agent: shop has no", result(site, "b.yaml"))
    save(site, CASE.replace("input: Paris", "description: Paris"), "c.yaml", do="run")
    assert "Line 2</a>: agent: shop:answer cannot be called" in result(site, "c.yaml")


@pytest.mark.skipif(os.name != "posix", reason="needs process groups")
def test_a_hung_run_ends_with_its_children_when_stopped_or_the_server_dies():
    write_agent(HANGS)
    with socket.create_server(("127.0.0.1", 0)) as listener, served() as site:
        listener.settimeout(120)
        text = f"otelreplay: 1\nagent: shop:answer\ninput: {listener.getsockname()[1]}\n"
        for end in ("stop", "kill"):
            save(site, text, do="run")
            with listener.accept()[0] as line:
                line.settimeout(60)
                assert line.recv(1) == b"x"
                if end == "stop":
                    save(site, do="stop")
                    assert "was stopped" in result(site)
                else:
                    site.process.kill()
                assert line.recv(1) == b""


def test_a_utf_16_file_is_edited_and_saved_as_utf_8(site):
    Path("cases").mkdir()
    (path := Path("cases/a.yaml")).write_text(CASE, "utf-16")
    opened = get(site, "/case", file="a.yaml")
    assert text_in(opened) == CASE
    assert save(site, edited := CASE.replace("Paris", "Zürich"), key=key_in(opened)).status == 303
    assert path.read_text("utf-8") == edited
