"""Stops an agent that loops, keeps failing or has used up its budget."""
