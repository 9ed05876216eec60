"""Stops an agent that loops, fails again and again, or has used up its budget."""
