"""Tests each root cause of a comparison, by running the agent again with that cause undone."""
