"""Baselines as text for git: one cassette for each case, and the list of the cases."""
