"""Finds the recorded answer for a call. It patches no library and starts no span."""
