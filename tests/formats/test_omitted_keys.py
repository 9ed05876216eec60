"""Protobuf's JSON, as the Collector writes it, leaves out an attribute's key when that is empty."""

import pytest

from otelreplay.formats.fields import BadRecord
from otelreplay.formats.otlp.json_codec import decode_spans


def attributes_of(*pairs):
    span = {"traceId": "ab" * 16, "spanId": "cd" * 8, "attributes": list(pairs)}
    (decoded,) = decode_spans({"resourceSpans": [{"scopeSpans": [{"spans": [span]}]}]})
    return decoded.attributes


def test_an_omitted_key_is_the_empty_string():
    inner = {"kvlistValue": {"values": [{"value": {"intValue": "1"}}]}}
    assert attributes_of({"value": inner}, {"key": "a"}) == {"": {"": 1}, "a": None}


def test_a_pair_that_names_its_key_in_another_way_is_still_refused():
    with pytest.raises(BadRecord):
        attributes_of({"name": "a", "value": {"intValue": "1"}})
