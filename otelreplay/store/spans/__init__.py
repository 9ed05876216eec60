"""A run's spans and log records on disk: writing, reading and compacting them."""
