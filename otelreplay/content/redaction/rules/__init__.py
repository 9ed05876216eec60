"""The built-in rules, which find a secret by its name, its place or its shape."""
