"""Decodes, encodes and sends OTLP, in protobuf and in JSON."""
