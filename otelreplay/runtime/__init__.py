"""Worker processes, progress bars and garbage collection, for work on large runs."""
