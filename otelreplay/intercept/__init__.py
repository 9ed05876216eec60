"""Intercepts model and tool calls, and hands each to the hooks that record, answer or refuse it."""
