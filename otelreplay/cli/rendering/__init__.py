"""Builds what the commands print. These modules are slow to import, so only handlers import them."""
