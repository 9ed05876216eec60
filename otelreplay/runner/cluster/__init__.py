"""Shares a comparison among the workers of a Ray cluster."""
