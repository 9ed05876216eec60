"""The objects under one s3:// prefix. Each object is written atomically."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from otelreplay.model.errors import OtelreplayError

_ATTEMPTS = 4
_CHUNK_BYTES = 8 << 20


class Unreachable(OtelreplayError):
    """The bucket did not answer, or it refused the request."""


class Object(NamedTuple):
    size: int
    written: float  # seconds since the epoch, by the server's clock


class Bucket(NamedTuple):
    path: str  # the bucket's name, and the prefix
    endpoint: str | None

    @property
    def url(self) -> str:
        return f"s3://{self.path}"

    def check_exists(self) -> None:
        name = self.path.partition("/")[0]
        with self._files() as files:
            found = files.get_file_info(name).type.name != "NotFound"
        if not found:
            raise Unreachable(f"no bucket '{name}'", place=self.url, fix="create it, or check the name")

    def list(self, folder: str, recursive: bool = True) -> dict[str, Object]:
        """The objects, by their paths below the folder. Without `recursive`, subfolders are listed too."""
        from pyarrow.fs import FileSelector

        base = f"{self.path}/{folder}"
        with self._files() as files:
            found = files.get_file_info(FileSelector(base, allow_not_found=True, recursive=recursive))
        return {
            info.path[len(base) + 1 :]: Object(info.size or 0, (info.mtime_ns or 0) / 1e9)
            for info in found
            if info.is_file or not recursive
        }

    def has(self, key: str) -> bool:
        with self._files() as files:
            return bool(files.get_file_info(f"{self.path}/{key}").is_file)

    def get(self, key: str) -> bytes | None:
        with suppress(FileNotFoundError):
            return b"".join(self.chunks(key))
        return None

    def chunks(self, key: str) -> Iterator[bytes]:
        with self.opened(key) as stream:
            while chunk := stream.read(_CHUNK_BYTES):
                yield chunk

    @contextmanager
    def opened(self, key: str) -> Iterator[Any]:
        """Opens the object as a file that downloads only the ranges that are read."""
        is_open = False
        try:
            with self._files() as files, files.open_input_file(f"{self.path}/{key}") as file:
                is_open = True
                yield file
        except Unreachable as error:
            # If an object is deleted while it is open, the read fails like any other request.
            if is_open and not self.has(key):
                raise FileNotFoundError(f"{self.url}/{key}") from error
            raise

    def put(self, key: str, data: Any) -> None:
        # The data goes in one write, because closing the stream commits it even after an error.
        with self._files() as files, files.open_output_stream(f"{self.path}/{key}", None) as stream:
            stream.write(data)

    def upload(self, key: str, path: Path) -> None:
        import pyarrow as pa

        with pa.memory_map(str(path)) as file:
            self.put(key, file.read_buffer())

    def copy(self, source: str, key: str) -> None:
        with self._files() as files:
            files.copy_file(f"{self.path}/{source}", f"{self.path}/{key}")

    def delete(self, key: str) -> None:
        with suppress(FileNotFoundError), self._files() as files:
            files.delete_file(f"{self.path}/{key}")

    def delete_folder(self, folder: str) -> None:
        with suppress(FileNotFoundError), self._files() as files:
            files.delete_dir(f"{self.path}/{folder}")

    @contextmanager
    def _files(self) -> Iterator[Any]:
        keys = tuple(sorted(item for item in os.environ.items() if item[0].startswith("AWS_")))
        try:
            yield _connect(self.path.partition("/")[0], self.endpoint, keys, os.getpid())
        except FileNotFoundError:
            raise
        except (OSError, ValueError) as error:
            # Arrow has no field for the cause, and puts it after a long preamble. It is only displayed.
            cause = re.sub(r".*AWS Error ", "", " ".join(str(error).split()))[:160]
            fix = "check the network, the AWS credentials, AWS_REGION and AWS_ENDPOINT_URL"
            raise Unreachable(f"cannot reach the store ({cause})", place=self.url, fix=fix) from error


@lru_cache(8)
def _connect(name: str, endpoint: str | None, variables: tuple[tuple[str, str], ...], _pid: int) -> Any:
    from pyarrow import fs

    aws = dict(variables)
    region = aws.get("AWS_REGION") or aws.get("AWS_DEFAULT_REGION")
    options: dict[str, Any] = {"region": region or ("us-east-1" if endpoint else fs.resolve_s3_region(name))}
    if endpoint:
        parts = urlsplit(endpoint)
        options |= {"scheme": parts.scheme, "endpoint_override": parts.netloc + parts.path.rstrip("/")}
    if (key := aws.get("AWS_ACCESS_KEY_ID")) and (secret := aws.get("AWS_SECRET_ACCESS_KEY")):
        options |= {"access_key": key, "secret_key": secret, "session_token": aws.get("AWS_SESSION_TOKEN")}
    attempts = int(text) if (text := aws.get("AWS_MAX_ATTEMPTS", "")).isdecimal() else _ATTEMPTS
    return fs.S3FileSystem(
        **options,
        connect_timeout=5,
        request_timeout=30,
        allow_delayed_open=True,  # a small object is then one request
        retry_strategy=fs.AwsStandardS3RetryStrategy(max_attempts=max(attempts, 1)),
    )
