"""Reads HTTP requests as calls, and turns responses into answers and back. It knows no client library."""
