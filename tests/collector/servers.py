"""The Collector, `otelreplay serve` and Jaeger as processes, with every listener on a free loopback port."""

import json
import os
import re
import socket
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path

from tests.support.buckets import free_ports
from tests.support.commands import BIN, ROOT
from tests.support.receivers import Endpoint, eventually

CONFIGS = ROOT / "collector-config"
TOKEN = "made-up-token"
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def get(url):
    with _OPENER.open(url, timeout=30) as answer:
        return answer.read().decode()


def _listens(port):
    with socket.socket() as probe:
        return probe.connect_ex(("127.0.0.1", port)) == 0


class Server:
    """A process that can be killed, and started again on the same ports."""

    def __init__(self, command, ports, variables, folder="."):
        self._command, self._ports, self._variables = [str(word) for word in command], ports, variables
        self._folder = Path(folder).absolute()
        self._log = self._folder / f"{Path(command[0]).name}-{ports[0]}.log"
        self.process = None

    def start(self):
        with self._log.open("ab") as log:
            self.process = subprocess.Popen(
                self._command, cwd=self._folder, env=self._variables, stdout=log, stderr=log
            )
        eventually(self._is_ready, 60)
        return self

    def _is_ready(self):
        assert self.process.poll() is None, self.last_output
        return all(map(_listens, self._ports))

    @property
    def last_output(self):
        return self._log.read_text()[-3000:]

    def stop(self):
        self.process.terminate()
        assert self.process.wait(60) == 0, self.last_output

    def kill(self):
        if self.process:
            self.process.kill()
            self.process.wait()

    def __enter__(self):
        try:
            return self.start()
        except BaseException:
            self.kill()
            raise

    def __exit__(self, *_):
        self.kill()


class Serve(Server):
    def __init__(self, token=TOKEN, store=".otelreplay"):
        http, grpc = ports = free_ports(2)
        self.http, self.grpc = f"http://127.0.0.1:{http}", f"http://127.0.0.1:{grpc}"
        command = [BIN / "otelreplay", "serve", "--port", http, "--grpc-port", grpc, "--run", "production"]
        variables = {"OTELREPLAY_STORE": store} | ({"OTELREPLAY_TOKEN": token} if token else {})
        super().__init__(command, ports, os.environ | variables)


class Collector(Server):
    """Runs a shipped config. A second config, merged over it, changes only addresses."""

    def __init__(self, program, name, receivers=(), folder=".", **variables):
        http, grpc, metrics = ports = free_ports(3)
        self.endpoint = Endpoint(f"http://127.0.0.1:{http}", f"http://127.0.0.1:{grpc}")
        self._metrics = f"http://127.0.0.1:{metrics}/metrics"
        prometheus = {"host": "127.0.0.1", "port": metrics}
        addresses = {
            "receivers::otlp::protocols::http::endpoint": f"127.0.0.1:{http}",
            "receivers::otlp::protocols::grpc::endpoint": f"127.0.0.1:{grpc}",
            "service::telemetry::metrics::readers": [{"pull": {"exporter": {"prometheus": prometheus}}}],
        }
        if name == "gateway":
            hostnames = [receiver.grpc.removeprefix("http://") for receiver in receivers]
            addresses["exporters::load_balancing::resolver::static::hostnames"] = hostnames
        elif name in ("local", "tee"):
            (variables["OTELREPLAY_ENDPOINT"],) = (receiver.http for receiver in receivers)
        command = [program, "--config", CONFIGS / f"{name}.yaml", "--config", f"yaml:{json.dumps(addresses)}"]
        super().__init__(command, ports, variables, folder)

    def queued(self, exporter):
        """The requests that wait or are being sent, of all signals."""
        pattern = rf'(?m)^otelcol_exporter_queue_size{{[^}}]*exporter="{exporter}"[^}}]*}} (\S+)'
        sizes = re.findall(pattern, get(self._metrics))
        assert sizes, "the Collector reports no such queue"
        return sum(map(float, sizes))

    def drain(self, exporter):
        eventually(lambda: self.queued(exporter) == 0, 90)


class Jaeger(Server):
    """Jaeger 1.31, which conda-forge has. It has no OTLP ports, so spans go in as Zipkin's."""

    _TCP = ("query.http-server", "collector.zipkin", "query.grpc-server", "collector.grpc-server")
    _TCP += ("collector.http-server", "admin.http", "http-server")
    _UDP = ("jaeger-binary", "jaeger-compact", "zipkin-compact")

    def __init__(self, program, folder):
        flags = [f"{name}.host-port" for name in self._TCP]
        flags += [f"processor.{name}.server-host-port" for name in self._UDP]
        ports = free_ports(len(flags))
        self.url, self.zipkin = f"http://127.0.0.1:{ports[0]}", f"http://127.0.0.1:{ports[1]}/api/v2/spans"
        command = [program, f"--reporter.grpc.host-port=127.0.0.1:{ports[3]}"]
        command += [f"--{flag}=127.0.0.1:{port}" for flag, port in zip(flags, ports, strict=True)]
        # Jaeger would send traces of its own work to its default port.
        super().__init__(command, ports[: len(self._TCP)], {"JAEGER_DISABLED": "true"}, folder)

    def spans(self, trace_id):
        """The spans in the order that the UI shows siblings in, with `tags` as a dictionary."""
        with suppress(urllib.error.HTTPError):
            (trace,) = json.loads(get(f"{self.url}/api/traces/{trace_id}"))["data"]
            spans = sorted(trace["spans"], key=lambda span: span["startTime"])
            return [span | {"tags": {tag["key"]: tag["value"] for tag in span["tags"]}} for span in spans]
        return []
