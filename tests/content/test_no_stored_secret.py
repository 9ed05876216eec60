"""Plants secrets on every way in, and then searches every byte that was written or printed."""

import base64
import random
import re
import shutil
import subprocess
import tempfile
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

import openai
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import zstandard

import otelreplay
from otelreplay.store.opening import open_store
from tests.benchmarks.secret_forms import SECRETS
from tests.benchmarks.secrets import made_up
from tests.support import buckets
from tests.support.commands import cli, program
from tests.support.log_records import record
from tests.support.receivers import receiver
from tests.support.replays import ask, provider, recorded, replayed
from tests.support.traces import case, llm, save, spans, tool

__all__ = ["provider"]
MARK = "Zq7x9L"  # Every planted secret begins with this.
KEY = MARK + made_up("key", random.Random(1))
OWN = f'{MARK}!v"8&m#3p'
LEAKY = "\n\n".join(form.replace("NAME", "db_password").replace("@", KEY) for form in SECRETS.values())
ZSTD = b"\x28\xb5\x2f\xfd"


def readable(data):
    """Yields the bytes, and whatever is compressed or encoded in them."""
    yield data
    if data[:4] == b"PAR1":
        pq.write_table(
            pq.read_table(pa.BufferReader(data)), plain := pa.BufferOutputStream(), compression="none"
        )
        yield plain.getvalue().to_pybytes()
    first = None  # A cache compresses each trial with its first one as the dictionary.
    for frame in re.finditer(re.escape(ZSTD), data if data[:4] != b"PAR1" else b""):
        dictionary = first and zstandard.ZstdCompressionDict(first, zstandard.DICT_TYPE_RAWCONTENT)
        text = zstandard.ZstdDecompressor(dictionary).decompressobj().decompress(data[frame.start() :])
        first = first or text
        yield text
    for run in re.findall(rb"[A-Za-z0-9+/]{24,}", data):
        yield base64.b64decode(run[: len(run) // 4 * 4]).replace(b"\0", b"")


def leaks(*inputs):
    """Lists the files beneath the working folder that hold a secret, in their content or their name."""
    files = [path for path in Path().rglob("*") if path.is_file() and path.name not in inputs]
    assert files
    return [
        str(path)
        for path in files
        if MARK.lower() in str(path).lower() or any(MARK.encode() in it for it in readable(path.read_bytes()))
    ]


@pytest.fixture(autouse=True)
def own_folders(workspace, monkeypatch):
    """Temporary files are written beneath the working folder and are never removed, so they are searched."""
    Path("temp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(workspace / "temp"))
    monkeypatch.setattr(tempfile.TemporaryDirectory, "_rmtree", classmethod(lambda *_, **__: None))
    monkeypatch.setenv("DB_PASSWORD", OWN)


@otelreplay.tool
def shell(command, headers, version):
    return {
        "out": LEAKY,
        "raw": b"\xff" + LEAKY.encode(),
        "note": f"login failed for {OWN}",
        "version": version,
    }


@otelreplay.tool
def connect():
    raise ConnectionError(f"Uid=sa;Pwd={KEY};")


def agent(version=1):
    result = shell(["mysql", "--password", KEY], [(b"x-api-key", KEY.encode())], version)
    ask(f"{result['out']} {version}")
    for _ in ask("Repeat it.", stream=True):
        pass
    with suppress(ConnectionError):
        connect()


@pytest.mark.slow
def test_recording_replaying_and_reporting(provider):
    provider.answers = [LEAKY] * 4
    for run, version in (("main", 1), ("pr", 2)):
        with otelreplay.record(run):
            with otelreplay.case(f"run --password {KEY}"):
                agent(version)
                otelreplay.create_checkpoint(run, state={"config": LEAKY})
            assert list(Path().rglob("*.journal")) and leaks() == []
    ran = [cli("baseline", "set", "v1", "main"), cli("export", "pr", "--output", "out.jsonl")]
    ran += [cli("show", "pr", "--format", "json"), cli("sql", "SELECT * FROM steps", "--format", "json")]
    ran += [cli("compact", "pr"), cli("draft", "pr")]
    assert [it.code for it in ran] == [0] * 6 and "Warning" not in ran[0].err
    ran += [
        cli("compare", "v1", "pr", "--format", it) for it in ("table", "json", "markdown", "junit", "html")
    ]
    assert [it.code for it in ran[6:]] == [1] * 5
    assert replayed(agent, "v1", f"run --password {KEY}")[1].hits == 4
    with pytest.raises(otelreplay.TrajectoryDivergenceError) as miss:
        replayed(lambda: agent(2), "v1", f"run --password {KEY}")
    assert MARK not in str(miss.value) + "".join(it.out + it.err for it in ran)
    assert list(Path(".otelreplay").rglob("cache/*")) and list(Path("temp").rglob("plan.json"))
    assert leaks() == []


@contextmanager
def serving(body):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response(200)
            self.send_header("Content-Type", "application/octet-stream")
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


@pytest.mark.slow
@pytest.mark.parametrize(
    "body", [LEAKY.encode(), b"\x80\xff\n" + LEAKY.encode(), LEAKY.encode("utf-16")], ids=len
)
def test_files_that_a_model_is_sent_and_returns(body, monkeypatch):
    form, options = {"model": "m", "prompt": LEAKY}, {"headers": {"Content-Type": "multipart/form-data"}}

    def speak():
        client = openai.OpenAI()
        client.post("/audio/transcriptions", cast_to=bytes, body=form, files={"file": body}, options=options)
        return client.audio.speech.create(model="m", voice="alloy", input=LEAKY).content

    monkeypatch.setenv("OTELREPLAY_INSTRUMENTATION", "none")
    with serving(body) as url:
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        assert recorded(speak) == body
    assert cli("baseline", "set", "v1", "main").code == 0
    assert leaks() == []
    content, playback = replayed(speak, "v1")
    assert (playback.verdict, playback.hits, content[:2]) == ("pass", 2, body[:2])


@pytest.mark.slow
def test_received_spans_and_logs_and_ingested_files():
    source = case(tool("read", {"env": [{"name": "DB_PASSWORD", "value": KEY}]}, LEAKY), llm(LEAKY, OWN))
    sent = spans(source)
    with receiver() as endpoint:
        assert endpoint.send(sent).status == 200
        logs = [
            record(sent[0], "note", {"pairs": [["x-api-key", KEY]]}, text=LEAKY),
            record(sent[0], "", LEAKY),
        ]
        assert endpoint.send(logs).status == 200
        assert list(Path().rglob("*.logs")) and leaks() == []
    assert cli("ingest", save("input.jsonl", source), "--run", "file").code == 0
    assert cli("compare", "input.jsonl", "file").code == 0
    assert leaks("input.jsonl") == []


@pytest.mark.slow
def test_a_spool_whose_bucket_is_down(workspace, monkeypatch):
    buckets.point_at(f"http://127.0.0.1:{buckets.free_ports(1)[0]}", monkeypatch)
    monkeypatch.setenv("OTELREPLAY_SPOOL", str(workspace / "spool"))
    with receiver(store="s3://traces/store") as endpoint:
        assert endpoint.send(spans(case(llm(LEAKY, OWN)))).status == 200
        assert list(Path("spool").rglob("*.journal")) and leaks() == []
    assert leaks() == []


@pytest.mark.slow
def test_the_results_of_a_yaml_case():
    program(f"def answer(text):\n    raise ValueError({LEAKY!r})", name="leaky_agent.py")
    Path("case.yaml").write_text(
        "otelreplay: 1\nname: a\nagent: leaky_agent:answer\ninput: Hi\nchecks: [{contains: x}]"
    )
    ran = cli("test", "case.yaml", "--junit", "junit.xml")
    shutil.rmtree("__pycache__", ignore_errors=True)
    assert ran.code == 1 and MARK not in ran.out + ran.err
    assert leaks("leaky_agent.py") == []


def test_the_search_finds_a_secret_without_a_name_in_every_kind_of_file():
    recorded(otelreplay.tool(lambda: KEY, name="read"))
    assert cli("baseline", "set", "v1", "main").code == 0
    assert {Path(path).parent.name for path in leaks()} >= {"spans", "calls", "cache", "v1"}


def test_an_error_that_quotes_its_input():
    for ran in (
        cli("sql", f"SELECT CAST('password={KEY}' AS INT)"),
        cli("show", f"https://a:{KEY}@a.test/x.json"),
    ):
        assert ran.code == 2 and "[REDACTED]" in ran.err and MARK not in ran.err


def test_baseline_set_warns_with_the_place_and_without_the_secret():
    save("input.jsonl", case(tool("read", {"id": KEY[::-1]}, f"To get in, use {KEY} at the door.")))
    saved = cli("baseline", "set", "v1", "input.jsonl")
    (warning,) = [line for line in saved.err.splitlines() if "look like a secret" in line]
    file, number = re.match(r"Warning: (.*\.jsonl):(\d+): ", warning).groups()
    assert saved.code == 0 and MARK not in saved.err
    assert KEY in Path(file).read_text().splitlines()[int(number) - 1]
    Path("pyproject.toml").write_text(f"[tool.otelreplay]\nredact = ['{MARK}\\w+']\n")
    assert "Warning" not in cli("baseline", "set", "v1", "input.jsonl").err
    assert KEY not in Path(file).read_text()
    assert "1 unchanged" in cli("baseline", "set", "v1", "input.jsonl").err


def test_a_checkpoint_warns_with_the_place_and_keeps_the_file_exact(caplog):
    files = {
        "db.ini": f"[db]\npassword = {KEY}\n",
        "log.txt": f"a\nb\nbad {OWN}",
        "notes.txt": "A password is needed.",
    }
    for name, text in files.items():
        Path(name).write_text(text)
    otelreplay.create_checkpoint("before", files=list(files))
    assert re.findall(r"(\S+) looks like a secret", caplog.text) == ["db.ini:2", "log.txt:3"]
    assert MARK not in caplog.text
    Path("db.ini").unlink()
    otelreplay.restore_checkpoint("before")
    assert Path("db.ini").read_text() == files["db.ini"]


@pytest.mark.parametrize("held", [None, "store.json", ".gitkeep", "README.md"])
def test_git_ignores_a_store_whose_folder_existed_but_not_the_users_files(held):
    subprocess.run(["git", "init", "-q"], check=True)
    Path(".otelreplay").mkdir()
    if held == "store.json":
        open_store(".otelreplay").create()
        Path(".otelreplay/.gitignore").unlink()
    elif held:
        Path(".otelreplay", held).touch()
    assert cli("ingest", save("input.jsonl", case(llm("private", "text"))), "--run", "r").code == 0
    assert cli("compare", "r", "r").code == 0
    status = subprocess.check_output(["git", "status", "--short", "-uall", ".otelreplay"], text=True)
    assert re.findall(r"/(\S+)", status) == ([".gitignore", held] if held == "README.md" else [])
