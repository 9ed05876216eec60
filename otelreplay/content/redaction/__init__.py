"""Removes secrets before anything is written, and leaves ordinary data alone."""
