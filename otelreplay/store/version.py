"""The store's format version, which its marker file and every file of data carry."""

import json
from pathlib import Path

from otelreplay.model.errors import OtelreplayError, check_version

FORMAT = 1
MARKER = json.dumps({"format": FORMAT}).encode() + b"\n"


def check_format(version: object, place: Path | str) -> None:
    if not isinstance(version, int):
        raise OtelreplayError(
            "no otelreplay format version in it", place=place, fix="move the file out of the store"
        )
    check_version(version, FORMAT, place)


def check_marker(data: bytes, place: Path | str) -> None:
    try:
        check_format(json.loads(data)["format"], place)
    except (ValueError, KeyError, TypeError) as error:
        raise OtelreplayError("damaged", place=place, fix=f'write {{"format": {FORMAT}}} to it') from error
