"""Reads the numbers in a text, with their signs and units."""
