"""What the proxy's tests and its benchmark share."""

import hashlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path

from tests.support.commands import ROOT, cli, column, program

PROGRAMS = Path(__file__).with_name("programs")
MODULE = ROOT / "otelreplay" / "proxy" / "js"
NOWHERE = "http://127.0.0.1:9"

# A program with no SDK and no telemetry, which starts quickly.
CLIENT = """
    import json, os, sys, time
    from http.client import HTTPConnection
    from urllib.parse import urlsplit

    def send(path, body, variable="OPENAI_BASE_URL", method="POST", **headers):
        base = urlsplit(os.environ[variable])
        link = HTTPConnection(base.netloc, timeout=20)
        link.request(method, base.path + path, body if isinstance(body, bytes) else json.dumps(body), headers)
        return link

    def chat(text, **more):
        return {"model": "gpt-4o", "messages": [{"role": "user", "content": text}], **more}

    def ask(text, **more):
        response = send("/chat/completions", chat(text, **more)).getresponse()
        return response.status, response.read().decode()

    def keep(value):
        with open("kept.json", "w") as file:
            json.dump(value, file)
"""


def client(source):
    return [sys.executable, "-S", program(CLIENT, source)]


def kept():
    return json.loads(Path("kept.json").read_text())


def record(run, command, *flags, code=0):
    ran = cli("record", "--proxy", "--run", run, *flags, "--", *command)
    assert ran.code == code, ran
    return ran


def replay(source, command, *flags):
    return cli("replay", source, "--proxy", "--format", "json", *flags, "--", *command)


def causes(baseline, candidate):
    found = cli("compare", baseline, candidate, "--format", "json").json
    return found["verdict"], [(cause["name"], cause["change"]) for cause in found["causes"]]


def calls(run):
    where = f"run = '{run}' AND kind IN ('llm', 'tool', 'embedding')"
    return column(f"SELECT kind || ' ' || name FROM steps WHERE {where} ORDER BY start_time")


def node_modules(manifest: str) -> Path:
    """Installs the packages of a package.json once, into a cache folder."""
    cache = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "otelreplay-tests")
    folder = cache / f"node-{hashlib.sha256(manifest.encode()).hexdigest()[:16]}"
    if not folder.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            (work := Path(scratch, "work")).mkdir()
            (work / "package.json").write_text(manifest)
            flags = ["--no-audit", "--no-fund", "--no-package-lock", "--ignore-scripts", "--loglevel=error"]
            subprocess.run(
                [shutil.which("npm"), "install", "--no-update-notifier", *flags], cwd=work, check=True
            )
            with suppress(OSError):  # another worker was quicker
                work.rename(folder)
    return folder / "node_modules"
