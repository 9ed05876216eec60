"""Finds what in a tool's definition would mislead a model."""
