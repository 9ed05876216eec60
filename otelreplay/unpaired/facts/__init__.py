"""Reduces trials to the facts that are counted, and stores them."""
