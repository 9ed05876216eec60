"""Decides whether a pair of trials passes at a level."""
