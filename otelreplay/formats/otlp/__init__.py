"""OTLP in protobuf and JSON: decoding, encoding and sending it."""
