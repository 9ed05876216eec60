"""What an agent prints under the web UI reaches no file, and is shown without its secrets."""

import os
import tempfile
from pathlib import Path

import pytest

from otelreplay.content.redaction.redactor import REDACTED, Redactor
from otelreplay.server.ui import jobs
from otelreplay.settings import load_settings
from tests.content.test_no_stored_secret import KEY, MARK, leaks
from tests.support.commands import program


@pytest.mark.slow
def test_a_run_of_a_case(workspace, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(workspace))
    monkeypatch.setattr(tempfile.TemporaryDirectory, "_rmtree", classmethod(lambda *_, **__: None))
    monkeypatch.setenv("PRINTED", f"password={KEY}\n{'.' * 100_000}\nI used {KEY}")
    program(
        "import os\ndef answer(text):\n    print(os.environ['PRINTED'])\n    return 'x'",
        name="talker.py",
    )
    text = "otelreplay: 1\nname: a\nagent: talker:answer\ninput: Hi\nchecks: [{contains: x}]"
    Path("case.yaml").write_text(text)
    job = jobs.Job(Path("case.yaml").absolute(), text, load_settings())
    job._watcher.join()
    assert job.outcome.fault is None and job.printed.strip().endswith(f"I used {REDACTED}")
    assert leaks() == []


def test_the_start_of_a_long_log_is_not_cut_inside_a_secret(monkeypatch):
    monkeypatch.setattr(jobs, "_KEPT", 200)
    reading, writing = os.pipe()
    log = jobs._Log(reading)
    with open(writing, "w") as pipe:
        pipe.write("-----BEGIN PRIVATE KEY-----\n" + f"{KEY}\n" * 30 + "-----END PRIVATE KEY-----\ndone")
    assert MARK not in (tail := log.tail(Redactor())) and tail.endswith("done")
