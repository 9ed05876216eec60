"""Captures spans inside the app: the SpanProcessor, case labels, and capture with no code change."""
