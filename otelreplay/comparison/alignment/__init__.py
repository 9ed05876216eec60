"""Decides which step of the baseline goes with which step of the candidate."""
