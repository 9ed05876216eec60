"""Decides which step of the baseline corresponds to which step of the candidate."""
