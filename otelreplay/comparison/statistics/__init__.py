"""Judges the cases that have several trials, and tells noise from a real shift."""
