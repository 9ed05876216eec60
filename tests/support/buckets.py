"""A real S3 server, SeaweedFS, on loopback, behind a gate that can stage an outage."""

import itertools
import json
import os
import shutil
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from pyarrow import fs

from tests.support.receivers import eventually

WEED = shutil.which("weed")
KEY, SECRET, REGION, BUCKET = "made-up-key", "made-up-secret", "us-east-1", "traces"
_CANDIDATE_PORTS = itertools.count(20_000 + os.getpid() % 100 * 120)  # each test process has its own
_PORTS = [f"{part}.port{kind}" for part in ("master", "volume", "filer", "s3") for kind in ("", ".grpc")]


# With these the AWS SDK reads no file of the user's, and asks no metadata server.
AWS = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_REGION": REGION,
    "AWS_ACCESS_KEY_ID": KEY,
    "AWS_SECRET_ACCESS_KEY": SECRET,
    "AWS_CONFIG_FILE": os.devnull,
    "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
    "AWS_MAX_ATTEMPTS": "1",
    "NO_PROXY": "127.0.0.1",
}


def point_at(url, patch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        patch.delenv(name)
    for name, value in (AWS | {"AWS_ENDPOINT_URL": url}).items():
        patch.setenv(name, value)


def free_ports(count):
    """A server binds these some seconds later, so they lie below the range that the system hands out."""
    ports = []
    while len(ports) < count:
        port = next(_CANDIDATE_PORTS)
        with suppress(OSError), socket.create_server(("127.0.0.1", port)):
            ports.append(port)
    return ports


@contextmanager
def seaweed(folder):
    """Gives the S3 port and a client of it, once the bucket takes an object."""
    ports = dict(zip(_PORTS, free_ports(len(_PORTS)), strict=True))
    keys = [{"accessKey": KEY, "secretKey": SECRET}]
    user = {"name": "test", "credentials": keys, "actions": ["Admin", "Read", "Write", "List"]}
    (folder / "s3.json").write_text(json.dumps({"identities": [user]}))
    command = [WEED, "server", "-s3", "-dir=.", "-s3.config=s3.json", "-ip=127.0.0.1", "-ip.bind=127.0.0.1"]
    command += ["-master.telemetry=false", "-master.peers=none", "-s3.port.iceberg=0"]
    command += ["-master.volumeSizeLimitMB=64", "-volume.max=32", "-volume.minFreeSpace=0"]
    command += ["-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock"]
    command += [f"-{name}={port}" for name, port in ports.items()]
    with (
        (folder / "log").open("wb") as log,
        subprocess.Popen(command, cwd=folder, stderr=log) as process,
        pytest.MonkeyPatch.context() as patch,
    ):
        point_at(f"http://127.0.0.1:{ports['s3.port']}", patch)

        def ready():
            assert process.poll() is None, (folder / "log").read_text()[-2000:]
            with suppress(OSError):
                socket.create_connection(("127.0.0.1", ports["s3.port"])).close()
                client.create_dir(BUCKET)
                with client.open_output_stream(f"{BUCKET}/ready") as stream:
                    return stream.write(b"yes" * 1000)

        try:
            client = fs.S3FileSystem(
                access_key=KEY,
                secret_key=SECRET,
                region=REGION,
                scheme="http",
                endpoint_override=f"127.0.0.1:{ports['s3.port']}",
                allow_bucket_creation=True,
            )
            eventually(ready, 90)
            yield ports["s3.port"], client
        finally:
            process.kill()
            for port in ports.values():
                for path in Path("/tmp").glob(f"seaweedfs-*-{port}.sock"):
                    path.unlink(missing_ok=True)


class Gate:
    """Passes connections on to a port and counts their bytes while it is open, and else cuts them."""

    def __init__(self, port):
        self.is_open = True
        self.passed = []  # the size of each piece, in either direction
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.url = f"http://127.0.0.1:{self._listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=(port,), daemon=True).start()

    def close(self):
        with suppress(OSError):
            self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()

    def _accept(self, port):
        with suppress(OSError):
            while True:
                ends = self._listener.accept()[0], socket.create_connection(("127.0.0.1", port))
                for pair in (ends, ends[::-1]):
                    pair[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=pair, daemon=True).start()

    def _pass_on(self, source, target):
        with suppress(OSError):
            while (data := source.recv(1 << 16)) and self.is_open:
                self.passed.append(len(data))
                target.sendall(data)
        with suppress(OSError):
            target.shutdown(socket.SHUT_RDWR)
        source.close()
