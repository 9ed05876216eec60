"""Builds trials from spans: it reads steps, joins traces, drops duplicates and names cases."""
