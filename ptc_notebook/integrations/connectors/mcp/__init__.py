"""This package connects to MCP servers."""
