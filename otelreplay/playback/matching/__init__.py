"""Matches a request with a recorded one, under masks and with new ids in place of old ones."""
