"""What the proxy adds to a call, beside aimock and a bare loopback server.

    python -m tests.benchmarks.proxy

One client sends each request to the three servers in turn, so that all meet the same load. Times are medians
of wall time. aimock is installed on first use, and every upstream is the bare server.
"""

import argparse
import json
import os
import random
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import chdir, contextmanager
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from statistics import median
from urllib.parse import urlsplit

AIMOCK = '{"private": true, "dependencies": {"@copilotkit/aimock": "1.44.0"}}'
SYSTEM = "You answer questions about orders, briefly and politely. " * 16
CALLS = 300  # timed for each row
OWN = [sys.executable, "-S", __file__]


def question(number):
    return f"Where is order {number:05}?"


def timed(link, path, number, stream=False):
    """Returns the milliseconds until the whole answer, or until a stream's first event."""
    messages = [{"role": "system", "content": SYSTEM}, {"role": "user", "content": question(number)}]
    body = json.dumps({"model": "gpt-4o-mini", "messages": messages, "stream": stream}).encode()
    start = time.perf_counter()
    link.request("POST", f"{path}/chat/completions", body, {"content-type": "application/json"})
    response = link.getresponse()
    first = response.readline() if stream else response.read()
    elapsed = time.perf_counter() - start
    assert response.status == 200 and b"Shipped" in first + response.read(), first
    return elapsed * 1000


def client(numbers, others, stream):
    """This is the command that runs under the proxy."""
    urls = {name: urlsplit(url) for name, url in ({"ours": os.environ["OPENAI_BASE_URL"]} | others).items()}
    links = {name: HTTPConnection(url.netloc) for name, url in urls.items()}
    for link in links.values():
        link.connect()
    times = {name: [] for name in urls}
    for number in numbers:
        for name in random.sample(list(urls), len(urls)):
            times[name].append(timed(links[name], urls[name].path, number, stream))
            if others:
                time.sleep(0.002)  # what a server does after it has answered must not delay the next one
    Path("times.json").write_text(json.dumps(times))


class Bare(BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def do_POST(self):
        is_stream = json.loads(self.rfile.read(int(self.headers["content-length"])))["stream"]
        said = {"delta" if is_stream else "message": {"role": "assistant", "content": "Shipped."}}
        body = json.dumps(
            {"model": "gpt-4o-mini", "choices": [{"index": 0, "finish_reason": "stop", **said}]}
        )
        body = f"data: {body}\n\ndata: [DONE]\n\n" if is_stream else body
        kind = "text/event-stream" if is_stream else "application/json"
        head = f"HTTP/1.1 200 OK\r\ncontent-type: {kind}\r\ncontent-length: {len(body)}\r\n\r\n"
        self.wfile.write((head + body).encode())


@contextmanager
def serving(*command):
    """Runs a server whose last argument is its port, and yields its address."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with subprocess.Popen([*command, str(port)], stdout=subprocess.DEVNULL) as process:
        try:
            while process.poll() is None:
                with socket.socket() as probe:
                    if probe.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.05)
            yield f"http://127.0.0.1:{port}"
        finally:
            process.kill()


def under_proxy(words, numbers, others, stream=False):
    from tests.support.commands import cli

    Path("job.json").write_text(json.dumps([numbers, others, stream]))
    Path("times.json").unlink(missing_ok=True)
    cli(*words, "--proxy", "--", *OWN, "client")
    return json.loads(Path("times.json").read_text())


def show(row, rounds):
    ours, bare, aimock = (
        median(t for times in rounds for t in times[key]) for key in ("ours", "bare", "aimock")
    )
    print(f"{row:36} bare {bare:.2f} ms, otelreplay +{ours - bare:.2f} ms, aimock +{aimock - bare:.2f} ms")


def main(sizes):
    from tests.proxy.support import node_modules

    script = node_modules(AIMOCK) / "@copilotkit/aimock/dist/cli.js"
    aimock = [shutil.which("node"), script, "--host", "127.0.0.1", "--log-level", "silent"]
    with tempfile.TemporaryDirectory() as folder, chdir(folder), serving(*OWN, "bare") as bare:
        os.environ.update(OPENAI_BASE_URL=f"{bare}/v1", ANTHROPIC_BASE_URL=bare, GOOGLE_GEMINI_BASE_URL=bare)
        for size in sizes:
            under_proxy(["record", "--run", "main"], list(range(size)), {})
            fixtures = [
                {"match": {"userMessage": question(n)}, "response": {"content": "Shipped."}}
                for n in range(size)
            ]
            Path("fixtures.json").write_text(json.dumps({"fixtures": fixtures}))
            count = min(size, CALLS)
            with serving(*aimock, "--fixtures", "fixtures.json", "--port") as peer:
                others = {"bare": f"{bare}/v1", "aimock": f"{peer}/v1"}
                rounds = [
                    under_proxy(["replay", "main"], random.sample(range(size), count), others)
                    for _ in range(CALLS // count)
                ]
            show(f"A replayed call, of {size:,}", rounds)
        Path("recorded").mkdir()
        with serving(
            *aimock, "--fixtures", "recorded", "--record", "--provider-openai", bare, "--port"
        ) as peer:
            others = {"bare": f"{bare}/v1", "aimock": f"{peer}/v1"}
            times = under_proxy(["record", "--run", "streams"], list(range(CALLS)), others, stream=True)
        show("A recorded stream's first chunk", [times])


if __name__ == "__main__":
    if sys.argv[1:] == ["client"]:
        client(*json.loads(Path("job.json").read_text()))
    elif sys.argv[1:2] == ["bare"]:
        ThreadingHTTPServer(("127.0.0.1", int(sys.argv[2])), Bare).serve_forever()
    else:
        parser = argparse.ArgumentParser(description=__doc__)
        parser.add_argument("--sizes", type=int, nargs="+", default=[10, 10_000])
        main(parser.parse_args().sizes)
