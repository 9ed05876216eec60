"""YAML cases: their schema, and how they are loaded, run, drafted and stored."""
