"""Masks the values that change on every run, such as generated ids and the current time."""
