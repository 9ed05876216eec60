"""The trace dialects, with one module for each producer. `base` has the interface and `registry` the list."""
