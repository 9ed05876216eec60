"""Canonical form, masks, redaction and hashes.

Comparison and replay share them, so that they always agree.
"""
