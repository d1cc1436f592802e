"""From a Python function to a tool: its schemas, its JSON, and the one path that every call takes."""
