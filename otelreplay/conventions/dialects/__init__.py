"""The trace dialects, with one module for each producer of spans."""
