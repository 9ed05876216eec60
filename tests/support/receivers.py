"""Runs the receiver and `rotel` on loopback, and sends to them."""

import http.client
import json
import os
import socket
import subprocess
import sysconfig
import threading
import time
from concurrent.futures import Future
from contextlib import closing, contextmanager
from dataclasses import dataclass
from importlib.util import find_spec
from itertools import takewhile
from pathlib import Path

import grpc
import pyarrow.parquet as pq

from otelreplay.content.redaction.redactor import Redactor
from otelreplay.formats.otlp.export_requests import GRPC_METHODS
from otelreplay.formats.otlp.json_codec import encode_spans
from otelreplay.formats.otlp.json_logs import encode_logs
from otelreplay.formats.otlp.proto_codec import to_request
from otelreplay.model.span import LogRecord, Span
from otelreplay.server import running
from otelreplay.server.access import Access
from otelreplay.server.receiver import Receiver, ReceiverLimits
from otelreplay.server.refusals import JSON, PROTOBUF
from otelreplay.store.opening import open_store
from tests.support.commands import BIN


@dataclass
class Answer:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def json(self):
        return json.loads(self.body)


@dataclass
class Endpoint:
    http: str
    grpc: str
    process: subprocess.Popen | None = None

    def request(self, path, body=None, method="POST", **headers):
        with closing(http.client.HTTPConnection(self.http.partition("//")[2], timeout=60)) as connection:
            connection.request(method, path, body, {k.replace("_", "-"): v for k, v in headers.items()})
            answer = connection.getresponse()
            return Answer(answer.status, answer.headers, answer.read())

    def post(self, body, signal="traces", **headers):
        """Bytes go as protobuf and a document as JSON, unless a content type is given."""
        is_json = isinstance(body, dict)
        headers = {"content_type": JSON if is_json else PROTOBUF} | headers
        return self.request(f"/v1/{signal}", json.dumps(body) if is_json else body, **headers)

    def send(self, items, **headers):
        return self.post(protobuf(items), "logs" if isinstance(items[0], LogRecord) else "traces", **headers)

    def call(self, body, signal="traces", compression=None, **metadata):
        """The gRPC status and the response."""
        pairs = [(key.replace("_", "-"), value) for key, value in metadata.items()]
        with grpc.insecure_channel(self.grpc.partition("//")[2], [("grpc.enable_http_proxy", 0)]) as channel:
            try:
                return "OK", channel.unary_unary(GRPC_METHODS[signal])(
                    body, 60, pairs, compression=compression
                )
            except grpc.RpcError as error:
                return error.code().name, error.details()


def protobuf(items):
    document = encode_logs(items) if isinstance(items[0], LogRecord) else encode_spans(items)
    return to_request(document).SerializeToString()


def numbered(start, count, **attributes):
    return [
        Span(f"{n // 10 + 1:032x}", f"{n + 1:016x}", None, "step", n + 1, n + 2, attributes)
        for n in range(start, start + count)
    ]


def in_parquet(store=".otelreplay"):
    """Span ids as a reader without otelreplay finds them."""
    files = Path(store).glob("**/*.parquet")
    return sorted(i for path in files for i in pq.ParquetFile(path).read(["span_id"])["span_id"].to_pylist())


def eventually(probe, seconds=30):
    deadline = time.monotonic() + seconds
    while not (found := probe()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found


@contextmanager
def receiver(token=None, store=".otelreplay", **limits):
    """In a thread of this process, with the run `main`."""
    stop, urls = threading.Event(), Future()

    def serve():
        try:
            with closing(Receiver(open_store(store), "main", Redactor(), ReceiverLimits(**limits))) as own:
                ports = running.Ports("127.0.0.1", 0, 0)
                running.serve(own, Access(token), ports, lambda *found: urls.set_result(found), stop)
        except Exception as error:
            urls.set_exception(error)

    thread = threading.Thread(target=serve, daemon=True)
    thread.start()
    try:
        yield Endpoint(*urls.result(30))
    finally:
        stop.set()
        thread.join(60)


@contextmanager
def _child(command, **options):
    with subprocess.Popen([str(word) for word in command], **options) as process:
        try:
            yield process
        finally:
            process.kill()


@contextmanager
def served(*flags):
    """The real command, in its own process."""
    command = [BIN / "otelreplay", "serve", "--port", 0, "--grpc-port", 0, "--format", "json", *flags]
    with _child(command, stdout=subprocess.PIPE, text=True) as process:
        facts = json.loads("".join(takewhile(lambda line: line != "}\n", process.stdout)) + "}")
        yield Endpoint(facts["http"], facts["grpc"], process)


def _answers(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


@contextmanager
def rotel(target, protocol, *flags):
    """A collector that is not ours, forwarding to `target`."""
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as other:
        ports = [listener.getsockname()[1] for listener in (one, other)]
    command = [Path(find_spec("rotel").origin).with_name("rotel-agent"), "start", "--batch-timeout", "20ms"]
    command += [f"--otlp-http-endpoint=127.0.0.1:{ports[0]}", f"--otlp-grpc-endpoint=127.0.0.1:{ports[1]}"]
    command += ["--otlp-exporter-endpoint", target, "--otlp-exporter-protocol", protocol, *flags]
    libraries = sysconfig.get_config_var("LIBDIR")  # it links to libpython
    with _child(command, env={"PATH": os.environ["PATH"], "LD_LIBRARY_PATH": libraries}) as process:
        eventually(lambda: all(map(_answers, ports)))
        yield Endpoint(*(f"http://127.0.0.1:{port}" for port in ports), process)
