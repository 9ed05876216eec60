"""The readers of trace files, with one module for each tool that exports them."""
