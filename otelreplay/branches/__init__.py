"""Forks a recording at a step, and keeps the branches and checkpoints that come of it."""
