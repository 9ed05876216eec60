"""SQL views and Polars frames over a store, and its stored comparisons."""
