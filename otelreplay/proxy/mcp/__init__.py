"""A wrapper that stands for an MCP server in a client's configuration, and lets the proxy answer for it."""
