"""Renders a comparison of two populations in each report format."""
