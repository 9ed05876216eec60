"""Turns the bytes of a file that a user wrote into text."""

import io
import json

from otelreplay.model.errors import OtelreplayError, Place


class NotText(OtelreplayError):
    """The file is binary, or is text in an encoding other than UTF-8 or UTF-16."""


def decode_text(data: bytes, place: Place, errors: str = "strict") -> str:
    """Reads UTF-8 or UTF-16, with or without a BOM. Every line ending becomes a line feed."""
    try:
        return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()
    except UnicodeError as error:
        raise NotText("the file is not UTF-8 or UTF-16 text", place=place, fix="save it as UTF-8") from error
