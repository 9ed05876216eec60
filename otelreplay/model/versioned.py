"""The format version of stored JSON. It is read first, since a newer format may have another shape."""

import msgspec

from otelreplay.model.errors import Place, check_version


class Versioned(msgspec.Struct):
    format: int


def check_json_version(data: bytes | str, newest: int, place: Place) -> None:
    check_version(msgspec.json.decode(data, type=Versioned).format, newest, place)
