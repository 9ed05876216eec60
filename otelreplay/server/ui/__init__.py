"""The web UI. Its pages are rendered on the server, from the report's templates and its own."""
