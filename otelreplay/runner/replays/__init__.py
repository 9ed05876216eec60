"""Replays a block of code, a command or one attempt at a case, and judges the result."""
