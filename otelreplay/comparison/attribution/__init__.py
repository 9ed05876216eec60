"""Decides whether each divergence is a root cause or part of a cascade."""
