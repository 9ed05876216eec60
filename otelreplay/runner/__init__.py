"""Runs an agent under a recording or a replay, opens sources, compares them and exports the result."""
