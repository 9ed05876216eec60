"""Measures otelreplay and comparable tools on the same data. See docs/benchmarks.md."""
