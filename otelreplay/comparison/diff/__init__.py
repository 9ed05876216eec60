"""Finds the differences between two values."""
