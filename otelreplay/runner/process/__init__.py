"""Starts a child process so that it is recorded or replayed, with no change to its code."""
