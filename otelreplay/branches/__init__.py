"""Forks a recording at a step, and stores and ranks the resulting branches and checkpoints."""
