"""Finds the plain functions that are an agent's tools, and intercepts their calls."""
